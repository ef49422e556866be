"""The image distortion model of Keysers, Deselaers, Gollan and Ney.

Images are compared by their horizontal and vertical Sobel gradients, with blank space all around.
Each query pixel looks for the best match of its 3 x 3 patch within ±2 pixels in the other image:

    distance = sum over pixels of min over shifts of |patch(query) - shifted patch(point)|²

Each lane holds another candidate, its two gradients packed as int16, so all arithmetic is exact
and nothing is shuffled. A block's five rows are the five horizontal shifts. Patch sums are running
sums: along the row in registers, and down the column in two line buffers.

Only a shortlist is scored. It comes from a Euclidean search on *outlines*: how much edge of each
of four directions lies around every fourth pixel. That finds as many of the model's neighbours as
a list four times as long from raw pixels.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from kernels.jit import helper, kernel
from kernels.runtime.arrays import (
    INT32_MAX,
    Array,
    aligned_zeros,
    frozen,
    refuse_entries,
    round_up,
    whole_number,
)
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import run_all, split
from kernels.runtime.reading import as_array
from kernels.search.functions import knn
from kernels.search.selection.shortlist import check_k
from kernels.search.selection.smallest import top_k
from kernels.simd import target
from kernels.simd.arithmetic import column_minima, convert, maximum, minimum, sqrt
from kernels.simd.memory import load, load_rows, store, zeros
from kernels.simd.packed import squared_gap_of_halves

SHORTLIST = 256

_LANES = target.REGISTER_BYTES // 4
_WARP = 2
_SHIFTS = 2 * _WARP + 1
_MARGIN = _WARP + 1  # gradients are needed this far outside the image
_CELL = 4
_TENT = np.array([1, 2, 3, 4, 4, 3, 2, 1], np.int32)


@helper
def _sobel(images: Array, chosen: Array, pixels: Array, gradients: Array) -> None:
    """The gradients of up to _LANES images, one in each lane. Both margins stay blank."""
    height, width = images.shape[1:]
    for lane in range(len(chosen)):
        for y in range(height):
            source, row = images[chosen[lane], y], pixels[y + 2, 2:]
            for x in range(width):
                row[x, lane] = source[x]
    like = zeros(gradients, 1, _LANES)
    for y in range(height + 2):
        smooth_before = smooth = step_before = step = like
        for x in range(width + 2):
            top = convert(load(pixels, (y, x + 2, 0), like), like)
            middle = convert(load(pixels, (y + 1, x + 2, 0), like), like)
            bottom = convert(load(pixels, (y + 2, x + 2, 0), like), like)
            smooth_next, step_next = top + middle + middle + bottom, bottom - top
            across, down = smooth_next - smooth_before, step_before + step + step + step_next
            store(gradients, (y + _WARP, x + _WARP, 0), (across & 0xFFFF) | (down << 16))
            smooth_before, smooth, step_before, step = smooth, smooth_next, step, step_next


@kernel
def _outline(images: Array, chosen: Array, grids: tuple[Array, Array], out: Array) -> None:
    pixels, gradients = grids
    height, width = images.shape[1:]
    like = zeros(gradients, 1, _LANES)
    for group in range(len(out)):
        _sobel(images, chosen[group * _LANES : (group + 1) * _LANES], pixels, gradients)
        for row, column in np.ndindex(out.shape[1:3]):
            right = left = down = up = like
            top, side = _CELL * row - 2, _CELL * column - 2
            for y in range(max(0, top), min(height, top + len(_TENT))):
                for x in range(max(0, side), min(width, side + len(_TENT))):
                    pair = load(gradients, (y + _MARGIN, x + _MARGIN, 0), like)
                    weight = _TENT[y - top] * _TENT[x - side]
                    across, along = (pair << 16 >> 16) * weight, (pair >> 16) * weight
                    right, left = right + maximum(across, 0), left + maximum(-across, 0)
                    down, up = down + maximum(along, 0), up + maximum(-along, 0)
            for channel, edge in enumerate((right, left, down, up)):
                # The root makes faint and bold strokes more alike, and fits a byte.
                level = convert(sqrt(convert(edge * 5 >> 5, np.float32)), np.int32)
                store(out, (group, row, column, channel, 0), convert(level, out))


@helper
def _match(query: Array, gradients: Array, lines: Array, best: Array) -> None:
    """Lower `best[y, x]` to the cost of that pixel's best shift."""
    like = zeros(gradients, _SHIFTS, _LANES)
    for shift in range(_SHIFTS):
        for y in range(query.shape[0]):
            row, older, newer, least = gradients[y + shift], lines[y % 2], lines[1 - y % 2], best[y]
            two_back = one_back = like
            for x in range(query.shape[1]):
                here = squared_gap_of_halves(load_rows(row, (x, 0), like), query[y, x])
                across = here + one_back + two_back
                two_back, one_back = one_back, here
                patch = (
                    across + load_rows(older[x], (0, 0), like) + load_rows(newer[x], (0, 0), like)
                )
                store(older[x], (0, 0), across)
                store(least, (x, 0), minimum(load(least, (x, 0), like), column_minima(patch)))


