"""Timing two revisions so that a small change shows on a noisy machine.

Two kinds of noise hide one. The machine's speed drifts, so the revisions take short turns, and each
turn is compared with its neighbour. A process is lucky or not in where its memory and code lie, so
every round starts a new pair. A case gets more rounds until its verdict is clear. Turns that lost
their CPU to another program do not count.
"""

import sys
from collections.abc import Iterator, Sequence
from time import perf_counter

from benchmarks.compare import is_settled
from benchmarks.measuring.rounds import watching_load
from benchmarks.measuring.workers import Workers
from benchmarks.record import OK, Measurement, Record

_TURN_SECONDS, _ROUND_SECONDS = 0.01, 0.5

type Side = tuple[Workers, Measurement]


def _round(sides: Sequence[Side]) -> None:
    """Turns go A B B A, so that neither a trend nor going first favours one."""
    for workers, entry in sides:
        workers.prepare(entry)
        entry.compile_seconds = 0.0  # the cache may have held a part
    turns: list[list[tuple[float, float]]] = [[], []]
    with watching_load() as load:
        deadline = perf_counter() + _ROUND_SECONDS
        while any(entry.status == OK for _, entry in sides) and perf_counter() < deadline:
            for place in (0, 1, 1, 0):
                workers, entry = sides[place]
                if entry.status == OK:
                    turns[place].append(workers.ask(entry, "turn", _TURN_SECONDS))
    for (_, entry), taken in zip(sides, turns, strict=True):
        if entry.status == OK:
            entry.rounds.append([seconds for seconds, _ in taken])
            entry.waits.append([wait for _, wait in taken])
            entry.others.append(load.others)


def measure(
    files: dict[tuple[str, str], str | None],
    threads: Sequence[int],
    crews: Sequence[Workers],
    records: Sequence[Record],
    most_rounds: int,
    threshold: float,
) -> Iterator[None]:
    """Fills the records of the earlier and the later revision, and pauses after each round.

    `files` has a key for each case and version to time, and its file if a user wrote it.
    """
    for record in records:
        record.measurements = [Measurement(*names, count) for names in files for count in threads]
    pairs = list(zip(*(record.measurements for record in records), strict=True))
    for number in range(most_rounds):
        print(f"Round {number + 1}: {len(pairs)} to settle", file=sys.stderr)
        with crews[0], crews[1]:
            for pair in pairs:
                sides = list(zip(crews, pair, strict=True))[:: -1 if number % 2 else 1]
                for workers, entry in sides:
                    workers.start(entry, files[entry.case, entry.impl])
                _round(sides)
        pairs = [(old, new) for old, new in pairs if not is_settled(old, new, threshold)]
        for record in records:
            record.complete = not pairs or number + 1 == most_rounds
        yield
        if not pairs:
            return
