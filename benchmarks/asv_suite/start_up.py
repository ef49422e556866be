"""A whole process that imports the kernels and searches once."""

import os
import subprocess
import sys

from benchmarks.choice import VARIABLE

_SEARCH = """
import numpy as np, kernels
bits = np.random.default_rng(0).random((2000, 1024)) < 0.3
kernels.knn(bits[:1000], bits, 3, "hamming")
"""
_EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


class StartUp:
    rounds, repeat, timeout = 1, 3, 300

    def setup(self) -> None:
        """Fills the cache."""
        subprocess.run([sys.executable, "-c", _SEARCH], check=True)

    def timeraw_cached(self) -> str:
        return _SEARCH

    def timeraw_cold(self) -> tuple[str, str]:
        return _SEARCH, _EMPTY_CACHE


if VARIABLE in os.environ:  # a choice of cases, which this is none of
    del StartUp
