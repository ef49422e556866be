"""How many CPUs this process may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba


def _quotas(root: Path) -> Iterator[int]:
    """In CPUs, the limits of this process's control group and of those around it."""
    memberships = []
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    for line in memberships:
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 has a tree for each controller. In a container, the top of it is our group.
        tree = root / "sys/fs/cgroup" / controllers
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):
                quota, period = " ".join((tree / folder / n).read_text() for n in names).split()
                if quota.isdecimal():  # "max" and "-1" mean no limit
                    yield math.ceil(int(quota) / int(period))


def usable_cpus(root: Path = Path("/")) -> int:
    """The allowed CPUs, or fewer under a quota such as that of `docker run --cpus`."""
    return min([numba.config.NUMBA_DEFAULT_NUM_THREADS, *_quotas(root)])


@cache
def default_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS if "NUMBA_NUM_THREADS" in os.environ else usable_cpus()
