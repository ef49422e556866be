"""A network's shape, its parameters, and prediction."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kernels.network.activations import ACTIVATIONS
from kernels.network.layout import Net, Work, pad_layers, unpad_layers
from kernels.network.outputs import OUTPUTS
from kernels.network.passes import BLOCK, Batch, Sum, sweep
from kernels.runtime.arrays import (
    Array,
    aligned_empty,
    aligned_zeros,
    compilable,
    frozen,
    one_of,
    round_up,
    whole_number,
)
from kernels.runtime.errors import InputError, LogitOverflow
from kernels.runtime.finite import LARGEST_FLOAT, check_finite
from kernels.runtime.parallel import run_all, split
from kernels.runtime.reading import as_array, as_matrix
from kernels.simd import target
from kernels.tiles.product import GROUP, padded_width, step_lists


def _float_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = str(dtype)
    return np.dtype(one_of("dtype", name, ("float32", "float64")))


class Network:
    """Dense layers of the given `sizes`, from the inputs to the outputs. It cannot be changed.

    The parameters `theta` are one flat vector, layer by layer: the weights (inputs x outputs,
    row-major), then the biases. Members with an underscore check nothing, and are for this package.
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
        table: list[tuple[int, ...]] = []
        start = column = transposed = plain = previous_stride = 0
        for inputs, outputs in pairwise(self.sizes):
            stride = padded_width(outputs, self.dtype)
            table.append((inputs, outputs, stride, start, column, transposed, plain))
            start = round_up(start + (inputs + 1) * stride, 16)
            transposed = round_up(transposed + outputs * previous_stride, 16)
            column, plain, previous_stride = column + stride, plain + (inputs + 1) * outputs, stride
        self.size, self._padded_size = plain, start
        self._columns, self._transposed_size = column, transposed
        self._net = Net(np.array(table), ACTIVATIONS.index(activation), output == "softmax")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):  # kernels trust the table of layers to match
            raise AttributeError(f"a Network's {name} cannot be changed; make a new Network")
        vars(self)[name] = value

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only the settings count: the layout is made anew, by the kernels that will use it."""
        Network.__init__(
            self, *(state[name] for name in ("sizes", "activation", "output", "dtype"))
        )

    @property
    def _row_cost(self) -> float:
        """Vector instructions for one product of one row, if nothing is zero."""
        return (
            (self._padded_size + 30 * self._columns) * self.dtype.itemsize / target.REGISTER_BYTES
        )

    def layers(self, theta: ArrayLike) -> Iterator[Array]:
        """Views of `theta`, one per layer: a row of weights per input, then the row of biases."""
        flat = self._checked_theta(theta)
        return (
            flat[start : start + (inputs + 1) * outputs].reshape(-1, outputs)
            for inputs, outputs, *_, start in self._net.layers.tolist()
        )

    def _padded_layers(self, parameters: Array) -> Iterator[Array]:
        for inputs, _, stride, start, *_ in self._net.layers.tolist():
            yield parameters[start : start + (inputs + 1) * stride].reshape(-1, stride)

    def name(self, index: int) -> str:
        """What `theta[index]` is."""
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes), 1):
            row, unit = divmod(index, outputs)
            if 0 <= row <= inputs:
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

    def _checked_theta(self, theta: ArrayLike) -> Array:
        flat = as_array("theta", theta)
        if flat.shape != (self.size,) or flat.dtype == bool:
            raise InputError(
                f"theta must be {self.size} numbers; got {flat.dtype} of shape {flat.shape}"
            )
        return flat

    def _pad(self, theta: ArrayLike) -> Array:
        """`theta`, checked, in the layout of the kernels."""
        flat = self._checked_theta(theta)
        given, parameters = self._cast(flat), aligned_empty((self._padded_size,), self.dtype)
        if not all(self._in_parts(pad_layers, given, parameters)):
            self._check_finite("theta", flat)
        return parameters

    def _unpad(self, parameters: Array) -> Array:
        theta = np.empty(self.size, self.dtype)
        if not all(self._in_parts(unpad_layers, parameters, theta)):
            raise self._overflow()
        return theta

    def _overflow(self) -> LogitOverflow:
        return LogitOverflow(f"the logits overflow {self.dtype}; scale the inputs or weights down")

    def _in_parts(self, copy: Any, source: Array, out: Array) -> list[Any]:
        parts = len(split(self.size, self.dtype.itemsize / 4))
        return run_all(lambda part: copy(self._net, source, out, part, parts), range(parts))

    def _cast(self, values: Array) -> Array:
        if values.dtype == self.dtype:
            return frozen(values)
        with np.errstate(over="ignore"):  # infinities are refused later
            return frozen(values, self.dtype)

    def _check_finite(self, name: str, values: Array) -> None:
        floats = frozen(values, self.dtype if np.can_cast(values.dtype, self.dtype) else np.float64)
        check_finite(name, floats, LARGEST_FLOAT[self.dtype.itemsize])

    def _unchecked_inputs(self, matrix: Array) -> Array:
        if matrix.shape[1] != self.sizes[0]:
            raise InputError(
                f"x has {matrix.shape[1]} columns, but the network has {self.sizes[0]} inputs"
            )
        is_bytes = matrix.dtype.char in "B?"
        return compilable(matrix) if is_bytes else self._cast(matrix)

    def _inputs(self, matrix: Array) -> Array:
        """`matrix`, checked: bytes stay bytes, and all else takes the network's dtype."""
        if matrix.dtype.kind == "f":
            self._check_finite("x", matrix)
        return self._unchecked_inputs(matrix)

    def _work(self, rows: int) -> Work:
        rows = round_up(rows, 2)  # so that every layer starts on a cache line
        size = rows * self._columns
        whole = aligned_zeros((2 * size + self._transposed_size,), self.dtype)
        return Work(rows, whole[:size], whole[size : 2 * size], whole[2 * size :])

    def predict(self, theta: ArrayLike, x: ArrayLike) -> Array:
        """The output probabilities for each row of `x`."""
        parameters, matrix = self._pad(theta), as_matrix("x", x)
        rows = self._unchecked_inputs(matrix)
        out = np.empty((len(matrix), self.sizes[-1]), self.dtype)

        def forward(part: slice) -> bool:
            capacity = round_up(min(BLOCK, part.stop - part.start), 2)
            activations = aligned_empty((capacity * self._columns,), self.dtype)
            work = Work(capacity, activations, activations, activations)  # no way back
            batch, nothing = Batch(rows[part], out[part]), Sum(activations)
            return sweep(self._net, parameters, batch, work, (0, capacity), nothing, step_lists())

        if not all(run_all(forward, split(len(rows), self._row_cost, GROUP))):
            self._check_finite("x", matrix)
            if np.isnan(out).any():
                raise self._overflow()
        return out
