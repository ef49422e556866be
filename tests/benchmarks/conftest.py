import os
import subprocess
import sys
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
def digitbench(project):
    """Runs the installed command there, and checks its exit status."""

    def run(*arguments, status=0, **environment):
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=project,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=400,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
