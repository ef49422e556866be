"""The `digitbench` command. Unlike `python -m`, it is blind to packages in the current folder."""

import ast
import runpy
import sys
from importlib import metadata
from pathlib import Path

_ROOT = Path(__file__).parent.parent
_GUARD = 'if __name__ == "__main__":'
_SHORT_FOR = {"warm": "kernels"}  # commands of a package; all others are those of `benchmarks`


def _entries() -> dict[str, str]:
    """Every module that `python -m` can run, with the first line of its docstring."""
    found = {}
    for package in ("experiments", "kernels", "benchmarks"):
        for path in sorted((_ROOT / package).glob("[!.]*.py")):
            if _GUARD in (source := path.read_text("utf-8")).splitlines():
                summary = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
                found[f"{package}.{path.stem}".removesuffix(".__main__")] = summary
    return found


def main() -> None:
    entries, (name, *rest) = _entries(), sys.argv[1:] or ["--help"]
    if name == "--version":
        return print("digitbench", metadata.version("digitbench"))
    modules = {key: module for module in entries for key in (module, module.rpartition(".")[2])}
    module = modules.get(name) or _SHORT_FOR.get(name, "benchmarks")
    sys.argv[1:] = rest if name in modules else [name, *rest]
    try:
        runpy.run_module(module, run_name="__main__")
    except KeyboardInterrupt:  # while it was still importing
        sys.exit(130)
    finally:
        if name in ("-h", "--help"):
            print("\nother commands, each as `python -m` runs it:")
            for module, summary in entries.items():
                print(f"  {module.rpartition('.')[2]:<16}{summary}")
