"""Where a network's numbers lie, and moving them there.

Parameters are one flat array. Each layer has a padded row of weights per input and then a row of
biases; padding stays zero. Activations and deltas are flat too: a padded matrix per layer.
"""

from typing import NamedTuple

from kernels.jit import helper, kernel, macro
from kernels.runtime.arrays import Array
from kernels.simd import target
from kernels.simd.arithmetic import lane_bits, reinterpret
from kernels.simd.memory import (
    load_some,
    load_some_of_rows,
    matrix_at,
    shape_of,
    store_some,
    zero_bytes,
    zeros,
)
from kernels.simd.squares import transposed

_REGISTER = target.REGISTER_BYTES

# The columns of `Net.layers`. START is where the layer begins in the parameters, and COLUMN is the
# sum of earlier strides. TRANSPOSED is where it begins in `Work.transposed`, PLAIN in `theta`.
INPUTS, OUTPUTS, STRIDE, START, COLUMN, TRANSPOSED, PLAIN = range(7)


class Net(NamedTuple):
    layers: Array
    activation: int
    softmax: bool


class Work(NamedTuple):
    capacity: int  # rows
    activations: Array
    deltas: Array
    transposed: Array  # the weights of every layer but the first, for the way back


@macro
def weights_of(net: Net, flat: Array, layer: int) -> Array:
    shape = net.layers[layer]
    return matrix_at(flat, shape[START], shape[INPUTS] + 1, shape[STRIDE])


@macro
def _plain_weights(net: Net, theta: Array, layer: int) -> Array:
    shape = net.layers[layer]
    return matrix_at(theta, shape[PLAIN], shape[INPUTS] + 1, shape[OUTPUTS])


@macro
def flat_rows_of(net: Net, flat: Array, capacity: int, layer: int, first: int, stop: int) -> Array:
    start, stride = capacity * net.layers[layer, COLUMN], net.layers[layer, STRIDE]
    return flat[start + first * stride : start + stop * stride]


@macro
def rows_of(net: Net, flat: Array, capacity: int, layer: int, first: int, stop: int) -> Array:
    start, stride = capacity * net.layers[layer, COLUMN], net.layers[layer, STRIDE]
    return matrix_at(flat, start + first * stride, stop - first, stride)


@macro
def transposed_weights_of(net: Net, work: Work, layer: int) -> Array:
    shape = net.layers[layer]
    return matrix_at(
        work.transposed, shape[TRANSPOSED], shape[OUTPUTS], net.layers[layer - 1, STRIDE]
    )


@helper
def copy_rows(source: Array, out: Array, columns: int) -> bool:
    """Copy `columns` of each row, zero any that `out` has beyond, and tell if all are finite."""
    like = zero_bytes(source, 1, _REGISTER)
    poison = reinterpret(like)
    for row in range(len(out)):
        for at in range(0, out.shape[1], shape_of(like)[1]):
            block = load_some(source, (row, at), columns - at, like)
            store_some(out, (row, at), out.shape[1] - at, block)
            poison |= reinterpret(block - block)
    return not lane_bits(poison != 0)


@kernel
def pad_layers(net: Net, theta: Array, parameters: Array, part: int, parts: int) -> bool:
    """Copy one of `parts` shares of each layer, and tell whether that was finite."""
    finite = True
    for layer in range(len(net.layers)):
        wide, plain = weights_of(net, parameters, layer), _plain_weights(net, theta, layer)
        first, stop = len(wide) * part // parts, len(wide) * (part + 1) // parts
        finite &= copy_rows(plain[first:stop], wide[first:stop], plain.shape[1])
        end = net.layers[layer, START] + wide.size
        parameters[end : end + -end % 16] = 0  # the gap before the next layer
    return finite


@kernel
def unpad_layers(net: Net, parameters: Array, theta: Array, part: int, parts: int) -> bool:
    finite = True
    for layer in range(len(net.layers)):
        wide, plain = weights_of(net, parameters, layer), _plain_weights(net, theta, layer)
        first, stop = len(wide) * part // parts, len(wide) * (part + 1) // parts
        finite &= copy_rows(wide[first:stop], plain[first:stop], plain.shape[1])
    return finite


@kernel
def transpose_weights(net: Net, parameters: Array, work: Work) -> None:
    like = zeros(parameters, 8, 8)
    for layer in range(1, len(net.layers)):
        weights = weights_of(net, parameters, layer)[:-1]
        flipped = transposed_weights_of(net, work, layer)
        for row in range(0, len(weights), 8):
            for column in range(0, len(flipped), 8):
                block = load_some_of_rows(weights, (row, column), len(flipped) - column, like)
                store_some(flipped, (column, row), len(weights) - row, transposed(block))
