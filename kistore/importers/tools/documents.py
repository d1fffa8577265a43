"""JSON and CSV as tools and spreadsheets really write them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from ...errors import InputError, quoted

# Every row costs as much as the header is wide, however short it is itself.
_MOST_COLUMNS = 1000

_START = re.compile(r"[\s\ufeff\x1a]*")
_NEXT_OBJECT = re.compile(r"[\r\n]\ufeff?(?=\{)")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<mark>[,. '\u2019])[0-9]{3}(?:(?P=mark)[0-9]{3})*"
    r"(?:(?!(?P=mark))[.,][0-9]+)?"
)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"duplicate key {quoted(key)}")
            seen.add(key)
    return found


# The standard decoder, since these files have bare NaN and Infinity.
_decode = json.JSONDecoder(object_pairs_hook=_without_duplicates).raw_decode


def json_values(text: str) -> Iterator[tuple[dict[str, Any] | InputError, int]]:
    """Each top-level object, or item of an array, with its line. A bad one does not end it."""
    position, counted, line = 0, 0, 1
    # From `first` up to the next line that begins an object. A syntax error costs a pass over all
    # text before it, so values are decoded from this stretch alone.
    stretch, first, first_line = "", 0, 1
    while (start := _START.match(text, position)) and (position := start.end()) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if position >= first + len(stretch):
            following = _NEXT_OBJECT.search(text, position)
            stretch = text[position : following.start() if following else None]
            first, first_line = position, line
        try:
            value, position = _one_value(text, stretch, first, position)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", None) or str(error).partition(";")[0]
            at = first_line + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else line
            yield InputError(f"not valid JSON: {reason}", line=at), line
            position = first + len(stretch)
            continue
        for each in value if isinstance(value, list) else [value]:
            yield (
                each if isinstance(each, dict) else InputError("expected an object", line=line),
                line,
            )


def _one_value(text: str, stretch: str, first: int, start: int) -> tuple[Any, int]:
    try:
        value, end = _decode(stretch, start - first)
    except json.JSONDecodeError:
        # Objects inside the first value may begin a line, if it is written without indentation.
        is_last = first + len(stretch) == len(text)
        if is_last or start > 16 or "\n" not in stretch[start - first :]:
            raise
        value, end = _decode(text[first:], start - first)
    return value, first + end


def csv_rows(text: str, *, any_width: bool = False) -> Iterator[tuple[list[str], int]]:
    """The header and then each row, with its line. Titles, comments and empty rows are left out."""
    lines = io.StringIO(text, newline="")
    top = [line for line in text[:65536].splitlines()[:30] if not line.startswith(("#", "sep="))]
    delimiter = max(",;\t|", key=lambda each: _regularity(top, each))
    reader, width = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if sum(map(bool, cells)) < (1 if width else 2) or cells[0].startswith("#"):
                continue
            while len(cells) > width and not cells[-1]:
                cells.pop()
            if (width := width or len(cells)) > _MOST_COLUMNS and not any_width:
                reason = f"a table may have at most {_MOST_COLUMNS:,} columns"
                raise InputError(reason, line=reader.line_num)
            yield cells + [""] * (width - len(cells)), reader.line_num
    except csv.Error as error:
        raise InputError(f"not valid CSV: {error}", line=reader.line_num) from None


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines split into the commonest count of cells, and that count."""
    try:
        widths = [len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1]
    except csv.Error:
        return 0, 0
    return max(((widths.count(each), each) for each in widths), default=(0, 0))


def number_in(cell: str) -> float | None:
    """None for text that is no number. A comma is a decimal mark, unless it could be a group's."""
    plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if plain != cell and any(unicodedata.category(each) == "No" for each in cell):
        return None  # 2² is not 22
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", plain):
        raise InputError(
            f"{quoted(cell)} is ambiguous", hint="write it with a decimal point, or none"
        )
    # One point and no comma is a decimal point.
    if (grouped := _GROUPED.fullmatch(plain)) and not re.fullmatch(r"[-+0-9]+\.[0-9]+", plain):
        plain = plain.replace(grouped["mark"], "")
    plain = plain.replace(",", ".")
    is_number = re.fullmatch(r"[-+]?(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?", plain)
    return float(plain) if is_number else None


def is_missing(cell: str) -> bool:
    return cell.lower() in ("", "nan", "na", "n/a", "none", "null", "-")
