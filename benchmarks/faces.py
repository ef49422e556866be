"""Starting pytest-benchmark or asv on any choice of cases, from any folder."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.choice import VARIABLE
from benchmarks.commands import choice_of
from kernels.runtime.errors import InputError

_HERE = Path(__file__).parent
_ASV_FOLDER = Path(".asv", "digitbench")  # apart from a project's own results


def _launch(options: Any, package: str, *arguments: str | Path) -> int:
    if not find_spec(package):
        raise InputError(f"this needs `pip install {package.replace('_', '-')}`")
    choice = choice_of(options)
    choice.cases()  # a mistake is clearer here than there
    variables = os.environ | {VARIABLE: choice.as_json()}
    return subprocess.call([sys.executable, "-P", "-m", *arguments], env=variables)


def pytest(options: Any) -> int:
    """With none of the settings of the project around us."""
    apart = "-c", os.devnull, "--rootdir", _HERE, "--noconftest", "-p", "no:cacheprovider"
    shown = "--benchmark-columns=median,iqr,rounds", "--benchmark-sort=mean", "-rs"
    tests = _HERE / "test_speed.py", "--import-mode=importlib", "--benchmark-only"
    return _launch(options, "pytest_benchmark", "pytest", *tests, *apart, *shown, *options.others)


def asv(options: Any) -> int:
    """In this environment, since it holds the user's libraries."""
    folder = _ASV_FOLDER.resolve()
    settings = {
        "version": 1,
        "project": Path.cwd().name,
        "repo": str(Path.cwd()),
        "branches": ["HEAD"],
        "environment_type": "existing",
        "pythons": ["same"],
        "benchmark_dir": str(_HERE / "asv_suite"),
        "plugins": [".benchmarks.asv_plugin"],
        **{f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "asv.conf.json").write_text(json.dumps(settings, indent=4))
    arguments = options.others or ["run"]
    return _launch(options, "asv", "asv", *arguments, "--config", folder / "asv.conf.json")
