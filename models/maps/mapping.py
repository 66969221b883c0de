"""The one way from a frame or cube to a map. Every interface comes through `map_image`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel, ConfigDict

from ...camera.calibration.calibration import Calibration
from ...camera.cube import Cube
from ...core.choices import Device, Palette
from ...core.errors import InputError, naming
from ...core.kernels import gpu
from ...core.kernels.gpu import Array
from ...core.kernels.parallel import meanwhile
from ...core.layers import FIRST, LABELS, SECOND, Layers
from ...core.tissue import (
    ARTERIAL,
    BLOOD,
    BRAIN_CLASSES,
    NO_READING,
    UNDECIDED,
    VENOUS,
    Role,
    is_vessel,
    label_names,
)
from ..card import BLANK, ModelCard
from ..engines.compute import Compute
from ..model import Model
from . import healthy_similarity, taught_picture
from .colours import colour_map, stamped
from .decision import DecisionRule, Thresholds, decide
from .mixing import mixed, plane_of, product
from .novelty import FoldedRule, familiar_with_all, folded
from .screening import screen
from .smoothing import NO_PAST, TemporalState, smooth, steadily_within
from .taught_picture import Stored

T = TypeVar("T")
# The previous frame's state, or a function that finds it while the other cores start on the map.
Past = TemporalState | Callable[[], TemporalState | None] | None


class Display(BaseModel):
    """The user's choices for a map."""

    model_config = ConfigDict(frozen=True)

    plain: bool = False
    merge_blood: bool = False


DEFAULT, PLAIN = Display(), Display(plain=True)


class CalibratedModel:
    """A model with the calibration that feeds it. Swapped whole, so that no map mixes two of them.

    Raises InputError if the sensor lacks the model's bands, or is not the one that it was taught under.
    """

    def __init__(self, model: Model, calibration: Calibration | None = None) -> None:
        if calibration is not None:
            if model.card.wavelengths is None:
                raise InputError(
                    f"{model.name}: was trained on cubes without wavelengths, so it fits no sensor"
                )
            taught_sensor = model.card.rules.taught_sensor
            if taught_sensor and (difference := taught_sensor.difference(calibration.sensor)):
                raise InputError(f"{model.name}: {difference}; teach it again")
            with naming(calibration.sensor.name):
                calibration = calibration.resampled(model.card.wavelengths)
        self.model, self.calibration = model, calibration

    @property
    def simulated(self) -> bool:
        """Whether the model or the references come from the simulator."""
        return self.model.card.provenance.simulated or bool(
            self.calibration and self.calibration.white.conditions.simulated
        )

    def cube_of(self, image: np.ndarray | Cube, *, stacked: bool = False) -> Cube:
        """The cube of a raw frame or a cube, at the model's bands. `stacked` makes a frame's as the paper does."""
        if not isinstance(image, Cube):
            if self.calibration is None:
                raise InputError("a raw frame needs a sensor and white and dark references")
            return self.calibration.to_cube(image, stacked=stacked)
        card = self.model.card
        cube = image if card.wavelengths is None else image.resampled(card.wavelengths)
        if cube.bands != card.bands:
            raise InputError(
                f"the cube has {cube.bands} bands; the model needs {card.bands}, or wavelengths to resample"
            )
        return cube


