"""Read JSON, CSV and logs leniently, as benchmark tools and spreadsheets write them.

`json_syntax` has the rules that this shares with the strict splitter for manifests, and says why
there are two.
"""

import csv
import io
import itertools
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ... import limits
from ...errors import InputError, quoted
from ..json_syntax import gap_pattern, invalid_json, resume_pattern

_TOP_LINES = 30

LOOKS_NUMERIC = re.compile(r"[-+]?[0-9][0-9.,eE+-]*")
_BETWEEN = re.compile(gap_pattern(r"\s"))
_NEXT_OBJECT = re.compile(resume_pattern(r"\{"))
# A line that a program printed among its results. Unlike a piece of damaged JSON, it has no key.
_LOG_LINE = re.compile(r'(?:[^\s{}\[\]",]|\[(?!\s*+[\[\]{"]))(?:[^"\r\n]|"(?!\s?:))*+(?![^\r\n])')
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[A-Za-z]")
# In `1,024` or `1.024`, the mark may be a decimal mark or a separator of thousands.
_AMBIGUOUS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?P<mark>[,.])[0-9]{3}")
_FRACTION = re.compile(r"[-+]?[0-9][0-9.,' \xa0]{0,30}(?P<mark>[,.])[0-9]++(?:[eE][-+]?[0-9]+)?")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<mark>[,. '\u2019])[0-9]{3}(?:(?P=mark)[0-9]{3})*"
    r"(?:(?!(?P=mark))[.,][0-9]+)?"
)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return an object's pairs as a dict. Raise for a duplicate key."""
    found = dict(pairs)
    if len(found) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"duplicate key {quoted(key)}")
            seen.add(key)
    return found


# These files have bare NaN and Infinity, which the standard decoder accepts and msgspec does not.
_STRICT_KEYS = json.JSONDecoder(object_pairs_hook=_without_duplicates)


def json_values(
    text: str,
    *,
    on_log_line: Callable[[], object] | None = None,
    decoder: json.JSONDecoder = _STRICT_KEYS,
) -> Iterator[tuple[dict[str, Any] | InputError, int]]:
    """Yield each top-level object, or item of a top-level array, with its line.

    A bad one is yielded as an error, and reading goes on. With `on_log_line`, other output between
    the values is no error: it is skipped, and that function is called for each line of it.
    """
    is_first = True
    position = counted = 0
    line = 1
    # A syntax error costs a pass over all text before it, so values are decoded from a window. It
    # runs from `first` up to the next line that begins an object.
    window, first, first_line = "", 0, 1
    while (position := _after_gap(text, position)) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        if on_log_line and (log_line := _LOG_LINE.match(text, position)):
            on_log_line()
            position = log_line.end()
            continue
        may_span_windows, is_first = is_first, False
        if position >= first + len(window):
            following = _NEXT_OBJECT.search(text, position)
            window = text[position : following.start() if following else None]
            first, first_line = position, line
        try:
            value, position = _one_value(
                decoder, text if may_span_windows else None, window, first, position
            )
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", None) or str(error).partition(";")[0]
            at = first_line + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else line
            yield invalid_json(reason, at), line
            position = first + len(window)
            continue
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield each, line
            else:
                yield InputError("expected an object", line=line), line


def _after_gap(text: str, position: int) -> int:
    gap = _BETWEEN.match(text, position)
    return gap.end() if gap else position


def _one_value(
    decoder: json.JSONDecoder, whole: str | None, window: str, first: int, start: int
) -> tuple[Any, int]:
    """Decode the value at `start` in the text, and return it with the position of its end.

    Objects inside a value may begin a line, if it is written without indentation. So if the window
    does not hold the value, the `whole` text is tried, where that is given.
    """
    try:
        value, end = decoder.raw_decode(window, start - first)
    except json.JSONDecodeError as error:
        if whole is None or first + len(window) == len(whole):
            raise
        try:
            value, end = decoder.raw_decode(whole[first:], start - first)
        except json.JSONDecodeError as later:
            raise (later if "\n" in window[start - first :] else error) from None
    return value, first + end


def console_lines(text: str) -> Iterator[tuple[str, int]]:
    """Yield each line of a console's output with its number, without colours or its line break."""
    plain = _COLOUR.sub("", text).replace("\xa0", " ")
    for number, line in enumerate(io.StringIO(plain, newline=None), start=1):
        yield line.rstrip("\n"), number


