"""Models, and the maps that they make."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ..camera import cube as plain_cube
from ..camera.calibration.calibration import Calibration
from ..camera.formats.arrays import npy_bytes
from ..camera.frame import Origin
from ..core.choices import Palette
from ..core.errors import InputError, validated
from ..core.files import write_whole
from ..models import model as model_file
from ..models.card import ModelCard
from ..models.engines.compute import Compute
from ..models.maps.colours import png_bytes
from ..models.maps.figure import map_figure
from ..models.maps.mapping import CalibratedModel, Display, TissueMap, map_image
from ..models.maps.regions import EvenScale, MeasuredRegion
from ..models.maps.summary import MeasuredMap, evidence_notes
from ..models.rules import TeachingPoint
from ..models.teaching import learning
from ..models.teaching.blank import blank_model
from .cubes import Camera, Cube, FilePath, Image, naming_file

Point = tuple[int, int, str] | tuple[int, int, str, str | None]  # Row, column, tissue, and perhaps its role.

_calibrated = lru_cache(4)(CalibratedModel)


@dataclass(frozen=True, eq=False, repr=False)
class Classification:
    """One picture's tissue map."""

    map: TissueMap
    calibrated_model: CalibratedModel
    display: Display
    scale: EvenScale | None = None
    from_frame: bool = False

    @property
    def labels(self) -> np.ndarray:
        """uint8 (rows, columns): a key of `classes`, 0 for no reading, or 255 for undecided."""
        return self.map.labels

    @property
    def probabilities(self) -> np.ndarray:
        """float32 (rows, columns, classes), in the order of `classes`; NaN where there is no reading."""
        return self.map.probabilities.swapaxes(1, 2)

    @property
    def classes(self) -> dict[int, str]:
        """The name of each label, in ascending order."""
        return dict(self.map.classes)

    @cached_property
    def summary(self) -> MeasuredMap:
        """What `cortimap classify` writes as JSON: shares, regions and notes."""
        return MeasuredMap.measure(
            self.map, self.calibrated_model, self.display, self.scale, from_frame=self.from_frame
        )

    @property
    def regions(self) -> list[MeasuredRegion]:
        """What is shown as tumour, the largest first."""
        return self.summary.regions

    @property
    def possible_regions(self) -> list[MeasuredRegion]:
        """What may be tumour: that, with all that is undecided between tumour and something else."""
        return self.summary.possible_regions

    def picture(self, palette: Palette | str = Palette.ACCESSIBLE) -> np.ndarray:
        """The colour map, as uint8 (rows, columns, 3) RGB."""
        return self.map.picture(Palette(palette), self._stamp)

    def figure(self, palette: Palette | str = Palette.ACCESSIBLE) -> np.ndarray:
        """The picture and the map with a legend and a scale bar, as uint8 (height, width, 3) RGB."""
        return map_figure(self.map, self.summary, Palette(palette), self._stamp)

    def save(
        self,
        folder: FilePath,
        stem: str = "map",
        *,
        palette: Palette | str = Palette.ACCESSIBLE,
        probabilities: bool = False,
        figure: bool = True,
    ) -> None:
        """Write `<stem>` with .labels.npy, .map.png, .figure.png, .probabilities.npy and .json."""
        contents = {
            "labels.npy": npy_bytes(self.labels),
            "map.png": png_bytes(self.picture(palette)),
            "figure.png": figure and png_bytes(self.figure(palette)),
            "probabilities.npy": probabilities and npy_bytes(np.ascontiguousarray(self.probabilities)),
            "json": self.summary.file_content(),
        }
        for suffix, content in contents.items():
            if content:
                write_whole(Path(folder) / f"{stem}.{suffix}", content, durable=False)
            else:  # One from an earlier run would not match.
                (Path(folder) / f"{stem}.{suffix}").unlink(missing_ok=True)

    @property
    def _stamp(self) -> str | None:
        return Origin.SIMULATED if self.calibrated_model.simulated else None

    def __repr__(self) -> str:
        shares = ", ".join(f"{name} {share:.1%}" for name, share in self.map.shares.items() if share)
        return "\n".join([shares, *(f"note: {note}" for note in self.summary.notes)])

    def _repr_png_(self) -> bytes:
        return png_bytes(self.figure())


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A model of tissues. It never changes: teaching gives a new one."""

    file: model_file.Model
    compute: Compute | None = None  # Where its maps are made. None: on the CPU.

    @property
    def card(self) -> ModelCard:
        """All that its file says about it."""
        return self.file.card

    @property
    def classes(self) -> dict[int, str]:
        """The name of each label."""
        return dict(self.card.classes)

    @property
    def notes(self) -> list[str]:
        """Which classes it never shows and why, and which taught points are in doubt."""
        doubted = [point for point in self.card.provenance.points if point.warning]
        return evidence_notes(self.card) + [
            f"the {p.tissue} point at ({p.row}, {p.column}) {p.warning}" for p in doubted
        ]

    def classify(
        self,
        image: Image,
        *,
        camera: Camera | None = None,
        plain: bool = False,
        merge_blood: bool = False,
        pixel_mm: float | None = None,
    ) -> Classification:
        """The map of a cube, or of a raw frame with its `camera`. Either may be a file or an array.

        `plain` gives each pixel's likeliest class, unsmoothed. `pixel_mm` is the width of one cube pixel.
        """
        read, calibration = _read(image, camera)
        calibrated, display = (
            _calibrated(self.file, calibration),
            Display(plain=plain, merge_blood=merge_blood),
        )
        scale = None if pixel_mm is None else EvenScale(pixel_mm)
        with naming_file(image):
            tissue_map = map_image(calibrated, read, display, compute=self.compute)
        return Classification(tissue_map, calibrated, display, scale, calibration is not None)

    def teach(self, image: Image, points: Iterable[Point], *, camera: Camera | None = None) -> "Model":
        """A new model for this patient only, from (row, column, tissue) points of known tissue."""
        read, calibration = _read(image, camera)
        calibrated = _calibrated(self.file, calibration)
        with naming_file(image):
            cube = calibrated.cube_of(read)
        if not (given := [_point(point) for point in points]):
            raise InputError("there are no points to teach")
        lessons = learning.lessons_from(self.file, cube, given)
        return replace(
            self, file=learning.teach(self.file, cube, lessons, sensor=calibration and calibration.sensor)
        )

    def save(self, path: FilePath) -> None:
        """Write it as an ONNX file, which `cortimap serve` and stock ONNX Runtime run."""
        write_whole(Path(path), self.file.content)

    def __repr__(self) -> str:
        title = f"{self.card.kind} model of {self.card.bands} bands for {', '.join(self.classes.values())}"
        return "\n".join([title, *(f"note: {note}" for note in self.notes)])


def load_model(path: FilePath) -> Model:
    """The model in a file from `train`, `import` or `teach`."""
    return Model(model_file.Model.load(Path(path)))


def teach(image: Image, points: Iterable[Point], *, camera: Camera | None = None) -> Model:
    """A model for this patient from points alone. Tissues may have any names; a fourth value states one's role."""
    camera = camera or Camera()
    cube = camera.cube(image)
    simulated = bool(cube.calibration and cube.calibration.white.conditions.simulated)
    return Model(blank_model(cube.bands, cube.wavelengths, simulated=simulated)).teach(cube, points)


def _read(image: Image, camera: Camera | None) -> tuple[np.ndarray | plain_cube.Cube, Calibration | None]:
    """The frame or cube, with the calibration that it needs or was made under."""
    camera = camera or Camera()
    read = camera.read(image)
    if isinstance(read, np.ndarray):
        return read, camera.reader.calibration
    return read, read.calibration if isinstance(read, Cube) else None


def _point(given: Point) -> TeachingPoint:
    if not 3 <= len(given) <= 4:
        raise InputError(f"a point is {given!r}; expected (row, column, tissue)")
    return validated(TeachingPoint, dict(zip(("row", "column", "tissue", "role"), given, strict=False)))
