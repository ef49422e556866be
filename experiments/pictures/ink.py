"""Finding the strokes of the one digit in a picture."""

from contextlib import suppress

import numpy as np
from PIL import Image
from scipy import ndimage

from experiments.data.dataset import Array
from experiments.pictures.page import inside_of_page, rim, without_ruling

_SEARCH_SIDE = 900  # pictures are searched at about this size, and a small find is looked at again
_FAINTEST = 0.05  # the least contrast, as a share of the paper's brightness, that is ink
_EIGHT_WAYS = np.ones((3, 3), bool)

type Box = tuple[slice, slice]


class BlankError(ValueError):
    pass


def _gaps(planes: Array, colour: Array) -> Array:
    return (np.maximum(planes, colour) - np.minimum(planes, colour)).max(axis=0)


def _on_flat_ground(colours: Array) -> Array | None:
    """For a drawing or a clean scan: how far each pixel is from the one background colour."""
    stride = 1 + max(colours.shape) // 100
    few = np.ascontiguousarray(colours[:, ::stride, ::stride])
    for region, least_share in ((rim(few), 0.4), (few.reshape(len(few), -1), 0.6)):
        ground = np.sort(region, kind="stable")[:, region.shape[1] // 2, None, None]
        gaps = _gaps(few, ground)
        plain, bold = np.count_nonzero(gaps <= 2), np.count_nonzero(gaps > max(2, gaps.max() / 2))
        # Many pixels in between are shading, not the edges of strokes.
        if plain >= least_share * gaps.size and gaps.size - plain - bold < max(
            0.05 * gaps.size, int(bold)
        ):
            return _gaps(colours, ground) / np.float32(255)
    return None


def _on_paper(colours: Array) -> Array:
    """For a photo: contrast with the paper around, which shadows and uneven light leave alone."""
    pixels = colours.astype(np.float32)
    blur = 0.0 if max(pixels.shape) < 64 else 0.8
    planes = [
        pixels.mean(axis=0),
        *(pixels if np.ptp(colours[:, ::2, ::2], axis=0).max() > 40 else ()),
    ]
    planes = [ndimage.gaussian_filter(plane, blur) for plane in planes]
    window = max(pixels.shape) // 3 | 1
    # Grey serves best, unless the ink is nearly as bright as the paper and differs in colour.
    detail = [np.ptp(plane - ndimage.uniform_filter(plane, window // 4 + 3)) for plane in planes]
    grey = planes[0] if detail[0] > 0.6 * max(detail) else planes[int(np.argmax(detail))]
    # A closing fills dark strokes in and an opening removes light ones. Both keep a shadow's edge.
    padded = np.pad(grey, window // 2, "edge")
    inner = (slice(window // 2, -(window // 2) or None),) * 2
    lighter, darker = (
        kind(padded, window, mode="nearest")[inner]
        for kind in (ndimage.grey_closing, ndimage.grey_opening)
    )
    # The wrong one fills the paper between strokes, which stands out less from its surroundings.
    dark, light, above = lighter - grey, grey - darker, grey - ndimage.uniform_filter(grey, window)
    if _weight(np.minimum(light, above)) > 1.5 * _weight(np.minimum(dark, -above)):
        return light / (255 - darker + 20)
    return dark / (lighter + 20)


def _weight(contrast: Array) -> float:
    return float(np.square(np.square(np.maximum(contrast, 0))).sum())


def _extent(box: Box) -> int:
    return max(side.stop - side.start for side in box)


def _gap(a: Box, b: Box) -> int:
    return max(max(p.start - q.stop, q.start - p.stop, 0) for p, q in zip(a, b, strict=True))


def _union(a: Box, b: Box) -> Box:
    rows, columns = (
        slice(min(p.start, q.start), max(p.stop, q.stop)) for p, q in zip(a, b, strict=True)
    )
    return rows, columns


def _grown(mask: Array, steps: int) -> Array:
    mask = mask.copy()
    for view in [mask, mask.T] * steps:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return mask


def _digit_mask(ink: Array, threshold: float) -> tuple[Array, Box]:
    """The most digit-like blot, with the pieces near it. Specks and the page's edges drop out."""
    marked, reach = ink > threshold, max(ink.shape) // 200
    joined = _grown(marked, reach)
    labels, count = ndimage.label(joined, _EIGHT_WAYS)
    labels *= marked
    boxes = ndimage.find_objects(labels)
    masses = np.bincount(labels[marked], ink[marked], count + 1)[1:]

    def edges_touched(box: Box) -> int:
        ends = zip(box, ink.shape, strict=True)
        return sum((side.start <= reach) + (side.stop >= size - reach) for side, size in ends)

    def merit(blot: int) -> float:
        rim_share = (rim(labels) == blot + 1).mean() if edges_touched(boxes[blot]) else 0
        return (
            masses[blot] ** 0.5
            * _extent(boxes[blot])
            * 0.4 ** edges_touched(boxes[blot])
            * (1 - rim_share) ** 4
        )

    main, *others = sorted(np.argsort(-masses)[:60], key=merit, reverse=True)
    kept, box = [main], boxes[main]
    for blot in others * 2:  # twice, since one piece may bring another within reach
        size, gap = _extent(boxes[blot]) / _extent(box), _gap(box, boxes[blot]) / _extent(box)
        is_piece = (
            masses[blot] > 0.04 * masses[main] and 0.2 < size < 2 and gap < min(0.35, size / 2)
        )
        if (
            blot not in kept
            and is_piece
            and edges_touched(boxes[blot]) <= max(1, edges_touched(box))
        ):
            kept, box = [*kept, blot], _union(box, boxes[blot])
    return np.isin(np.arange(count + 1), np.add(kept, 1))[labels[box]], box


def _search(picture: Image.Image, fewest_lines: int) -> tuple[Array, Box, bool]:
    """The digit's ink, where it is, and whether the paper is ruled."""
    pixels = np.array([np.asarray(band) for band in picture.split()])
    ink, noise = _on_flat_ground(pixels), 0.0
    if ink is None:
        ink = _on_paper(pixels)
        ink -= np.median(ink[::3, ::3])
        noise = -float(np.percentile(ink[::3, ::3], 16))
    floor = max(_FAINTEST, 5 * noise)
    ink, ruled = without_ruling(ink, 0.6 * floor, fewest_lines)
    if ink.max() <= floor:
        raise BlankError
    # A speck may be darker than the pen, so the pen's strength is measured on the first find.
    mask, box = _digit_mask(ink, max(floor, 0.25 * ink.max()))
    strength = np.sort(ink[box][mask])[int(0.85 * mask.sum())]
    mask, box = _digit_mask(ink, min(0.9 * strength, max(floor, 0.35 * strength)))
    return np.clip(ink[box] / strength, 0, 1) * _grown(mask, 1), box, ruled


def _on_one_page(picture: Image.Image) -> Array:
    factor = -(-max(picture.size) // _SEARCH_SIDE)
    ink, box, ruled = _search(picture.reduce(factor), fewest_lines=2)
    size = _extent(box)
    if factor > 1 and size * factor < max(picture.size) / 4:
        margin, (rows, columns) = size // 2 + 8, box
        corners = np.array(
            [columns.start, rows.start, columns.stop, rows.stop]
        ) + margin * np.array([-1, -1, 1, 1])
        near = picture.crop(tuple(np.clip(corners * factor, 0, picture.size * 2).tolist()))
        factor = -(-max(near.size) // _SEARCH_SIDE)
        ink, box, _ = _search(near.reduce(factor), fewest_lines=1 if ruled else 2)
    is_speck = _extent(box) * factor < min(10, max(picture.size) / 4)
    # Strokes are thin. What has a wide solid middle, and is not tall like a bold 1, is no digit.
    solid = ndimage.minimum_filter(ink > 0.3, max(8, int(0.55 * max(ink.shape))), mode="constant")
    if is_speck or solid.any():
        raise BlankError
    return np.pad(ink, 1)


def find_ink(picture: Image.Image) -> Array:
    """The digit alone, closely cropped: 0 for paper and 1 for full ink."""
    if min(picture.size) < 3:
        raise BlankError
    if page := inside_of_page(picture):
        with suppress(BlankError):  # an empty frame may be a square 0
            return find_ink(page)
    return _on_one_page(picture)
