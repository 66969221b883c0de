"""Whether the picture shows that the camera has moved."""

import cv2
import numpy as np

MAX_SHIFT_PIXELS = 2.0  # Breathing moves the brain by about one.
_MIN_RESPONSE = 0.15


def landmarks(brightness: np.ndarray) -> list[np.ndarray]:
    """The four quarters, so that a turn or a zoom about the centre shows as shifts."""
    rows, columns = (size // 2 for size in brightness.shape)
    level = np.log(np.clip(brightness, 0.02, 1))
    quarters = (level[top : top + rows, left : left + columns] for top in (0, rows) for left in (0, columns))
    window = cv2.createHanningWindow((columns, rows), cv2.CV_32F)
    return [(quarter - quarter.mean()) * window for quarter in quarters]


def has_moved(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    """True if two quarters have shifted or none can be recognised. A hand may hide some."""
    if before[0].shape != after[0].shape:
        return True
    found = [cv2.phaseCorrelate(a, b) for a, b in zip(before, after, strict=True)]
    shifted = [
        np.linalg.norm(shift) > MAX_SHIFT_PIXELS for shift, response in found if response > _MIN_RESPONSE
    ]
    return bool(sum(shifted) >= 2 or all(shifted))
