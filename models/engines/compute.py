"""Where maps are made. A GPU that fails hands over to the CPU, and stays off."""

import ctypes
import importlib.util
import logging
import os
import sys

from ...core.choices import Device
from ...core.errors import InputError, in_brief
from ...core.kernels import gpu

logger = logging.getLogger(__name__)


class Compute:
    """The device in use, and why. Raises InputError if CUDA is wanted and cannot be had."""

    def __init__(self, wanted: Device) -> None:
        self.device, self.reason = Device.CPU, "--device is cpu"
        self.alarm: str | None = None
        self._required = wanted == Device.CUDA
        if wanted != Device.CPU:
            try:
                self.device, self.reason = Device.CUDA, _find_gpu()
            except Exception as error:
                self.reject(in_brief(error))

    def reject(self, reason: str) -> None:
        """Turn the GPU down before the work starts. That is an error if it was asked for by name."""
        self.device, self.reason = Device.CPU, reason
        if self._required:
            raise InputError(f"--device is cuda, but {reason}")

    def hand_over(self, error: Exception) -> None:
        """Move to the CPU for good after a failure at work, and set the alarm."""
        self.device, self.reason = Device.CPU, f"the GPU failed: {in_brief(error)}"
        self.alarm = "the GPU failed, and the CPU has taken over; restart the service to try it again"
        logger.error("the CPU takes over, because %s", self.reason)

    def __str__(self) -> str:
        return f"{self.device} ({self.reason})"


def _find_gpu() -> str:
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        return "Numba's CUDA simulator"
    try:  # Asked first, because importing CUDA takes half a second.
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise RuntimeError("there is no NVIDIA driver") from None
    if importlib.util.find_spec("numba_cuda") is None:
        raise RuntimeError("CUDA is not installed; in the cortimap folder, run: pip install '.[cuda]'")
    cuda = gpu.cuda()
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    return os.fsdecode(cuda.get_current_device().name)
