"""The forward and backward passes.

Parameters are one flat array. Each layer has a padded row of weights per input and then a row of
biases; padding stays zero. Activations and deltas are flat too: a padded matrix per layer.
"""

from typing import NamedTuple

import numpy as np

from kernels.arrays import Array
from kernels.jit import helper, inline, kernel, macro
from kernels.network.activations import activate, score_rows, times_slope
from kernels.product import add_product
from kernels.simd.arithmetic import fma, sum_of
from kernels.simd.memory import load, matrix_at, shape_of, store, zero_bytes

_BLOCK = 128  # rows that go through all layers together, while they are in cache

# The columns of `Net.layers`. START is where the layer begins in the parameters, and COLUMN is the
# sum of earlier strides. TRANSPOSED is where it begins in `Work.transposed`.
INPUTS, OUTPUTS, STRIDE, START, COLUMN, TRANSPOSED = range(6)


class Net(NamedTuple):
    layers: Array
    activation: int
    softmax: bool


class Batch(NamedTuple):
    x: Array
    targets: Array  # padded
    weights: Array  # of the rows
    scores: Array  # filled in: each row's weighted loss, and its weight if it is right

    def part(self, first: int, rows: int) -> "Batch":
        return Batch(*(field[first : first + rows] for field in self))


class Work(NamedTuple):
    capacity: int  # rows
    activations: Array
    deltas: Array
    transposed: Array  # the weights of every layer but the first, for the way back


@macro
def _weights(net: Net, flat: Array, layer: int) -> Array:
    shape = net.layers[layer]
    return matrix_at(flat, shape[START], shape[INPUTS] + 1, shape[STRIDE])


@macro
def _flat_rows(net: Net, flat: Array, capacity: int, layer: int, first: int, stop: int) -> Array:
    start, stride = capacity * net.layers[layer, COLUMN], net.layers[layer, STRIDE]
    return flat[start + first * stride : start + stop * stride]


@macro
def _rows(net: Net, flat: Array, capacity: int, layer: int, first: int, stop: int) -> Array:
    start, stride = capacity * net.layers[layer, COLUMN], net.layers[layer, STRIDE]
    return matrix_at(flat, start + first * stride, stop - first, stride)


@macro
def _transposed(net: Net, work: Work, layer: int) -> Array:
    shape = net.layers[layer]
    return matrix_at(
        work.transposed, shape[TRANSPOSED], shape[OUTPUTS], net.layers[layer - 1, STRIDE]
    )


@helper
def _fill_rows(out: Array, row: Array, factor: float) -> None:
    """Every row of `out` becomes `row` if `factor` is 1, or zero if it is 0."""
    like = zero_bytes(out, 1, 32)
    for index in range(len(out)):
        for at in range(0, out.shape[1], shape_of(like)[1]):
            store(out, (index, at), load(row, at, like) if factor else like)


@kernel
def transpose_weights(net: Net, parameters: Array, work: Work) -> None:
    for layer in range(1, len(net.layers)):
        weights, flipped = _weights(net, parameters, layer), _transposed(net, work, layer)
        for first in range(0, len(weights) - 1, 16):
            for output in range(len(flipped)):
                for index in range(first, min(first + 16, len(weights) - 1)):
                    flipped[output, np.uint64(index)] = weights[np.uint64(index), output]


