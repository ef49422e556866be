"""A function with a signature compiles on import, whichever of a file's versions is being timed."""

import cProfile
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from benchmarks.jobs import Call


def run_by(call: Call, dispatchers: Collection[Any]) -> list[Any]:
    """Those of Numba's functions that the call runs from Python."""
    if not dispatchers:
        return []
    for dispatcher in dispatchers:  # as NUMBA_ENABLE_SYS_MONITORING would, but only for this call
        dispatcher._enable_sysmon = True
    with cProfile.Profile() as profile:
        call()
    for dispatcher in dispatchers:
        dispatcher._enable_sysmon = False
    run = {entry.code for entry in profile.getstats()}
    return [dispatcher for dispatcher in dispatchers if dispatcher.__code__ in run]


def seconds_for(call: Call, events: list[tuple[float, Any]]) -> float:
    """The part of some recorded compiling that the call needs, itself or through helpers."""
    seconds: dict[Any, float] = defaultdict(float)
    depth = 0
    for time, event in events:
        depth -= event.is_end
        if not depth:
            seconds[event.data["dispatcher"]] += time if event.is_end else -time
        depth += event.is_start
    needed = run_by(call, seconds)
    for caller in needed:  # which grows
        needed += [f for f in seconds.keys() - needed if f.__name__ in caller.__code__.co_names]
    return sum(seconds[dispatcher] for dispatcher in needed)
