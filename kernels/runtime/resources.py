"""How many CPUs this process may keep busy, and how much memory it may fill."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import psutil


def _limits(root: Path, controller: str, files: dict[int, list[str]]) -> Iterator[list[int]]:
    """The numbers in `files[version]`, for this process's control group and those around it."""
    memberships = []
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    for line in memberships:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # Version 1 has a tree for each controller. In a container, the top of it is our group.
        tree, own = root / "sys/fs/cgroup" / controllers, Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError):
                texts = [
                    (tree / folder / name).read_text() for name in files[2 - bool(controllers)]
                ]
                numbers = " ".join(texts).split()
                if len(numbers) >= len(texts) and all(map(str.isdecimal, numbers)):  # not "max"
                    yield list(map(int, numbers))


def _quotas(root: Path) -> list[int]:
    files = {1: ["cpu.cfs_quota_us", "cpu.cfs_period_us"], 2: ["cpu.max"]}
    return [math.ceil(numbers[0] / numbers[-1]) for numbers in _limits(root, "cpu", files)]


def spare_bytes(root: Path = Path("/")) -> int:
    """The available memory, or less under a limit such as that of `docker run --memory`."""
    limits = _limits(root, "memory", {1: ["memory.limit_in_bytes"], 2: ["memory.max"]})
    used = psutil.Process().memory_info().rss
    return max(0, min([psutil.virtual_memory().available, *(limit[0] - used for limit in limits)]))


def usable_cpus(root: Path = Path("/")) -> int:
    """The allowed CPUs, or fewer under a quota such as that of `docker run --cpus`."""
    return min([numba.config.NUMBA_DEFAULT_NUM_THREADS, *_quotas(root)])


@cache
def default_threads() -> int:
    return numba.config.NUMBA_NUM_THREADS if "NUMBA_NUM_THREADS" in os.environ else usable_cpus()
