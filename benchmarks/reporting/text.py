"""Paragraphs and tables, for a terminal or as Markdown."""

import html
import re
from collections.abc import Iterable
from typing import NamedTuple

from tabulate import tabulate

from experiments.runner.report import table


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 2
    folded_as: str = ""  # in Markdown, the line that opens it


type Part = Table | list[str]  # the latter is a paragraph, by lines


def as_text(parts: Iterable[Part]) -> str:
    return "\n\n".join(
        table(part.rows, part.headers, part.text_columns)
        if isinstance(part, Table)
        else "\n".join(part)
        for part in _filled(parts)
    )


def _filled(parts: Iterable[Part]) -> list[Part]:
    return [part for part in parts if (part.rows if isinstance(part, Table) else part)]


def _escaped(text: str) -> str:
    """An empty comment keeps `@njit` from calling a person into a pull request."""
    plain = re.sub(r"([\\`*_\[\]<>|&~$]|^[#+-])", r"\\\1", " ".join(text.split()))
    return re.sub(r"([@#])(?=\w)", r"\1<!-- -->", plain)


def _markdown_table(part: Table) -> str:
    headers, *rows = (list(map(_escaped, row)) for row in (part.headers, *part.rows))
    sides = ["left"] * part.text_columns + ["right"] * (len(headers) - part.text_columns)
    body = tabulate(rows, headers, "pipe", disable_numparse=True, colalign=sides)
    if part.folded_as:
        return f"<details><summary>{html.escape(part.folded_as)}</summary>\n\n{body}\n\n</details>"
    return body


def as_markdown(parts: Iterable[Part]) -> str:
    blocks = (
        _markdown_table(part) if isinstance(part, Table) else "\n\n".join(map(_escaped, part))
        for part in _filled(parts)
    )
    return "\n\n".join(blocks) + "\n"
