"""A clip on one artery."""

from dataclasses import replace

import cv2
import numpy as np

from .anatomy import Anatomy, Vessels, enlarged

SATURATION_FALL = 0.3
BLOOD_LEFT = 0.85
_COLLATERALS = 1.5  # Cube pixels over which a territory's border is blurred.


def territory(anatomy: Anatomy) -> np.ndarray:
    """float32 (rows, columns) from 0 to 1: the cortex that lies nearer to the first artery than to any other."""
    trees = anatomy.arteries[:, -1] == 0
    distances = []
    for segments in (anatomy.arteries[trees], anatomy.arteries[~trees]):
        canvas = np.ones(anatomy.labels.shape, np.uint8)
        cv2.polylines(canvas, list(segments[:, :4].reshape(-1, 2, 2).astype(np.int32)), False, 0)
        distances.append(cv2.distanceTransform(canvas, cv2.DIST_L2, cv2.DIST_MASK_PRECISE))
    nearer = (distances[0] < distances[1]).astype(np.float32)
    return cv2.GaussianBlur(nearer, (0, 0), _COLLATERALS) * anatomy.cortex


def occluded(anatomy: Anatomy, pattern: tuple[int, int], extent: float) -> Anatomy:
    """The patient with the territory's tissue and vessels starved, from not at all (0) to fully (1)."""

    def starved(properties: dict[str, np.ndarray], share: np.ndarray | float) -> dict[str, np.ndarray]:
        return properties | {
            "saturation": np.maximum(properties["saturation"] - SATURATION_FALL * share, 0),
            "blood": properties["blood"] * (1 - (1 - BLOOD_LEFT) * share),
        }

    share = territory(anatomy)
    fine, vessels = enlarged(share, pattern), []
    for own in anatomy.vessels:
        vessels += [
            own,
            Vessels(own.coverage * fine, starved(own.properties, extent), own.pulsation * (1 - extent)),
        ]
    return replace(anatomy, properties=starved(anatomy.properties, extent * share), vessels=tuple(vessels))
