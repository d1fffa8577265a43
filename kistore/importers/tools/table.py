"""Import a plain table, such as Triton's: columns of axes, and a column of values per candidate."""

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
_STATISTIC_HEADING = re.compile(
    r"(?i)(?<![a-z])(?:std|stddev|stdev|sd|variance|err|error|speed-?up|ratio)(?![a-z:])"
    r"|(?<![a-z_])(?:min|max)(?![a-z_])|[_ -](?:min|max)\b"
)


def recognises(top: str, *, loosely: bool) -> bool:
    """Whether the text begins with a table that has a unit in its header and numbers below.

    With `loosely`, either is enough. The first row must have as many cells as the header.
    """
    with suppress(InputError, ValueError):
        header, *rows = (row for row, _ in itertools.islice(csv_rows(top, any_width=True), 3))
        if re.search(r": |[{}]", header[0]) or any(len(row) != len(header) for row in rows[:1]):
            return False
        numbers = (LOOKS_NUMERIC.fullmatch(c) for row in rows for c in row[1:])
        has_numbers = any(numbers)
        has_unit = any(_split_unit(name)[1] for name in header)
        return (has_numbers or has_unit) if loosely else (has_numbers and has_unit)
    return False


def read(file: ResultFile) -> Iterator[Item]:
    """Yield the items of one run per cell of each column of values."""
    header = next(csv_rows(file.text), ([], 0))[0]
    if len(set(header)) < len(header):
        raise InputError("two columns have the same heading")

    def rows() -> Iterator[tuple[list[str], int]]:
        return ((cells, line) for cells, line in csv_rows(file.text) if cells != header)

    names = _find_columns(header, filter(None, [file.given.get("name_column")]))
    axes, values = _axis_and_value_columns(file, header, names)
    if axes and not file.given.get("axes"):
        yield Notice(f"taken as axes: {', '.join(header[n] for n in axes)}; --axes names others")
    units = {column: _unit(file, header[column]) for column in values}
    task = file.use_option("task") or file.stem
    protocol = protocol_manifest("table", None, "unknown", "reported")
    marks = decimal_marks(cells[n] for cells, _ in rows() for n in (*axes, *values))
    axis_cells = {(n, cells[n]) for cells, _ in rows() for n in axes}

    def parameter(column: int, cell: str) -> str | float:
        # If a column has both 1.1 and 1.10, they are versions, and 1.10 must stay text.
        is_version = "." in cell and cell[-1] == "0" and (column, cell[:-1]) in axis_cells
        number = None if is_version else number_in(cell, marks)
        return cell if number is None else number

    def trial(place: tuple[list[str], int]) -> Trial | None:
        cells, column = place
        if len(cells) > len(header):
            raise InputError(f"the row has {len(cells)} cells, and the header {len(header)}")
        cell = cells[column]
        if is_missing(cell) and cell.lower() != "nan":
            file.count_notice("cells without a value, which are left out")
            return None
        if not all(cells[n] for n in (*axes, *names)):
            raise InputError("a cell of an axis or name is empty")
        name_parts = [cells[n] for n in names]
        if len(values) > 1 or not names:
            name_parts.append(_split_unit(header[column])[0])
        name = " ".join(name_parts)
        if len(values) == 1 and not names:
            name = file.use_option("candidate") or name
        parameters = {header[n]: parameter(n, cells[n]) for n in axes}
        found = Trial(task, name, protocol, parameters, any_case=True)
        if is_missing(cell):
            found.status = "incomplete_evidence"
            found.notes = ["its value is not a number"]
        elif (value := number_in(cell, marks)) is None:
            raise InputError(f"expected a number, found {quoted(cell)}", path=(header[column],))
        else:
            found.measured = Measured(units[column], "reported", {"reported": value})
        return found

    cells = (((row, column), line) for row, line in rows() for column in values)
    yield from file.read_trials(cells, trial)


def _split_unit(heading: str) -> tuple[str, str | None]:
    """Split a heading such as `time (ms)` into name and unit. The unit is None unless known."""
    if match := _WITH_UNIT.fullmatch(unicodedata.normalize("NFKC", heading)):
        with suppress(InputError):
            return match[1], parse_unit(match[2])
    return heading, None


def _find_columns(header: list[str], wanted: Iterable[str]) -> list[int]:
    """Return the indexes of the named columns. A name may differ in case or leave out the unit."""
    plain = [_split_unit(heading)[0].lower() for heading in header]
    found = []
    for name in wanted.split(",") if isinstance(wanted, str) else wanted:
        if name not in header and _split_unit(name)[0].lower() not in plain:
            raise InputError(f"there is no column {quoted(name)}", hint=did_you_mean(name, header))
        found.append(
            header.index(name) if name in header else plain.index(_split_unit(name)[0].lower())
        )
    return found


def _axis_and_value_columns(
    file: ResultFile, header: list[str], names: list[int]
) -> tuple[list[int], list[int]]:
    """Return the indexes of the columns of axes, and of those of values.

    A column without a heading is taken for row numbers, and ignored.
    """
    axes = _find_columns(header, file.given.get("axes") or ())
    values = _find_columns(header, file.given.get("columns") or ())
    rest = [n for n, heading in enumerate(header) if heading and n not in (*axes, *values, *names)]
    listing = f"the columns are {', '.join(header[:20])}"
    statistics = [n for n in rest if _STATISTIC_HEADING.search(header[n])]
    if statistics and not values:
        reason = (
            f"{quoted(header[statistics[0]])} looks like a statistic, not a candidate or an axis"
        )
        raise InputError(reason, hint=f"name those to rank with --columns A,B; {listing}")
    if not (axes or values):
        units = {n: usual_metric(unit) for n in rest if (unit := _split_unit(header[n])[1])}
        values = list(units) or (rest[1:] if len(rest) == 2 else [])
        # A first column such as `size (MB)` is more likely an axis than a candidate.
        first = units.get(rest[0]) if rest else None
        is_unclear = first == "memory" and len(set(map(units.get, rest))) > 1
        if not values or is_unclear:
            hint = f"use --axes A,B and --unit; {listing}"
            raise InputError("nothing says which columns are axes", hint=hint)
    values = values or rest
    if not values:
        raise InputError("no column is left for values")
    return axes or [n for n in rest if n not in values and n not in statistics], values


def _unit(file: ResultFile, heading: str) -> str:
    """Return a column's unit, from its heading or else from `--unit`."""
    own = _split_unit(heading)[1]
    given = file.given.get("unit")
    if own and given and parse_unit(given) != own:
        raise InputError(f"the column {quoted(heading)} has another unit than {quoted(given)}")
    if not (own or given):
        hint = "give it, as in --unit ms or --unit GB/s; it decides whether lower is better"
        raise InputError(f"the column {quoted(heading)} has no known unit", hint=hint)
    return own or parse_unit(file.use_option("unit"))
