"""Opening pictures and text digits."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from experiments.data.dataset import DataError
from experiments.data.files import Entry, blaming
from experiments.data.text_digits import read_digit

MOST_PIXELS = 130_000_000
_DETAIL = 1500  # a JPEG is decoded at the smallest scale that keeps both sides this long

# Pillow warns of odd metadata, which is harmless here, and of sizes that MOST_PIXELS settles.
warnings.filterwarnings("ignore", module=r"PIL\.")


def _eight_bits(picture: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
    values -= values.min(initial=0)
    top = float(values.max())
    full = next((scale for scale in (1, 255, 4095, 65535) if top <= scale), top)
    return Image.fromarray((values * (255 / full) + 0.5).astype(np.uint8))


def _opaque(picture: Image.Image) -> Image.Image:
    """Transparency is either the margin of a page, or all that there is around a stroke."""
    alpha, colours = picture.getchannel("A"), picture.convert("RGB")
    if alpha.getextrema()[0] == 255:
        return colours
    small = picture.resize(
        (min(300, picture.width), min(300, picture.height)), Image.Resampling.NEAREST
    )
    pixels = np.asarray(small).reshape(-1, 4)
    seen = pixels[pixels[:, 3] > pixels[:, 3].max() // 2, :3]
    varied = len(seen) > 0.1 * len(pixels) and np.ptp(seen, axis=0).max() > 60
    if len(seen) < len(pixels) and not (
        varied and _is_solid(pixels[:, 3].reshape(small.size[::-1]))
    ):
        return ImageOps.invert(alpha)
    page = Image.new("RGB", picture.size, tuple(np.median(seen, axis=0).astype(int).tolist()))
    return Image.composite(colours, page, alpha)


def _is_solid(alpha: np.ndarray) -> bool:
    seen = alpha > alpha.max() // 2
    return bool(seen.sum() > 0.7 * seen.any(axis=0).sum() * seen.any(axis=1).sum())


def _decoded(path: Path) -> Image.Image:
    # Given a name, Pillow would map an uncompressed TIFF with the sides of its turned form.
    # Its decoders meet a damaged file with nearly any exception.
    with blaming(path, Exception), path.open("rb") as content:
        try:
            file = Image.open(content)
        except Image.UnidentifiedImageError:
            raise DataError(f"{path}: is not a picture in a format that Pillow reads") from None
        if file.format == "EPS":  # Pillow would run it as a program, through Ghostscript
            raise DataError(f"{path}: is PostScript; save it as PNG or JPEG")
        if file.width * file.height > MOST_PIXELS:
            raise DataError(
                f"{path}: has {file.width} x {file.height} pixels; the limit is {MOST_PIXELS:,}"
            )
        file.draft(None, (_DETAIL, _DETAIL))
        picture = ImageOps.exif_transpose(file)
        if picture.mode.startswith(("I", "F")):
            return picture
        if picture.has_transparency_data:
            return picture.convert("RGBA")
        return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def open_picture(path: Path) -> Image.Image:
    """An upright, opaque picture of mode "L" or "RGB"."""
    if path.suffix.lower() == ".txt":
        return Image.fromarray(255 - 255 * read_digit(Entry.of(path)))
    picture = _decoded(path)
    if picture.mode.startswith(("I", "F")):
        return _eight_bits(picture)
    return _opaque(picture) if picture.mode == "RGBA" else picture
