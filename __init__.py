"""Tissue maps from hyperspectral frames and cubes. docs/python.md is the manual.

Each name is loaded when it is first used, so that the import itself takes no time.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.cubes import Camera, Cube, read_cube
    from .api.data import LabelledData, RecordedFrame, read_labelled, read_recording, simulate
    from .api.maps import Classification, Model, load_model, teach
    from .api.perfusion import PerfusionBaseline, PerfusionChange
    from .api.spectra import SpectraModel, SpectraTable, load_spectra_model, read_spectra
    from .api.training import Report, evaluate, import_model, train
    from .core.errors import InputError

_MODULES = {
    "api.cubes": ("Camera", "Cube", "read_cube"),
    "api.data": ("LabelledData", "RecordedFrame", "read_labelled", "read_recording", "simulate"),
    "api.maps": ("Classification", "Model", "load_model", "teach"),
    "api.perfusion": ("PerfusionBaseline", "PerfusionChange"),
    "api.spectra": ("SpectraModel", "SpectraTable", "load_spectra_model", "read_spectra"),
    "api.training": ("Report", "evaluate", "import_model", "train"),
    "core.errors": ("InputError",),
}
__all__ = [
    "Camera", "Classification", "Cube", "InputError", "LabelledData", "Model", "PerfusionBaseline", "PerfusionChange",
    "RecordedFrame", "Report", "SpectraModel", "SpectraTable", "evaluate", "import_model", "load_model",
    "load_spectra_model", "read_cube", "read_labelled", "read_recording", "read_spectra", "simulate", "teach", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
