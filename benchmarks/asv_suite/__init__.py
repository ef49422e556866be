"""The standard cases under asv.

The table comes from this checkout, and `kernels` and `experiments` from the commit that asv built
and installed. So only `benchmarks` is loaded by its path, and the checkout stays off `sys.path`.
"""

import importlib.util
import sys
from pathlib import Path

if "benchmarks" not in sys.modules:
    _spec = importlib.util.spec_from_file_location(
        "benchmarks", Path(__file__).parent.parent / "__init__.py"
    )
    assert _spec is not None
    sys.modules["benchmarks"] = importlib.util.module_from_spec(_spec)
