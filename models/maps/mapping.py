"""The one way from a frame or cube to a map. Every interface comes through `map_image`."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from ...camera.calibration.calibration import Calibration
from ...camera.cube import Cube
from ...core.choices import Device, Palette
from ...core.errors import InputError, naming
from ...core.kernels import gpu
from ...core.kernels.gpu import Array
from ...core.layers import FIRST, LABELS, SECOND, Layers
from ...core.tissue import ARTERIAL, BLOOD, BRAIN_CLASSES, VENOUS, find_label, label_names
from ..engines.compute import Compute
from ..model import Model
from . import healthy_similarity, novelty
from .colours import colour_map, stamped
from .decision import AbstentionMasks, HealthyRule, decide
from .mixing import mixed, plane_of, product
from .smoothing import TemporalState, if_still, smooth, steadily_within


class Display(BaseModel):
    """The user's choices for a map."""

    model_config = ConfigDict(frozen=True)

    plain: bool = False
    merge_blood: bool = False


DEFAULT, PLAIN = Display(), Display(plain=True)


class CalibratedModel:
    """A model with the calibration that feeds it. Swapped whole, so that no map mixes two of them."""

    def __init__(self, model: Model, calibration: Calibration | None = None) -> None:
        if calibration is not None:
            if model.card.wavelengths is None:
                raise InputError(
                    f"{model.name}: was trained on cubes without wavelengths, so it fits no sensor"
                )
            with naming(calibration.sensor.name):
                calibration = calibration.resampled(model.card.wavelengths)
        self.model, self.calibration = model, calibration

    @property
    def simulated(self) -> bool:
        return self.model.card.provenance.simulated or bool(
            self.calibration and self.calibration.white.conditions.simulated
        )

    def cube_of(self, image: np.ndarray | Cube) -> Cube:
        """A raw frame or a cube, at the model's bands."""
        if not isinstance(image, Cube):
            if self.calibration is None:
                raise InputError("a raw frame needs a sensor and white and dark references")
            return self.calibration.to_cube(image)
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

    @cached_property
    def probabilities(self) -> np.ndarray:
        return gpu.to_host(self.device_array)

    @property
    def device(self) -> Device:
        return Device.CUDA if gpu.on_gpu(self.device_array) else Device.CPU

    @property
    def labels(self) -> np.ndarray:
        return self.layers[LABELS]

    @property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest tissue of each pixel, and the second likeliest."""
        return self.layers[FIRST], self.layers[SECOND]

    def picture(self, palette: Palette = Palette.ACCESSIBLE, stamp: str | None = None) -> np.ndarray:
        picture = colour_map(self.labels, self.classes, palette, self.candidates)
        return stamped(picture, stamp) if stamp else picture

    @cached_property
    def shares(self) -> dict[str, float]:
        """Of all pixels, by the name of each value that the map can hold."""
        names = label_names(self.classes).items()
        return {name: np.count_nonzero(self.labels == label) / self.labels.size for label, name in names}


def map_image(
    calibrated_model: CalibratedModel,
    image: np.ndarray | Cube,
    display: Display = DEFAULT,
    temporal_state: TemporalState | None = None,
    compute: Compute | None = None,
) -> TissueMap:
    """The map of a raw frame or a cube, made on `compute`'s device or else on the CPU.

    `temporal_state` is the previous frame's, if that came just before, under the same model and display.
    """
    if compute and compute.device == Device.CUDA:
        try:
            return map_on(Device.CUDA, calibrated_model, image, display, temporal_state)
        except InputError:
            raise
        except Exception as error:
            compute.hand_over(error)
    return map_on(Device.CPU, calibrated_model, image, display, temporal_state)


def map_on(
    device: Device,
    calibrated_model: CalibratedModel,
    image: np.ndarray | Cube,
    display: Display = DEFAULT,
    temporal_state: TemporalState | None = None,
) -> TissueMap:
    """As `map_image`, with no hand-over to the CPU. A temporal state from another device is dropped."""
    to_device = gpu.to_gpu if device == Device.CUDA else gpu.to_host
    cube = calibrated_model.cube_of(image if isinstance(image, Cube) else to_device(image))
    cube = replace(cube, device_array=to_device(cube.device_array))
    temporal_state = (
        temporal_state
        if temporal_state and gpu.on_gpu(temporal_state.own) == gpu.on_gpu(cube.device_array)
        else None
    )
    return finish_map(
        calibrated_model.model,
        cube,
        calibrated_model.model.engine.probabilities(cube.device_array),
        display,
        temporal_state,
    )


def finish_map(
    model: Model,
    cube: Cube,
    probabilities: Array,
    display: Display,
    temporal_state: TemporalState | None = None,
) -> TissueMap:
    """The steps after the graph, for callers that make several maps from one run of a slow one."""
    rules = model.card.rules
    layout = _layout(tuple(sorted(model.card.classes.items())), display.merge_blood, rules.healthy_from)
    if layout.merging is not None:
        probabilities = mixed(probabilities, layout.merging)
    if display.plain:
        return TissueMap(cube, layout.classes, probabilities, decide(probabilities, layout.labels), None)

    temporal_state = if_still(temporal_state, cube.brightness)
    if rules.novelty:
        usable = steadily_within(
            novelty.distances(cube.device_array, rules.novelty), rules.novelty.limit, temporal_state
        )
    else:
        usable = steadily_within(plane_of(probabilities, layout.thin), np.inf, None)  # Whatever is not NaN.
    if cube.spatial:
        probabilities, temporal_state = smooth(
            probabilities, usable, cube.brightness, layout.thin, temporal_state
        )
    may_be_healthy = usable
    if rules.healthy_similarity:
        distances = healthy_similarity.distances(
            cube.device_array,
            product(plane_of(probabilities, layout.cortex), usable),
            rules.healthy_similarity,
        )
        may_be_healthy = (distances <= rules.healthy_similarity.limit).astype(np.float32)
    layers = decide(probabilities, layout.labels, AbstentionMasks(usable, layout.rule, may_be_healthy))
    return TissueMap(cube, layout.classes, probabilities, layers, temporal_state)


class _Layout(NamedTuple):
    """What the channels of a map mean. `thin` and `cortex` are 1 for their channels, else 0."""

    classes: dict[int, str]
    merging: np.ndarray | None  # From the model's channels.
    labels: np.ndarray
    thin: np.ndarray
    cortex: np.ndarray
    rule: HealthyRule


@lru_cache(16)
def _layout(table: tuple[tuple[int, str], ...], merge_blood: bool, healthy_from: float | None) -> _Layout:
    classes, merging = _merge_blood(dict(table)) if merge_blood else (dict(table), None)
    thin, cortex = (
        np.isin(np.arange(len(classes)), channels(classes, *names)).astype(np.float32)
        for names in (("venous", "arterial", "blood"), ("healthy", "tumour"))
    )
    return _Layout(
        classes, merging, np.array(list(classes), np.uint8), thin, cortex, healthy_rule(classes, healthy_from)
    )


def channels(classes: dict[int, str], *names: str) -> list[int]:
    """Each name's channel, or −1."""
    found = (find_label(name, classes) for name in names)
    return [-1 if label is None else sorted(classes).index(label) for label in found]