@dataclass(frozen=True, eq=False)
class TissueMap:
    cube: Cube
    classes: dict[int, str]
    device_array: Array  # The probabilities, (rows, classes, columns), in ascending label order.
    layers: Layers
    temporal_state: TemporalState | None
    plain: bool = False
    matches_teaching: bool | None = None  # If False, all is undecided. None: untaught, plain, or no tissue.
    doubt: str | None = None  # Why tracking has withdrawn healthy from it.

    @cached_property
    def probabilities(self) -> np.ndarray:
        """float32 (rows, classes, columns); NaN where there is no reading."""
        return gpu.to_host(self.device_array)

    @property
    def device(self) -> Device:
        return Device.CUDA if gpu.on_gpu(self.device_array) else Device.CPU

    @property
    def labels(self) -> np.ndarray:
        """uint8 (rows, columns): a class, 0 for no reading, or 255 for undecided."""
        return self.layers[LABELS]

    @property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest tissue of each pixel, and the second likeliest."""
        return self.layers[FIRST], self.layers[SECOND]

    def picture(self, palette: Palette = Palette.ACCESSIBLE, stamp: str | None = None) -> np.ndarray:
        """uint8 (rows, columns, 3) RGB, with `stamp` in the corner. A plain map says so there too."""
        picture = colour_map(self.labels, self.classes, palette, self.candidates)
        words = " ".join(word for word in (stamp, self.plain and "PLAIN") if word)
        return stamped(picture, words) if words else picture

    @cached_property
    def shares(self) -> dict[str, float]:
        """The share of all pixels that each label has, by its name."""
        names = label_names(self.classes).items()
        return {name: np.count_nonzero(self.labels == label) / self.labels.size for label, name in names}


def map_image(
    calibrated_model: CalibratedModel,
    image: np.ndarray | Cube,
    display: Display = DEFAULT,
    temporal_state: Past = None,
    compute: Compute | None = None,
) -> TissueMap:
    """The map of a raw frame or a cube, made on `compute`'s device or else on the CPU.

    `temporal_state` is the previous frame's, moved with the tissue: `tracking.follower` does that.
    """
    return _handing_over(
        compute, lambda device: map_on(device, calibrated_model, image, display, temporal_state)
    )


def cube_for(
    calibrated_model: CalibratedModel, image: np.ndarray | Cube, display: Display, compute: Compute | None
) -> Cube:
    """The cube that `map_image` would make, on its device, for a caller that must look at it first."""
    return _handing_over(compute, lambda device: _cube_on(device, calibrated_model, image, display))


def _handing_over(compute: Compute | None, job: Callable[[Device], T]) -> T:
    if compute and compute.device == Device.CUDA:
        try:
            return job(Device.CUDA)
        except InputError:
            raise
        except Exception as error:
            compute.hand_over(error)
    return job(Device.CPU)


def _cube_on(
    device: Device, calibrated_model: CalibratedModel, image: np.ndarray | Cube, display: Display
) -> Cube:
    to_device = gpu.to_gpu if device == Device.CUDA else gpu.to_host
    cube = calibrated_model.cube_of(
        image if isinstance(image, Cube) else to_device(image), stacked=display.plain
    )
    return replace(cube, device_array=to_device(cube.device_array))


def map_on(
    device: Device,
    calibrated_model: CalibratedModel,
    image: np.ndarray | Cube,
    display: Display = DEFAULT,
    temporal_state: Past = None,
) -> TissueMap:
    """As `map_image`, with no hand-over to the CPU. A temporal state from another device is dropped."""
    cube = _cube_on(device, calibrated_model, image, display)
    find_past = cache(temporal_state) if callable(temporal_state) else lambda: temporal_state
    return _map_cube(calibrated_model.model, cube, None, display, find_past)


def finish_map(model: Model, cube: Cube, probabilities: Array, display: Display) -> TissueMap:
    """The map from a graph's (rows, classes, columns) output, so that one run can serve several maps."""
    return _map_cube(model, cube, probabilities, display, lambda: None)


