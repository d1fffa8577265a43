"""A plain table, such as Triton's: columns of axes, and a column of values for each contender."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...errors import InputError, quoted
from ...manifests.validation import nearest
from ..items import Item
from ..measured import Measured
from ..trials import protocol_manifest
from ..units import parse_unit
from .documents import csv_rows, is_missing, number_in
from .report import Report, Trial

_WITH_UNIT = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]+)[)\]]", re.S)


def recognises(top: str, *, loosely: bool) -> bool:
    """A header over numbers; unless `loosely`, only one that names a unit."""
    with suppress(InputError, ValueError):
        (header, _), (first, _) = itertools.islice(csv_rows(top, any_width=True), 2)
        has_numbers = any(re.fullmatch(r"[-+]?[0-9][0-9.,eE+-]*", cell) for cell in first[1:])
        is_table = (
            has_numbers and len(first) == len(header) and not re.search(r": |[{}]", header[0])
        )
        return is_table and (loosely or any(_split(name)[1] for name in header))
    return False


def _split(heading: str) -> tuple[str, str | None]:
    if match := _WITH_UNIT.fullmatch(heading):
        with suppress(InputError):
            return match[1], parse_unit(match[2])
    return heading, None


def read(report: Report) -> Iterator[Item]:
    rows, given = csv_rows(report.text), report.given
    header = next(rows, ([], 0))[0]
    if len(set(header)) < len(header):
        raise InputError("two columns have the same heading")
    names = _columns(header, filter(None, [given.get("name_column")]))
    axes, values = _layout(report, header, names)
    units = {column: _unit(report, header[column]) for column in values}
    task = given.get("task") or report.stem
    protocol = protocol_manifest("table", None, "unknown", "reported")

    def trial(place: tuple[list[str], int]) -> Trial | None:
        cells, column = place
        if len(cells) > len(header):
            raise InputError(f"the row has {len(cells)} cells, and the header {len(header)}")
        if is_missing(cells[column]):
            report.remark("cells without a value, which are left out")
            return None
        if (value := number_in(cells[column])) is None:
            raise InputError(
                f"expected a number, found {quoted(cells[column])}", path=(header[column],)
            )
        if not all(cells[n] for n in (*axes, *names)):
            raise InputError("a cell of an axis or name is empty")
        parameters = {
            header[n]: x if (x := number_in(cells[n])) is not None else cells[n] for n in axes
        }
        name = " ".join(
            [cells[n] for n in names] + [_split(header[column])[0]] * (len(values) > 1 or not names)
        )
        if len(values) == 1 and not names:
            name = given.get("candidate") or name
        measured = Measured(units[column], "reported", {"reported": value})
        return Trial(task, name, protocol, parameters, measured=measured)

    cells = (((row, column), line) for row, line in rows if row != header for column in values)
    return report.trials(cells, trial)


def _columns(header: list[str], wanted: Iterable[str]) -> list[int]:
    plain = [_split(heading)[0] for heading in header]
    found = []
    for name in wanted.split(",") if isinstance(wanted, str) else wanted:
        if name not in header and name not in plain:
            raise InputError(f"there is no column {quoted(name)}", hint=nearest(name, header))
        found.append(header.index(name) if name in header else plain.index(name))
    return found


def _layout(report: Report, header: list[str], names: list[int]) -> tuple[list[int], list[int]]:
    """The columns of axes, and of values. One without a heading is a row number."""
    axes, values = (
        _columns(header, named or ())
        for named in (report.given.get("axes"), report.given.get("columns"))
    )
    rest = [n for n, heading in enumerate(header) if heading and n not in (*axes, *values, *names)]
    if not (axes or values):
        values = [n for n in rest if _split(header[n])[1]] or (rest[1:] if len(rest) == 2 else [])
        if not values:
            hint = f"use --axes A,B and --unit; the columns are {', '.join(header[:20])}"
            raise InputError("nothing says which columns are axes", hint=hint)
    if not (values := values or rest):
        raise InputError("no column is left for values")
    return axes or [n for n in rest if n not in values], values


def _unit(report: Report, heading: str) -> str:
    own, given = _split(heading)[1], report.given.get("unit")
    if own and given and parse_unit(given) != own:
        raise InputError(f"the column {quoted(heading)} has another unit than {quoted(given)}")
    if not (own or given):
        hint = "give it, as in --unit ms or --unit GB/s; it decides whether lower is better"
        raise InputError(f"the column {quoted(heading)} has no known unit", hint=hint)
    return own or parse_unit(given)
