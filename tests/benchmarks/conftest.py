import sys
from functools import partial
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("digitbench")


@pytest.fixture
def project(tmp_path):
    """A user's folder, whose own packages have the names of ours."""
    for name in ("benchmarks", "experiments"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('not ours')")
    return tmp_path


@pytest.fixture
def digitbench(python, project):
    """Runs the installed command there."""
    return partial(python, COMMAND, cwd=project, PYTHONPATH="")