@kernel
def run_rows(
    net: Net, parameters: Array, batch: Batch, work: Work, span: tuple[int, int, bool], steps: Array
) -> None:
    """Forward through the rows `span[0]:span[1]`, and, if `span[2]`, back to all their deltas."""
    last, capacity = len(net.layers) - 1, work.capacity
    for first in range(span[0], span[1], _BLOCK):
        stop = min(first + _BLOCK, span[1])
        for layer in range(last + 1):
            inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
            weights = _weights(net, parameters, layer)
            z = _rows(net, work.activations, capacity, layer, first, stop)
            _fill_rows(z, weights[inputs], 1.0)
            if layer == 0:
                add_product(batch.x[first:stop, :inputs], weights, z, outputs, steps)
            else:
                a = _rows(net, work.activations, capacity, layer - 1, first, stop)
                add_product(a[:, :inputs], weights, z, outputs, steps)
            if layer < last:
                activate(
                    _flat_rows(net, work.activations, capacity, layer, first, stop), net.activation
                )
        delta = _rows(net, work.deltas, capacity, last, first, stop)
        wanted, counts = batch.targets[first:stop], batch.weights[first:stop]
        score_rows(z, outputs, net.softmax, wanted, counts, delta, batch.scores[first:stop])
        for layer in range(last if span[2] else 0, 0, -1):
            inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
            before = _rows(net, work.deltas, capacity, layer - 1, first, stop)
            _fill_rows(before, before[0], 0.0)
            add_product(delta[:, :outputs], _transposed(net, work, layer), before, inputs, steps)
            times_slope(
                _flat_rows(net, work.deltas, capacity, layer - 1, first, stop),
                _flat_rows(net, work.activations, capacity, layer - 1, first, stop),
                net.activation,
            )
            delta = before


@inline
def _add_rows(rows: Array, out: Array) -> None:
    like = zero_bytes(out, 1, 32)
    for first in range(0, len(rows), 16):  # few enough to stay in cache from column to column
        for at in range(0, len(out), shape_of(like)[1]):
            total = load(out, at, like)
            for row in range(first, min(first + 16, len(rows))):
                total += load(rows, (row, at), like)
            store(out, at, total)


class Sum(NamedTuple):
    """A part of the gradient to add a batch to.

    It is divided by the rows' total weight only at the end: sums of whole pixels are then exact.
    """

    gradient: Array
    start: int  # a range of the flat parameters that holds whole rows
    stop: int
    first_batch: bool  # start from the penalty's gradient
    last_batch: bool
    l2: float
    total: float


@kernel
def add_gradient(
    net: Net, parameters: Array, x: Array, work: Work, part: Sum, steps: Array
) -> None:
    like = zero_bytes(parameters, 1, 32)
    for layer in range(len(net.layers)):
        inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
        start, stride = net.layers[layer, START], net.layers[layer, STRIDE]
        first, stop = (
            max(0, (part.start - start) // stride),
            min(inputs + 1, (part.stop - start) // stride),
        )
        if first >= stop:
            continue
        if part.first_batch:
            for at in range(start + first * stride, start + stop * stride, shape_of(like)[1]):
                decay = part.l2 if at < start + inputs * stride else 0.0
                store(part.gradient, at, load(parameters, at, like) * decay)
        gradient = _weights(net, part.gradient, layer)
        delta = _rows(net, work.deltas, work.capacity, layer, 0, len(x))
        end = start + stop * stride
        if stop > inputs:
            _add_rows(delta, gradient[inputs])
            stop = inputs
        if layer == 0:
            add_product(x[:, first:stop].T, delta, gradient[first:], outputs, steps)
        else:
            a = _rows(net, work.activations, work.capacity, layer - 1, 0, len(x))
            add_product(a[:, first:stop].T, delta, gradient[first:], outputs, steps)
        for at in range(start + first * stride, end if part.last_batch else 0, shape_of(like)[1]):
            store(part.gradient, at, load(part.gradient, at, like) * (1 / part.total))


@kernel
def totals(
    net: Net, parameters: Array, scores: Array, l2: float, total: float
) -> tuple[float, float]:
    """The loss with its penalty, and the accuracy."""
    loss = accuracy = 0.0
    for row in range(len(scores)):
        loss, accuracy = loss + scores[row, 0], accuracy + scores[row, 1]
    for layer in range(len(net.layers) if l2 else 0):
        weights = _weights(net, parameters, layer)
        for row in range(len(weights) - 1):
            squares = zero_bytes(parameters, 1, 32)
            for at in range(0, weights.shape[1], shape_of(squares)[1]):
                squares = fma(
                    load(weights, (row, at), squares), load(weights, (row, at), squares), squares
                )
            loss += l2 / 2 * sum_of(squares)
    return loss / total, accuracy / total
