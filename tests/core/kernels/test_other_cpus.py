import os
import platform
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TARGETS = {"generic": ("", r"fmla\s+v\d+\.4s")}
if platform.machine() == "x86_64":
    TARGETS["haswell"] = ("+avx2,+fma,+bmi,+bmi2,+popcnt", r"vfmadd\d+ps\s.*%ymm")


@pytest.mark.parametrize("cpu", TARGETS)
def test_the_kernels_are_right_and_vectorised_for_avx2_and_compile_for_arm(cpu, tmp_path):
    features, vector_multiply_add = TARGETS[cpu]
    chosen = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("other_cpu.py")
    assembly = subprocess.check_output(
        [sys.executable, script, tmp_path / "found.npz"], env=os.environ | chosen, text=True
    )
    assert len(re.findall(vector_multiply_add, assembly)) > 50
    assert "%zmm" not in assembly
    labels, picture = runpy.run_path(str(script))["results"]()
    with np.load(tmp_path / "found.npz") as found:
        assert len(np.unique(labels)) > 3
        assert np.mean(found["arr_0"] == labels) > 0.99
        assert (
            np.abs(found["arr_1"].astype(int) - picture).max() <= 6
        )  # One step each of colour and brightness.
