"""Search on a GPU. Results always come back to the host.

In `indexed` cases the queries and the prepared points are on the card beforehand. In the others a
call starts from host arrays.
"""

from functools import partial
from typing import Any

import kernels
from benchmarks.jobs import Array, Call, Job, Skip
from benchmarks.jobs.search import numba_search
from benchmarks.jobs.search_problem import Search, are_nearest, inputs


def numba_cuda(case: Search) -> Call:
    try:
        index = kernels.Index(case.points, case.metric, "cuda")
    except kernels.DeviceError as error:
        raise Skip(str(error)) from error
    if not case.indexed:
        return lambda: kernels.knn(case.queries, case.points, case.k, case.metric, "cuda")[1]
    from numba import cuda

    queries = cuda.to_device(case.queries)
    return lambda: index.search(queries, case.k)[1]


def torch_cuda(half: bool, case: Search) -> Call:
    """The exact ways: int8 products, or for bits also float16, which holds every count."""
    import torch

    if not torch.cuda.is_available():
        raise Skip("PyTorch finds no GPU")

    def load(rows: Array) -> Any:
        on_card = torch.from_numpy(rows).cuda()
        if case.bits:  # as +1 and -1, a larger product is a smaller distance
            return (on_card.view(torch.int8) * 2 - 1).to(torch.half if half else torch.int8)
        return (on_card ^ 128).view(torch.int8)

    def build() -> tuple[Any, Any, Any]:
        points = load(case.points)
        norms = None if case.bits else points.int().square().sum(1, dtype=torch.int32)
        return load(case.queries), points, norms

    def nearest(chunk: Any, points: Any, norms: Any) -> Any:
        # _int_mm wants more than 16 rows.
        rows = chunk if half or len(chunk) > 16 else torch.nn.functional.pad(chunk, (0, 0, 0, 17))
        products = (rows @ points.T if half else torch._int_mm(rows, points.T))[: len(chunk)]
        if case.bits:
            return products.topk(case.k)[1]
        return torch.add(norms, products, alpha=-2).topk(case.k, largest=False)[1]

    def search(built: tuple[Any, Any, Any]) -> Array:
        chunks = built[0].split(2 * 10**9 // len(case.points))
        return torch.cat([nearest(chunk, *built[1:]) for chunk in chunks]).cpu().numpy()

    return case.call(build, search)


GPU_SEARCH = Job(
    "GPU search",
    inputs,
    {
        "numba": numba_cuda,
        "numba-cpu": numba_search,
        "torch": partial(torch_cuda, False),
        "torch-half": partial(torch_cuda, True),
    },
    are_nearest,
    truth="nearest",
)
