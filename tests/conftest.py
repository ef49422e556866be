import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
os.environ["DIGITBENCH_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def python():
    """Runs a fresh interpreter, by default on this checkout, and checks its exit status."""

    def run(*arguments, status=0, cwd=ROOT, **environment):
        path = os.pathsep.join(filter(None, [str(cwd), os.environ.get("PYTHONPATH")]))
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": path} | {k: str(v) for k, v in environment.items()},
            capture_output=True,
            text=True,
            timeout=400,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def outside_data():
    """Finds a file that the project may not contain in DIGITBENCH_DATA, or skips."""

    def find(name):
        folder = os.environ.get("DIGITBENCH_DATA")
        if not folder or not Path(folder, name).exists():
            pytest.skip(f"needs {name} in the folder that DIGITBENCH_DATA names")
        return Path(folder, name)

    return find


@pytest.fixture
def command(capsys):
    """Runs an experiment's `main` here, checks its status, and returns what it printed."""

    def run(module, *arguments, status=0):
        try:
            code = module.main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, out + err
        if status == 2 and not out:
            return err
        return json.loads(out) if "--json" in arguments else out

    return run
