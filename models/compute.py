"""Where this process makes its maps. A GPU that fails hands over to the CPU, and stays off."""

import ctypes
import importlib.util
import logging
import os
import sys

from ..core import gpu
from ..core.choices import Device
from ..core.errors import InputError, in_brief

logger = logging.getLogger(__name__)


class Compute:
    def __init__(self) -> None:
        self.device, self.reason = Device.CPU, "no GPU was asked for"
        self.alarm: str | None = None
        self._required = False

    def choose(self, wanted: Device) -> None:
        self.device, self.reason, self.alarm = Device.CPU, "--device is cpu", None
        self._required = wanted == Device.CUDA
        if wanted != Device.CPU:
            try:
                self.device, self.reason = Device.CUDA, _find_gpu()
            except Exception as error:
                self.reject(in_brief(error))

    def reject(self, reason: str) -> None:
        """Before the work starts."""
        self.device, self.reason = Device.CPU, reason
        if self._required:
            raise InputError(f"--device is cuda, but {reason}")

    def hand_over(self, error: Exception) -> None:
        self.device, self.reason = Device.CPU, f"the GPU failed: {in_brief(error)}"
        self.alarm = "the GPU failed, and the CPU has taken over; restart the service to try it again"
        logger.error("the CPU takes over, because %s", self.reason)

    def __str__(self) -> str:
        return f"{self.device} ({self.reason})"


compute = Compute()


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
