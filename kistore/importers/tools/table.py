"""Import a plain table, such as Triton's: columns of axes, and a column of values per candidate."""

import functools
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from ...errors import InputError, quoted
from ...phrases import first_few
from ..items import Item, Notice
from .columns import Columns, split_unit, unit_of
from .documents import (
    LOOKS_NUMERIC,
    CsvTable,
    cell_at,
    csv_rows,
    decimal_marks,
    is_missing,
    number_in,
)
from .result_file import ResultFile, Trial
from .units import Unit, read_unit

_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)|Err:[0-9]{3}")
_TOTAL = re.compile(r"(?i)(?:(?:grand |sub)?totals?|average|geomean|overall):?")
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|(?:sum|avg|mean):?")


def recognises(top: str, *, loosely: bool) -> bool:
    """Whether the text begins with a table that has a unit in its header and numbers below.

    With `loosely`, either is enough. The first row must have no more cells than the header.
    """
    with suppress(InputError, ValueError):
        header, *rows = (row for row, _ in itertools.islice(csv_rows(top, any_width=True), 3))
        if re.search(r": |[{}]", header[0]) or any(len(row) > len(header) for row in rows[:1]):
            return False
        has_numbers = any(LOOKS_NUMERIC.fullmatch(c) for row in rows for c in row[1:])
        has_unit = any(split_unit(name)[1] for name in header)
        return (has_numbers or has_unit) if loosely else (has_numbers and has_unit)
    return False


def read_text(file: ResultFile) -> Iterator[Item]:
    """Yield the items of one run per cell of each column of values."""
    table = CsvTable(file.text)
    if len(set(table.header)) < len(table.header):
        raise InputError("two columns have the same heading")
    columns = Columns(table, file.given)
    reader = _CellReader(file, table, columns)
    yield from map(Notice, (*columns.notices, *reader.notices()))
    cells = (((row, column), line) for row, line in table.rows for column in columns.values)
    yield from file.read_trials(cells, lambda place: reader.trial(*place))


class _CellReader:
    """Makes a trial of each cell of values."""

    def __init__(self, file: ResultFile, table: CsvTable, columns: Columns) -> None:
        self._file, self._table, self._columns = file, table, columns
        self._unit = functools.cache(self._find_unit)
        for column in columns.values:
            if column not in columns.units:
                self._unit(column, "")
        if not file.given.get("task"):
            file.shared_name = "file"
        file.use_option("name_column")
        self._task = file.use_option("task") or file.stem
        self._protocol = file.protocol("table", None, "unknown", "reported")
        self._axis_cells = {n: set(table.column(n)) for n in columns.axes}
        values = (cell for n in columns.values for cell in table.column(n))
        self._marks = decimal_marks(itertools.chain(values, *self._axis_cells.values()))
        self._numeric_axes = {
            n for n, cells in self._axis_cells.items() if any(map(LOOKS_NUMERIC.fullmatch, cells))
        }

    def notices(self) -> Iterator[str]:
        """Yield a notice for each axis that has both numbers and words."""
        for n in sorted(self._numeric_axes):
            cells = self._axis_cells[n]
            words = [c for c in cells if re.match(r"[^\W\d]", c) and not _SUMMARY.fullmatch(c)]
            if words:
                heading = self._table.header[n]
                yield f"the axis {heading} has text among its numbers: {first_few(sorted(words))}"

    def trial(self, cells: list[str], column: int) -> Trial | None:
        """Return the trial for one cell of a row, or None if it is left out."""
        file, header, columns = self._file, self._table.header, self._columns
        self._table.check_width(cells)
        cell = cell_at(cells, column)
        failed = [n for n, check in columns.checks.items() if check.has_failed(cell_at(cells, n))]
        if is_missing(cell) and cell.lower() != "nan" and not failed:
            file.count_notice("cells without a value, which are left out")
            return None
        if self._sums_up_others(cells):
            file.count_notice("totals and averages of other rows, which are left out")
            return None
        for n in (*columns.axes, *columns.names):
            if not cell_at(cells, n):
                raise InputError("a cell of an axis or name is empty", path=(header[n],))
            if _SPREADSHEET_ERROR.fullmatch(cells[n]):
                raise InputError(f"{quoted(cells[n])} is a spreadsheet's error", path=(header[n],))
        parameters = {header[n]: self._parameter(n, cells[n]) for n in columns.axes}
        trial = Trial(
            self._task, self._name(cells, column), self._protocol, parameters, any_case=True
        )
        value = number_in(cell, self._marks)
        if failed:
            trial.status = columns.checks[failed[0]].status
            trial.notes = [f"its row has {quoted(cells[failed[0]])} under {header[failed[0]][:80]}"]
            file.count_notice(f"values that do not rank, by the column {header[failed[0]]}")
        elif is_missing(cell):
            trial.status = "incomplete_evidence"
            trial.notes = ["its value is not a number"]
        elif value is None:
            raise InputError(f"expected a number, found {quoted(cell)}", path=(header[column],))
        for n in columns.checks if trial.status == "passed" else ():
            if is_missing(cell_at(cells, n)):
                file.count_notice(f"values that rank although the column {header[n]} is empty")
        if value is not None and not (failed and value < 0):
            own = cell_at(cells, columns.units[column]) if column in columns.units else ""
            if not own and not unit_of(header[column]):
                file.use_option("unit")
            trial.measured = self._unit(column, own).measured("reported", {"reported": value})
        return trial

    def _sums_up_others(self, cells: list[str]) -> bool:
        """Whether a row is a total or an average. Among names, `sum` and `mean` may be kernels."""
        if any(_SUMMARY.fullmatch(cell_at(cells, n)) for n in self._numeric_axes):
            return True
        rows, columns = self._table.rows, (*self._columns.names, *self._columns.axes)
        is_last = len(rows) > 2 and cells is rows[-1][0]
        return is_last and any(_TOTAL.fullmatch(cell_at(cells, n)) for n in columns)

    def _name(self, cells: list[str], column: int) -> str:
        """Return the candidate's name: the row's, the column's, or both."""
        names, values = self._columns.names, self._columns.values
        parts = [cells[n] for n in names]
        if len(values) > 1 or not names:
            parts.append(split_unit(self._table.header[column])[0])
        if len(values) == 1 and not names:
            return self._file.use_option("candidate") or parts[0]
        return " ".join(parts)

    def _parameter(self, column: int, cell: str) -> str | float:
        # If a column has both 1.1 and 1.10, they are versions, and 1.10 must stay text.
        is_version = "." in cell and cell[-1] == "0" and cell[:-1] in self._axis_cells[column]
        number = None if is_version else number_in(cell, self._marks)
        return cell if number is None else number

    def _find_unit(self, column: int, own: str) -> Unit:
        """Return a value's unit: the row's `own`, or else the heading's, or else `--unit`."""
        heading = self._table.header[column]
        headed = unit_of(heading)
        text = own or self._file.given.get("unit")
        if not text and headed:
            return headed
        if not text:
            hint = "give it, as in --unit ms or --unit GB/s; it decides whether lower is better"
            if any(unit_of(self._table.header[n]) for n in self._columns.values):
                hint = "name it in --axes, leave it out with --columns, or give its --unit"
            raise InputError(f"the column {quoted(heading)} has no known unit", hint=hint)
        unit = read_unit(text)
        if headed and (unit.name, unit.scale) != (headed.name, headed.scale):
            raise InputError(f"the column {quoted(heading)} has another unit than {quoted(text)}")
        return headed or unit
