"""Write a picture of a digit as 32 lines of 32 zeros and ones, which knn_text reads."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from experiments.data.text_digits import as_text, plain_conversion
from experiments.pictures.framing import like_the_book, read_ink
from experiments.pictures.opening import open_picture
from experiments.runner import cli
from experiments.runner.outputs import Output
from kernels.runtime.errors import InputError

PARSER = cli.Parser(prog="python -m experiments.to_text", description=__doc__)
PARSER.add_argument("picture", type=Path)
PARSER.add_argument(
    "output", type=Path, nargs="?", help="such as 7_1.txt (the picture's name, as .txt)"
)
PARSER.add_argument(
    "--plain", action="store_true", help="only resize and threshold, as document 1 does"
)
PARSER.add_argument("--force", action="store_true", help="overwrite the output if it exists")


def _command(options: Any) -> int:
    if options.plain:
        bits = plain_conversion(open_picture(options.picture))
        if not bits.any():
            raise InputError(
                f"{options.picture}: no pixel stays dark when resized; leave out --plain"
            )
    else:
        bits = like_the_book(read_ink(options.picture))
    output = options.output or options.picture.with_suffix(".txt")
    Output(output, "text digit", force=True).check(options.picture)
    try:
        with output.open("w" if options.force else "x", encoding="ascii") as file:
            file.write(as_text(bits))
    except FileExistsError:
        raise InputError(
            f"{output} exists; give another name, or --force to overwrite it"
        ) from None
    print(f"Wrote {output}")
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.guarded(partial(_command, PARSER.parse_intermixed_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
