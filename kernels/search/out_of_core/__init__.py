"""Searching points that need not fit in memory, a block of rows at a time.

questions   what is asked of each block, and how the answers merge
streaming   the blocks of a memory map, one after another
on_dask     those of a Dask array, on whatever scheduler is active
"""

from collections.abc import Callable
from typing import Any

from kernels.runtime.parallel import Progress
from kernels.runtime.reading import is_a
from kernels.search.out_of_core import streaming
from kernels.search.out_of_core.questions import Question


def walk_for(points: Any) -> Callable[[Question, Any, Progress], Any] | None:
    """What takes a question through their blocks; None if they are best searched whole."""
    if is_a(points, "dask.array", "Array"):
        from kernels.search.out_of_core import on_dask

        return on_dask.answer
    return streaming.answer if streaming.is_worth_streaming(points) else None
