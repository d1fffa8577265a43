"""Writes to the terminal: lines, tables, JSON and the progress bar.

The `out` functions write results to stdout, and the `say` functions write remarks to stderr.
"""

import itertools
import os
import shutil
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TextIO

import click

from ..platforms import IS_WINDOWS
from ..progress import OnProgress, Progress
from ..results import Problem
from ..wording import json_array, json_document, safe


class Column(NamedTuple):
    """A column of a table. Only a `flexible` one is ever shortened, to fit a terminal."""

    heading: str
    right: bool = False
    flexible: bool = False


def out(line: str = "", *, bold: bool = False) -> None:
    """Write a line to stdout, with control characters escaped."""
    sys.stdout.write((_styled(safe(line), sys.stdout, bold=True) if bold else safe(line)) + "\n")


def out_bytes(data: bytes) -> None:
    """Write bytes to stdout unchanged, after any text that is still buffered."""
    sys.stdout.flush()
    sys.stdout.buffer.write(data)


def say(prefix: str, message: str) -> None:
    """Write a line such as "hint: ..." to stderr, with control characters escaped."""
    colour = {"error": "red", "skipped": "yellow", "warning": "yellow"}.get(prefix, "cyan")
    sys.stdout.flush()
    sys.stderr.write(f"{_styled(prefix + ':', sys.stderr, colour=colour)} {safe(message)}\n")


def say_all(prefix: str, messages: Iterable[str]) -> None:
    for message in messages:
        say(prefix, message)


def say_problem(prefix: str, problem: Problem) -> None:
    """Write a problem's message, and its hint if it has one, to stderr."""
    say(prefix, problem.message)
    if problem.hint:
        say("hint", problem.hint)


def out_json(value: object) -> None:
    out_bytes(json_document(value))


def out_json_array(rows: Iterable[object]) -> int:
    """Write a JSON array with one row per line, as the rows arrive, and return their count."""
    pieces = 0
    for piece in json_array(rows):
        sys.stdout.buffer.write(piece)
        pieces += 1
    return pieces - 1


def out_table(columns: Sequence[Column], rows: Iterable[Sequence[str | None]]) -> int:
    """Write a table, and return the number of rows.

    Without rows, nothing is written. The widths come from the first rows, so that a long listing
    can stream.
    """
    cells = ([safe(cell or "-") for cell in row] for row in rows)
    first = list(itertools.islice(cells, 1000))
    if not first:
        return 0
    headings = [column.heading for column in columns]
    widths = [max(map(_width, column)) for column in zip(headings, *first, strict=True)]
    fit = sys.stdout.isatty()
    if fit:
        _shrink(columns, widths, shutil.get_terminal_size().columns)
    count = -1
    for count, row in enumerate(itertools.chain([headings], first, cells)):
        parts = map(_fitted, row, columns, widths, itertools.repeat(fit))
        out("  ".join(parts).rstrip(), bold=count == 0)
    return count


def out_fields(fields: Iterable[tuple[str, str | None]]) -> None:
    """Write names and values in two columns, leaving out those without a value."""
    shown = [(name, value) for name, value in fields if value]
    width = max((len(name) for name, _ in shown), default=0)
    for name, value in shown:
        out(f"  {name:<{width}}  {value}")


@contextmanager
def progress_bar() -> Iterator[OnProgress | None]:
    """Yield a callback that draws progress on stderr, or None if that is no terminal.

    The bar appears only once the work has lasted a moment, and is erased at the end.
    """
    if IS_WINDOWS or not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + 0.3

    def draw(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        due = time.monotonic() + 0.1
        line = progress.task
        if progress.total:
            share = min(progress.done / progress.total, 1)
            line += f" [{'#' * int(share * 24):-<24}] {share:4.0%}"
        elif progress.done:
            line += f" {progress.done / 1e6:,.1f} MB"
        if progress.stored:
            line += f"  {progress.stored:,} stored"
        sys.stderr.write(f"\r{line}\x1b[K")
        sys.stderr.flush()

    try:
        yield draw
    finally:
        sys.stderr.write("\r\x1b[K")
        sys.stderr.flush()


def _styled(text: str, stream: TextIO, *, colour: str | None = None, bold: bool = False) -> str:
    """Return the text in colour or bold, if the stream is a terminal that wants that."""
    # Of Windows' terminals, only the new one is sure to know escape sequences.
    is_plain = os.environ.get("TERM") == "dumb" or (IS_WINDOWS and "WT_SESSION" not in os.environ)
    if not stream.isatty() or os.environ.get("NO_COLOR") or is_plain:
        return text
    return click.style(text, fg=colour, bold=bold or None)


def _shrink(columns: Sequence[Column], widths: list[int], room: int) -> None:
    """Narrow the widest flexible columns in `widths`, until the table fits in `room`."""
    flexible = [index for index, column in enumerate(columns) if column.flexible]
    while flexible and sum(widths) + 2 * (len(widths) - 1) > room:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= 14:
            return
        widths[widest] -= 1


def _fitted(text: str, column: Column, width: int, shorten: bool) -> str:
    """Return a cell's text, padded or shortened to the width."""
    if shorten and column.flexible and _width(text) > width:
        # Names that begin alike mostly differ at the end, so it is the middle that is cut.
        keep = width - 1
        while _width(_without_middle(text, keep)) > width:
            keep -= 1
        text = _without_middle(text, keep)
    padding = " " * (width - _width(text))
    return padding + text if column.right else text + padding


def _without_middle(text: str, keep: int) -> str:
    return f"{text[: keep // 2]}…{text[-((keep + 1) // 2) :]}"


def _width(text: str) -> int:
    """Return how many columns the text takes on a terminal."""
    if text.isascii():
        return len(text)
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)