def _map_cube(
    model: Model,
    cube: Cube,
    probabilities: Array | None,
    display: Display,
    find_past: Callable[[], TemporalState | None],
) -> TissueMap:
    data, layout = cube.device_array, _layout(model, display.merge_blood)
    if display.plain and model.card.kind != BLANK:
        probabilities = layout.merged(
            model.engine.probabilities(data) if probabilities is None else probabilities
        )
        layers = decide(probabilities, DecisionRule(layout.labels))
        return TissueMap(cube, layout.classes, probabilities, layers, None, plain=True)

    with meanwhile(find_past):
        probabilities, distances = screen(data, model.engine, layout.novelty, probabilities)
    probabilities, past = layout.merged(probabilities), find_past()
    shape = cube.shape[0], len(layout.labels), cube.shape[1]
    if not past or past.own.shape != shape or gpu.on_gpu(past.own) != gpu.on_gpu(data):
        past = NO_PAST
    usable = steadily_within(distances, layout.novelty.limit, cube.brightness, past)
    rule = DecisionRule(layout.labels, True, usable, usable, layout.thresholds)
    if cube.spatial:
        probabilities, layers, temporal_state = smooth(
            probabilities, cube.brightness, layout.thin, past, rule
        )
    else:
        layers, temporal_state = decide(probabilities, rule), None
    if similarity := model.card.rules.healthy_similarity:
        cortex = product(plane_of(probabilities, layout.cortex), usable)
        alike = healthy_similarity.distances(data, cortex, similarity) <= similarity.limit
        layers = decide(probabilities, rule._replace(may_be_harmless=alike.astype(np.float32)))
    matches = None
    if layout.taught_picture:
        matches = taught_picture.matches(
            data, usable, layers[FIRST], layout.cortex_labels, layout.taught_picture
        )
        if not matches:
            layers[LABELS][layers[LABELS] != NO_READING] = UNDECIDED
    return TissueMap(cube, layout.classes, probabilities, layers, temporal_state, matches_teaching=matches)


class _Layout(NamedTuple):
    """What the channels of a map mean, and the model's rules as the kernels take them."""

    classes: dict[int, str]
    merging: np.ndarray | None  # From the model's channels.
    labels: np.ndarray
    thin: np.ndarray  # 1 for vessels, else 0.
    thresholds: Thresholds
    cortex: np.ndarray  # 1 for the harmless and the critical tissues, else 0.
    cortex_labels: np.ndarray
    novelty: FoldedRule
    taught_picture: Stored | None

    def merged(self, probabilities: Array) -> Array:
        return probabilities if self.merging is None else mixed(probabilities, self.merging)


_layouts: WeakKeyDictionary[Model, dict[bool, _Layout]] = WeakKeyDictionary()


def _layout(model: Model, merge_blood: bool) -> _Layout:
    known = _layouts.setdefault(model, {})
    if merge_blood not in known:
        known[merge_blood] = _new_layout(model.card, merge_blood)
    return known[merge_blood]


def _new_layout(card: ModelCard, merge_blood: bool) -> _Layout:
    classes, odds, merging = dict(sorted(card.classes.items())), card.rules.minimum_odds, None
    if merge_blood and (vessels := merged_vessels(card)):
        merged = {label: name for label, name in classes.items() if label not in vessels} | {BLOOD: "blood"}
        membership = [[(BLOOD if old in vessels else old) == new for old in classes] for new in merged]
        classes, merging = merged, np.array(membership, np.float32)
        odds = {label: odds[label] for label in odds if label not in vessels}
        if card.rules.merged_blood_odds:
            odds[BLOOD] = card.rules.merged_blood_odds
    thin = np.array([is_vessel(name) for name in classes.values()], np.float32)
    labels, thresholds = np.array(list(classes), np.uint8), Thresholds.of(list(classes), card.roles, odds)
    cortex, rules = thresholds.harmless + thresholds.critical, card.rules
    return _Layout(
        classes,
        merging,
        labels,
        thin,
        thresholds,
        cortex,
        labels[cortex > 0],
        folded(rules.novelty) if rules.novelty else familiar_with_all(card.bands),
        taught_picture.stored(rules.taught_picture) if rules.taught_picture else None,
    )


def merged_vessels(card: ModelCard) -> list[int]:
    """The labels that `merge_blood` shows as one. Only the brain's classes merge, and only in their usual role."""
    vessels = [label for label in (VENOUS, ARTERIAL, BLOOD) if label in card.classes]
    usual = card.classes.items() <= BRAIN_CLASSES.items() and all(
        card.roles.get(label) == Role.OTHER for label in vessels
    )
    return vessels if usual else []