def rivals_of_healthy(classes: dict[int, str]) -> list[int]:
    """The labels that must not be shown as healthy: tumour or, as it may go by any name, all the others.

    A brain model that has never seen tumour has none, and so cannot earn healthy.
    """
    if tumour := find_label("tumour", classes):
        return [tumour]
    healthy = find_label("healthy", classes)
    return (
        [] if classes.items() <= BRAIN_CLASSES.items() else [label for label in classes if label != healthy]
    )


def healthy_rule(classes: dict[int, str], shown_from: float | None) -> HealthyRule:
    healthy, tumour = channels(classes, "healthy", "tumour")
    return HealthyRule(healthy, tumour, np.inf if shown_from is None else shown_from)


def _merge_blood(classes: dict[int, str]) -> tuple[dict[int, str], np.ndarray | None]:
    vessels = [label for label in (VENOUS, ARTERIAL, BLOOD) if classes.get(label) == BRAIN_CLASSES[label]]
    if not vessels or not classes.items() <= BRAIN_CLASSES.items():
        return classes, None
    merged = {label: name for label, name in classes.items() if label not in vessels} | {BLOOD: "blood"}
    membership = [[(BLOOD if old in vessels else old) == new for old in classes] for new in merged]
    return merged, np.array(membership, np.float32)
