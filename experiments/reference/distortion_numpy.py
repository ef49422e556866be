"""The image distortion model in NumPy."""

from collections.abc import Callable
from itertools import product

import numpy as np

from experiments.data.dataset import Array
from experiments.reference import knn_numpy


def gradients(images: Array, margin: int) -> Array:
    """Horizontal and vertical Sobel images, reaching `margin` pixels into the blank around."""
    wide = np.pad(images, [(0, 0), (margin + 1,) * 2, (margin + 1,) * 2]).astype(np.float32)
    across, down = wide[:, :, 2:] - wide[:, :, :-2], wide[:, 2:] - wide[:, :-2]
    smooth_across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    return np.stack([smooth_across, down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]], axis=1)


def outlines(images: Array) -> Array:
    rows, columns = (
        np.maximum(0, 4.5 - abs(np.arange(side) - np.arange(1.5, side + 1.5, 4)[:, None])).astype(
            np.float32
        )
        for side in images.shape[1:]
    )
    parts = []
    for start in range(0, len(images), 500):
        signed = gradients(images[start : start + 500], 0)
        pooled = rows @ np.maximum(np.concatenate([signed, -signed], axis=1), 0) @ columns.T
        parts.append(np.sqrt(pooled.astype(np.int32) * 5 // 32).astype(np.uint8))
    return np.concatenate(parts).reshape(len(images), -1)


def distances(query: Array, points: Array) -> Array:
    own, others = gradients(query[None], 1).astype(np.int32), gradients(points, 3).astype(np.int32)
    height, width = own.shape[2:]
    best = np.full((len(points), *query.shape), np.iinfo(np.int32).max, np.int32)
    for y, x in product(range(5), repeat=2):
        gaps = others[:, :, y : y + height, x : x + width] - own
        gaps *= gaps
        both = gaps[:, 0] + gaps[:, 1]
        down = both[:, :-2] + both[:, 1:-1] + both[:, 2:]
        np.minimum(best, down[..., :-2] + down[..., 1:-1] + down[..., 2:], out=best)
    return best.sum(axis=(1, 2), dtype=np.int64)


def nearest(
    queries: Array, points: Array, k: int, shortlist: int, done: Callable[[int], None]
) -> Array:
    stored, found = outlines(points), []
    done(0)
    lists = knn_numpy.nearest(
        outlines(queries), stored, min(shortlist, len(points)), lambda _: None
    )
    for query, candidates in zip(queries, np.sort(lists, axis=1), strict=True):
        found.append(
            candidates[np.argsort(distances(query, points[candidates]), kind="stable")[:k]]
        )
        done(len(found))
    return np.array(found)
