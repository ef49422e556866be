"""GPU search: the `case.k` nearest `case.points` to each query, on rows of bytes.

The answer is on the host: their indices, in the shape (queries, k), nearest first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

DEVICE = "cuda"


def nearest(k: int, queries: Any, points: Any) -> np.ndarray:
    chunks = queries.split(max(1, 10**8 // len(points)))
    found = [torch.cdist(chunk, points).topk(k, largest=False).indices for chunk in chunks]
    return torch.cat(found).cpu().numpy()


def prepare_gpu_search(case: Any) -> Callable[[], np.ndarray]:
    """The rows may go to the card here only if `case.indexed`."""
    if not getattr(torch, DEVICE).is_available():
        raise NotImplementedError("PyTorch finds no GPU")

    def load() -> Any:
        return [torch.from_numpy(rows).to(DEVICE).double() for rows in (case.queries, case.points)]

    resident = load() if case.indexed else None
    return lambda: nearest(case.k, *(resident or load()))
