"""Training one small SELU network with AdaGrad, in one compiled call.

The FTIR paper's networks are so small that a framework spends its time between the operations. They share one
kind of layer: a matrix applied to each window of `size` positions, `stride` apart. A dense layer has one
window. A recurrent layer adds a second matrix, applied to the previous window's output.

Activations are (positions, batch, channels), so that one step of a recurrence is contiguous. All weights lie
in one vector; a layer's are (size × channels, outputs), then its biases, then any recurrent matrix.
"""

from typing import Any

import numpy as np
from numba import uint64

from ....core.kernels import simd
from ....core.kernels.parallel import inlined, kernel
from ....core.kernels.simd import LANES

BATCH = 32
SCALE, ALPHA = 1.0507009873554805, 1.6732632423543772
FLOOR = -SCALE * ALPHA  # What SELU tends to, and what a dropped neuron gives.

LAYER = np.dtype(
    [(name, "i8") for name in ("start", "size", "stride", "windows", "channels", "outputs", "offset")]
    + [("recurrent", "?"), ("keep", "f8")],
    align=True,
)


@kernel
def layer_weights(layer: Any, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return views of a layer's (inputs, outputs) matrix, (outputs,) biases and recurrent matrix.

    The last is (outputs, outputs), or empty if the layer is not recurrent.
    """
    inputs, outputs = layer.size * layer.channels, layer.outputs
    rows = vector[layer.offset :][: (inputs + 1 + layer.recurrent * outputs) * outputs].reshape(-1, outputs)
    return rows[:inputs], rows[inputs], rows[inputs + 1 :]


@kernel
def _unfold(layer: Any, source: np.ndarray) -> np.ndarray:
    _, batch, channels = source.shape
    table = np.empty((layer.windows * batch, layer.size * channels), np.float32)
    _move(layer, table.reshape(-1), source.reshape(-1), batch, True)
    return table


@inlined
def _move(layer: Any, table: np.ndarray, activations: np.ndarray, batch: int, unfolding: bool) -> None:
    """Copy each window into its row of the table, or add the rows back into their windows. Both are flat."""
    channels, at = layer.channels, 0
    for window in range(layer.windows):
        for sample in range(batch):
            for place in range(layer.size):
                start = ((layer.start + window * layer.stride + place) * batch + sample) * channels
                if channels == 1 and unfolding:
                    table[uint64(at)] = activations[uint64(start)]
                elif unfolding:
                    for channel in range(channels):
                        table[uint64(at + channel)] = activations[uint64(start + channel)]
                else:
                    for channel in range(channels):
                        activations[uint64(start + channel)] += table[uint64(at + channel)]
                at += channels


@kernel
def _selu(values: np.ndarray, slopes: np.ndarray) -> None:
    for start in range(0, len(values), LANES):
        value = simd.load(values, (start,))
        rising = simd.exp(simd.minimum(value, 0.0)) * -FLOOR
        simd.store(values, (start,), simd.if_less(0.0, value, value * SCALE, rising + FLOOR))
        simd.store(slopes, (start,), simd.if_less(0.0, value, SCALE, rising))


@kernel
def _drop(values: np.ndarray, slopes: np.ndarray, keep: float, random: np.random.Generator) -> None:
    """Alpha dropout, which keeps the mean and the variance."""
    gain = (keep + FLOOR**2 * keep * (1 - keep)) ** -0.5
    for place in range(len(values)):
        kept = random.random() < keep
        values[place] = gain * ((values[place] if kept else FLOOR) - FLOOR * (1 - keep))
        slopes[place] *= gain * kept


@kernel
def forward(
    layers: np.ndarray, weights: np.ndarray, spectra: np.ndarray, training: bool, random: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return each layer's windows, outputs and SELU derivatives. The last outputs are (1, batch, classes) logits."""
    batch, trace = len(spectra), []
    source = np.ascontiguousarray(spectra.T).reshape(-1, batch, 1)
    for number in range(len(layers)):
        layer = layers[number]
        matrix, biases, recurrent = layer_weights(layer, weights)
        table = spectra if layer.size == spectra.shape[1] and not number else _unfold(layer, source)
        sums = table @ matrix
        for row in range(len(sums)):
            for output in range(len(biases)):
                sums[row, output] += biases[output]
        source = sums.reshape(layer.windows, batch, -1)
        slopes = np.empty_like(source)
        if layer.recurrent:
            for window in range(layer.windows):
                if window:
                    _add(source[window - 1] @ recurrent, source[window])
                _selu(source[window].reshape(-1), slopes[window].reshape(-1))
        elif number < len(layers) - 1:
            _selu(source.reshape(-1), slopes.reshape(-1))
        if training and layer.keep < 1:
            _drop(source.reshape(-1), slopes.reshape(-1), layer.keep, random)
        trace.append((table, source, slopes))
    return trace


@kernel
def _add(values: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            target[row, column] += values[row, column]


@kernel
def _multiply(values: np.ndarray, target: np.ndarray) -> None:
    """Products that are next to nothing become nothing: denormal numbers are slow."""
    factors, products = values.reshape(-1), target.reshape(-1)
    for place in range(len(products)):
        product = products[place] * factors[place]
        products[place] = product if abs(product) > np.float32(1e-16) else np.float32(0)


@kernel
def _loss_gradient(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The gradient of the mean cross-entropy with respect to the logits."""
    errors = np.empty_like(scores)
    for sample in range(len(targets)):
        powers = np.exp(np.maximum(scores[0, sample] - scores[0, sample].max(), np.float32(-25)))
        total = powers.sum()
        for target in range(len(powers)):
            errors[0, sample, target] = (powers[target] / total - (target == targets[sample])) / len(targets)
    return errors


@kernel
def _backward(
    layers: np.ndarray, weights: np.ndarray, trace: Any, errors: np.ndarray, gradient: np.ndarray
) -> None:
    for number in range(len(layers) - 1, -1, -1):
        layer, (table, outputs, slopes) = layers[number], trace[number]
        matrix, _, recurrent = layer_weights(layer, weights)
        matrix_gradient, bias_gradient, recurrent_gradient = layer_weights(layer, gradient)
        flat, batch = errors.reshape(-1, layer.outputs), errors.shape[1]
        if layer.recurrent:
            for window in range(layer.windows - 1, -1, -1):
                _multiply(slopes[window], errors[window])
                if window:
                    _add(errors[window] @ recurrent.T, errors[window - 1])
            np.dot(outputs.reshape(-1, layer.outputs)[:-batch].T, flat[batch:], recurrent_gradient)
        elif number < len(layers) - 1:
            _multiply(slopes, errors)
        np.dot(table.T, flat, matrix_gradient)
        bias_gradient.fill(0)
        for row in range(len(flat)):
            for output in range(len(bias_gradient)):
                bias_gradient[output] += flat[row, output]
        if number:
            errors = np.zeros_like(trace[number - 1][1])
            _move(layer, (flat @ matrix.T).reshape(-1), errors.reshape(-1), batch, False)


@kernel
def train_adagrad(
    layers: np.ndarray,
    weights: np.ndarray,
    spectra: np.ndarray,
    targets: np.ndarray,
    orders: np.ndarray,
    rate: float,
    epsilon: float,
    random: np.random.Generator,
) -> None:
    """Train `weights` in place on (spectra, points) and their targets. `orders` is (epochs, spectra) indices."""
    gradient, squares = np.zeros_like(weights), np.zeros_like(weights)
    for order in orders:
        for start in range(0, len(order), BATCH):
            rows = order[start : start + BATCH]
            batch = np.empty((len(rows), spectra.shape[1]), np.float32)
            for place, row in enumerate(rows):
                for point in range(spectra.shape[1]):
                    batch[place, point] = spectra[row, point]
            trace = forward(layers, weights, batch, True, random)
            _backward(layers, weights, trace, _loss_gradient(trace[-1][1], targets[rows]), gradient)
            for place in range(0, len(weights), LANES):
                slope = simd.load(gradient, (place,))
                total = simd.multiply_add(slope, slope, simd.load(squares, (place,)))
                simd.store(squares, (place,), total)
                change = slope * rate / (simd.sqrt(total) + epsilon)
                simd.store(weights, (place,), simd.load(weights, (place,)) - change)
