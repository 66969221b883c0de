"""Any other graph, through ONNX Runtime."""

from typing import Any

import numpy as np
from numba import prange

from ..core.parallel import parallel_kernel, shared_range, thread_count
from .onnx_file import INPUT, OUTPUT

FILL_REACH = 4  # Pixels. No network of ours looks further.
_FILL_NEIGHBOURS = 8
_STRIP_VALUES = 2**27  # 512 MB of layers at a time.


def open_session(content: bytes, *, threads: int | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or thread_count()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Spin within a run, never between.
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class Runtime:
    """`context` is how far the graph looks and `width` its values per pixel; if known, it runs in strips."""

    def __init__(self, content: bytes, *, context: int | None, width: int) -> None:
        self._session = open_session(content)
        self._context, self._width = context, width
        self.name = f"ONNX Runtime ({self._session.get_providers()[0]})"
        self.shape = self._session.get_inputs()[0].shape[1], self._session.get_outputs()[0].shape[1]

    def probabilities(self, lines: np.ndarray) -> np.ndarray:
        rows, bands, columns = lines.shape
        readable = ~np.isnan(lines[:, 0])
        planes = np.empty((1, bands, rows, columns), np.float32)
        _fill_planes(lines, readable, planes[0])
        result = np.empty((rows, self.shape[1], columns), np.float32)
        margin = self._context or 0
        step = (
            rows if self._context is None else max(4 * margin + 1, _STRIP_VALUES // (self._width * columns))
        )
        step = -(-rows // -(-rows // step))  # Equal strips.
        for top in range(0, rows, step):
            used = np.flatnonzero(readable[top : top + step].any(axis=0))
            if not used.size:
                continue
            left, right = (0, columns) if self._context is None else (used[0], used[-1] + 1)
            y, x = max(top - margin, 0), max(left - margin, 0)
            strip = np.ascontiguousarray(planes[:, :, y : top + step + margin, x : right + margin])
            output = self._session.run([OUTPUT], {INPUT: strip})[0][0]
            inner = output[:, top - y : top - y + step, left - x : right - x]
            result[top : top + step, :, left:right] = inner.swapaxes(0, 1)
        result.swapaxes(1, 2)[~readable] = np.nan
        return result


@parallel_kernel
def _fill_planes(
    threads: int, tickets: np.ndarray, lines: np.ndarray, readable: np.ndarray, planes: np.ndarray
) -> None:
    """Copy to (bands, rows, columns). An unreadable pixel gets the mean of the nearest readable ones."""
    rows, bands, columns = lines.shape
    for _ in prange(threads):
        total = np.empty(bands, np.float32)
        for row in shared_range(tickets, rows):
            for band in range(bands):
                for column in range(columns):
                    planes[band, row, column] = lines[row, band, column]
            for column in range(columns):
                if readable[row, column]:
                    continue
                total.fill(0)
                count = 0
                for ring in range(1, FILL_REACH + 1):
                    for y in range(max(row - ring, 0), min(row + ring + 1, rows)):
                        for x in range(
                            column - ring, column + ring + 1, 1 if abs(y - row) == ring else 2 * ring
                        ):
                            if 0 <= x < columns and readable[y, x]:
                                count += 1
                                for band in range(bands):
                                    total[band] += lines[y, band, x]
                    if count >= _FILL_NEIGHBOURS:
                        break
                for band in range(bands):
                    planes[band, row, column] = total[band] / count if count else 1
