"""Time the kernels beside their peers, report on a run, or compare two."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import kernels
from benchmarks import compare, machine, record
from benchmarks.cases import CASES, PRESETS, select
from benchmarks.reporting import rows
from benchmarks.run import run
from experiments.runner import cli
from experiments.runner.outputs import Output
from experiments.runner.timing import duration
from kernels.runtime.errors import InputError
from kernels.runtime.resources import usable_cpus
from kernels.simd import target

_FORMATS = {".txt": "table", ".md": "markdown", ".csv": "csv", ".html": "html", ".svg": "chart"}


def _show_progress(entries: list[record.Measurement]) -> None:
    times = (
        f"{m.impl} {duration(m.seconds) if m.status == record.OK else m.status}" for m in entries
    )
    print(f"{entries[0].case}: {', '.join(times)}", file=sys.stderr)


def _run(options: Any) -> int:
    cases = select(options.preset, options.filter)
    if not cases:
        others = [
            name for name in PRESETS if name != options.preset and select(name, options.filter)
        ]
        hint = f"; try --preset {' or '.join(others)}" * bool(others)
        raise InputError(f"no case of the {options.preset} preset matches {options.filter!r}{hint}")
    cases = [case for case in cases if not options.impl or set(options.impl) & set(case.impls)]
    if not cases:
        raise InputError(f"none of these cases has a version named {' or '.join(options.impl)}")
    if max(options.threads) > (cpus := usable_cpus()):
        raise InputError(f"only {cpus} CPUs are available, not {max(options.threads)}")
    options.threads = sorted(set(options.threads))
    path = options.output or Path(
        "results", f"{datetime.now():%Y-%m-%d-%H%M%S}-{options.preset}.json"
    )
    if path.exists():
        raise InputError(f"{path} exists; results are never overwritten")
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Timing {len(cases)} case{'s' * (len(cases) > 1)} into {path}", file=sys.stderr)
    finished = run(cases, options, path, _show_progress)
    print(rows.as_text(finished))
    return int(any(m.status in (record.WRONG, record.FAILED) for m in finished.measurements))


def _rendered(loaded: record.Record, kind: str) -> str:
    if kind in ("html", "chart"):
        from benchmarks.reporting import page

        return page.as_html(loaded) if kind == "html" else page.as_chart(loaded)
    return {"table": rows.as_text, "markdown": rows.as_markdown, "csv": rows.as_csv}[kind](loaded)


def _report(options: Any) -> int:
    loaded, path = record.load(options.file), options.output
    if not path:
        print(_rendered(loaded, options.format or "table").rstrip("\n"))
        return 0
    kind = options.format or _FORMATS.get(path.suffix.lower())
    if not kind:
        raise InputError(f"{path} must end in one of {', '.join(_FORMATS)}, or give --format")
    output = Output(path, f"{kind} report", options.force, rows.is_csv if kind == "csv" else None)
    output.check(options.file)
    output.write(_rendered(loaded, kind).encode(errors="replace"))
    return 0


def _compare(options: Any) -> int:
    old, new = record.load(options.before), record.load(options.after)
    found, warnings = compare.changes(old, new, options.threshold), compare.warnings(old, new)
    if all(compare.MISSING in (change.before.status, change.after.status) for change in found):
        raise InputError(" ".join(["the files have no measurement in common.", *warnings]))
    regressions = sum(change.is_regression for change in found)
    undecided = sum(change.is_undecided for change in found)
    totals = f"Regressions: {regressions}", f"Could not be compared: {undecided}"
    print(compare.as_text(found), "", *warnings, *totals, sep="\n")
    return int(options.fail_on_regression and regressions + undecided > 0)


def _parser() -> cli.Parser:
    parser = cli.Parser(prog="python -m benchmarks", description=__doc__)
    commands, count = parser.add_subparsers(required=True, metavar="COMMAND"), cli.number(int, 1)

    def command(name: str, action: Any, summary: str) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        return sub.add_argument

    add = command("run", _run, "time cases into a new result file")
    add("--filter", "-k", default="", metavar="TEXT", help="only cases with this in their name")
    add("--preset", choices=PRESETS, default="standard")
    add("--threads", type=count, nargs="+", default=[kernels.thread_count()], metavar="N")
    add("--impl", nargs="+", choices=sorted({impl for case in CASES for impl in case.impls}))
    add("--rounds", type=count, default=7, help="(7)")
    add(
        "--timeout",
        type=cli.number(float, 1e-3, 1e6),
        default=600,
        help="seconds for any one step (600)",
    )
    add("--warm", action="store_true", help="use cached kernels: quicker, but no compile times")
    add("--avx2", action="store_true", help="hold every library to AVX2, as on most laptops")
    add("--output", "-o", type=Path, help="(results/DATE-PRESET.json)")
    add = command("report", _report, "show a result file")
    add("file", type=Path)
    add("--format", choices=_FORMATS.values(), help="(from the output's name, or table)")
    add("--output", "-o", type=Path)
    add("--force", **cli.FORCE)
    add = command("compare", _compare, "compare two result files, ours or pytest-benchmark's")
    add("before", type=Path)
    add("after", type=Path)
    add("--threshold", type=cli.number(float, 0), default=0.15, help="the least real change (0.15)")
    add(
        "--fail-on-regression",
        action="store_true",
        help="exit with status 1 on one, or if something could not be compared",
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    given, parser = sys.argv[1:] if arguments is None else arguments, _parser()
    options = parser.parse_args(given)
    if getattr(options, "avx2", False) and not machine.AVX2_ONLY.items() <= os.environ.items():
        if "avx2" not in target.FEATURES:
            parser.error("--avx2 needs a CPU with AVX2")
        again = [sys.executable, "-m", "benchmarks", *given]  # libraries choose as they load
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # which ends the child too
        return cli.guarded(lambda: subprocess.call(again, env=os.environ | machine.AVX2_ONLY))
    return cli.guarded(lambda: options.action(options))


if __name__ == "__main__":
    sys.exit(main())
