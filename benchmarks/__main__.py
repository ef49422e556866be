"""Time kernels, yours or ours, beside their peers; report on runs; and compare them."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import kernels
from benchmarks import commands, faces, machine
from benchmarks.cases import JOBS, PRESETS
from benchmarks.compare import PAIRED_THRESHOLD
from benchmarks.explain.command import explain
from benchmarks.measuring.rounds import ROUNDS
from benchmarks.own.failures import Failure
from benchmarks.own.vectors import METRICS
from experiments.runner import cli
from kernels.simd import target

_COUNT, _SECONDS, _SHARE = cli.number(int, 1), cli.number(float, 0, 1e6), cli.number(float, 0)
_FLAGS: dict[str, dict[str, Any]] = {
    "--filter -k": {"default": "", "metavar": "TEXT", "help": "only cases with this in their name"},
    "--preset": {"choices": PRESETS},
    "--with": {
        "action": "append",
        "default": [],
        "dest": "files",
        "type": Path,
        "metavar": "FILE",
        "help": "your version or case, as `new` writes it; give it again for more",
    },
    "--data": {"type": Path, "metavar": "FILE", "help": "search your own vectors"},
    "--queries": {"type": Path, "metavar": "FILE", "help": "for --data (its own, or some points)"},
    "--metric": {"choices": METRICS, "help": "for --data (the file's own, or euclidean)"},
    "--impl": {"nargs": "+", "default": [], "metavar": "NAME", "help": "only these versions"},
    "--subject": {"default": "", "metavar": "NAME", "help": "the version that the ratios are of"},
    "--threads": {
        "type": _COUNT,
        "nargs": "+",
        "default": [kernels.thread_count()],
        "metavar": "N",
    },
    "--timeout": {
        "type": cli.number(float, 1e-3, 1e6),
        "default": 600,
        "help": "seconds for any one step (600)",
    },
    "--avx2": {"action": "store_true", "help": "hold every library to AVX2, as on most laptops"},
    "--format": {"choices": commands.TEXT_FORMATS, "default": "table"},
    "--fail-on-regression": {
        "action": "store_true",
        "help": "exit with status 1 on one, or if something could not be compared",
    },
}
_CHOOSING = "--filter -k", "--preset", "--data", "--queries", "--metric"
_TIMING = "--impl", "--threads", "--timeout", "--avx2"
_GATING = "--format", "--fail-on-regression"


def _parser() -> cli.Parser:
    parser = cli.Parser(description=__doc__)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[[Any], int], summary: str, *flags: str) -> Any:
        passes_on = action in (faces.pytest, faces.asv)
        sub = choices.add_parser(
            name, help=summary, description=summary, allow_abbrev=not passes_on
        )
        sub.set_defaults(action=action, passes_on=passes_on)
        for flag in flags:
            sub.add_argument(*flag.split()[: 1 if passes_on else 2], **_FLAGS[flag])
        return sub.add_argument

    add = command("new", commands.new, "write a working file to put your own kernel in")
    add("job", metavar="JOB", help=f"`case` for a case of your own, or one of {', '.join(JOBS)}")
    add("file", type=Path, metavar="FILE")

    command("list", commands.list_cases, "show the cases", "--with", *_CHOOSING)

    flags: tuple[str, ...] = "--with", *_CHOOSING, "--subject", *_TIMING
    add = command("run", commands.run, "time cases into a new result file", *flags)
    add("--rounds", type=_COUNT, default=ROUNDS, help=f"({ROUNDS})")
    add("--budget", type=_SECONDS, default=10, help="seconds to retry an unstable case (10)")
    add("--warm", action="store_true", help="use cached kernels: quicker, but no compile times")
    add("--output", "-o", type=Path, help="(results/DATE-PRESET.json)")

    add = command("report", commands.report, "show a result file, or several side by side")
    add("results", type=Path, nargs="+", metavar="FILE")
    add("--format", choices=commands.FORMATS.values(), help="(from the output's name, or table)")
    add("--output", "-o", type=Path)
    add("--force", **cli.FORCE)

    summary = "compare two result files, ours or pytest-benchmark's"
    add = command("compare", commands.compare_files, summary, *_GATING)
    add("before", type=Path)
    add("after", type=Path)
    add("--threshold", type=_SHARE, help="the least real change (0.15; for between's files, 0.05)")

    summary = "time two git revisions in turns, to see a small change"
    flags = "--with", *_CHOOSING, *_TIMING, *_GATING
    add = command("between", commands.between_revisions, summary, *flags)
    add("before", metavar="REV1")
    add("after", metavar="REV2")
    add("--threshold", type=_SHARE, default=PAIRED_THRESHOLD, help="the least real change (0.05)")
    add("--rounds", type=_COUNT, default=30, help="at most; a clear case needs 5 (30)")
    add("--no-build", action="store_true", help="import each revision as it is checked out")
    add("--output", "-o", type=Path, metavar="FOLDER", help="(results/DATE-between)")

    summary = "say in plain words what Numba made of your functions"
    add = command("explain", explain, summary, *_CHOOSING, *_TIMING)
    add("files", type=Path, nargs=1, metavar="FILE", help="as `new` writes it, or any script")

    for face, summary in ((faces.pytest, "pytest-benchmark"), (faces.asv, "asv")):
        summary = f"run cases under {summary}, which gets all other arguments"
        command(face.__name__, face, summary, "--with", *_CHOOSING)
    return parser


def _held_to_avx2(arguments: Sequence[str]) -> int:
    """In a new process, since libraries choose as they load."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # which ends the child too
    variables = os.environ | machine.AVX2_ONLY | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.call([sys.executable, "-P", "-m", "benchmarks", *arguments], env=variables)


def _acted(options: Any) -> int:
    try:
        return options.action(options)
    except Failure as failure:  # a user's file could not be imported
        print(failure.traceback, end="", file=sys.stderr)
        return cli.BAD_INPUT


def main(arguments: Sequence[str] | None = None) -> int:
    given, parser = sys.argv[1:] if arguments is None else arguments, _parser()
    options, others = parser.parse_known_args(given)
    if others and not options.passes_on:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.others = others
    if getattr(options, "avx2", False) and not machine.AVX2_ONLY.items() <= os.environ.items():
        if "avx2" not in target.FEATURES:
            parser.error("--avx2 needs a CPU with AVX2")
        return cli.guarded(lambda: _held_to_avx2(given))
    return cli.guarded(lambda: _acted(options))


if __name__ == "__main__":
    sys.exit(main())
