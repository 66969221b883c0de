"""Any other graph, through ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from ...core.files import check_array_size
from ...core.kernels import gpu, simd
from ...core.kernels.gpu import Array
from ...core.kernels.parallel import thread_count
from ...core.kernels.pixel_kernel import PixelKernel, Tiles
from ..onnx_file import INPUT, OUTPUT
from .gaps import filled_planes

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# TF32 would leave 10 bits of mantissa to the layers that are meant to keep float32. Trying every convolution
# algorithm would hold up the first frame of each size, and could choose differently in a replay.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_STRIP_VALUES = 2**27  # 512 MB of layers at a time.
_NARROW, _CACHED_VALUES = 256, 1_150_000

_strip_threads = ThreadPoolExecutor(thread_count(), "strips")


def open_session(content: bytes, *, threads: int | None = None, provider: str = CPU) -> Any:
    """An ONNX Runtime session on this very provider. Raises if it would fall back to another."""
    import onnxruntime

    _refuse_huge_tensors(content)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or thread_count()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Spin within a run, never between.
    if provider == CUDA:
        onnxruntime.preload_dlls()  # Those that pip installed are not on the loader's path.
    chosen = (provider, _CUDA_OPTIONS if provider == CUDA else {})
    session = onnxruntime.InferenceSession(content, options, providers=[chosen], enable_fallback=False)
    if (found := session.get_providers()[0]) != provider:  # It falls back with only a line in its log.
        raise RuntimeError(f"ONNX Runtime could not start {provider}, and chose {found}")
    return session


def _refuse_huge_tensors(content: bytes) -> None:
    """A small file can describe a vast constant, which the runtime would build as it loads."""
    graph = onnx.shape_inference.infer_shapes(content, data_prop=True).graph
    shapes = [[dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in graph.value_info]
    for shape in (*shapes, *(tensor.dims for tensor in graph.sparse_initializer)):
        check_array_size(tuple(max(size, 1) for size in shape))


def half_precision(content: bytes) -> bytes:
    """The layers up to the first convolution keep 32 bits: tissues differ in a spectrum's third digit."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = onnx.load_model_from_string(content)
    convolved, exact = set(), []
    for number, node in enumerate(model.graph.node):
        node.name = f"node_{number}"
        later = not convolved.isdisjoint(node.input)
        if later or node.op_type == "Conv":
            convolved.update(node.output)
        if not later or node.op_type in ("Exp", "ReduceSum", "Div", "Softmax"):
            exact.append(node.name)
    halved = OnnxModel(convert_float_to_float16(model, keep_io_types=True, node_block_list=exact))
    halved.topological_sort()
    return halved.model.SerializeToString()


class Runtime:
    """`context` is how far the graph looks and `width` its values per pixel; if known, it runs in strips."""

    name = "ONNX Runtime"

    def __init__(self, content: bytes, *, context: int | None, width: int) -> None:
        # A narrow graph is bound by memory, so each core takes strips that fit its cache.
        self._narrow = context is not None and width <= _NARROW
        self._content, self._session = content, open_session(content, threads=1 if self._narrow else None)
        self._context, self._width = context, width
        self.shape = self._session.get_inputs()[0].shape[1], self._session.get_outputs()[0].shape[1]

    def probabilities(self, data: Array) -> Array:
        (rows, _, columns), planes = data.shape, filled_planes(data)
        output = self._run_on_gpu(planes) if gpu.on_gpu(data) else self._run_in_strips(planes, data)
        result = gpu.empty_on_same_device(data, (rows, self.shape[1], columns))
        _masked_lines(data.shape, output, data, result)
        return result

    def _run_in_strips(self, planes: np.ndarray, data: np.ndarray) -> np.ndarray:
        """Columns without a reading are left out."""
        _, rows, columns = planes.shape
        output, margin = np.empty((self.shape[1], rows, columns), np.float32), self._context or 0
        values = _CACHED_VALUES if self._narrow else _STRIP_VALUES
        step = rows if self._context is None else max(4 * margin + 1, values // (self._width * columns))
        step = -(-rows // -(-rows // step))  # Equal strips.

        def run(top: int) -> None:
            used = np.flatnonzero(~np.isnan(data[top : top + step, 0]).all(axis=0))
            if not used.size:
                return
            left, right = (0, columns) if self._context is None else (used[0], used[-1] + 1)
            y, x = max(top - margin, 0), max(left - margin, 0)
            strip = np.ascontiguousarray(planes[None, :, y : top + step + margin, x : right + margin])
            found = self._session.run([OUTPUT], {INPUT: strip})[0][0]
            output[:, top : top + step, left:right] = found[:, top - y : top - y + step, left - x : right - x]

        list((_strip_threads.map if self._narrow else map)(run, range(0, rows, step)))
        return output

    @cached_property
    def _gpu_session(self) -> Any:
        return open_session(half_precision(self._content), provider=CUDA)

    def _run_on_gpu(self, planes: Array) -> Array:
        """Bound to the arrays where they lie, so that nothing passes through the host."""
        output = gpu.empty_on_same_device(planes, (self.shape[1], *planes.shape[1:]))
        binding = self._gpu_session.io_binding()
        for bind, name, array in ((binding.bind_input, INPUT, planes), (binding.bind_output, OUTPUT, output)):
            bind(name, *address_of(array))
        gpu.cuda().synchronize()  # The runtime has a stream of its own.
        self._gpu_session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return output


def address_of(array: Array) -> tuple[str, int, type, tuple[int, ...], int]:
    """The device, type, shape and address by which ONNX Runtime binds a GPU array."""
    return "cuda", 0, np.float32, (1, *array.shape), array.__cuda_array_interface__["data"][0]


@PixelKernel
def _masked_lines(row: int, column: int, _: Tiles, planes: Array, data: Array, result: Array) -> None:
    reading = simd.load(data, (row, 0, column))
    for channel in range(planes.shape[0]):
        value = simd.load(planes, (channel, row, column))
        simd.store(result, (row, channel, column), simd.if_less(reading, np.inf, value, np.nan))