@kernel
def _score(
    queries: Array, points: Array, candidates: Array, scratch: tuple[Array, ...], out: Array
) -> None:
    pixels, gradients, query, lines, best, own = scratch
    for index in range(len(queries)):
        own[0] = index
        _sobel(queries, own, pixels, gradients)
        for y in range(query.shape[0]):
            for x in range(query.shape[1]):
                query[y, x] = gradients[y + _WARP, x + _WARP, 0]
        for first in range(0, candidates.shape[1], _LANES):
            _sobel(points, candidates[index, first : first + _LANES], pixels, gradients)
            _match(query, gradients, lines, best)
            total = zeros(out, 1, _LANES)
            # A patch's sum is complete two rows and columns after its first entry.
            for y in range(2, query.shape[0]):
                for x in range(2, query.shape[1]):
                    total += convert(load(best, (y, x, 0), total), total)
                    store(best, (y, x, 0), zeros(best, 1, _LANES) + INT32_MAX)
            store(out, (index, first), total)


def _grids(height: int, width: int) -> tuple[Array, Array]:
    pixels = aligned_zeros((height + 4, width + 4, _LANES), np.uint8)
    return pixels, aligned_zeros((height + 2 * _MARGIN, width + 2 * _MARGIN, _LANES), np.int32)


def outlines(images: Array) -> Array:
    count, height, width = images.shape
    cells = -(-height // _CELL), -(-width // _CELL), 4
    out = np.empty((round_up(count, _LANES), math.prod(cells)), np.uint8)

    def fill(rows: slice) -> None:
        chosen = np.arange(rows.start, rows.stop)
        lanes = np.empty((-(-len(chosen) // _LANES), *cells, _LANES), np.uint8)
        _outline(images, chosen, _grids(height, width), lanes)
        out[rows.start :][: len(lanes) * _LANES] = np.moveaxis(lanes, -1, 1).reshape(
            -1, out.shape[1]
        )

    run_all(fill, split(count, 5 * height * width, _LANES, most=2048))
    return out[:count]


def _checked_images(name: str, images: ArrayLike) -> Array:
    given = as_array(name, images)
    if given.ndim != 3 or 0 in given.shape[1:]:
        raise InputError(f"{name} must have shape (count, height, width); got {given.shape}")
    if given.dtype != np.uint8:
        whole = (given >= 0) & (given <= 255) & (given == np.floor(given))
        refuse_entries(name, given, ~whole, "be whole numbers from 0 to 255")
    return frozen(given, np.uint8)


def knn_distortion(
    queries: ArrayLike,
    points: ArrayLike,
    k: int,
    shortlist: int = SHORTLIST,
    progress: Callable[[int, int], object] | None = None,
) -> tuple[Array, Array]:
    """The `k` images of least distortion distance among the `shortlist` of nearest outline.

    Images are (count, height, width) arrays of whole numbers from 0 to 255, where 0 is the
    background. Results are as from `knn`: ordered by distance, then by index.
    `progress` is called from time to time with the queries done and their total.
    """
    asked, stored = _checked_images("queries", queries), _checked_images("points", points)
    (count, height, width), k = asked.shape, check_k(k, len(stored), "points")
    if asked.shape[1:] != stored.shape[1:]:
        raise InputError(
            f"queries are images of shape {asked.shape[1:]}, points of {stored.shape[1:]}"
        )
    size = min(max(k, whole_number("shortlist", shortlist)), len(stored))
    candidates = np.sort(knn(outlines(asked), outlines(stored), size, "sqeuclidean")[1], axis=1)
    scores = np.empty((count, round_up(size, _LANES)))

    def score(rows: slice) -> None:
        scratch = (
            *_grids(height, width),
            np.empty((height + 2, width + 2), np.int32),
            aligned_zeros((2, width + 2, _SHIFTS, _LANES), np.int32),
            aligned_zeros((height + 2, width + 2, _LANES), np.int32),
            np.empty(1, np.int64),
        )
        scratch[4][:] = INT32_MAX
        _score(asked[rows], stored, candidates[rows], scratch, scores[rows])
        if progress:
            progress(rows.stop, count)

    run_all(score, split(count, 100 * height * width * (size / _LANES + 1)))
    distances, columns = top_k(scores[:, :size], k)
    return distances, np.take_along_axis(candidates, columns, axis=1)
