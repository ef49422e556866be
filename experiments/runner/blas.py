"""Which BLAS this process has loaded. The kernel that it picked can move a time twofold."""

import sys
from pathlib import Path

from threadpoolctl import threadpool_info


def loaded_blas() -> dict[str, str]:
    """Each BLAS with its version and kernel, by the package that brought it."""
    found = {}
    for library in threadpool_info():
        if library["user_api"] == "blas":
            path = Path(library["filepath"])
            # Wheels keep theirs in "numpy.libs" or, on macOS, in "numpy/.dylibs".
            bundled = path.parent.name.endswith((".libs", ".dylibs"))
            owner = path.parent.name.partition(".")[0] or path.parent.parent.name
            facts = library["internal_api"], library["version"], library.get("architecture")
            found[owner if bundled else path.name] = " ".join(filter(None, facts))
    torch = sys.modules.get("torch")
    if torch and torch.backends.mkl.is_available():  # linked in, where threadpoolctl cannot look
        found["torch"] = f"mkl {torch.backends.cpu.get_cpu_capability()}"
    return dict(sorted(found.items()))


def blas_text(libraries: dict[str, str]) -> str:
    return ", ".join(f"{name} ({owner})" for owner, name in libraries.items())
