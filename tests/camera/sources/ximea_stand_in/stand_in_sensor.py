"""The light and the faults of the stand-in camera. A JSON file, which also passes for a producer, steers it."""

import json
import time
from pathlib import Path

import numpy as np

_random = np.random.default_rng(0)


def read_state(path):
    return json.loads(Path(path).read_text())


def serial_numbers(state):
    return [] if state.get("fault") == "unplugged" else state.get("serials", ["X1"])


def rounded_exposure(microseconds):
    if not 100 <= microseconds <= 1e6:
        raise ValueError("out of range")
    return round(microseconds / 7) * 7.0


def expose(state, shape, exposure_us, timeout, fps=None):
    """10-bit counts, or None if none come in time."""
    fault = state.get("fault")
    time.sleep({"hung": 3600, "stalled": timeout}.get(fault, 1 / fps if fps else 0.03))
    if fault == "unplugged":
        raise OSError("device lost")
    if fault == "stalled":
        return None
    shape = shape[0] - 5 * (fault == "wrong size"), shape[1]
    light = (
        np.load(state["view"])[: shape[0]] - 14.0
        if state.get("view")
        else np.full(shape, state.get("level", 500))
    )
    noise = np.arange(shape[1]) % 2 if fault == "frozen" else _random.integers(2, size=shape)
    return np.clip(14 + light * exposure_us / 70_000 + noise, 0, 1023).astype(np.uint16)
