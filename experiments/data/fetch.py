"""Finding the text digits, which may not be redistributed, or standing in for them."""

import hashlib
import os
import sys
from pathlib import Path

import numpy as np
import platformdirs

from experiments.data.bundled import mnist_part
from experiments.data.dataset import Dataset, Digits
from experiments.data.text_digits import FOLDERS, plain_conversion, read_text_digits

URL = (
    "https://raw.githubusercontent.com/pbharrin/machinelearninginaction/"
    "6d71774805b945016a57df97c2f59d8cf2b4b1fd/Ch02/digits.zip"
)
SHA256 = "9ee323365ed2894388a1579c86c1e71c9743f849867ffaa9e392aa9788e94093"
_TIMEOUT_SECONDS = 5


def _cached_zip() -> Path:
    return Path(platformdirs.user_cache_dir("digitbench"), "digits.zip")


def local_text_digits() -> Path | None:
    """Where the digits are on this machine, if anywhere."""
    if named := os.environ.get("DIGITBENCH_DATA"):
        folder = Path(named)
        if (folder / FOLDERS[0]).is_dir() or folder.is_file():
            return folder
        for name in ("digits.zip", "digits"):
            if (folder / name).exists():
                return folder / name
    cached = _cached_zip()
    if os.path.isfile(cached) and hashlib.sha256(cached.read_bytes()).hexdigest() == SHA256:
        return cached
    return None


def _download() -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=_TIMEOUT_SECONDS)
    target = _cached_zip()
    return Path(pooch.retrieve(URL, SHA256, target.name, target.parent, downloader=downloader))


def stand_in(reason: str) -> Dataset:
    from PIL import Image

    def converted(digits: Digits) -> Digits:
        bits = [plain_conversion(Image.fromarray(255 - image)) for image in digits.images]
        return Digits(np.array(bits), digits.labels)

    description = (
        f"a STAND-IN made from MNIST, because {reason}. "
        f"For the real digits, get {URL} and pass it with --data"
    )
    return Dataset(
        converted(mnist_part("train", 1934)), converted(mnist_part("t10k", 946)), description
    )


def text_digits(source: Path | None = None) -> Dataset:
    """From `source`, else `DIGITBENCH_DATA`, the cache or one download; else the stand-in."""
    if found := source or local_text_digits():
        return read_text_digits(found)
    if os.environ.get("DIGITBENCH_OFFLINE", "0") not in ("", "0"):
        return stand_in("the text digits are not on this machine and DIGITBENCH_OFFLINE is set")
    try:
        downloaded = _download()
    except OSError as error:
        return stand_in(f"the download of the text digits failed ({type(error).__name__})")
    except ValueError:
        return stand_in("the download of the text digits had the wrong checksum")
    return read_text_digits(downloaded)
