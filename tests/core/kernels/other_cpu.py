"""Run the kernels as compiled for NUMBA_CPU_NAME. For the generic CPU, also hand their code to LLVM's Arm back end."""

import gc
import os
import sys
from pathlib import Path

import numpy as np
from llvmlite import binding
from numba.core.dispatcher import Dispatcher

from cortimap.camera.calibration.calibration import Calibration
from cortimap.camera.formats.images import read_image
from cortimap.camera.formats.sensors import read_sensor
from cortimap.camera.picture import sharp_picture
from cortimap.models.maps.mapping import CalibratedModel, map_image
from cortimap.models.model import Model

STORED = Path(__file__).parents[2] / "formats" / "v1"


def results():
    """The likeliest tissues under two models, and a sharp picture."""
    calibration = Calibration.from_files(
        read_sensor(STORED / "sensor.csv"), STORED / "white.tif", STORED / "dark.tif"
    )
    frame, models = (
        read_image(STORED / "frame.tif"),
        (Model.load(STORED / f"{k}.onnx") for k in ("forest", "taught")),
    )
    maps = [map_image(CalibratedModel(model, calibration), frame).candidates[0] for model in models]
    return np.array(maps), sharp_picture(calibration, frame)


def print_assembly():
    kernels = [
        one for one in gc.get_objects() if isinstance(one, Dispatcher) and one.targetoptions.get("nogil")
    ]
    if os.environ["NUMBA_CPU_NAME"] == "generic":
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        arm = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(cpu="neoverse-n1")
        for code in (code for kernel in kernels for code in kernel.inspect_llvm().values()):
            # Compiling for x86 has rewritten Numba's reference counting, which is none of our code.
            module = binding.parse_assembly(
                code.replace("llvm.x86.atomic.", "atomic.").replace(" immarg", "")
            )
            module.triple, module.data_layout = arm.triple, str(arm.target_data)
            print(arm.emit_assembly(module))
    else:
        print(*(code for kernel in kernels for code in kernel.inspect_asm().values()))


if __name__ == "__main__":
    np.savez(sys.argv[1], *results())
    print_assembly()
