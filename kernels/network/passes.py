"""The forward and backward passes, over the arrays that `layout` describes.

The product takes each layer's input as it is, zeros skipped, and sums straight into its logits.
"""

from typing import NamedTuple

import numpy as np

from kernels.jit import helper, inline, kernel
from kernels.network.activations import activate, times_slope
from kernels.network.layout import (
    INPUTS,
    OUTPUTS,
    START,
    STRIDE,
    Net,
    Work,
    copy_rows,
    flat_rows_of,
    rows_of,
    transposed_weights_of,
    weights_of,
)
from kernels.network.outputs import score_rows, to_probabilities
from kernels.runtime.arrays import Array
from kernels.runtime.finite import all_finite
from kernels.simd.arithmetic import fma, sum_of
from kernels.simd.memory import (
    load,
    shape_of,
    store,
    zero_bytes,
)
from kernels.tiles.product import add_product

BLOCK = 128  # rows that go through all layers together, while they are in cache


class Batch(NamedTuple):
    """Rows to learn from. Without weights they are only predicted, and `targets` is filled in."""

    x: Array
    targets: Array  # padded, unless they are filled in
    weights: Array = np.empty(0)  # of the rows
    scores: Array = np.empty((0, 2))  # filled in: the weighted loss, and the weight if right

    def part(self, first: int, rows: int) -> Batch:
        return Batch(*(field[first : first + rows] for field in self))


@helper
def _fill_rows(out: Array, row: Array, factor: float) -> None:
    """Every row of `out` becomes `row` if `factor` is 1, or zero if it is 0."""
    like = zero_bytes(out, 1, 32)
    for index in range(len(out)):
        for at in range(0, out.shape[1], shape_of(like)[1]):
            store(out, (index, at), load(row, at, like) if factor else like)


@inline
def _forward(net: Net, parameters: Array, x: Array, work: Work, first: int, steps: Array) -> bool:
    """Up to the last logits, in the rows of `work` from `first` on. Tell if the first were finite.

    If they were, so was `x`: the product skips nothing but zeros.
    """
    stop, finite = first + len(x), True
    for layer in range(len(net.layers)):
        inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
        weights = weights_of(net, parameters, layer)
        z = rows_of(net, work.activations, work.capacity, layer, first, stop)
        flat = flat_rows_of(net, work.activations, work.capacity, layer, first, stop)
        _fill_rows(z, weights[inputs], 1.0)
        if layer == 0:
            add_product(x[:, :inputs], weights, z, outputs, steps)
            finite = x.itemsize == 1 or all_finite(flat)
        else:
            a = rows_of(net, work.activations, work.capacity, layer - 1, first, stop)
            add_product(a[:, :inputs], weights, z, outputs, steps)
        if layer < len(net.layers) - 1:
            activate(flat, net.activation)
    return finite


@inline
def _backward(net: Net, work: Work, first: int, stop: int, steps: Array) -> None:
    """From the last layer's deltas to all others."""
    capacity = work.capacity
    for layer in range(len(net.layers) - 1, 0, -1):
        inputs, outputs = net.layers[layer, INPUTS], net.layers[layer, OUTPUTS]
        delta = rows_of(net, work.deltas, capacity, layer, first, stop)
        before = rows_of(net, work.deltas, capacity, layer - 1, first, stop)
        _fill_rows(before, before[0], 0.0)
        add_product(
            delta[:, :outputs], transposed_weights_of(net, work, layer), before, inputs, steps
        )
        times_slope(
            flat_rows_of(net, work.deltas, capacity, layer - 1, first, stop),
            flat_rows_of(net, work.activations, capacity, layer - 1, first, stop),
            net.activation,
        )


@inline
def _run_block(
    net: Net, parameters: Array, block: Batch, work: Work, first: int, steps: Array
) -> bool:
    """Take rows through all layers, and back if they have weights. Tell if all seems finite."""
    last, stop = len(net.layers) - 1, first + len(block.x)
    finite = _forward(net, parameters, block.x, work, first, steps)
    z = rows_of(net, work.activations, work.capacity, last, first, stop)
    outputs = net.layers[last, OUTPUTS]
    if not len(block.weights):
        to_probabilities(z, outputs, net.softmax)
        return copy_rows(z, block.targets, outputs) and finite
    delta = rows_of(net, work.deltas, work.capacity, last, first, stop)
    score_rows(z, outputs, net.softmax, block.targets, block.weights, delta, block.scores)
    _backward(net, work, first, stop, steps)
    return finite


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
    start: int = 0  # a range of the flat parameters that holds whole rows
    stop: int = 0
    first_batch: bool = True  # start from the penalty's gradient
    last_batch: bool = True
    l2: float = 0.0
    total: float = 1.0


@inline
def _add_gradient(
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
                store(part.gradient, at, load(parameters, at, like) * decay + 0.0)  # not -0
        gradient = weights_of(net, part.gradient, layer)
        delta = rows_of(net, work.deltas, work.capacity, layer, 0, len(x))
        end = start + stop * stride
        if stop > inputs:
            _add_rows(delta, gradient[inputs, :outputs])
            stop = inputs
        if layer == 0:
            add_product(x[:, first:stop].T, delta, gradient[first:], outputs, steps)
        else:
            a = rows_of(net, work.activations, work.capacity, layer - 1, 0, len(x))
            add_product(a[:, first:stop].T, delta, gradient[first:], outputs, steps)
        for at in range(start + first * stride, end if part.last_batch else 0, shape_of(like)[1]):
            store(part.gradient, at, load(part.gradient, at, like) * (1 / part.total))


@kernel
def sweep(
    net: Net,
    parameters: Array,
    batch: Batch,
    work: Work,
    span: tuple[int, int],
    part: Sum,
    steps: Array,
) -> bool:
    """For each slab of the batch that fills `work`: run its rows in `span`, then add it to `part`.

    Threads that share a slab take the two steps apart, by leaving `part` or `span` empty. One
    kernel serves all uses, so that the product is compiled once. False warns of NaN or infinity.
    """
    (x, targets, weights, scores), finite = batch, True
    for first in range(0, len(x), work.capacity):
        size = min(work.capacity, len(x) - first)
        for row in range(span[0], min(span[1], size), BLOCK):
            rows = slice(first + row, first + min(row + BLOCK, span[1], size))
            block = Batch(x[rows], targets[rows], weights[rows], scores[rows])
            finite &= _run_block(net, parameters, block, work, row, steps)
        ends = part.first_batch and first == 0, part.last_batch and first + size == len(x)
        share = Sum(part.gradient, part.start, part.stop, ends[0], ends[1], part.l2, part.total)
        _add_gradient(net, parameters, x[first : first + size], work, share, steps)
    return finite


@kernel
def totals(
    net: Net, parameters: Array, scores: Array, l2: float, total: float
) -> tuple[float, float]:
    """The loss with its penalty, and the accuracy."""
    loss = accuracy = 0.0
    for row in range(len(scores)):
        loss, accuracy = loss + scores[row, 0], accuracy + scores[row, 1]
    for layer in range(len(net.layers) if l2 else 0):
        weights = weights_of(net, parameters, layer)
        for row in range(len(weights) - 1):
            squares = zero_bytes(parameters, 1, 32)
            for at in range(0, weights.shape[1], shape_of(squares)[1]):
                squares = fma(
                    load(weights, (row, at), squares), load(weights, (row, at), squares), squares
                )
            loss += l2 / 2 * sum_of(squares)
    return loss / total, accuracy / total
