"""The two ways in which a camera can explain point pairs, as functions of a few parameters.

Both take points along the axes of the pairs' plane, and give the lens's slopes. Parameters may have leading axes.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ...core.errors import InputError
from ..camera import Camera, Lens, corners
from ..surface import Plane

USUAL_DISTANCE_MM = 400.0
# What we expect of an unknown lens, as standard deviations: the logarithm of its distance, then its
# distortion at the picture's corner and its principal point's offset, as shares of half the diagonal.
_LENS_DEVIATIONS = np.array([0.7, 0.02, 0.04, 0.04])
_MAX_DEPTH_RATIO = 2.0  # Between the picture's corners.
_MAX_STRETCH = 3.0


@dataclass(frozen=True)
class FlatView:
    """A homography of the plane. It does not tell where the camera is."""

    lens: Lens
    lens_known: bool
    freedom = 8.0
    priors = 0

    def starts(self, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        homography, _ = cv2.findHomography(points[:, :2] / USUAL_DISTANCE_MM, slopes)
        if homography is None:
            raise InputError("no view of a plane fits these points")
        return homography.reshape(1, 9)[:, :8]

    def rivals(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[None]

    def see(self, parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(…, n, 2) slopes."""
        mapped = np.c_[points[:, :2] / USUAL_DISTANCE_MM, np.ones(len(points))] @ _homography(parameters).mT
        return mapped[..., :2] / mapped[..., 2:]

    def surprise(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[..., :0]

    def camera(self, parameters: np.ndarray, plane: Plane) -> Camera:
        """One of the cameras that see the plane so: the one straight above it."""
        homography, lens, distance = _homography(parameters), self.lens, USUAL_DISTANCE_MM
        # Either the distance or the focal length is chosen so that camera coordinates are about millimetres.
        scale = float(np.abs(np.linalg.det(homography))) ** 0.5
        if not scale > 1e-6:
            raise InputError("no view of a plane fits these points; are two swapped?")
        if self.lens_known:
            homography[:, :2] /= scale
            distance /= scale
        else:
            homography[:2] /= scale
            lens = lens.model_copy(update={"focal_px": (lens.focal_px[0] * scale,) * 2})
        turn = np.c_[homography[:, :2], np.sign(np.linalg.det(homography)) * homography[:, 2]] @ plane.axes
        camera = Camera(lens, np.c_[turn, distance * homography[:, 2] - turn @ plane.origin])
        check_view_of_plane(camera, plane)
        return camera


@dataclass(frozen=True)
class PerspectiveView:
    """A rotation vector, a sideways shift in mm, and the logarithm of the slope per mm at the pairs' centre.

    An unknown lens adds the four values of `_LENS_DEVIATIONS`. So put, a narrow view's distance and focal
    length, which can hardly be told apart, do not disturb the rest.
    """

    lens: Lens
    lens_known: bool

    @property
    def freedom(self) -> float:
        """How many parameters the pairs must fix. The priors do about half the work for a lens's four."""
        return 6.0 if self.lens_known else 8.0

    @property
    def priors(self) -> int:
        return 0 if self.lens_known else len(_LENS_DEVIATIONS)

    def starts(self, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """From the affine view of the points, and from both that fit their plane."""
        shift = slopes.mean(axis=0)
        affine, flat = (np.linalg.lstsq(points[:, :axes], slopes - shift)[0].T for axes in (3, 2))
        directions, (longest, shortest), _ = np.linalg.svd(flat)
        # Never quite square to the plane, which is a saddle between the twins.
        tilt = directions[:, 1] * np.sqrt(max(longest**2 - shortest**2, (0.15 * longest) ** 2))
        starts = []
        for rows in (affine, np.c_[flat, tilt], np.c_[flat, -tilt]):
            left, _, right = np.linalg.svd(rows, full_matrices=False)
            x, y = left @ right
            turn = cv2.Rodrigues(np.array([x, y, np.cross(x, y)]))[0].ravel()
            starts.append([*turn, *shift / longest, np.log(longest), *np.zeros(self.priors)])
        return np.array(starts)

    def rivals(self, parameters: np.ndarray) -> np.ndarray:
        """The view and its twin, tilted the other way, which sees the pairs' plane almost the same."""
        twin = parameters.copy()
        twin[:2] *= -1
        return np.array([parameters, twin])

    def see(self, parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(…, n, 2) slopes."""
        local, each = points @ rotations(parameters[..., :3]).mT, parameters[..., None, :]
        scale = np.exp(each[..., 5:6]) / (1 + local[..., 2:] / self._distance(each)[..., None])
        slopes = (local[..., :2] + each[..., 3:5]) * scale
        if self.lens_known:
            return slopes
        return slopes * (1 + each[..., 7:8] * (slopes[..., :1] ** 2 + slopes[..., 1:] ** 2)) + each[..., 8:]

    def surprise(self, parameters: np.ndarray) -> np.ndarray:
        """How unusual the lens is, in standard deviations."""
        return parameters[..., 6:] / _LENS_DEVIATIONS[: self.priors]

    def camera(self, parameters: np.ndarray, plane: Plane) -> Camera:
        lens, distance = self.lens, float(self._distance(parameters))
        turn = rotations(parameters[:3]) @ plane.axes
        if not self.lens_known:
            zoom, unit = float(np.exp(parameters[5])) * distance, lens.focal_px[0]
            column, row = lens.centre_px + unit * parameters[8:]
            if not (0.3 < zoom < 1e3 and abs(parameters[7]) < 0.12):
                raise InputError("no usual lens sees the pairs so; are two points swapped?")
            lens = Lens(
                shape=lens.shape,
                focal_px=(zoom * unit, zoom * unit),
                centre_px=(column, row),
                distortion=(parameters[7] * zoom**2, 0, 0, 0, 0),
            )
        return Camera(lens, np.c_[turn, np.r_[parameters[3:5], distance] - turn @ plane.origin])

    def _distance(self, parameters: np.ndarray) -> np.ndarray:
        return (
            np.exp(-parameters[..., 5]) if self.lens_known else USUAL_DISTANCE_MM * np.exp(parameters[..., 6])
        )


View = FlatView | PerspectiveView


def rotations(vectors: np.ndarray) -> np.ndarray:
    """(…, 3, 3) matrices from (…, 3) rotation vectors."""
    from scipy.spatial.transform import Rotation

    finite = np.nan_to_num(vectors.reshape(-1, 3)).clip(-1e3, 1e3)
    return Rotation.from_rotvec(finite).as_matrix().reshape(*vectors.shape, 3)


def check_view_of_plane(camera: Camera, plane: Plane) -> None:
    """Refuse what no camera could use: a picture that folds over, or is grossly stretched."""
    shape = camera.lens.shape
    rays = camera.rays(np.r_[corners(shape), np.array(shape) / 2 + [(0, 0), (1, 0), (0, 1)]])
    points = camera.centre + rays * plane.distances(camera.centre, rays)[:, None]
    depths = camera.slopes(points)[1]
    if not depths.max() < _MAX_DEPTH_RATIO * depths.min():
        raise InputError("the picture would fold over or reach the horizon; are two points swapped?")
    longest, shortest = np.linalg.svd(points[5:] - points[4], compute_uv=False)
    if not longest < _MAX_STRETCH * shortest:
        raise InputError(
            f"pixels would be over {_MAX_STRETCH:g} times as long as wide; expected a view from above"
        )


def _homography(parameters: np.ndarray) -> np.ndarray:
    whole = np.concatenate([parameters, np.ones_like(parameters[..., :1])], axis=-1)
    return whole.reshape(*parameters.shape[:-1], 3, 3)
