"""The loss of a network on a data set, and its gradient."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kernels.network import passes
from kernels.network.checks import GradientCheck
from kernels.network.layout import Work, transpose_weights
from kernels.network.model import Network
from kernels.network.passes import Batch, Sum
from kernels.network.probing import probe_every_parameter
from kernels.runtime.arrays import (
    Array,
    aligned_empty,
    aligned_zeros,
    frozen,
    not_negative,
    refuse_entries,
    round_up,
    whole_number,
)
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import WORTH_A_THREAD, run_all, split, thread_count
from kernels.runtime.reading import as_array, as_matrix
from kernels.tiles.product import GROUP, padded, step_lists

# Bytes of rows that are kept between the two passes: in a core's own cache, or in the shared one.
_OWN_SLAB, _SHARED_SLAB = 1 << 18, 4 << 20
_SMALL_GRADIENT, _CHUNKS, _CHUNK_STEP = 1 << 17, 16, 256


def _checked_row_weights(weights: ArrayLike | None, rows: int) -> Array:
    values = np.ones(rows) if weights is None else as_array("row_weights", weights).astype(float)
    if values.shape != (rows,):
        raise InputError(f"row_weights must have shape ({rows},), not {values.shape}")
    refuse_entries(
        "row_weights", values, ~((values >= 0) & (values < np.inf)), "be finite and 0 or more"
    )
    if not values.any():
        raise InputError("row_weights are all zero")
    if not 1e-15 < values.max() < 1e15:  # float32 sums would underflow or overflow
        raise InputError(
            f"the largest row weight is {values.max():g}; scale them to between 1e-15 and 1e15"
        )
    return values


class Objective:
    """`objective(theta)` is the loss and its gradient, as `scipy.optimize.minimize` wants them.

        loss = mean over rows of the cross-entropy + l2 / (2 * rows) * sum(weights ** 2)

    Parameters
    ----------
    x : (rows, inputs) array. uint8 data is used as it is, with no float copy.
    targets : (rows, outputs) array of one-hot, multi-hot or soft targets from 0 to 1.
    hidden : the sizes of the hidden layers, if any.
    activation : "sigmoid", "tanh" or "relu", for the hidden layers.
    output : "sigmoid" (binary cross-entropy, summed over outputs) or "softmax".
    l2 : the strength of the penalty, which spares the biases.
    dtype : "float64" or "float32", for all arithmetic.
    row_weights : (rows,) array. A weight of 2 counts as two copies of the row.
    """

    def __init__(
        self,
        x: ArrayLike,
        targets: ArrayLike,
        hidden: Sequence[int] | int = (),
        activation: str = "sigmoid",
        output: str = "sigmoid",
        l2: float = 0.0,
        dtype: DTypeLike = "float64",
        row_weights: ArrayLike | None = None,
    ) -> None:
        inputs, wanted = as_matrix("x", x), as_matrix("targets", targets)
        if len(inputs) != len(wanted) or not len(inputs):
            raise InputError(
                f"x has {len(inputs)} rows and targets {len(wanted)}; both need the same number"
            )
        refuse_entries("targets", wanted, ~((wanted >= 0) & (wanted <= 1)), "be from 0 to 1")
        sizes = inputs.shape[1], *np.atleast_1d(hidden).tolist(), wanted.shape[1]
        self._network = Network(sizes, activation, output, dtype)
        self._x, self.l2 = self.network._inputs(inputs), l2
        self._targets = padded(wanted, self.network.dtype)
        self._row_weights = _checked_row_weights(row_weights, len(inputs))
        self._spare: list[Work] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spare": []}  # joblib would hand scratch back as read-only memory

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Arrays regain the flags that the kernels were compiled for."""
        vars(self).update(state, _x=frozen(state["_x"]))
        self._targets, self._row_weights = np.array(self._targets), np.array(self._row_weights)

    @property
    def network(self) -> Network:
        return self._network

    @property
    def x(self) -> Array:
        return self._x

    @property
    def l2(self) -> float:
        return self._l2

    @l2.setter
    def l2(self, strength: float) -> None:
        self._l2 = not_negative("l2", strength)

    @property
    def size(self) -> int:
        """The length of `theta`."""
        return self.network.size

    def __call__(self, theta: ArrayLike) -> tuple[float, Array]:
        parameters = self.network._pad(theta)
        gradient = aligned_empty(parameters.shape, parameters.dtype)
        batch, total = self._batch()
        self._evaluate(parameters, batch, self.l2, total, gradient)
        loss, _ = passes.totals(self.network._net, parameters, batch.scores, self.l2, total)
        if not math.isfinite(loss):
            self.network._inputs(self.x)  # it is read in place, and may have changed
            raise self.network._overflow()
        return loss, self.network._unpad(gradient)

    def predict(self, theta: ArrayLike, x: ArrayLike | None = None) -> Array:
        """The output probabilities for `x`, or for the training rows."""
        return self.network.predict(theta, self.x if x is None else x)

    def on_rows(self, rows: ArrayLike | slice, dtype: DTypeLike | None = None) -> Objective:
        """The same objective on some of its rows."""
        part, network = copy.copy(self), self.network
        index = rows if isinstance(rows, slice) else as_array("rows", rows)
        Objective.__init__(
            part,
            self.x[index],
            self._targets[index, : network.sizes[-1]],
            network.sizes[1:-1],
            network.activation,
            network.output,
            self.l2,
            dtype or network.dtype,
            self._row_weights[index],
        )
        return part

    def check_gradient(self, theta: ArrayLike, rows: int = 32) -> GradientCheck:
        """Check every entry of the gradient by central differences, in float64, on `rows` rows."""
        counted = np.flatnonzero(self._row_weights)
        chosen = np.random.default_rng(0).permutation(counted)[: whole_number("rows", rows)]
        part = self.on_rows(np.sort(chosen), np.float64)
        point = as_array("theta", theta).astype(np.float64)
        return probe_every_parameter(part.network, *part._batch(), self.l2, point, part(point)[1])

    def _batch(self, rows: Array | None = None) -> tuple[Batch, float]:
        """All rows or some for the kernels, and their total weight."""
        x, targets, weights = self.x, self._targets, self._row_weights
        if rows is not None:
            x, targets, weights = frozen(x.take(rows, 0)), targets.take(rows, 0), weights[rows]
        total = float(weights.sum()) or math.inf
        return Batch(x, targets, weights, np.empty((len(x), 2))), total

    def _borrow_work(self, parameters: Array, rows: int) -> Work:
        """Scratch from an earlier call, if one has given it back. An interrupted call does not."""
        try:
            work = self._spare.pop()
        except IndexError:
            work = self.network._work(rows)
        if work.capacity < rows:
            work = self.network._work(rows)
        transpose_weights(self.network._net, parameters, work)
        return work

    def _evaluate(
        self,
        parameters: Array,
        batch: Batch,
        l2: float,
        total: float,
        gradient: Array,
        then: Callable[[slice], None] = lambda part: None,
    ) -> None:
        """Fill `gradient` and the batch's scores. `then` gets each part of `gradient` once done."""
        whole, count = Sum(gradient, 0, len(gradient), True, True, l2, total), len(batch.x)
        if count * self.network._row_cost < WORTH_A_THREAD:
            self._alone(parameters, batch, whole)
        elif gradient.nbytes <= _SMALL_GRADIENT and count >= _CHUNKS * _CHUNK_STEP:
            self._in_chunks(parameters, batch, whole)
        else:
            self._sharing_slabs(parameters, batch, whole, then)
            return
        then(slice(0, len(gradient)))

    def _slab_rows(self, size: int, multiple: int, batch: Batch) -> int:
        row_bytes = 2 * self.network._columns * self._targets.itemsize + batch.x.strides[0] / 2
        return min(len(batch.x), max(1, int(size / row_bytes) // multiple) * multiple)

    def _alone(self, parameters: Array, batch: Batch, whole: Sum) -> None:
        rows = round_up(self._slab_rows(_OWN_SLAB, passes.BLOCK, batch), 2)
        work = self._borrow_work(parameters, rows)
        slab = work._replace(capacity=rows)
        passes.sweep(self.network._net, parameters, batch, slab, (0, rows), whole, step_lists())
        self._spare.append(work)

    def _in_chunks(self, parameters: Array, batch: Batch, whole: Sum) -> None:
        """A small network waits for memory.

        Giving each fixed chunk of rows a gradient of its own lets one thread take the rows both
        ways while they are in its cache.
        """
        count, gradient = len(batch.x), whole.gradient
        size = round_up(-(-count // _CHUNKS), _CHUNK_STEP)
        sums = aligned_zeros((-(-count // size), len(gradient)), gradient.dtype)

        def sum_chunk(index: int) -> None:
            own = whole._replace(gradient=sums[index], first_batch=index == 0, total=1.0)
            self._alone(parameters, batch.part(index * size, size), own)

        run_all(sum_chunk, range(len(sums)))
        with np.errstate(all="ignore"):  # optimisers report divergence themselves
            np.divide(sums.sum(axis=0), whole.total, out=gradient)

    def _sharing_slabs(
        self, parameters: Array, batch: Batch, whole: Sum, then: Callable[[slice], None]
    ) -> None:
        network, rows = self.network, self._slab_rows(_SHARED_SLAB, 2 * passes.BLOCK, batch)
        work, nothing = self._borrow_work(parameters, rows), Sum(whole.gradient)

        def run_rows(slab: Batch, span: slice) -> None:
            ends = span.start, span.stop
            passes.sweep(network._net, parameters, slab, work, ends, nothing, step_lists())

        def add_gradient(slab: Batch, first: bool, last: bool, part: slice) -> None:
            share = Sum(whole.gradient, part.start, part.stop, first, last, whole.l2, whole.total)
            passes.sweep(network._net, parameters, slab, work, (0, 0), share, step_lists())
            if last:
                then(part)

        for first in range(0, len(batch.x), rows):
            slab, last = batch.part(first, rows), first + rows >= len(batch.x)
            run_all(partial(run_rows, slab), split(len(slab.x), network._row_cost, GROUP))
            parts = _parameter_parts(network, rows, thread_count())
            run_all(partial(add_gradient, slab, first == 0, last), parts)
        self._spare.append(work)


@lru_cache(maxsize=64)
def _parameter_parts(network: Network, rows: int, threads: int) -> list[slice]:
    """Even shares of the padded parameters, cut between groups of weight rows."""
    layers = network._net.layers.tolist()
    edges = [
        np.arange(0, inputs, GROUP) * stride + start for inputs, _, stride, start, *_ in layers
    ]
    allowed = np.concatenate([*edges, [network._padded_size]])
    shares = split(network._padded_size, rows * network._row_cost / network._padded_size)
    cuts = allowed[np.searchsorted(allowed, [0, *(share.stop for share in shares)])]
    return [slice(*ends) for ends in pairwise(np.unique(cuts).tolist())]
