"""A network's shape, its parameters, and prediction."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kernels.arrays import (
    Array,
    aligned_zeros,
    as_matrix,
    frozen,
    one_of,
    round_up,
    whole_number,
)
from kernels.finite import check_finite
from kernels.network.activations import ACTIVATIONS, OUTPUTS
from kernels.network.passes import COLUMN, Batch, Net, Work, run_rows
from kernels.parallel import run_all, split
from kernels.product import GROUP, padded_width, step_lists
from kernels.simd import target


def _float_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    return np.dtype(one_of("dtype", name, ("float32", "float64")))


class Network:
    """Dense layers of the given `sizes`, from the inputs to the outputs.

    The parameters `theta` are one flat vector, layer by layer: the weights (inputs x outputs,
    row-major), then the biases.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str = "sigmoid",
        output: str = "sigmoid",
        dtype: DTypeLike = "float64",
    ) -> None:
        self.sizes = tuple(whole_number("a layer's size", size) for size in sizes)
        whole_number("the number of layer sizes", len(self.sizes), least=2)
        self.activation = one_of("activation", activation, ACTIVATIONS)
        self.output = one_of("output", output, OUTPUTS)
        self.dtype = _float_type(dtype)
        self.size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))
        table: list[tuple[int, ...]] = []
        start = column = transposed = previous_stride = 0
        for inputs, outputs in pairwise(self.sizes):
            stride = padded_width(outputs, self.dtype)
            table.append((inputs, outputs, stride, start, column, transposed))
            start = round_up(start + (inputs + 1) * stride, 16)
            column, transposed = (
                column + stride,
                round_up(transposed + outputs * previous_stride, 16),
            )
            previous_stride = stride
        self.padded_size, self.columns, self._transposed_size = start, column, transposed
        self.net = Net(np.array(table), ACTIVATIONS.index(activation), output == "softmax")

    @property
    def row_cost(self) -> float:
        """Vector instructions for one product of one row, if nothing is zero."""
        return (self.padded_size + 30 * self.columns) * self.dtype.itemsize / target.REGISTER_BYTES

    def layers(self, theta: Array) -> Iterator[Array]:
        """Views of `theta`, one per layer: a row of weights per input, then the row of biases."""
        start = 0
        for inputs, outputs in pairwise(self.sizes):
            yield theta[start : start + (inputs + 1) * outputs].reshape(-1, outputs)
            start += (inputs + 1) * outputs

    def padded_layers(self, parameters: Array) -> Iterator[Array]:
        for inputs, _, stride, start, *_ in self.net.layers.tolist():
            yield parameters[start : start + (inputs + 1) * stride].reshape(-1, stride)

    def name(self, index: int) -> str:
        """What `theta[index]` is."""
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes), 1):
            row, unit = divmod(index, outputs)
            if row <= inputs:
                return f"layer {layer} " + (
                    f"weight [{row}, {unit}]" if row < inputs else f"bias [{unit}]"
                )
            index -= (inputs + 1) * outputs
        raise IndexError(f"theta has {self.size} entries")

    def random_theta(self, seed: int | np.random.Generator | None = 0) -> Array:
        """Parameters uniform in ±sqrt(6 / (inputs + outputs)) of their layer."""
        theta = np.random.default_rng(seed).uniform(-1, 1, self.size)
        for layer in self.layers(theta):
            layer *= math.sqrt(6 / (len(layer) - 1 + layer.shape[1]))
        return theta.astype(self.dtype, copy=False)

    def pad(self, theta: ArrayLike) -> Array:
        """`theta`, checked, in the layout of the kernels."""
        flat = np.asarray(theta)
        if flat.shape != (self.size,) or flat.dtype.kind not in "iuf":
            raise ValueError(
                f"theta must be {self.size} numbers; got {flat.dtype} of shape {flat.shape}"
            )
        flat = self._finite("theta", flat)
        parameters = aligned_zeros((self.padded_size,), self.dtype)
        for wide, layer in zip(self.padded_layers(parameters), self.layers(flat), strict=True):
            wide[:, : layer.shape[1]] = layer
        return parameters

    def unpad(self, parameters: Array) -> Array:
        theta = np.empty(self.size, self.dtype)
        for wide, layer in zip(self.padded_layers(parameters), self.layers(theta), strict=True):
            layer[:] = wide[:, : layer.shape[1]]
        return theta

    def inputs(self, x: ArrayLike) -> Array:
        """`x`, checked: bytes stay bytes, and all else takes the network's dtype."""
        matrix = as_matrix("x", x)
        if matrix.shape[1] != self.sizes[0]:
            raise ValueError(
                f"x has {matrix.shape[1]} columns, but the network has {self.sizes[0]} inputs"
            )
        if matrix.dtype in (np.uint8, np.bool_):
            return frozen(matrix).view(np.uint8)
        return frozen(self._finite("x", matrix), self.dtype)

    def _finite(self, name: str, values: Array) -> Array:
        floats = frozen(values, self.dtype if np.can_cast(values.dtype, self.dtype) else np.float64)
        return check_finite(name, floats, float(np.finfo(self.dtype).max))

    def work(self, rows: int) -> Work:
        rows = round_up(rows, 2)  # so that every layer starts on a cache line
        activations, deltas = aligned_zeros((2, rows * self.columns), self.dtype)
        return Work(rows, activations, deltas, aligned_zeros((self._transposed_size,), self.dtype))

    def predict(self, theta: ArrayLike, x: ArrayLike) -> Array:
        """The output probabilities for each row of `x`."""
        parameters, rows = self.pad(theta), self.inputs(x)
        out, stride = (
            np.empty((len(rows), self.sizes[-1]), self.dtype),
            padded_width(self.sizes[-1], self.dtype),
        )

        def forward(part: slice) -> None:
            count = part.stop - part.start
            work, blank = self.work(count), np.zeros((count, stride), self.dtype)
            batch = Batch(rows[part], blank, np.zeros(count), np.empty((count, 2)))
            run_rows(self.net, parameters, batch, work, (0, count, False), step_lists())
            last = work.activations[work.capacity * self.net.layers[-1, COLUMN] :]
            out[part] = last.reshape(-1, stride)[:count, : self.sizes[-1]]

        run_all(
            forward, split(len(rows), self.row_cost, GROUP, most=max(128, 2**16 // self.columns))
        )
        if np.isnan(out).any():
            raise ValueError(f"the logits overflow {self.dtype}; scale the inputs or weights down")
        return out
