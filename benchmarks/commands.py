"""What each command does with its options. Each returns the exit status."""

import sys
import tempfile
import uuid
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks import compare, machine, record
from benchmarks.case import Case
from benchmarks.cases import PRESETS
from benchmarks.choice import Choice
from benchmarks.measuring import between, revisions
from benchmarks.measuring.run import Run, new_record
from benchmarks.measuring.workers import Workers
from benchmarks.own import files, vectors
from benchmarks.reporting import changes, rows, spreadsheet, tables, text
from experiments.runner.outputs import Output
from kernels.runtime.errors import InputError
from kernels.runtime.resources import usable_cpus

FORMATS = {".txt": "table", ".md": "markdown", ".csv": "csv", ".html": "html", ".svg": "chart"}
TEXT_FORMATS = {"table": text.as_text, "markdown": text.as_markdown}
_GATE_PRESET = "quick"


def choice_of(options: Any) -> Choice:
    given = vars(options)
    own = [path.resolve() for path in options.files]
    data = [path.resolve() for path in (options.data, options.queries) if path]
    if (options.queries or options.metric) and not options.data:
        raise InputError("--queries and --metric are for the vectors of --data")
    choice = Choice(
        options.preset or "",
        options.filter,
        tuple(given.get("impl", ())),
        given.get("subject", ""),
        tuple(dict.fromkeys(map(str, own))),
        tuple(map(str, data)),
        options.metric or "",
        tuple(map(str, [*(path.parent for path in own), Path.cwd().resolve()])),
    )
    if data:
        vectors.opened(choice.data, choice.metric).check()
    return choice


def thread_counts(options: Any) -> list[int]:
    if max(options.threads) > (cpus := usable_cpus()):
        raise InputError(f"only {cpus} CPUs are available, not {max(options.threads)}")
    return sorted(set(options.threads))


def _presets(choice: Choice, cases: list[Case], usual: str) -> str:
    """What the record says that its cases were."""
    if choice.preset or not (choice.files or choice.data):
        return choice.preset or usual
    found = (min(case.presets, key=PRESETS.index, default="own") for case in cases)
    return "+".join(dict.fromkeys(found))


def _new_file(path: Path) -> Path:
    if path.exists():
        raise InputError(f"{path} exists; results are never overwritten")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _dated(name: str) -> Path:
    return Path("results", f"{datetime.now():%Y-%m-%d-%H%M%S}-{name}")


def new(options: Any) -> int:
    files.write_start(options.job, options.file)
    print(f"Wrote {options.file}. Time it with:")
    print(f"digitbench run --with {options.file} --subject {options.file.stem}")
    return 0


def list_cases(options: Any) -> int:
    choice = choice_of(options)
    cases = choice.cases() if choice.preset else choice.matching()
    found = [
        [case.name, " ".join(sorted(case.presets, key=PRESETS.index)), " ".join(case.impls)]
        for case in cases
    ]
    print(text.as_text([text.Table(["Case", "Presets", "Versions"], found, 3)]))
    return 0


def run(options: Any) -> int:
    choice, threads = choice_of(options), thread_counts(options)
    cases = choice.cases()
    commit = machine.commit(Path(choice.files[0]) if choice.files else None)
    found = new_record(_presets(choice, cases, "standard"), commit, choice.subject_of(cases))
    path = _new_file(options.output or _dated(f"{found.preset}.json"))
    print(f"Timing {len(cases)} case{'s' * (len(cases) > 1)} into {path}", file=sys.stderr)
    with Workers(choice, options.timeout) as workers:
        timing = Run(found, workers, options.rounds, options.budget, options.warm)
        for case in cases:
            times = [f"{m.impl} {rows.time_text(m)}" for m in timing.measure(case, threads)]
            found.complete = case is cases[-1]
            found.save(path)
            print(f"{case.name}: {', '.join(times)}", file=sys.stderr)
    print(text.as_text(tables.report({path.stem: found})))
    statuses = {entry.status for entry in found.measurements}
    timed_nothing_of_theirs = choice.files and record.OK not in statuses
    return int(bool(statuses & {record.WRONG, record.FAILED} or timed_nothing_of_theirs))


