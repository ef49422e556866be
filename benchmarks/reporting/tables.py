"""The report on one run, or on several side by side."""

from collections import defaultdict
from collections.abc import Iterator

from benchmarks.compare import took_turns
from benchmarks.ratios import are_matched, paired_ratio, ratio
from benchmarks.record import Measurement, Record
from benchmarks.reporting import rows
from benchmarks.reporting.text import Part, Table

type Runs = dict[str, Record]  # by a short name


def _without_repeats(table: list[list[str]]) -> list[list[str]]:
    """A case is named in its first row only."""
    earlier = [[""], *table]
    return [[row[0] * (row[0] != up[0]), *row[1:]] for row, up in zip(table, earlier, strict=False)]


def _without_empty_columns(table: Table) -> Table:
    kept = [n for n in range(len(table.headers)) if any(row[n] for row in table.rows)]
    headers, *body = ([row[n] for n in kept] for row in (table.headers, *table.rows))
    return table._replace(headers=headers, rows=body)


def _costs(record: Record) -> Table:
    compiled, found = rows.compiled(record), []
    for group in rows.widest(record):
        entry, share = compiled.get(group.case), group.share_of_peak
        if entry or share:
            cells = rows.compile_text(entry) if entry else "", rows.percent(share) if share else ""
            found.append([group.case, *cells])
    headers = ["Case", f"Compiling {rows.subject_name(record)}", "Share of the peak"]
    return _without_empty_columns(Table(headers, found, 1))


def _one_run(record: Record) -> Iterator[Part]:
    yield [line for line in (rows.origin(record), rows.warning(record)) if line]
    cells = [group.cells(entry) for group in rows.groups(record) for entry in group.entries]
    yield Table(rows.headers(record), _without_repeats(cells))
    yield _costs(record)
    yield rows.summary(record)
    yield rows.notes(record)


def _against(entry: Measurement | None, first: Measurement | None, paired: bool) -> str:
    if not (entry and first and rows.is_trusted(entry) and rows.is_trusted(first)):
        return ""
    if entry.workload != first.workload:
        return "other work"
    return (paired_ratio if paired and are_matched(entry, first) else ratio)(entry, first).short


def side_by_side(runs: Runs) -> Table:
    """Runs that each have one thread count share their rows, as two machines' defaults should."""
    aligned = all(len({m.threads for m in run.measurements}) < 2 for run in runs.values())
    found: dict[str, dict[tuple[str, int], dict[str, tuple[rows.Group, Measurement]]]]
    found = defaultdict(lambda: defaultdict(dict))
    for name, record in runs.items():
        for group in rows.groups(record):
            for entry in group.entries:
                found[entry.case][entry.impl, 0 if aligned else entry.threads][name] = group, entry
    first, *later = runs
    table = []
    for case, versions in found.items():
        for (impl, _), by_run in versions.items():
            entries = {name: entry for name, (_, entry) in by_run.items()}
            threads = " / ".join(dict.fromkeys(str(entry.threads) for entry in entries.values()))
            times = [rows.time_text(entries[name]) if name in entries else "" for name in runs]
            changes = [
                _against(entries.get(name), entries.get(first), took_turns(runs[first], runs[name]))
                for name in later
            ]
            speed_ups = {name: group.speed_up(entry) for name, (group, entry) in by_run.items()}
            gains = [gain.short if (gain := speed_ups.get(name)) else "" for name in runs]
            table.append([case, impl, threads, *times, *changes, *gains])
    headers = ["Case", "Version", "Threads", *runs, *(f"{name} / {first}" for name in later)]
    headers += [f"{rows.subject_name(run)}'s speed-up in {name}" for name, run in runs.items()]
    return _without_empty_columns(Table(headers, _without_repeats(table)))


def _several_runs(runs: Runs) -> Iterator[Part]:
    yield [f"{name}: {rows.origin(run)}" for name, run in runs.items()]
    yield [f"{name}: {line}" for name, run in runs.items() if (line := rows.warning(run))]
    yield side_by_side(runs)
    for lines_of in (rows.summary, rows.notes):
        yield [f"{name}: {line}" for name, run in runs.items() for line in lines_of(run)]


def report(runs: Runs) -> Iterator[Part]:
    return _several_runs(runs) if len(runs) > 1 else _one_run(*runs.values())
