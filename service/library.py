"""The models that the operator can choose among, warmed and timed."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..camera.cube import Cube
from ..core.errors import InputError, reading
from ..core.files import visible_files, write_whole
from ..models.mapping import DEFAULT, Setup, map_image
from ..models.model import Model
from .data_folder import DataFolder
from .faults import ConflictError, NotFoundError

MAX_MODELS = 50
_TRIAL_SHAPE = (24, 48)

logger = logging.getLogger(__name__)


class Library:
    """Those given at the start, then those in the data folder's `models`."""

    def __init__(self, paths: Sequence[Path], data: DataFolder) -> None:
        self._data = data
        self._models: dict[str, Model] = {}
        self._pixel_seconds: dict[str, float] = {}
        for path in paths:
            if path.stem in self._models:
                raise InputError(f"{path}: another model is named {path.stem} too")
            self._admit(Model.load(path))
        for path in visible_files(data.root / "models", "*.onnx"):
            try:
                if path.stem not in self._models:
                    self._admit(Model.load(path))
            except InputError as error:
                logger.warning("a stored model was left out: %s", error)

    @property
    def models(self) -> list[Model]:
        return list(self._models.values())

    def get(self, name: str) -> Model:
        if name not in self._models:
            raise NotFoundError(f"there is no model named {name}; there are {', '.join(self._models)}")
        return self._models[name]

    def add(self, name: str, content: bytes) -> Model:
        with reading("the upload", "ONNX model"):
            model = Model(content, name)
        if existing := next((known for known in self.models if known.name.lower() == name.lower()), None):
            if existing.id != model.id:
                raise ConflictError(f"another model is named {name}; models are never overwritten")
            return existing
        if len(self._models) >= MAX_MODELS:
            raise ConflictError(
                f"there are {MAX_MODELS} models already; remove some from the data folder and restart"
            )
        seconds = _trial(model)
        write_whole(self._data.claim() / "models" / f"{name}.onnx", content)
        self._pixel_seconds[model.id], self._models[name] = seconds, model
        return model

    def seconds_for(self, model: Model, shape: tuple[int, int]) -> float:
        """A rough forecast of the time for one cube. A taught model is no slower than its base."""
        known = model.id if model.id in self._pixel_seconds else model.card.provenance.base_model
        return self._pixel_seconds.get(known or "", 0) * shape[0] * shape[1]

    def _admit(self, model: Model) -> None:
        self._pixel_seconds[model.id], self._models[model.name] = _trial(model), model


def _trial(model: Model) -> float:
    """Compile every kernel that the model needs, and return its graph's seconds per pixel."""
    card, random = model.card, np.random.default_rng(0)
    means = np.array(list(card.tissues.means.values())) if card.tissues else np.ones((1, card.bands))
    spectra = random.choice(means, _TRIAL_SHAPE) + random.normal(0, 0.02, (*_TRIAL_SHAPE, card.bands))
    cube = Cube.from_spectra(spectra, card.wavelengths)
    with reading(model.name, "ONNX model"):
        map_image(Setup(model), cube, DEFAULT, map_image(Setup(model), cube).memory)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.engine.probabilities(cube.lines)
        times.append(time.perf_counter() - start)
    # A small cube's time is mostly overhead and border.
    return min(times) / cube.brightness.size / 2