def _rendered(runs: tables.Runs, kind: str) -> str:
    if kind in TEXT_FORMATS:
        return TEXT_FORMATS[kind](tables.report(runs))
    if kind == "csv":
        return spreadsheet.as_csv(runs)
    from benchmarks.reporting import page

    return page.as_html(runs) if kind == "html" else page.as_chart(runs)


def report(options: Any) -> int:
    given, path = list(dict.fromkeys(options.results)), options.output
    are_distinct = len({file.stem for file in given}) == len(given)
    runs = {file.stem if are_distinct else str(file): record.load(file) for file in given}
    if not path:
        print(_rendered(runs, options.format or "table").rstrip("\n"))
        return 0
    kind = options.format or FORMATS.get(path.suffix.lower())
    if not kind:
        raise InputError(f"{path} must end in one of {', '.join(FORMATS)}, or give --format")
    recognises = spreadsheet.is_csv if kind == "csv" else None
    output = Output(path, f"{kind} report", options.force, recognises)
    output.check(*given)
    output.write(_rendered(runs, kind).encode(errors="replace"))
    return 0


def _gate(old: record.Record, new: record.Record, options: Any) -> int:
    found = compare.changes(old, new, options.threshold)
    if all(compare.MISSING in (change.before.status, change.after.status) for change in found):
        warnings = compare.warnings(old, new)
        raise InputError(" ".join(["the runs have no measurement in common.", *warnings]))
    print(TEXT_FORMATS[options.format](changes.report(old, new, found)).rstrip("\n"))
    return int(options.fail_on_regression and any(c.is_regression or c.is_undecided for c in found))


def compare_files(options: Any) -> int:
    return _gate(record.load(options.before), record.load(options.after), options)


def _crew(revision: revisions.Revision, choice: Choice, options: Any) -> Workers:
    revision.check_out()
    if not (revision.is_digitbench or choice.files):
        raise InputError("name the file of your cases or versions with --with; `new` writes one")
    if not options.no_build:
        revision.build(choice.import_path)
    return Workers(revision.adopt(choice), options.timeout, revision.source)


def _timed_between(cases: list[Case], earlier: Workers) -> dict[tuple[str, str], str | None]:
    """Not the peers, which have not changed; but what the later revision dropped, which shows."""
    found = {
        (case.name, impl): case.files.get(impl)
        for case in cases
        for impl in (case.impls if earlier.choice.impls else case.files or ["numba"])
    }
    dropped = earlier.versions(_GATE_PRESET) if earlier.choice.files else []
    return found | {(case, impl): file for case, impl, file in dropped}


def between_revisions(options: Any) -> int:
    choice, threads, origin = choice_of(options), thread_counts(options), revisions.working_copy()
    names, folder = (options.before, options.after), options.output or _dated("between")
    commits = list(map(revisions.commit_of, names))
    if revisions.is_edited():
        print("Your uncommitted changes are in neither revision", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        crews = [
            _crew(
                revisions.Revision(name, commit, origin, Path(scratch, side).resolve()),
                choice,
                options,
            )
            for name, commit, side in zip(names, commits, ("before", "after"), strict=True)
        ]
        cases = crews[1].choice.cases(_GATE_PRESET)
        timed = _timed_between(cases, crews[0])
        paths = _new_file(folder / "before.json"), _new_file(folder / "after.json")
        first = new_record(_presets(choice, cases, _GATE_PRESET), "", "")
        first.pairing = uuid.uuid4().hex
        records = [replace(first, commit=commit[:12]) for commit in commits]
        print(f"Timing {len(cases)} case{'s' * (len(cases) > 1)} into {folder}", file=sys.stderr)
        for _ in between.measure(timed, threads, crews, records, options.rounds, options.threshold):
            for found, path in zip(records, paths, strict=True):
                found.save(path)
    return _gate(records[0], records[1], options)
