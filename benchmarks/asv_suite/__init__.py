"""The cases under asv: the standard ones, or a command's choice.

The table and the timing policy come from this checkout, and `kernels` and `experiments` from the
commit that asv built and installed. So the checkout is on `sys.path` only for a moment.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
try:
    from benchmarks.measuring.imports import forget_experiments
finally:
    del sys.path[0]
forget_experiments()
