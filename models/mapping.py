"""The one way from a frame or cube to a map. Every interface comes through `map_image`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..camera.calibration import Calibration
from ..camera.cube import Cube
from ..core.choices import Palette
from ..core.errors import InputError, naming
from ..core.tissue import ARTERIAL, BLOOD, BRAIN_CLASSES, VENOUS, find_label, label_names
from . import familiarity, likeness
from .colours import colour_map, stamped
from .decision import UNFAMILIAR, UNLIKE_HEALTHY, HealthyRule, decide
from .model import Model
from .smoothing import Memory, if_still, smooth, steadily_within


class Display(BaseModel):
    """The user's choices for a map."""

    model_config = ConfigDict(frozen=True)

    plain: bool = False
    merge_blood: bool = False


DEFAULT, PLAIN = Display(), Display(plain=True)


class Setup:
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
    probabilities: np.ndarray  # (rows, classes, columns), in ascending label order.
    planes: np.ndarray  # See `decision.decide`.
    memory: Memory | None

    @property
    def labels(self) -> np.ndarray:
        return self.planes[0]

    def picture(self, palette: Palette = Palette.ACCESSIBLE, stamp: str | None = None) -> np.ndarray:
        picture = colour_map(self.labels, self.classes, palette, self.planes[1:3])
        return stamped(picture, stamp) if stamp else picture

    @cached_property
    def shares(self) -> dict[str, float]:
        """Of all pixels, by the name of each value that the map can hold."""
        names = label_names(self.classes).items()
        return {name: np.count_nonzero(self.labels == label) / self.labels.size for label, name in names}


def map_image(
    setup: Setup, image: np.ndarray | Cube, display: Display = DEFAULT, memory: Memory | None = None
) -> TissueMap:
    """`memory` is the previous frame's, if that came just before, under the same setup and display."""
    cube = setup.cube_of(image)
    return finish_map(setup.model, cube, setup.model.engine.probabilities(cube.lines), display, memory)


def finish_map(
    model: Model, cube: Cube, probabilities: np.ndarray, display: Display, memory: Memory | None = None
) -> TissueMap:
    """The steps after the graph, for callers that make several maps from one run of a slow one."""
    classes, rules = dict(sorted(model.card.classes.items())), model.card.rules
    if display.merge_blood:
        classes, probabilities = _merge_blood(classes, probabilities)
    labels = np.array(list(classes), np.uint8)
    if display.plain:
        return TissueMap(cube, classes, probabilities, decide(probabilities, labels), None)

    usable, doubts, memory = cube.readable, np.zeros(cube.shape, np.uint8), if_still(memory, cube.brightness)
    if rules.familiarity:
        usable = steadily_within(
            familiarity.distances(cube.lines, rules.familiarity), rules.familiarity.limit, memory
        )
        doubts = np.uint8(UNFAMILIAR) * ~usable
    if cube.spatial:
        thin = np.array(
            [channel for channel in channels(classes, "venous", "arterial", "blood") if channel >= 0],
            np.int64,
        )
        probabilities, memory = smooth(probabilities, usable, cube.brightness, thin, memory)
    rule = healthy_rule(classes, rules.healthy_from)
    if rules.likeness:
        cortex = np.where(
            usable, probabilities[:, rule.healthy] + probabilities[:, rule.tumour], np.float32(0)
        )
        alike = likeness.distances(cube.lines, cortex, rules.likeness) <= rules.likeness.limit
        doubts = np.maximum(doubts, np.uint8(UNLIKE_HEALTHY) * ~alike)
    return TissueMap(cube, classes, probabilities, decide(probabilities, labels, doubts, rule), memory)


def channels(classes: dict[int, str], *names: str) -> list[int]:
    """Each name's channel, or −1."""
    found = (find_label(name, classes) for name in names)
    return [-1 if label is None else sorted(classes).index(label) for label in found]


def healthy_rule(classes: dict[int, str], shown_from: float | None) -> HealthyRule:
    """A brain model that has never seen tumour is held to the rule too; other subjects are not."""
    healthy, tumour = channels(classes, "healthy", "tumour")
    if tumour < 0 and not classes.items() <= BRAIN_CLASSES.items():
        return HealthyRule()
    return HealthyRule(healthy, tumour, np.inf if shown_from is None else shown_from)


def _merge_blood(classes: dict[int, str], probabilities: np.ndarray) -> tuple[dict[int, str], np.ndarray]:
    vessels = [label for label in (VENOUS, ARTERIAL, BLOOD) if classes.get(label) == BRAIN_CLASSES[label]]
    if not vessels or not classes.items() <= BRAIN_CLASSES.items():
        return classes, probabilities
    merged = {label: name for label, name in classes.items() if label not in vessels} | {BLOOD: "blood"}
    membership = [[(BLOOD if old in vessels else old) == new for old in classes] for new in merged]
    return merged, np.array(membership, np.float32) @ probabilities
