"""Today's benchmarks over another revision's `kernels` and `experiments`."""

import sys

# Loaded now, so that every revision is timed and described in the same way.
import experiments.runner.blas  # noqa: F401

OUR_PACKAGES = "kernels", "experiments", "benchmarks"


def forget_experiments() -> None:
    """The next import of them finds whichever revision is first on the path."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "experiments"]:
        del sys.modules[name]


def is_missing_feature(error: Exception) -> bool:
    """Whether the error only shows that the revision is older than what a job calls."""
    if isinstance(error, ImportError):
        return (error.name or "").startswith(OUR_PACKAGES)
    owner = getattr(error, "obj", None) if isinstance(error, AttributeError) else None
    module = getattr(owner, "__module__", None) or getattr(owner, "__name__", "")
    return module.startswith(OUR_PACKAGES)
