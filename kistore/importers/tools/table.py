"""A plain table, such as Triton's: columns of axes, and a column of values for each contender."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...errors import InputError, quoted
from ...phrases import did_you_mean
from ..items import Item, Notice
from ..runs import Measured, parse_unit, protocol_manifest, usual_metric
from .documents import LOOKS_NUMERIC, csv_rows, decimal_marks, is_missing, number_in
from .result_file import ResultFile, Trial

_WITH_UNIT = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]+)[)\]]", re.S)
_DERIVED = re.compile(
    r"(?i)(?<![a-z])(?:std|stddev|stdev|sd|variance|err|error|speed-?up|ratio)(?![a-z:])"
    r"|(?<![a-z_])(?:min|max)(?![a-z_])|[_ -](?:min|max)\b"
)


def recognises(top: str, *, loosely: bool) -> bool:
    """A header that names a unit, over as many cells; or `loosely`, any header over numbers."""
    with suppress(InputError, ValueError):
        header, *rows = (row for row, _ in itertools.islice(csv_rows(top, any_width=True), 3))
        if re.search(r": |[{}]", header[0]) or any(len(row) != len(header) for row in rows[:1]):
            return False
        numbers = (LOOKS_NUMERIC.fullmatch(c) for row in rows for c in row[1:])
        signs = any(numbers), any(_split(name)[1] for name in header)
        return any(signs) if loosely else all(signs)
    return False


def _split(heading: str) -> tuple[str, str | None]:
    if match := _WITH_UNIT.fullmatch(unicodedata.normalize("NFKC", heading)):
        with suppress(InputError):
            return match[1], parse_unit(match[2])
    return heading, None


def read(report: ResultFile) -> Iterator[Item]:
    header = next(csv_rows(report.text), ([], 0))[0]
    if len(set(header)) < len(header):
        raise InputError("two columns have the same heading")

    def rows() -> Iterator[tuple[list[str], int]]:
        return ((cells, line) for cells, line in csv_rows(report.text) if cells != header)

    names = _columns(header, filter(None, [report.given.get("name_column")]))
    axes, values = _layout(report, header, names)
    if axes and not report.given.get("axes"):
        yield Notice(f"taken as axes: {', '.join(header[n] for n in axes)}; --axes names others")
    units = {column: _unit(report, header[column]) for column in values}
    task = report.supplied("task") or report.stem
    protocol = protocol_manifest("table", None, "unknown", "reported")
    marks = decimal_marks(cells[n] for cells, _ in rows() for n in (*axes, *values))
    spelled = {(n, cells[n]) for cells, _ in rows() for n in axes}

    def parameter(column: int, cell: str) -> str | float:
        # Beside a version 1.1, the version 1.10 is no number.
        is_version = "." in cell and cell[-1] == "0" and (column, cell[:-1]) in spelled
        return cell if is_version or (number := number_in(cell, marks)) is None else number

    def trial(place: tuple[list[str], int]) -> Trial | None:
        cells, column = place
        if len(cells) > len(header):
            raise InputError(f"the row has {len(cells)} cells, and the header {len(header)}")
        if is_missing(cell := cells[column]) and cell.lower() != "nan":
            report.remark("cells without a value, which are left out")
            return None
        if not all(cells[n] for n in (*axes, *names)):
            raise InputError("a cell of an axis or name is empty")
        heading = [_split(header[column])[0]] * (len(values) > 1 or not names)
        name = " ".join([cells[n] for n in names] + heading)
        if len(values) == 1 and not names:
            name = report.supplied("candidate") or name
        parameters = {header[n]: parameter(n, cells[n]) for n in axes}
        found = Trial(task, name, protocol, parameters, any_case=True)
        if is_missing(cell):
            found.status, found.notes = "incomplete_evidence", ["its value is not a number"]
        elif (value := number_in(cell, marks)) is None:
            raise InputError(f"expected a number, found {quoted(cell)}", path=(header[column],))
        else:
            found.measured = Measured(units[column], "reported", {"reported": value})
        return found

    cells = (((row, column), line) for row, line in rows() for column in values)
    yield from report.trials(cells, trial)


def _columns(header: list[str], wanted: Iterable[str]) -> list[int]:
    plain = [_split(heading)[0].lower() for heading in header]
    found = []
    for name in wanted.split(",") if isinstance(wanted, str) else wanted:
        if name not in header and _split(name)[0].lower() not in plain:
            raise InputError(f"there is no column {quoted(name)}", hint=did_you_mean(name, header))
        found.append(header.index(name) if name in header else plain.index(_split(name)[0].lower()))
    return found


def _layout(report: ResultFile, header: list[str], names: list[int]) -> tuple[list[int], list[int]]:
    """The columns of axes, and of values. One without a heading is a row number."""
    axes, values = (
        _columns(header, named or ())
        for named in (report.given.get("axes"), report.given.get("columns"))
    )
    rest = [n for n, heading in enumerate(header) if heading and n not in (*axes, *values, *names)]
    listing = f"the columns are {', '.join(header[:20])}"
    derived = [n for n in rest if _DERIVED.search(header[n])]
    if derived and not values:
        reason = f"{quoted(header[derived[0]])} looks like a statistic, and no contender or axis"
        raise InputError(reason, hint=f"name those to rank with --columns A,B; {listing}")
    if not (axes or values):
        units = {n: usual_metric(unit) for n in rest if (unit := _split(header[n])[1])}
        values = list(units) or (rest[1:] if len(rest) == 2 else [])
        # A first column such as `size (MB)` is likelier an axis than a contender.
        first = units.get(rest[0]) if rest else None
        is_odd = first == "memory" and len(set(map(units.get, rest))) > 1
        if not values or is_odd:
            hint = f"use --axes A,B and --unit; {listing}"
            raise InputError("nothing says which columns are axes", hint=hint)
    if not (values := values or rest):
        raise InputError("no column is left for values")
    return axes or [n for n in rest if n not in values and n not in derived], values


def _unit(report: ResultFile, heading: str) -> str:
    own, given = _split(heading)[1], report.given.get("unit")
    if own and given and parse_unit(given) != own:
        raise InputError(f"the column {quoted(heading)} has another unit than {quoted(given)}")
    if not (own or given):
        hint = "give it, as in --unit ms or --unit GB/s; it decides whether lower is better"
        raise InputError(f"the column {quoted(heading)} has no known unit", hint=hint)
    return own or parse_unit(report.supplied("unit"))
