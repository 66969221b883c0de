"""An opened brain under a camera, for tests and benchmarks. It shares no geometry with the product.

OpenCV projects, and a depth buffer of densely sampled triangles says what is visible.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from support import SHARED

SHAPE = (217, 409)
ANATOMY = SHARED / "anatomy"
OPENING_MM, CAVITY_MM, CAVITY_DEPTH_MM, POINTER_NOISE_MM = 35, 11, 12, 0.3  # The first two are radii.


def sphere():
    """The upper part of a ball of 70 mm, as vertices and faces, and the centre and direction of its opening."""
    x, y = np.meshgrid(*[np.linspace(-48, 48, 129)] * 2)
    numbers = np.arange(x.size).reshape(x.shape)
    a, b, c, d = numbers[:-1, :-1], numbers[:-1, 1:], numbers[1:, :-1], numbers[1:, 1:]
    vertices = np.c_[x.ravel(), y.ravel(), np.sqrt(70**2 - x**2 - y**2).ravel()]
    centre = np.array((20, -30, 10))
    return (
        vertices + centre,
        np.stack([a, b, c, b, d, c], -1).reshape(-1, 3),
        np.add(centre, (0, 0, 70)),
        np.eye(3)[2],
    )


def cortex(site=0):
    """A real left hemisphere, opened at one of three sites."""
    with np.load(ANATOMY / "pial-left.npz") as file:
        vertices, faces = file["vertices"].astype(float), file["faces"]
    outward = np.array([(-1, 0.1, 0.45), (-1, -0.45, 0.5), (-1, 0.6, 0.55)][site])
    outward /= np.linalg.norm(outward)
    return vertices, faces, vertices[(vertices @ outward).argmax()], outward


@dataclass
class Brain:
    vertices: np.ndarray
    faces: np.ndarray
    centre: np.ndarray
    outward: np.ndarray

    def off_axis(self, points):
        return np.linalg.norm(np.cross(points - self.centre, self.outward), axis=-1)

    def resected(self):
        """With a cavity that has steep walls and a flat floor."""
        height = (self.vertices - self.centre) @ self.outward
        floor = -CAVITY_DEPTH_MM * np.tanh(np.clip(CAVITY_MM - self.off_axis(self.vertices), 0, None) / 2.5)
        sunk = np.where(self.off_axis(self.vertices) < CAVITY_MM, np.maximum(height - floor, 0), 0)
        return Brain(self.vertices - sunk[:, None] * self.outward, self.faces, self.centre, self.outward)

    def __post_init__(self):
        near = (self.off_axis(self.vertices) < OPENING_MM + 12) & (
            (self.vertices - self.centre) @ self.outward > -40
        )
        self._triangles = self.vertices[self.faces[near[self.faces].all(axis=1)]]

    def sampled(self, random, count):
        triangles = self._triangles
        areas = np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1)
        chosen = triangles[random.choice(len(triangles), count, p=areas / areas.sum())]
        return np.einsum("nc,ncx->nx", random.dirichlet((1, 1, 1), count), chosen)


@cache
def brain(name):
    return Brain(*(sphere() if name == "sphere" else cortex(int(name[-1]))))


class Scope:
    """A camera at a random place, with a random lens."""

    def __init__(self, brain, random, tilt=None, shape=SHAPE, distance=None):
        self.brain, self.random, self.shape = brain, random, shape
        distance, tilt = distance or random.uniform(280, 550), random.uniform(0, 25) if tilt is None else tilt
        focal = shape[0] * distance / random.uniform(72, 85)
        middle = np.array(shape[::-1]) / 2 + random.normal(0, 0.015 * shape[1], 2)
        self.matrix = np.array([[focal, 0, middle[0]], [0, focal, middle[1]], [0, 0, 1]])
        at_corner = random.uniform(-0.03, 0.02)
        self.distortion = np.array([at_corner * (2 * focal / np.hypot(*shape)) ** 2, 0, 5e-4, -3e-4, 0])
        square = Rotation.align_vectors([-brain.outward], [(0, 0, 1)])[0]
        turn = Rotation.from_euler(
            "ZXZ", (random.uniform(0, 360), tilt, random.uniform(0, 360)), degrees=True
        )
        self.pose = np.eye(4)
        self.pose[:3, :3] = (square * turn).as_matrix()
        self.pose[:3, 3] = brain.centre - 6 * brain.outward - distance * self.pose[:3, 2]

    @property
    def lens(self):
        from cortimap.navigation.camera import Lens

        focal, centre = self.matrix.diagonal()[:2], self.matrix[:2, 2]
        return Lens(shape=self.shape, focal_px=focal, centre_px=centre, distortion=self.distortion)

    def project(self, points):
        local = (points - self.pose[:3, 3]) @ self.pose[:3, :3]
        pixels = cv2.projectPoints(local, np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0]
        return pixels[:, 0, ::-1]

    def visible(self, brain=None, samples=250_000):
        """Points of the opening that the camera sees, even over the picture, and points that it cannot see."""
        brain = brain or self.brain
        points = brain.sampled(self.random, samples)
        local = (points - self.pose[:3, 3]) @ self.pose[:3, :3]
        cells = (local[:, :2] / local[:, 2:] * local[:, 2].mean() / 0.9).round().astype(int)
        cells -= cells.min(axis=0)
        front = np.full(cells.max(axis=0) + 1, np.inf, np.float32)
        np.minimum.at(front, tuple(cells.T), local[:, 2])
        behind, opened = local[:, 2] - front[tuple(cells.T)], brain.off_axis(points) < OPENING_MM
        seen = self.random.permutation(np.flatnonzero(opened & (behind < 1)))
        seen = points[seen[np.unique(cells[seen], axis=0, return_index=True)[1]]]
        pixels = self.project(seen)
        seen = self.random.permutation(seen[((pixels > 0) & (pixels < np.array(self.shape) - 1)).all(axis=1)])
        deep = local[:, 2] - cv2.dilate(np.nan_to_num(front, posinf=0), np.ones((5, 5)))[tuple(cells.T)] > 4
        return seen, points[opened & deep][:2000]

    def touch(self, points, noise=POINTER_NOISE_MM):
        return points + self.random.normal(0, noise, points.shape)

    def pairs(self, visible, count=10, noise=POINTER_NOISE_MM):
        """Spread out, as a person would: each is the furthest of a few candidates from those before."""
        from cortimap.navigation.fitting.pairs import Pairs

        chosen = visible[self.random.integers(len(visible), size=1)]
        while len(chosen) < count:
            few = visible[self.random.integers(len(visible), size=8)]
            chosen = np.r_[chosen, few[[np.linalg.norm(few[:, None] - chosen, axis=2).min(axis=1).argmax()]]]
        return Pairs(self.project(chosen), self.touch(chosen, noise))

    def sweep(self, visible, spacing=3.5):
        """Parallel strokes of the pointer."""
        across = (visible - self.brain.centre) @ self.pose[:3, 0] + self.random.uniform(0, spacing)
        return self.touch(visible[across % spacing < 0.7])

    def errors(self, registration, points):
        """How far from each point `registration` places its pixel, in mm."""
        return np.linalg.norm(registration.patient_points(self.project(points)) - points, axis=1)

    def sideways(self, camera, points):
        """How far each point lies from the ray that `camera` gives its pixel, in mm."""
        return np.linalg.norm(np.cross(points - camera.centre, camera.rays(self.project(points))), axis=1)


def oblique_image(centre, size, spacing=(0.9, 1.1, 1.4)):
    """An empty SimpleITK volume around `centre`, tilted about all axes, and its voxels' (k, j, i, 3) places."""
    import SimpleITK as sitk

    axes = Rotation.from_euler("xyz", (17, -24, 31), degrees=True).as_matrix()
    origin = centre - axes @ (np.multiply(size, spacing) / 2)
    image = sitk.Image(size, sitk.sitkUInt8)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(axes.ravel())
    return image, origin + np.moveaxis(np.indices(size[::-1])[::-1], 0, -1) * spacing @ axes.T


def ball_mask(centre, radius):
    import SimpleITK as sitk

    image, places = oblique_image(centre, (44, 40, 30))
    mask = sitk.GetImageFromArray((np.linalg.norm(places - centre, axis=-1) < radius).astype(np.uint8))
    mask.CopyInformation(image)
    return mask


def by_points(pairs):
    """The body of PUT /v1/registration/points."""
    listed = zip(pairs.pixels.tolist(), pairs.points.tolist(), strict=True)
    return {"system": "LPS", "pairs": [{"row": r, "column": c, "patient": point} for (r, c), point in listed]}
