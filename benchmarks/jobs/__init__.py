"""What a job is. Each module here defines some."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

type Array = NDArray[Any]
type Call = Callable[[], Any]
type Settings = dict[str, Call]  # the same work in several ways, by name

NUMBER_KINDS = "float32", "float64", "bytes", "bits"  # those whose peak `machine` measures


class Skip(Exception):
    """This cannot run here. The message says why."""


class Estimate(NamedTuple):
    """What a call returns if it timed only a slice of the work."""

    seconds: float
    agrees: bool


class Job(NamedTuple):
    """A kind of work.

    A version takes the inputs, does what its users would do only once, and returns the call to
    time, or one for each of its settings. Its name starts with its library, which is skipped if it
    is not installed.
    """

    name: str
    inputs: Callable[..., Any]  # from a case's settings
    versions: dict[str, Callable[[Any], Call | Settings]]
    is_right: Callable[[Any, Any], bool]  # given the inputs and any version's answer
    # Multiply-adds that plain brute force needs, and the kind of number they are on.
    operations: Callable[[Any], tuple[float, str]] | None = None
    truth: str = ""  # a cached property of the inputs that is dear, so that workers hand it on
    twin_of: str = ""  # a job with inputs of the same form, whose versions serve this one too

    @property
    def key(self) -> str:
        """Its name as an identifier, as in `new top_k` and in a user's `prepare_top_k`."""
        return as_key(self.twin_of or self.name)


def as_key(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")
