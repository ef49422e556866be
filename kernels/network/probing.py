"""Central differences for every parameter of a network, without a full pass for each.

Moving weight [i, j] of a layer moves only unit j of that layer, and only in rows whose input i is
not zero. The next layer's logits then move along row j of its weights. So just those rows are run,
and only from there on. No part of the backward pass is used.
"""

from typing import NamedTuple

import numpy as np

from kernels.jit import kernel
from kernels.network.activations import activate
from kernels.network.checks import ROUNDING, TOLERANCE, GradientCheck
from kernels.network.model import Network
from kernels.network.outputs import score_rows
from kernels.network.passes import Batch
from kernels.runtime.arrays import Array
from kernels.runtime.parallel import run_all
from kernels.tiles.product import multiply

_STEP = 1e-5  # of a logit; a weight's step is this over its largest input
_ENTRIES_AT_ONCE = 1 << 17


@kernel
def _activate(flat: Array, kind: int) -> None:
    activate(flat, kind)


@kernel
def _score(
    logits: Array, count: int, softmax: bool, targets: Array, weights: Array, out: Array
) -> None:
    score_rows(logits, count, softmax, targets, weights, logits, out)


class _Probes(NamedTuple):
    """The pairs (input, row) with a non-zero input, for a run of a layer's inputs."""

    inputs: slice
    owners: Array
    rows: Array
    moves: Array  # of the logit


class _Prober:
    def __init__(self, network: Network, batch: Batch, theta: Array) -> None:
        self.network, self.batch = network, batch
        self.weights = list(network._padded_layers(network._pad(theta)))
        self.inputs = [batch.x.astype(np.float64)]
        self.logits = [self._logits(0, self.inputs[0])]
        for layer in range(1, len(self.weights)):
            self.inputs.append(self._activated(self.logits[-1])[:, : network.sizes[layer]])
            self.logits.append(self._logits(layer, self.inputs[-1]))
        self.losses = self._losses(self.logits[-1].copy(), np.arange(len(batch.x)))
        # Rounding in a row's loss is relative to its logits, and is never below that of 1.
        self.noises = ROUNDING * (
            self.losses + batch.weights * (1 + abs(self.logits[-1]).sum(axis=1))
        )

    def _logits(self, layer: int, inputs: Array) -> Array:
        weights, (width, units) = self.weights[layer], self.network.sizes[layer : layer + 2]
        return multiply(inputs[:, :width], weights[:-1], units) + weights[-1]

    def _activated(self, logits: Array) -> Array:
        result = logits.copy()
        _activate(result.reshape(-1), self.network._net.activation)
        return result

    def _losses(self, logits: Array, rows: Array) -> Array:
        scores, outputs = np.empty((len(rows), 2)), self.network.sizes[-1]
        targets, weights = self.batch.targets.take(rows, 0), self.batch.weights[rows]
        _score(logits, outputs, self.network._net.softmax, targets, weights, scores)
        return scores[:, 0]

    def _moved(self, layer: int, unit: int, rows: Array, moves: Array) -> tuple[Array, Array]:
        """The rows' losses after moving one logit, and whether some ReLU switched."""
        relu, last = self.network.activation == "relu", len(self.weights) - 1
        before, switched = self.logits[layer][rows, unit], np.zeros(len(rows), bool)
        logits = self.logits[min(layer + 1, last)].take(rows, 0)
        if layer == last:
            logits[:, unit] += moves
        else:
            change = self._activated(before + moves) - self.inputs[layer + 1][rows, unit]
            logits += multiply(
                change[:, None], self.weights[layer + 1][unit:], self.network.sizes[layer + 2]
            )
            switched |= relu & ((before + moves > 0) != (before > 0))
        for later in range(layer + 1, last):
            if relu:
                switched |= ((logits > 0) != (self.logits[later][rows] > 0)).any(axis=1)
            logits = self._logits(later + 1, self._activated(logits))
        return self._losses(logits, rows), switched

    def probes(self, layer: int) -> tuple[list[_Probes], Array]:
        """The layer's probes, and the step of each input's weights; the bias is the last input."""
        inputs = np.column_stack([self.inputs[layer], np.ones(len(self.losses))]).T
        steps = _STEP / np.maximum(abs(inputs).max(axis=1), 1e-3)
        width = max(
            weights.shape[1] for weights in self.weights[min(layer + 1, len(self.weights) - 1) :]
        )
        size = max(1, _ENTRIES_AT_ONCE * len(inputs) // (width * np.count_nonzero(inputs)))
        found = []
        for start in range(0, len(inputs), size):
            run = slice(start, min(start + size, len(inputs)))
            owners, rows = np.nonzero(inputs[run])
            found.append(_Probes(run, owners, rows, (inputs[run] * steps[run, None])[owners, rows]))
        return found, steps

    def differences(self, layer: int, unit: int, probes: _Probes) -> list[Array]:
        """Per input: loss(+step) - loss(-step), the error to allow in that, the bend, any kinks."""
        up, up_switched = self._moved(layer, unit, probes.rows, probes.moves)
        down, down_switched = self._moved(layer, unit, probes.rows, -probes.moves)
        bend = abs(up + down - 2 * self.losses[probes.rows])
        allowed = TOLERANCE * abs(up - down) + bend / 1000 + self.noises[probes.rows]
        count = probes.inputs.stop - probes.inputs.start
        return [
            np.bincount(probes.owners, v, count)
            for v in (up - down, allowed, 2 * bend, up_switched | down_switched)
        ]


def probe_every_parameter(
    network: Network, batch: Batch, total: float, l2: float, theta: Array, gradient: Array
) -> GradientCheck:
    """Check `gradient`, which is claimed for the loss on `batch` at `theta`."""
    prober, results = _Prober(network, batch, theta), np.zeros((4, network.size))
    views = list(zip(*map(network.layers, results), strict=True))

    def probe(task: tuple[int, int, _Probes]) -> None:
        layer, unit, probes = task
        for view, values in zip(views[layer], prober.differences(*task), strict=True):
            view[probes.inputs, unit] = values

    for layer, weights in enumerate(network.layers(theta)):
        runs, steps = prober.probes(layer)
        run_all(probe, [(layer, unit, run) for run in runs for unit in range(weights.shape[1])])
        numeric, allowed, bends, _ = views[layer]
        for sums in (numeric, allowed, bends):
            sums /= 2 * total * steps[:, None]
        # The penalty is a parabola, so its central difference is this for any step.
        numeric[:-1] += l2 / total * weights[:-1]
        allowed[:-1] += TOLERANCE * abs(l2 / total * weights[:-1])
    numeric, allowed, bends, kinks = results
    return GradientCheck(numeric, gradient, allowed, bends, np.flatnonzero(kinks), network.name)
