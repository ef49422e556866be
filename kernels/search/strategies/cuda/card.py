"""Points on the card, and the launches that search them."""

import importlib.util
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from kernels.runtime.arrays import Array, round_up
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import run_all, split
from kernels.search.data import WIDEST_BYTES, as_bytes
from kernels.search.strategies.cuda import layout
from kernels.search.strategies.cuda.layout import TILE

_BATCH_BYTES = 1 << 30  # queries are streamed through about this much memory
_STAGING_BYTES = 1 << 25
_staging_lock = threading.Lock()


class DeviceError(RuntimeError):
    """The GPU is missing, too old or too small."""


@contextmanager
def _gpu() -> Iterator[Any]:
    if not importlib.util.find_spec("numba_cuda"):
        raise DeviceError('device="cuda" needs numba-cuda: install digitbench with its cuda extra')
    from numba import cuda

    if not cuda.is_available():
        raise DeviceError('device="cuda" needs an NVIDIA GPU and its driver, and none was found')
    major, minor = cuda.get_current_device().compute_capability
    if major < 8:
        raise DeviceError(
            f"this GPU has compute capability {major}.{minor}; search needs 8.0 or more"
        )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Grid size")  # small searches are no mistake
            yield cuda
    except Exception as error:
        if "OUT_OF_MEMORY" not in str(error):
            raise
        free = cuda.current_context().get_memory_info().free
        raise DeviceError(
            f"the GPU has too little memory for this search: {free / 1e6:,.0f} MB are free"
        ) from error


@cache
def _staging(cuda: Any) -> Array:
    return cuda.pinned_array(_STAGING_BYTES, np.uint8)


def _upload(cuda: Any, rows: Array) -> Any:
    """The driver copies ordinary memory on one thread; ours fill a pinned buffer much sooner."""
    flat, on_card = rows.reshape(-1), cuda.device_array(rows.size, np.uint8)

    def stage(source: Array, part: slice) -> None:
        _staging(cuda)[part] = source[part]

    with _staging_lock:
        staging = _staging(cuda)
        for first in range(0, len(flat), len(staging)):
            source = flat[first : first + len(staging)]
            run_all(partial(stage, source), split(len(source), 0.25))
            on_card[first : first + len(source)].copy_to_device(staging[: len(source)])
    return on_card.reshape(rows.shape)


@dataclass(frozen=True)
class DeviceRows:
    """A matrix on the card, seen through its `__cuda_array_interface__`."""

    owner: Any
    interface: dict[str, Any]
    shape: tuple[int, int]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.shape[0]

    def as_bytes(self, cuda: Any) -> Any:
        return cuda.from_cuda_array_interface(self.interface | {"typestr": "|u1"}, self.owner)


def on_device(name: str, given: Any) -> DeviceRows | None:
    if hasattr(given, "is_cuda"):  # PyTorch raises, where others would lack the interface
        if not given.is_cuda:
            return None
        given = given.detach()
    interface = getattr(given, "__cuda_array_interface__", None)
    if interface is None:
        return None
    shape = tuple(interface["shape"])
    if len(shape) != 2 or not shape[1]:
        raise InputError(
            f"{name} must have one row per item and at least one column; got shape {shape}"
        )
    return DeviceRows(given, interface, shape, np.dtype(interface["typestr"]))


def _source(name: str, rows: Array | DeviceRows, bits: bool) -> tuple[Any, int]:
    """Rows of bytes, on the host or the card, and what they hold."""
    if isinstance(rows, np.ndarray):
        if bits:
            return rows.view(np.uint8), layout.PACKED_BITS
        rows = as_bytes(rows)
    if rows.dtype.itemsize > 1:
        raise InputError(f'device="cuda" takes bits, uint8 or int8, but {name} are {rows.dtype}')
    kind = layout.SIGNED_BYTES if rows.dtype == np.int8 else layout.BYTES
    source = rows.view(np.uint8) if isinstance(rows, np.ndarray) else rows
    return source, layout.LOOSE_BITS if bits else kind


