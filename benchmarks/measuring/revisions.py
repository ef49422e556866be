"""A revision of a git repository, checked out and built apart from the working copy."""

import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.choice import Choice
from benchmarks.measuring.worker import Source
from kernels.runtime.errors import InputError


def _output(complaint: str, *command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        print((done.stdout + done.stderr).strip(), file=sys.stderr)
        raise InputError(complaint)
    return done.stdout.strip()


def working_copy() -> Path:
    found = _output("run this in a git repository", "git", "rev-parse", "--show-toplevel")
    return Path(found).resolve()


def commit_of(name: str) -> str:
    command = "git", "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"
    return _output(f"{name} is not a revision here; a shallow clone may lack it", *command)


def is_edited() -> bool:
    return bool(_output("git failed", "git", "--no-optional-locks", "status", "-suno"))


def _settings(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    try:
        return tomllib.loads(file.read_text("utf-8")) if file.exists() else {}
    except ValueError as error:
        raise InputError(f"a revision's pyproject.toml is damaged: {error}") from error


def _is_project(folder: Path) -> bool:
    return (folder / "setup.py").exists() or bool(
        {"project", "build-system"} & {*_settings(folder)}
    )


@dataclass
class Revision:
    name: str
    commit: str
    origin: Path  # the working copy
    folder: Path

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def installed(self) -> Path:
        return self.folder / "installed"

    @property
    def is_digitbench(self) -> bool:
        return _settings(self.tree).get("project", {}).get("name") == "digitbench"

    @property
    def source(self) -> Source:
        marks = {path.parent for path in self.tree.rglob("__init__.py")}
        packages = [*(p for p in marks if p.parent not in marks), *self.tree.rglob("src/*.py")]
        names, kernels_from = (
            frozenset(p.stem for p in packages),
            str(self.tree) * self.is_digitbench,
        )
        return Source(str(self.folder), str(self.origin), names, kernels_from)

    def check_out(self) -> None:
        """A clone, since a build may ask git for its version. The original is only read."""
        git = partial(_output, f"{self.name} could not be checked out", "git")
        git("clone", "-q", "--shared", "--no-checkout", self.origin, self.tree)
        # A shallow clone shares no objects, and copies only those of its branches.
        git("-C", self.tree, "fetch", "-q", "--update-shallow", "origin", self.commit)
        git("-C", self.tree, "checkout", "-q", "--detach", self.commit)

    def build(self, near: Iterable[str]) -> None:
        """Install the package that holds one of these folders. Ours needs no build."""
        above = (folder for path in map(self._moved, near) for folder in (path, *path.parents))
        inside = (folder for folder in above if folder.is_relative_to(self.tree))
        if not self.is_digitbench and (project := next(filter(_is_project, inside), None)):
            print(f"Building {self.name}", file=sys.stderr)
            install = sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target"
            complaint = f"pip could not build {self.name}; --no-build imports it as it is"
            _output(complaint, *install, self.installed, project)

    def _moved(self, path: str | Path) -> Path:
        """Where a path of the working copy lies in this revision."""
        path = Path(path)
        return (
            self.tree / path.relative_to(self.origin) if path.is_relative_to(self.origin) else path
        )

    def _own_copy(self, file: str) -> str:
        moved = self._moved(file)
        if moved == Path(file) or not moved.exists():
            if not Path(file).is_file():
                raise InputError(f"{file} is neither in {self.name} nor a file here")
            print(f"{Path(file).name} is not in {self.name}, so today's is used", file=sys.stderr)
        if not moved.exists():
            moved.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, moved)
        return str(moved)

    def adopt(self, choice: Choice) -> Choice:
        """The choice with its files, and all that they import, taken from this revision."""
        folders = self.installed, *map(self._moved, choice.import_path), self.tree
        files = tuple(map(self._own_copy, choice.files))
        return replace(choice, files=files, import_path=tuple(map(str, folders)))
