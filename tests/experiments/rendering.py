"""MNIST digits redrawn as photos and canvas drawings, in varied pens, light, paper and places."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

PENS = [(20, 20, 25), (25, 45, 150), (190, 30, 30), (20, 120, 50), (110, 110, 115)]


def strokes(image, size, random):
    """The digit's centre line, drawn with a pen from a hairline to a marker."""
    big = np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BICUBIC))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(big > 90), size / 90)
    ridge = (big > 90) & (depth > 0.75 * ndimage.maximum_filter(depth, size // 22 + 2))
    radius = random.choice([0.3, size / 80, size / 40, size / 22])
    return np.clip(radius + 1 - ndimage.distance_transform_edt(~ridge), 0, 1)


def placed(image, random, sides):
    height, width = random.integers(*sides, 2)
    size = max(56, int(min(height, width) * random.uniform(0.2, 1)))
    ink, (top, left) = (
        np.zeros((height, width)),
        random.integers(0, [height - size + 1, width - size + 1]),
    )
    ink[top : top + size, left : left + size] = strokes(image, size, random)
    return ink[..., None]


def drawing(image, random, sides=(100, 400)):
    ink, pen = placed(image, random, sides), np.array(PENS[random.integers(len(PENS))])
    pixels = (255 * (1 - ink) + pen * ink).astype(np.uint8)
    return Image.fromarray(255 - pixels if random.random() < 0.5 else pixels)


def photo(image, random, sides=(200, 700)):
    ink, pen = placed(image, random, sides), np.array(PENS[random.integers(len(PENS))])
    y, x = np.indices(ink.shape[:2]) / max(ink.shape)
    page = np.ones((*y.shape, 3)) * random.uniform([215, 210, 185], 250)
    if random.random() < 0.3:  # ruled
        page[(y + random.uniform(-0.02, 0.02) * x) % random.uniform(0.15, 0.3) < 0.005] *= [
            0.8,
            0.87,
            0.97,
        ]
    for _ in range(random.integers(6)):  # specks
        page[np.hypot(y - random.random(), x - random.random()) < 0.004] = 60
    pixels = page * (1 - ink) + pen * ink
    if random.random() < 0.15:  # chalk on a board
        pixels = 275 - pixels
    across = x * np.cos(angle := random.uniform(0, 6.3)) + y * np.sin(angle)
    light = 1 - random.uniform(0, 0.4) * (across - across.min()) / np.ptp(across)
    if random.random() < 0.4:  # a shadow's edge
        light *= 1 - 0.35 / (1 + np.exp((across - np.quantile(across, random.random())) * 60))
    pixels = ndimage.gaussian_filter(pixels * light[..., None], (0.7, 0.7, 0))
    pixels += random.normal(0, random.uniform(1, 6), (*y.shape, 1))
    saved = io.BytesIO()
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(saved, "JPEG", quality=80)
    return Image.open(saved)
