"""Time the kernels beside their peers, report on a run, or compare two."""

import os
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
from experiments.runner.timing import duration
from kernels.simd import target

_FORMATS = {".txt": "table", ".md": "markdown", ".csv": "csv", ".html": "html", ".svg": "chart"}


def _show_progress(entries: list[record.Measurement]) -> None:
    times = (
        f"{m.impl} {duration(m.seconds) if m.status == record.OK else m.status}" for m in entries
    )
    print(f"{entries[0].case}: {', '.join(times)}", file=sys.stderr)


def _run(options: Any) -> int:
    cases = select(options.preset, options.filter)
    cases = [case for case in cases if not options.impl or set(options.impl) & set(case.impls)]
    if not cases:
        others = [
            name for name in PRESETS if name != options.preset and select(name, options.filter)
        ]
        hint = f"; try --preset {' or '.join(others)}" * bool(others)
        raise ValueError(f"no case of the {options.preset} preset matches {options.filter!r}{hint}")
    if max(options.threads) > len(machine.allowed_cpus()):
        raise ValueError(
            f"only {len(machine.allowed_cpus())} CPUs are available, not {max(options.threads)}"
        )
    options.threads = sorted(set(options.threads))
    path = options.output or Path(
        "results", f"{datetime.now():%Y-%m-%d-%H%M%S}-{options.preset}.json"
    )
    if path.exists():
        raise ValueError(f"{path} exists; results are never overwritten")
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Timing {len(cases)} case{'s' * (len(cases) > 1)} into {path}", file=sys.stderr)
    finished = run(cases, options, path, _show_progress)
    print(rows.as_text(finished))
    return int(any(m.status in (record.WRONG, record.FAILED) for m in finished.measurements))


def _report(options: Any) -> int:
    loaded, output = record.load(options.file), options.output
    if output and output.exists() and output.samefile(options.file):
        raise ValueError("the report would overwrite the results")
    kind = options.format or (_FORMATS.get(output.suffix.lower()) if output else "table")
    if not kind:
        raise ValueError(f"{output} must end in one of {', '.join(_FORMATS)}, or give --format")
    if kind in ("html", "chart"):
        from benchmarks.reporting import page

        text = page.as_html(loaded) if kind == "html" else page.as_chart(loaded)
    else:
        text = {"table": rows.as_text, "markdown": rows.as_markdown, "csv": rows.as_csv}[kind](
            loaded
        )
    if output:
        output.write_text(text, "utf-8")
    else:
        print(text.rstrip("\n"))
    return 0


def _compare(options: Any) -> int:
    old, new = record.load(options.before), record.load(options.after)
    found, warnings = compare.changes(old, new, options.threshold), compare.warnings(old, new)
    if not found:
        raise ValueError(" ".join(["the files have no measurement in common.", *warnings]))
    regressions = sum(change.is_regression for change in found)
    print(compare.as_text(found), "", *warnings, f"Regressions: {regressions}", sep="\n")
    return int(options.fail_on_regression and regressions > 0)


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
    add = command("compare", _compare, "compare two result files, ours or pytest-benchmark's")
    add("before", type=Path)
    add("after", type=Path)
    add("--threshold", type=cli.number(float, 0), default=0.15, help="the least real change (0.15)")
    add("--fail-on-regression", action="store_true", help="exit with status 1 on one")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    given, parser = sys.argv[1:] if arguments is None else arguments, _parser()
    options = parser.parse_args(given)
    if getattr(options, "avx2", False) and not machine.AVX2_ONLY.items() <= os.environ.items():
        if "avx2" not in target.FEATURES:
            parser.error("--avx2 needs a CPU with AVX2")
        again = [sys.executable, "-m", "benchmarks", *given]  # libraries choose as they load
        os.execve(sys.executable, again, os.environ | machine.AVX2_ONLY)
    return cli.guarded(lambda: options.action(options))


if __name__ == "__main__":
    sys.exit(main())