class CsvTable:
    """The header and rows of CSV text. Rows that repeat the header are left out."""

    def __init__(self, text: str, *, heading: str | None = None) -> None:
        """Parse the text. With a `heading`, skip all lines before the first that has it.

        Raise if the table has no rows.
        """
        found = re.search(f"(?im)^.*?{heading}", text) if heading else None
        start = found.start() if found else 0
        rows = csv_rows(text[start:], any_width=bool(found))
        skipped = text.count("\n", 0, start)
        self.header = next(rows, ([], 0))[0]
        self.lowered = [heading.lower() for heading in self.header]
        # Each row comes with its line. It lacks the empty cells at its end.
        self.rows = [
            (cells, skipped + line)
            for cells, line in rows
            if len(cells) != len(self.lowered) or [cell.lower() for cell in cells] != self.lowered
        ]
        if not self.rows:
            raise InputError("the table has no rows")

    def require(self, *headings: str) -> None:
        """Raise unless the table has these lowercase headings."""
        if missing := [name for name in headings if name not in self.lowered]:
            raise InputError(f"the table has no column {', '.join(missing)}")

    def column(self, index: int) -> list[str]:
        """Return every row's cell in one column."""
        return [cell_at(cells, index) for cells, _ in self.rows]

    def check_width(self, cells: list[str]) -> None:
        """Raise if a row has more cells than the header."""
        if len(cells) > len(self.header):
            raise InputError(f"the row has {len(cells)} cells, and the header {len(self.header)}")

    def by_heading(self, cells: list[str]) -> dict[str, str]:
        """Return a row's cells by their lowercase headings. Raise if it has too many.

        The empty cells at its end are no keys, but read as empty text.
        """
        self.check_width(cells)
        return defaultdict(str, zip(self.lowered, cells, strict=False))


def cell_at(cells: list[str], index: int) -> str:
    """Return a row's cell, which is empty beyond the row's end."""
    return cells[index] if index < len(cells) else ""


def csv_rows(text: str, *, any_width: bool = False) -> Iterator[tuple[list[str], int]]:
    """Yield the header and then each row, with its line, and without empty cells at its end.

    Titles, comments and empty rows are left out.
    """
    rows = _non_empty_rows(text)
    top = list(itertools.islice(rows, 2))
    while top and (sum(map(bool, top[0][0])) < 2 or (len(top) > 1 and _is_title(*top[:2]))):
        top = [*top[1:], *itertools.islice(rows, 1)]
    width = len(top[0][0]) if top else 0
    if width > limits.TABLE_COLUMNS and not any_width:
        reason = f"a table may have at most {limits.TABLE_COLUMNS:,} columns"
        raise InputError(reason, line=top[0][1])
    yield from itertools.chain(top, rows)


def _is_title(row: tuple[list[str], int], below: tuple[list[str], int]) -> bool:
    """Whether a row is a title: the row below has no numbers, and is wider or follows a comment."""
    (cells, _), (next_cells, _) = row, below
    could_be_title = len(next_cells) > len(cells) or cells[0].startswith("#")
    return could_be_title and not any(map(LOOKS_NUMERIC.fullmatch, next_cells))


def _non_empty_rows(text: str) -> Iterator[tuple[list[str], int]]:
    """Yield the cells and line of each row that is not empty or a comment. Guess the delimiter."""
    lines = text[:65536].splitlines()[:_TOP_LINES]
    top = [line for line in lines if not line.startswith(("#", "sep="))]
    delimiter = max(",;\t|", key=lambda each: _regularity(top, each))
    width = _regularity(top, delimiter)[1]
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [unicodedata.normalize("NFC", cell.strip()) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            # A full row is not a comment, since `#threads` may be a heading and `#1` a name.
            is_comment = (
                cells and cells[0].startswith("#") and (len(row) != width or len(cells) < 2)
            )
            if cells and not is_comment:
                yield cells, reader.line_num
    except csv.Error as error:
        raise InputError(f"not valid CSV: {error}", line=reader.line_num) from None


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Return how many lines split into the commonest count of cells, and that count."""
    try:
        widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1]
    except csv.Error:
        return 0, 0
    return max(((widths.count(each), each) for each in widths), default=(0, 0))


def decimal_marks(cells: Iterable[str]) -> str:
    """Return the marks, of "," and ".", that some cell unambiguously uses as a decimal mark."""
    marks = set()
    for cell in cells:
        found = _FRACTION.fullmatch(cell)
        if found and not _AMBIGUOUS.fullmatch(cell) and cell.count(found["mark"]) == 1:
            marks.add(found["mark"])
    return "".join(sorted(marks))


def number_in(cell: str, marks: str) -> float | None:
    """Return the number in a cell, or None. The table's decimal `marks` decide what `1,024` is."""
    plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if plain != cell and any(unicodedata.category(each) == "No" for each in cell):
        return None  # Normalizing would turn 2² into 22.
    if ambiguous := _AMBIGUOUS.fullmatch(plain):
        if len(marks) == 2 or (ambiguous["mark"] == "," and not marks):
            hint = "use one decimal mark throughout, and no mark between thousands"
            raise InputError(f"{quoted(cell)} is ambiguous", hint=hint)
        if ambiguous["mark"] != (marks or "."):
            plain = plain.replace(ambiguous["mark"], "")
    elif grouped := _GROUPED.fullmatch(plain):
        plain = plain.replace(grouped["mark"], "")
    plain = plain.replace(",", ".")
    is_number = re.fullmatch(r"[-+]?(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?", plain)
    return float(plain) if is_number else None


def is_missing(cell: str) -> bool:
    """Whether a cell is empty or holds a placeholder such as `n/a`."""
    return cell.lower() in ("", "nan", "na", "n/a", "none", "null", "-")
