"""What readers return."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernels.runtime.errors import InputError

type Array = NDArray[Any]


class DataError(InputError):
    """A file cannot be used. The message names the file and the cause."""


@dataclass(frozen=True)
class Digits:
    images: Array  # uint8, count x height x width; ink is high
    labels: Array
    names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def rows(self) -> Array:
        return self.images.reshape(len(self), -1)

    def first(self, count: int) -> Digits:
        return Digits(self.images[:count], self.labels[:count], self.names[:count])

    def sample(self, count: int, seed: int) -> Digits:
        """Up to `count` digits at random, in their order here and without their names."""
        if count >= len(self):
            return self
        rows = np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False))
        return Digits(self.images[rows], self.labels[rows])

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"#{index}"


@dataclass(frozen=True)
class Dataset:
    train: Digits
    test: Digits
    description: str
    is_documents: bool = False  # only then do the printed figures apply

    @cached_property
    def classes(self) -> Array:
        return np.union1d(self.train.labels, self.test.labels)


def fingerprint(train: Digits, test: Digits) -> str:
    """A hash of the content, whatever file format it came in."""
    digest = hashlib.sha256()
    for part in (train, test):
        digest.update(np.ascontiguousarray(part.images).data)
        digest.update(" ".join(map(str, part.labels.tolist())).encode())
    return digest.hexdigest()[:32]
