"""Work out the role of each column of a plain table, and ask where that is unclear."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from ...arguments import ImportOptions
from ...errors import InputError, quoted
from ...phrases import did_you_mean, first_few
from ..runs import usual_metric
from .checks import Check, check_of
from .documents import CsvTable, decimal_marks, is_missing, number_in
from .units import Unit, known_unit

_WITH_UNIT = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]+)[)\]]", re.S)
# A unit without brackets, as in `TFLOPS` or `time_ms`. Sizes are left out: `bytes` is an axis.
_ENDS_IN_UNIT = re.compile(
    r"(?i)(?:^|(?<!per)[_ ])([nuµμm]s|[gtp]flops|gbps|\w{1,20}/s(?:ec)?|[nuµμm]?s/\w{1,9})\Z"
)
_SPREAD = re.compile(
    r"(?i)(?<![a-z])(?:std|stddev|stdev|sd|variance|err|error|speed-?up|ratio)(?![a-z:])"
    r"|(?<![a-z_])(?:min|max)(?![a-z_])|[_ -](?:min|max)\b"
)
_CENTRE = re.compile(
    r"(?i)(?<![a-z0-9])(?:mean|median|avg|average|(?P<percentile>p(?:[0-9]{2}|999)))(?![a-z0-9])"
)
_MEASURE = re.compile(
    r"(?i)(?<![a-z])(?:(?:run|wall)?time|latency|elapsed|throughput|bandwidth)(?![a-z])"
    r"|\A(?:user|sys|system|real|wall)\Z"
)
_UNIT_HEADING = re.compile(r"(?i)(?:.*[_ ])?units?", re.S)
_REMARK_HEADING = re.compile(r"(?i)remarks?|notes?|comments?")
_DEVICE_HEADING = re.compile(
    r"(?i)(?:gpu|cpu|device|hardware|accelerator|machine|host|arch)(?:[_ ]?(?:name|model|type))?"
)
# Whole numbers under such a heading say how a row was run, and are no candidate's values.
_COUNT_HEADING = re.compile(
    r"(?i)(?:n(?:um)?[_ ]?)?(?:thread|core|gpu|iter|iteration|rep|repeat|repetition|run|trial|round"
    r"|sample|warmup|warp|stage)s?|count|seed|id|rank|batch|(?:\w+[_ ])?size"
)


@functools.lru_cache(maxsize=2048)
def split_unit(heading: str) -> tuple[str, Unit | None]:
    """Split a heading such as `time (ms)` into name and unit. The unit is None unless known."""
    match = _WITH_UNIT.fullmatch(unicodedata.normalize("NFKC", heading))
    unit = known_unit(match[2]) if match else None
    return (match[1], unit) if match and unit else (heading, None)


def unit_of(heading: str) -> Unit | None:
    """Return the unit that a heading has in brackets or ends with, or else None."""
    if unit := split_unit(heading)[1]:
        return unit
    match = _ENDS_IN_UNIT.search(heading)
    return known_unit(match[1]) if match else None


def _is_number_with_unit(cell: str) -> bool:
    found = re.fullmatch(r"[0-9][0-9.,]*+ ?(\S{1,20})", cell)
    return bool(found and known_unit(found[1]))


class Columns:
    """The indexes of a table's columns by role, and `notices` about what was guessed or left out.

    `checks` has each column that says whether a row passed.
    `units` maps a column of values to the column that gives each row's unit. A column without a
    heading is taken for row numbers, and has no role.
    """

    def __init__(self, table: CsvTable, given: ImportOptions) -> None:
        self._table, self._header = table, table.header
        self._cells = functools.cache(lambda n: {c for c in table.column(n) if not is_missing(c)})
        self._numbers = functools.cache(self._read_numbers)
        self.notices: list[str] = []
        self.names = self._find(filter(None, [given.get("name_column")]))
        self.axes = self._find(given.get("axes") or ())
        self.values = self._find(given.get("columns") or ())
        named = {*self.names, *self.axes, *self.values}
        rest = [n for n, heading in enumerate(self._header) if heading and n not in named]
        self.checks = {n: check for n in rest if (check := self._check(n))}
        unit_columns = [n for n in sorted((*rest, *self.axes)) if self._holds_units(n)]
        rest = [n for n in rest if n not in self.checks and n not in unit_columns]
        if not self.values:
            self.values = self._guess_values(rest)
        rest = [n for n in rest if n not in self.values]
        if not self.axes:
            self.axes = self._guess_axes(rest)
        self._review_unused([n for n in rest if n not in self.axes], bool(given.get("columns")))
        self._review_devices([n for n in rest if n not in self.axes], given.get("hardware"))
        self._review_unheaded()
        self._review_rivals(bool(given.get("columns")))
        self.units = self._match_units(unit_columns)

    def _find(self, wanted: Iterable[str]) -> list[int]:
        """Return the named columns. A name may differ in case or leave out the unit."""
        header = self._header
        plain = [split_unit(heading)[0].lower() for heading in header]
        found = []
        for name in wanted.split(",") if isinstance(wanted, str) else wanted:
            short = split_unit(name)[0].lower()
            if name not in header and short not in plain:
                hint = did_you_mean(name, header)
                raise InputError(f"there is no column {quoted(name)}", hint=hint)
            found.append(header.index(name) if name in header else plain.index(short))
        return found

    def _ask(self, reason: str, remedy: str) -> InputError:
        return InputError(reason, hint=f"{remedy}; the columns are {', '.join(self._header[:20])}")

    def _listed(self, columns: Iterable[int]) -> str:
        return ", ".join(self._header[n] for n in columns)

    def _read_numbers(self, column: int) -> list[float]:
        cells = self._cells(column)
        # Only the kind of number matters here, so any reading of an ambiguous one will do.
        mark = decimal_marks(cells)[:1] or "."
        return [number for cell in cells if (number := number_in(cell, mark)) is not None]

    def _has_fractions(self, column: int) -> bool:
        return any(not number.is_integer() for number in self._numbers(column))

    def _check(self, column: int) -> Check | None:
        return check_of(self._header[column], self._cells(column), self._numbers(column))

    def _holds_units(self, column: int) -> bool:
        cells = self._cells(column)
        if _UNIT_HEADING.fullmatch(self._header[column]):
            # `units` may also be a layer's width, and `unit` a part of a processor.
            return any(map(known_unit, cells))
        is_free = column not in self.axes and any(len(cell) > 1 for cell in cells)
        return is_free and all(cell in ("ns", "us", "µs", "μs", "ms", "s") for cell in cells)

    def _guess_values(self, rest: list[int]) -> list[int]:
        """Return the columns of values, for a user who has named none."""
        header = self._header
        remedy = "name those to rank with --columns A,B"
        for n in rest:
            if _SPREAD.search(header[n]):
                reason = f"{quoted(header[n])} looks like a statistic, not a candidate or an axis"
                raise self._ask(reason, remedy)
        if self.axes:
            values = [n for n in rest if not self._is_text(n)]
            for n in values if len(values) > 1 else ():
                if _COUNT_HEADING.fullmatch(header[n]) and not self._has_fractions(n):
                    reason = f"{quoted(header[n])} looks like an axis or a count, not a candidate"
                    raise self._ask(reason, f"name it in --axes, or {remedy}")
        else:
            values = self._columns_with_units(rest)
        if not values:
            for n in rest:
                if any(map(_is_number_with_unit, self._cells(n))):
                    reason = f"the cells of {quoted(header[n])} have a unit after the number"
                    raise self._ask(reason, "move it to the heading, or to a column `unit`")
            raise self._ask("no column is left for values", remedy)
        found = [_CENTRE.search(header[n]) for n in values]
        words = {match[0].lower() if match else None for match in found}
        has_percentile = any(match["percentile"] for match in found if match)
        if len(words - {None}) > 1 or (has_percentile and len(words) > 1):
            listed = first_few(header[n] for n in values)
            raise self._ask(f"{listed} look like different statistics, not candidates", remedy)
        return values

    def _is_text(self, column: int) -> bool:
        """Whether a column has neither numbers nor a unit, and so is not one of values."""
        heading = self._header[column]
        is_text = self._cells(column) or _REMARK_HEADING.fullmatch(heading)
        return bool(is_text and not self._numbers(column) and not unit_of(heading))

    def _columns_with_units(self, rest: list[int]) -> list[int]:
        """Return the columns of values, where nothing but the headings tells them from axes."""
        header = self._header
        units = {n: unit for n in rest if (unit := split_unit(header[n])[1])}
        # `delay_ms` may be an axis, so a unit without brackets needs a second sign.
        first = min(units, default=rest[0] if rest else 0)
        for n in rest:
            if unit := unit_of(header[n]):
                may_be_value = n > rest[0] or usual_metric(unit.name) == "throughput"
                if n > first or (may_be_value and self._has_fractions(n)):
                    units[n] = unit
        values = sorted(units) or (rest[1:] if len(rest) == 2 else [])
        if len(rest) == 1 and self.names:
            values = rest
        # A first column such as `size (MB)` is more likely an axis than a candidate.
        metrics = [usual_metric(units[n].name) if n in units else None for n in rest]
        if not values or (metrics[0] == "memory" and len(set(metrics)) > 1):
            raise self._ask("nothing says which columns are axes", "use --axes A,B and --unit")
        return values

    def _guess_axes(self, rest: list[int]) -> list[int]:
        """Return the columns of axes, for a user who has named none."""
        header, first_value = self._header, min(self.values)
        rest = [n for n in rest if self._cells(n) and not _REMARK_HEADING.fullmatch(header[n])]
        measured = [n for n in rest if self._looks_measured(n)]
        axes = [n for n in rest if n not in measured]
        # If only a column like `delay (ms)` or `time_steps` tells rows apart, it may be an axis.
        weak = [
            n
            for n in measured
            if n < first_value or not (self._has_fractions(n) or unit_of(header[n]))
        ]
        doubtful = self._varying(weak, (*self.names, *axes))
        # Fractions that follow the values, and tell no rows apart, may be more values.
        late = [n for n in axes if n > first_value and self._has_fractions(n)]
        others = [*self.names, *(n for n in axes if n not in late)]
        if late and not self._varying(late, others):
            doubtful += [n for n in late if len(self._cells(n)) > 1]
        doubtful += self._keeping_candidates_apart(axes)
        if doubtful:
            reason = f"{quoted(header[doubtful[0]])} may be an axis, or something that was measured"
            raise self._ask(reason, "name the axes with --axes A,B and the values with --columns C")
        if axes:
            self.notices.append(f"taken as axes: {self._listed(axes)}; --axes names others")
        if len(self.values) == 1 and not self.names and not all(map(self._numbers, axes)):
            self.notices.append(
                "the table has one candidate; --name-column names a column of candidates"
            )
        if measured:
            self.notices.append(f"taken as measured, and left out: {self._listed(measured)}")
        return axes

    def _looks_measured(self, column: int) -> bool:
        heading = self._header[column]
        if _SPREAD.search(heading):
            return True
        if not self._numbers(column):
            return False
        unit, is_late = unit_of(heading), column > min(self.values)
        if unit and usual_metric(unit.name) == "memory":
            return is_late
        if _CENTRE.search(heading) or _MEASURE.search(heading):
            return self._has_fractions(column) or bool(unit) or is_late
        return bool(unit) and (is_late or self._has_fractions(column) or column > 0)

    def _keeping_candidates_apart(self, axes: list[int]) -> list[int]:
        """Return the numeric axes, such as a count of iterations, that no two names share."""
        if not (self.names and len(self._cells(self.names[0])) > 1):
            return []
        return [n for n in axes if self._numbers(n) and not self._varying(self.names, [n])]

    def _varying(self, columns: Sequence[int], within: Sequence[int]) -> list[int]:
        """Return those of the columns that differ between rows which agree in `within`."""
        if not columns:
            return []
        firsts: dict[tuple[str, ...], int] = {}
        keys = zip(*map(self._table.column, within), strict=True)
        peers = [firsts.setdefault(key, row) for row, key in enumerate(keys)]
        peers = peers or [0] * len(self._table.rows)

        def varies(cells: list[str]) -> bool:
            return any(cell != cells[peer] for cell, peer in zip(cells, peers, strict=True))

        return [n for n in columns if varies(self._table.column(n))]

    def _review_unused(self, unused: list[int], are_values_named: bool) -> None:
        """Keep rows of different devices apart, and say what else varies but is left out."""
        header = self._header
        measured = [n for n in unused if self._looks_measured(n)]
        varying = self._varying([n for n in unused if n not in measured], self.axes)
        if devices := [n for n in varying if _DEVICE_HEADING.fullmatch(header[n])]:
            self.axes += devices
            self.notices.append(
                f"also taken as axes, so that devices do not rank together: {self._listed(devices)}"
            )
            varying = self._varying(varying, self.axes)
        if not are_values_named:
            texts = [n for n in unused if self._cells(n) and n not in (*devices, *measured)]
            facts = [n for n in texts if not _REMARK_HEADING.fullmatch(header[n])]
            if unclear := measured or self._varying(facts, (*self.names, *self.axes)):
                reason = f"nothing says what the column {quoted(header[unclear[0]])} is"
                raise self._ask(reason, "name it in --axes, --name-column or --columns")
            if texts:
                self.notices.append(f"columns of text, which are left out: {self._listed(texts)}")
        if varying:
            self.notices.append(
                "columns that are left out, although they differ between rows that rank together: "
                f"{self._listed(varying)}; name them in --axes to keep those rows apart"
            )

    def _review_devices(self, unused: list[int], hardware: str | None) -> None:
        """Note a device that is left out, since other tables may name another under this name."""
        for n in unused:
            if hardware and _DEVICE_HEADING.fullmatch(self._header[n]) and not self._numbers(n):
                named = sorted(c for c in self._cells(n) if c.lower() not in hardware.lower())
                if named:
                    self.notices.append(
                        f"the column {self._header[n]} says {first_few(named)}, but the runs rank "
                        f"with all those of --hardware {hardware}; name it there, or in --axes"
                    )

    def _review_unheaded(self) -> None:
        """Ask about a column without a heading that tells rows apart, and is not their numbers."""
        unheaded = [n for n, heading in enumerate(self._header) if not heading]
        for n in self._varying(unheaded, (*self.names, *self.axes)):
            numbers = self._numbers(n)
            is_only_axis = not (self.names or self.axes) and min(numbers, default=0) > 1
            if n < min(self.values) and (is_only_axis or not numbers):
                reason = f"column {n + 1} tells rows apart, but has no heading"
                raise self._ask(reason, "give it one, or remove the column")

    def _review_rivals(self, are_values_named: bool) -> None:
        """Ask, or note, if rows have names and several columns rank together, as two passes may."""
        if not self.names:
            return
        columns_of: dict[str | None, list[int]] = {}
        for n in self.values:
            unit = unit_of(self._header[n])
            columns_of.setdefault(unit and (unit.metric or usual_metric(unit.name)), []).append(n)
        for rivals in (each for each in columns_of.values() if len(each) > 1):
            reason = (
                f"the columns {self._listed(rivals[:20])} rank against each other, in every row"
            )
            remedy = "if they measure different work, add each alone with --columns and --task"
            if not are_values_named:
                raise self._ask(reason, f"{remedy}, and otherwise name them all in --columns")
            self.notices.append(f"{reason}; {remedy}")

    def _match_units(self, unit_columns: list[int]) -> dict[int, int]:
        """Return the column of units for each column of values that has one."""
        bare = [n for n in self.values if not unit_of(self._header[n])]
        if len(unit_columns) == 1:
            return dict.fromkeys(bare or self.values, unit_columns[0])
        for n in bare if unit_columns else ():
            if n + 1 not in unit_columns:
                reason = f"nothing says which column has the unit of {quoted(self._header[n])}"
                raise self._ask(reason, "put each unit's column directly after that of its values")
        return {n: n + 1 for n in self.values if n + 1 in unit_columns}
