"""Redrawing strokes the way a data set's digits are drawn."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from experiments.data.dataset import Array, DataError, Digits
from experiments.pictures.ink import BlankError, find_ink
from experiments.pictures.opening import open_picture

_SIDE = 72  # strokes are redrawn with the digit this many pixels tall or wide
_FLAGGED_ONES = 300
_STROKE = 0.125  # as a share of the digit's size


def read_ink(path: Path) -> Array:
    try:
        return find_ink(open_picture(path))
    except BlankError:
        raise DataError(f"{path}: is blank, or holds nothing shaped like a digit") from None


def _resized(values: Array, shape: Any, how: Image.Resampling) -> Array:
    size = max(1, round(shape[1])), max(1, round(shape[0]))
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, how))


def _cropped(values: Array) -> Array:
    return values[ndimage.find_objects((values >= 0.5 * values.max()).view(np.int8))[0]]


def _restroked(ink: Array) -> Array:
    """The digit at the working size, with strokes about as bold as the data sets'."""
    scale = _SIDE / max(ink.shape)
    if scale < 0.7:  # a hairline would fade away in shrinking
        ink = ndimage.maximum_filter(np.pad(ink, int(1 / scale)), round(1 / scale))
    smooth = _resized(ink, np.multiply(ink.shape, scale), Image.Resampling.BICUBIC)
    mask = np.pad(smooth > 0.45 * smooth.max(), 10)
    # A long stroke's width is twice its area over its outline; pi / 4 corrects for counting steps.
    outline = np.pi / 4 * sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in (0, 1))
    width = 2.2 * mask.sum() / outline
    growth = (_STROKE * _SIDE - width) / (2 - 2 * _STROKE)
    if growth >= 0:
        return _cropped(np.clip(growth + 1 - ndimage.distance_transform_edt(~mask), 0, 1))
    # Thinning goes only part of the way, so that the thinner parts of a stroke survive.
    return _cropped(
        np.clip(ndimage.distance_transform_edt(mask) + max(0.7 * growth, -width / 4), 0, 1)
    )


def _centred(digit: Array, size: int, side: int) -> Array:
    """Scaled to fit `size`, with its centre of mass near the middle of a square."""
    small = _resized(
        digit, np.multiply(digit.shape, size / max(digit.shape)), Image.Resampling.HAMMING
    )
    masses = small.sum(axis=1), small.sum(axis=0)
    corner = np.rint(
        side / 2 - np.array([mass @ np.arange(len(mass)) for mass in masses]) / small.sum()
    ).astype(int)
    top, left = np.clip(corner, 0, side - np.array(small.shape))
    canvas = np.zeros((side, side), np.float32)
    canvas[top : top + small.shape[0], left : left + small.shape[1]] = small / small.max()
    return canvas


def _upright(digit: Array) -> Array:
    """Sheared so that it does not lean, and no wider than most of MNIST's digits."""
    rows, columns = np.nonzero(digit > 0.5 * digit.max())
    rows, (height, width) = rows - rows.mean(), digit.shape
    lean = np.clip((rows * columns).sum() / (1 + (rows * rows).sum()), -1, 1)
    shear = (1, lean, min(0, -lean * height), 0, 1, 0)
    size = width + int(abs(lean) * height) + 1, height
    picture = Image.fromarray(digit.astype(np.float32))
    straight = _cropped(
        np.asarray(
            picture.transform(size, Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR)
        )
    )
    return _resized(
        straight,
        (len(straight), min(straight.shape[1], 0.8 * len(straight))),
        Image.Resampling.BILINEAR,
    )


def like_mnist(ink: Array) -> Array:
    """Two 28 x 28 views of the digit: as it was written, and set upright."""
    digit = _restroked(ink)
    return np.rint([255 * _centred(view, 20, 28) for view in (digit, _upright(digit))]).astype(
        np.uint8
    )


def with_flagged_ones(known: Digits) -> Digits:
    """Add ones with an upstroke. Much of the world writes them so; MNIST's writers hardly do."""
    ones, random = known.images[known.labels == 1][:_FLAGGED_ONES], np.random.default_rng(0)
    top, left = np.divmod((ones > 128).reshape(len(ones), -1).argmax(axis=1), 28)
    angles, lengths = random.uniform([0.6, 5], [1.0, 12], (len(ones), 2)).T[:, :, None, None]
    y, x = np.indices((28, 28))[:, None] - np.array([top, left])[:, :, None, None] - 0.7
    along = np.clip(y * np.cos(angles) - x * np.sin(angles), 0, lengths)
    flags = np.clip(1.7 - np.hypot(y - along * np.cos(angles), x + along * np.sin(angles)), 0, 1)
    drawn = [255 * _centred(_cropped(one), 20, 28) for one in np.maximum(ones / 255, flags)]
    labels = np.concatenate([known.labels, np.ones(len(drawn), known.labels.dtype)])
    return Digits(np.concatenate([known.images, np.array(drawn, np.uint8)]), labels)


def like_the_book(ink: Array) -> Array:
    """32 x 32 bits: upright, as tall as the frame, and about two thirds as wide."""
    digit = _upright(_restroked(ink))
    height, width = digit.shape
    narrow = _resized(
        digit,
        (height, np.clip(width, min(1.5 * width, 0.6 * height), 0.75 * height)),
        Image.Resampling.BILINEAR,
    )
    return (_centred(narrow, 32, 32) > 0.5).astype(np.uint8)
