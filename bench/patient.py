"""A made-up head for the film: a dome 400 mm under the camera, its scan and its plan."""

from pathlib import Path

import numpy as np

_FOCAL_PX, _CENTRE, _DISTANCE_MM, _RADIUS_MM = 2000, (108, 204), 400, 90
_SCAN, _SCAN_MM = np.array((256, 256, 176)), 200


def on_dome(pixels: np.ndarray) -> np.ndarray:
    """(n, 3) places in LPS that (n, 2) pixels see."""
    rays = np.c_[(pixels - _CENTRE)[:, ::-1] / _FOCAL_PX, np.ones(len(pixels))]
    reach, squares = _DISTANCE_MM + _RADIUS_MM, (rays**2).sum(axis=1)
    lengths = (reach - np.sqrt(reach**2 - squares * (reach**2 - _RADIUS_MM**2))) / squares
    return rays * lengths[:, None] - (0, 0, _DISTANCE_MM)


def pixels(count: int) -> np.ndarray:
    return np.random.default_rng(count).uniform((2, 2), (214, 406), (count, 2))


def points(count: int) -> dict[str, object]:
    """The body of a batch of questions, or of a surface."""
    return {"system": "LPS", "points": on_dome(pixels(count)).tolist()}


def pairs(count: int) -> dict[str, object]:
    listed = zip(pixels(count).tolist(), on_dome(pixels(count)).tolist(), strict=True)
    return {"system": "LPS", "pairs": [{"row": r, "column": c, "patient": point} for (r, c), point in listed]}


def plan_in(folder: Path, scale: int) -> Path:
    """A ball under the dome, in a NIfTI file with `scale` times the voxels of a usual scan."""
    import SimpleITK as sitk

    size = np.rint(_SCAN * scale ** (1 / 3)).astype(int)
    z, y, x = np.ix_(
        *(np.linspace(-_SCAN_MM / 2, _SCAN_MM / 2, n, False, dtype=np.float32) for n in size[::-1])
    )
    mask = sitk.GetImageFromArray((x**2 + y**2 + (z - 20) ** 2 < 15**2).view(np.uint8))
    mask.SetOrigin([-_SCAN_MM / 2] * 3)
    mask.SetSpacing((_SCAN_MM / size).tolist())
    sitk.WriteImage(mask, path := folder / f"plan-{scale}.nii.gz")
    return path
