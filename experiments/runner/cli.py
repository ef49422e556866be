"""The flags that experiments share, and the way from arguments to an exit status."""

import argparse
import io
import json
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from threadpoolctl import threadpool_limits

import kernels
from experiments.runner.contest import DIFFERS, IMPLEMENTATIONS
from experiments.runner.outputs import Output
from experiments.runner.report import Report

BAD_INPUT = 2
FIGURE = "figure"  # the kind of output that --plot writes
_MOST_THREADS = 1024
_PLOT_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_NOT_BUGS = kernels.InputError, kernels.DivergenceError, kernels.DeviceError, OSError, MemoryError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"error: {message}\n")


def number(kind: type, least: float, most: float = math.inf) -> Callable[[str], Any]:
    """An argument type: an int or a finite float within bounds."""

    def parse(text: str) -> Any:
        value = kind(text)
        if not least <= value <= min(most, sys.float_info.max):
            bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise argparse.ArgumentTypeError(f"must be {bounds}, not {text}")
        return value

    parse.__name__ = kind.__name__
    return parse


def _plot_file(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in _PLOT_FORMATS:
        raise argparse.ArgumentTypeError(f"{text} must end in one of {', '.join(_PLOT_FORMATS)}")
    return path


_FLAGS: dict[str, dict[str, Any]] = {
    "impl": {"choices": [*IMPLEMENTATIONS, "all"], "default": "all", "help": "what to run (all)"},
    "data": {"type": Path, "metavar": "PATH", "help": "your own data, as in docs/data.md"},
    "threads": {
        "type": number(int, 1, _MOST_THREADS),
        "metavar": "N",
        "help": "for Numba and BLAS",
    },
    "seed": {"type": number(int, 0), "default": 0, "metavar": "N", "help": "of all chance (0)"},
    "full": {"action": "store_true", "help": "run slow references whole, not on a slice"},
    "plot": {"type": _plot_file, "metavar": "FILE", "help": "save a figure"},
    "json": {"action": "store_true", "help": "print JSON only"},
}
FORCE: dict[str, Any] = {"action": "store_true", "help": "let the output replace any other file"}


def parser_for(module: str, description: str | None, without: Sequence[str] = ()) -> Parser:
    parser = Parser(prog=f"python -m {module}", description=description)
    for name, settings in _FLAGS.items():
        if name not in without:
            parser.add_argument(f"--{name}", **settings)
    if "plot" not in without:
        parser.add_argument("--force", **FORCE)
    return parser


def are_defaults(parser: Parser, options: Any, *names: str) -> bool:
    """Whether these settings are the document's, so that its figure applies."""
    return all(getattr(options, name) == parser.get_default(name) for name in names)


def complain(error: Exception | str) -> None:
    print("error:", " ".join(str(error).split("\n")), file=sys.stderr)


def guarded(command: Callable[[], int]) -> int:
    """Run a command so that bad input ends in one line and status 2. A bug keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = command()
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except _NOT_BUGS as error:
        complain(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130


@contextmanager
def equal_threads(count: int | None) -> Iterator[int]:
    """Hold the kernels and BLAS to the same number of threads."""
    count = count or kernels.thread_count()
    with kernels.threads(count), threadpool_limits(count):
        yield count


def plot_output(options: Any, *inputs: str | Path) -> Output | None:
    """Where `--plot` goes, checked before any work is done."""
    if not getattr(options, "plot", None):
        return None
    output = Output(options.plot, FIGURE, options.force)
    output.check(*inputs)
    return output


def save_plot(draw: Callable[[Any], None], output: Output) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6.5), dpi=110, layout="constrained")
    draw(figure)
    content = io.BytesIO()
    figure.savefig(content, format=output.path.suffix[1:].lower())
    output.write(content.getvalue())


def main(parser: Parser, run: Callable[[Any], Report], arguments: Sequence[str] | None) -> int:
    options = parser.parse_args(arguments)

    def command() -> int:
        figure = plot_output(options)
        with equal_threads(options.threads) as threads:
            report = run(options)
        print(json.dumps(report.as_json(threads)) if options.json else report.as_text(threads))
        if report.plot and figure:
            save_plot(report.plot, figure)
        return int(report.verdict == DIFFERS)

    return guarded(command)
