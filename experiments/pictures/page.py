"""What lies around and under a digit: a sheet, canvas or frame, and ruled lines."""

import numpy as np
from PIL import Image
from scipy import ndimage

from experiments.data.dataset import Array

_SIDE = 160  # pages are looked for at about this size
_TURNS = np.linspace(0, np.pi / 2, 45, endpoint=False)
_SLOPES = np.linspace(-0.1, 0.1, 41)  # of ruled lines: up to six degrees


def rim(values: Array) -> Array:
    sides = values[..., 0, :], values[..., -1, :], values[..., 0], values[..., -1]
    return np.concatenate(sides, axis=-1)


def _is_oblong(region: Array) -> bool:
    """Whether it nearly fills a rectangle, at any angle, that is not long and thin like a 1."""
    rows, columns = np.nonzero(region ^ ndimage.binary_erosion(region))
    sin, cos = np.sin(_TURNS)[:, None], np.cos(_TURNS)[:, None]
    sides = 1 + np.ptp([rows * cos + columns * sin, rows * sin - columns * cos], axis=2)
    short, long = np.sort(sides[:, sides.prod(axis=0).argmin()])
    return bool(region.sum() > 0.87 * short * long and long < 2.5 * short)


def _enclosure(grey: Array, ground: float, bold: Array) -> Array | None:
    """A mask of the inside of a sheet or frame, if the largest bold shape is one."""
    labels, count = ndimage.label(bold, np.ones((3, 3)))
    if not count:
        return None
    shape = labels == 1 + np.argmax([labels[box].size for box in ndimage.find_objects(labels)])
    outside = ndimage.label(~np.pad(shape, 1))[0]
    filled = outside[1:-1, 1:-1] != outside[0, 0]
    solidity = shape.sum() / filled.sum()
    if solidity > 0.25:  # a sheet also shows through the loops of its digit
        solidity = bold[filled].mean()
    # Between a solid sheet and a thin frame lie bold zeros and eights.
    if filled.mean() < 0.04 or 0.25 < solidity < 0.8 or not _is_oblong(filled):
        return None
    if solidity < 0.5 and np.bincount(outside[1:-1, 1:-1][filled]).max() < 0.7 * filled.sum():
        return None  # two holes make an 8
    level = np.median(grey[shape])  # a shadow reaches the rim too, but is fainter than a table
    if (
        rim(shape).mean() > 0.05
        and solidity > 0.5
        and abs(level - ground) < 0.45 * max(level, ground)
    ):
        return None
    wall = 0 if solidity > 0.5 else round(solidity * np.sqrt(filled.sum()) / 3)
    inside = ndimage.binary_erosion(filled, np.ones((3, 3)), 2 + wall)
    return inside if inside.sum() > 100 else None


def inside_of_page(picture: Image.Image) -> Image.Image | None:
    """The picture cut to the sheet, canvas or frame in it, with the corners filled in."""
    if min(picture.size) < 60:
        return None
    factor = -(-max(picture.size) // _SIDE)
    grey = np.asarray(picture.reduce(factor).convert("L"), np.float32)
    ground = float(np.median(rim(grey)))
    strong = 0.4 * np.partition(abs(grey - ground), -grey.size // 50, axis=None)[-grey.size // 50]
    # A sheet is as bold as anything in the picture, but a thin frame may be faint.
    masks = [abs(grey - ground) > contrast for contrast in (max(12, strong), 12)]
    extents = [mask.any(axis=0).sum() + mask.any(axis=1).sum() for mask in masks]
    found = (
        _enclosure(grey, ground, mask) for mask in masks[: 1 + (extents[1] > 1.1 * extents[0])]
    )
    inside = next((mask for mask in found if mask is not None), None)
    if inside is None:
        return None
    (box,) = ndimage.find_objects(inside.view(np.int8))
    rows, columns = box
    corners = np.multiply([columns.start, rows.start, columns.stop, rows.stop], factor)
    page = picture.crop(tuple(corners.tolist()))
    nearest = ndimage.distance_transform_edt(~inside[box], return_indices=True)[1]
    small = np.asarray(page.reduce(factor))
    paper = ndimage.median_filter(small, 9, axes=(0, 1))[tuple(nearest)]
    filler, mask = (
        Image.fromarray(part).resize(page.size) for part in (paper, inside[box] * np.uint8(255))
    )
    return Image.composite(page, filler, mask)


def _level_lines(ink: Array, faintest: float) -> tuple[Array, int]:
    """The strength of thin, nearly level lines that cross the whole picture; and their number."""
    (height, width), lines = ink.shape, np.zeros_like(ink)
    if min(ink[:, :3].max(), ink[:, -3:].max()) < faintest:
        return lines, 0
    reach, columns = 1 + width // 350, np.linspace(0, width - 1, 40).astype(int)
    thick = ndimage.maximum_filter1d(ink[:, columns], 2 * reach + 1, axis=0)

    def path(row: Array, slope: Array, along: Array) -> Array:
        return np.clip(np.rint(row + slope * (along - width / 2)).astype(int), 0, height - 1)

    samples = np.sort(
        thick[path(np.arange(height)[:, None, None], _SLOPES[:, None], columns), range(40)]
    )
    weakest = samples[..., 4]  # a line may fade in a few places
    bands, _ = ndimage.label(weakest.max(axis=1) > faintest)
    thin = [
        band
        for (band,) in ndimage.find_objects(bands)
        if band.stop - band.start < 4 * reach + height / 60 + 2
    ]
    for row in (row for band in thin for row in range(band.start, band.stop)):
        best, every = weakest[row].argmax(), np.arange(width)
        lines[path(np.array(row), _SLOPES[best], every), every] = samples[row, best, 20]
    return ndimage.maximum_filter1d(lines, 3, axis=0), len(thin)


def without_ruling(ink: Array, faintest: float, fewest: int) -> tuple[Array, bool]:
    """Remove lines that cross the page, if there are `fewest`; strokes over them are kept."""
    found = [_level_lines(view, faintest) for view in (ink, ink.T)]
    if sum(count for _, count in found) < fewest or min(ink.shape) < 60:
        return ink, False
    ink = ink.copy()
    for view, (lines, count) in zip((ink, ink.T), found, strict=True):
        if count:
            thickness = np.count_nonzero(lines[:, lines.shape[1] // 2]) // count
            crossing = ndimage.grey_opening(view, (thickness + 2, 1))
            view[:] = np.where(lines > 0, np.maximum(crossing, view - 1.4 * lines), view)
    return ink, True
