"""Which cases a command works on: ours, with a user's files and vectors joined in."""

import json
import os
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import kernels
from benchmarks.case import Case
from benchmarks.cases import CASES, PRESETS, select
from benchmarks.own import files, vectors

VARIABLE = "DIGITBENCH_CHOICE"  # how a choice reaches pytest and asv


@dataclass(frozen=True)
class Choice:
    preset: str = ""
    filter: str = ""
    impls: tuple[str, ...] = ()
    subject: str = ""
    files: tuple[str, ...] = ()
    data: tuple[str, ...] = ()
    metric: str = ""
    import_path: tuple[str, ...] = ()  # where the files' own imports are found

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> Choice:
        items = json.loads(text).items()
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in items}
        return Choice(**fields)

    @staticmethod
    def from_environment() -> Choice:
        return Choice.from_json(os.environ.get(VARIABLE, "{}"))

    def only_with(self, file: str | None) -> Choice:
        """A worker loads no file but its own, since an import can start threads."""
        return replace(self, files=tuple(f for f in self.files if Path(f).name == file))

    def table(self) -> list[Case]:
        """Every case that there is, whatever the preset and the filter."""
        table = vectors.cases_on(self.data, self.metric) if self.data else CASES
        if self.files:
            sys.path[:] = [*self.import_path, *(p for p in sys.path if p not in self.import_path)]
        for file in reversed(self.files):
            table = files.extended(table, file)
        return [case for case in table if case.files or not self.files]

    def _in_preset(self, table: list[Case], usual: str) -> list[Case]:
        """A user's own cases are in none. Their versions start with each job's smallest."""
        chosen = [case for case in table if not case.presets]
        if self.preset or not self.files:
            return select(self.preset or usual, "", table) + chosen
        for key in dict.fromkeys(case.job.key for case in table if case.presets):
            of_job = [case for case in table if case.job.key == key]
            chosen += next(filter(None, (select(preset, "", of_job) for preset in PRESETS)))
        return chosen

    def _contested(self, case: Case) -> Case:
        """With only the chosen versions, the subject first, or else ours."""
        first = self.subject or ("" if case.source else "numba")
        kept = [i for i in case.impls if not self.impls or i in (*self.impls, self.subject)]
        return replace(case, impls=tuple(sorted(kept, key=lambda impl: impl != first)))

    def matching(self) -> list[Case]:
        if found := [case for case in self.table() if case.matches(self.filter)]:
            return found
        wanted = f"matches {self.filter!r}" if self.filter else "on these vectors is for that file"
        raise kernels.InputError(f"no case {wanted}; `list` shows them")

    def subject_of(self, cases: list[Case]) -> str:
        """Unless one is named: ours, or the first version of a user's own case."""
        usual = {case.impls[0] if case.source else "numba" for case in cases}
        return self.subject or (usual.pop() if len(usual) == 1 else "")

    def cases(self, usual_preset: str = "standard") -> list[Case]:
        matching = self.matching()
        cases = self._in_preset(matching, usual_preset)
        if not cases:
            others = " or ".join(name for name in PRESETS if select(name, "", matching))
            preset = self.preset or usual_preset
            raise kernels.InputError(
                f"no such case is in the {preset} preset; try --preset {others}"
            )
        names = dict.fromkeys(impl for case in cases for impl in case.impls)
        known = {impl for case in self.table() for impl in case.impls}
        if unknown := set(self.impls) - known:
            raise kernels.InputError(f"no version is named {min(unknown)}; try {', '.join(names)}")
        for wanted in filter(None, [self.impls, self.subject and (self.subject,)]):
            cases = [case for case in cases if set(wanted) & set(case.impls)]
            if not cases:
                raise kernels.InputError(
                    f"none of these cases has a version named {' or '.join(wanted)}; "
                    f"they have {', '.join(names)}"
                )
        return list(map(self._contested, cases))
