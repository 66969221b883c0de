"""The models that the operator can choose among, warmed and timed."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..core.choices import Device
from ..core.errors import InputError, reading
from ..core.files import visible_files, write_whole
from ..models.engines.compute import Compute
from ..models.model import Model
from ..models.self_test import gpu_fault, seconds_per_pixel, verify_device
from .data_folder import DataFolder
from .faults import ConflictError, NotFoundError

MAX_MODELS = 50

logger = logging.getLogger(__name__)


class ModelLibrary:
    """Those given at the start, or else the `blank` one, and then those in the data folder's `models`."""

    def __init__(
        self, paths: Sequence[Path], data: DataFolder, compute: Compute, blank: Model | None = None
    ) -> None:
        self._data, self._compute = data, compute
        self._models: dict[str, Model] = {}
        self._pixel_seconds: dict[str, dict[Device, float]] = {}
        if blank:
            self._admit(blank)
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
        if self._compute.device == Device.CUDA and (fault := gpu_fault(model)):
            raise InputError(fault)
        seconds = self._timed(model)
        write_whole(self._data.claim() / "models" / f"{name}.onnx", content)
        self._pixel_seconds[model.id], self._models[name] = seconds, model
        return model

    def seconds_for(self, model: Model, shape: tuple[int, int]) -> float:
        """A rough forecast of the time for one cube. A taught model is no slower than its base."""
        known = model.id if model.id in self._pixel_seconds else model.card.provenance.base_model
        return self._pixel_seconds.get(known or "", {}).get(self._compute.device, 0) * shape[0] * shape[1]

    def _admit(self, model: Model) -> None:
        """At the start, when a model that the GPU gets wrong can still move all work to the CPU."""
        verify_device(self._compute, model)
        self._pixel_seconds[model.id], self._models[model.name] = self._timed(model), model

    def _timed(self, model: Model) -> dict[Device, float]:
        """Seconds per pixel by device. The CPU is always among them, since it must be ready to take over."""
        return {device: seconds_per_pixel(model, device) for device in {Device.CPU, self._compute.device}}
