"""The copy of MNIST that ships with the package."""

from pathlib import Path

from experiments.data.dataset import Dataset, Digits
from experiments.data.files import Entry
from experiments.data.idx import read_idx

FOLDER = Path(__file__).parent / "mnist"


def mnist_part(part: str, count: int | None = None) -> Digits:
    """The first `count` digits of "train" or "t10k"."""
    names = f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"
    images, labels = (read_idx(Entry.of(FOLDER / name), count) for name in names)
    return Digits(images, labels)


def mnist() -> Dataset:
    return Dataset(mnist_part("train"), mnist_part("t10k"), "MNIST", is_documents=True)
