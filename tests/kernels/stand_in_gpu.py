"""A GPU in NumPy. It has the memory calls that search makes, and each kernel's contract."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from kernels.search.strategies import cuda as package
from kernels.search.strategies.cuda import card, layout

NO_KEY = 2**63 - 1


class DeviceArray:
    """NumPy cannot read it, so a search that took it for a host array would fail."""

    def __init__(self, memory):
        self.memory, self.shape = memory, memory.shape

    @property
    def __cuda_array_interface__(self):
        return self.memory.__array_interface__

    def __len__(self):
        return len(self.memory)

    def __getitem__(self, part):
        return DeviceArray(self.memory[part])

    def __array__(self, *_, **__):
        raise TypeError("this array is on the GPU")

    def reshape(self, shape):
        return DeviceArray(self.memory.reshape(shape))

    def copy_to_device(self, values):
        self.memory[...] = values

    def copy_to_host(self):
        return self.memory.copy()


class Cuda:
    pinned_array = staticmethod(np.empty)

    def device_array(self, shape, dtype):
        return DeviceArray(np.full(shape, 77, dtype))

    def to_device(self, values):
        return DeviceArray(values.copy())

    def from_cuda_array_interface(self, interface, owner):
        return DeviceArray(np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)))


class Kernel:
    def __init__(self, function):
        self.function = function

    def __getitem__(self, grid):
        def launch(*arguments):
            assert min(grid) > 0 and not any(isinstance(given, np.ndarray) for given in arguments)
            self.function(*(getattr(given, "memory", given) for given in arguments))

        return launch


def rows_of(packed):
    """The stand-in keeps rows one after another, since only its own kernels read them."""
    return packed.view(np.uint8).reshape(8 * len(packed), -1)


def numbers_of(packed, places, bits):
    rows = rows_of(packed)[places]
    return (np.unpackbits(rows, axis=1) if bits else rows).astype(float)


def pack(rows, kind, stride, packed, terms, trouble):
    rows = rows[np.arange(len(rows)) * stride % len(rows)]
    if kind == layout.LOOSE_BITS:
        trouble[0] |= (rows > 1).any()
        rows = np.packbits(rows, axis=1)
    packed[:] = 0
    rows_of(packed)[: len(rows), : rows.shape[1]] = rows ^ (128 * (kind == layout.SIGNED_BYTES))
    bits = kind in (layout.PACKED_BITS, layout.LOOSE_BITS)
    terms[:] = np.square(numbers_of(packed, slice(None), bits)).sum(axis=1)


def start(counts, limits):
    counts[:], limits[:] = 0, NO_KEY


class Filter:
    def __init__(self, bits, wide):
        self.bits = bits

    def __getitem__(self, grid):
        def append_better(queries, query_terms, points, point_terms, span, lists, counts, limits):
            first, total, stride, shift = span
            tiles = grid[0] // (len(query_terms) // layout.TILE)
            places = np.arange(first, min(total, first + tiles * layout.TILE))
            asked = numbers_of(queries, slice(len(limits)), self.bits)
            dots = (asked @ numbers_of(points, places, self.bits).T).astype(np.int64)
            scores = query_terms[: len(limits), None] + point_terms[places] - 2 * dots
            for query, keys in enumerate(scores << shift | places * stride % total):
                better, room = keys[keys < limits[query]], lists[query, counts[query] :]
                room[: len(better)] = better[: len(room)]
                counts[query] += len(better)

        return Kernel(append_better)[grid]


def merge(lists, counts, limits, best, trouble):
    k = best.shape[1]
    trouble[1] |= (counts > lists.shape[1]).any()
    for query, count in enumerate(counts):
        best[query] = lists[query, :k] = np.sort(lists[query, :count])[:k]
    counts[:], limits[:] = k, best[:, -1]


def install(monkeypatch):
    """Returns what stands for `numba.cuda`."""
    cuda, launches = Cuda(), {f.__name__: Kernel(f) for f in (pack, start, merge)}
    device = SimpleNamespace(WARPS=4, filter_kernel=Filter, **launches)
    monkeypatch.setattr(card, "_gpu", lambda: nullcontext(cuda))
    monkeypatch.setattr(package, "device", device, raising=False)
    return cuda