class Card:
    """Packed points on the GPU, with scratch memory that searches take turns to use."""

    def __init__(self, points: Array | DeviceRows, bits: bool) -> None:
        rows, self._kind = _source("points", points, bits)
        self._bits, self._count, self._lock = bits, len(points), threading.Lock()
        per_word = 32 if self._kind == layout.LOOSE_BITS else 4
        self._width = rows.shape[1]
        self._chunks = -(-rows.shape[1] // per_word // layout.CHUNK_WORDS)
        self._stride = layout.scattering_stride(self._count)
        self._scratch: dict[str, Any] = {}
        with _gpu() as cuda:
            self._trouble = cuda.to_device(np.zeros(2, np.int32))  # a bad bit; a full list
            rows = rows.as_bytes(cuda) if isinstance(rows, DeviceRows) else _upload(cuda, rows)
            self._points = self._pack(cuda, "points", rows, self._kind, self._stride)
            self._overflowed("points")

    def _array(self, cuda: Any, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        """Allocating on the card is slow, so each array is kept for the next search of its size."""
        if name not in self._scratch or self._scratch[name].shape != shape:
            self._scratch.pop(name, None)
            self._scratch[name] = cuda.device_array(shape, dtype)
        return self._scratch[name]

    def _pack(self, cuda: Any, name: str, rows: Any, kind: int, stride: int) -> tuple[Any, Any]:
        from kernels.search.strategies.cuda import device

        places = round_up(len(rows), TILE)
        packed = self._array(cuda, name, (places // 8, self._chunks, 32, 4), np.int32)
        terms = self._array(cuda, f"terms of {name}", (places,), np.int64)
        device.pack[places // 4, 128](rows, kind, stride, packed, terms, self._trouble)
        return packed, terms

    def _overflowed(self, name: str) -> bool:
        bad_bit, full_list = self._trouble.copy_to_host()
        if bad_bit or full_list:
            self._trouble.copy_to_device(np.zeros(2, np.int32))
        if bad_bit:
            raise InputError(f"{name} must be 0 or 1")
        return bool(full_list)

    def _keys(self, cuda: Any, rows: Any, kind: int, k: int) -> Array:
        from kernels.search.strategies.cuda import device

        count, queries = len(rows), self._pack(cuda, "queries", rows, kind, 1)
        lists = self._array(cuda, "lists", (count, layout.list_capacity(k)), np.int64)
        counts = self._array(cuda, "counts", (count,), np.int32)
        limits = self._array(cuda, "limits", (count,), np.int64)
        best = self._array(cuda, "best", (count, k), np.int64)
        wide = not self._bits and self._width > WIDEST_BYTES
        append_better, query_tiles = device.filter_kernel(self._bits, wide), -(-count // TILE)
        for cautious in (False, True):
            device.start[query_tiles, TILE](counts, limits)
            for first, stop in layout.stages(self._count, k, cautious):
                span = first, self._count, self._stride, self._count.bit_length()
                launch = append_better[
                    query_tiles * math.ceil((stop - first) / TILE), 32 * device.WARPS
                ]
                launch(*queries, *self._points, span, lists, counts, limits)
                device.merge[-(-count // 4), 128](lists, counts, limits, best, self._trouble)
            if not self._overflowed("queries"):
                break
        return best.copy_to_host()

    def search(self, queries: Array | DeviceRows, k: int) -> tuple[Array, Array]:
        """Scores and indices, on the host."""
        rows, kind = _source("queries", queries, self._bits)
        if not self._bits and kind != self._kind:
            raise InputError('device="cuda" needs queries and points to be both uint8 or both int8')
        keys, shift = np.empty((queries.shape[0], k), np.int64), self._count.bit_length()
        query_bytes = (
            8 * (layout.list_capacity(k) + k)
            + rows.shape[1]
            + 4 * layout.CHUNK_WORDS * self._chunks
        )
        with self._lock, _gpu() as cuda:
            rows = rows.as_bytes(cuda) if isinstance(rows, DeviceRows) else rows
            # A launch has fewer than 2**31 blocks.
            most = max(1, min(_BATCH_BYTES // query_bytes, 2**44 // self._count))
            for first in range(0, len(keys), most):
                batch = rows if len(keys) <= most else rows[first : first + most]
                batch = _upload(cuda, batch) if isinstance(batch, np.ndarray) else batch
                keys[first : first + most] = self._keys(cuda, batch, kind, k)
        return (keys >> shift).astype(np.float64), keys & (2**shift - 1)
