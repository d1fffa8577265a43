"""Writes runs as one flat table, in CSV, Parquet or Arrow."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from ..errors import InputError
from ..iteration import batches
from ..late import is_installed, lazy_module
from ..manifests.software import Candidate, ImplementationRevision
from ..phrases import how_to_install
from ..policy.facets import setting_text
from ..query.context import contestant, spec_of
from ..query.dossier import project_and_revision
from ..query.filters import parse_query
from ..query.listings import rows_of
from ..query.matches import Match, matching
from ..query.pushes import is_dirty
from ..query.snapshot import Snapshot
from ..results import to_json
from ..storage.folder import Folder

if TYPE_CHECKING:
    import pyarrow
    from pyarrow import parquet
else:
    pyarrow = lazy_module("pyarrow")
    parquet = lazy_module("pyarrow.parquet")


_TEXT_COLUMNS = (
    *("digest", "kind", "name", "title", "status", "group", "comparisonKey", "operation"),
    *("workload", "hardware", "implementation", "metric", "statistic", "unit", "evidence"),
    "observedAt",
)
_COLUMNS: dict[str, type] = {
    **dict.fromkeys(_TEXT_COLUMNS, str),
    **dict.fromkeys(("value", "intervalLow", "intervalHigh"), float),
    "rank": int,
    "frontier": bool,
    "contested": bool,
    **dict.fromkeys(("reasons", "implementationDigest", "project", "revision", "protocol"), str),
    **dict.fromkeys(("source", "attribution", "license", "axes", "labels", "objectives"), str),
    "commit": str,
    "dirty": bool,
    **dict.fromkeys(("better", "config", "metrics"), str),
}
Row = dict[str, Any]

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def table_rows(view: Snapshot, match: Match) -> Iterator[Row]:
    """Yield a row with all the columns for each matching run of a group."""
    for row in rows_of(match):
        held = view.find(row.digest)
        assert held is not None
        run, source = held.run, held.label.source
        low, high = row.interval or (None, None)
        software = spec_of(contestant(view, run))
        commit = dirty = None
        if isinstance(software, Candidate) and software.commit:
            commit, dirty = software.commit, is_dirty(software)
        elif isinstance(software, ImplementationRevision):
            commit = software.project_revision.commit or None
        yield row.to_dict() | {
            "intervalLow": low,
            "intervalHigh": high,
            "reasons": " ".join(row.reasons or ()) or None,
            "project": project_and_revision(view, run)[0],
            "commit": commit,
            "dirty": dirty,
            "protocol": match.ranking.setting.protocol,
            "source": source and source.name,
            "attribution": source and source.attribution,
            "license": source and source.license,
            "axes": _as_json(row.parameters),
            "labels": _as_json(row.labels),
            "config": _as_json(row.config),
            "metrics": _as_json(row.metrics),
            "objectives": _as_json(row.objectives),
        }


def _as_json(value: object) -> str | None:
    return to_json(value).decode() if value else None


def write_csv(rows: Iterable[Row], write: Callable[[bytes], object]) -> int:
    """Write a header and the rows as CSV, and return the number of rows."""
    count = 0
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for batch in batches(rows, 1000):
        writer.writerows([_cell(row[name]) for name in _COLUMNS] for row in batch)
        write(text.getvalue().encode())
        text.seek(0)
        text.truncate()
        count += len(batch)
    write(text.getvalue().encode())
    return count


def _cell(value: object) -> object:
    """Return a value as a CSV cell, with control characters escaped.

    Text that begins like a formula gets a `'` in front, since a spreadsheet would run it.
    """
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else value
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def parquet_writer() -> Callable[[Iterable[Row], Callable[[bytes], object]], int]:
    """Return a function like `write_csv` that writes Parquet, or raise if pyarrow is missing."""
    schema = _schema("Parquet")

    def write_parquet(rows: Iterable[Row], write: Callable[[bytes], object]) -> int:
        count = 0
        with parquet.ParquetWriter(_Sink(write), schema, compression="zstd") as writer:
            for batch in batches(rows, 10_000):
                writer.write_table(pyarrow.Table.from_pylist(batch, schema))
                count += len(batch)
        return count

    return write_parquet


def arrow_table(folder: Folder, query: str) -> Any:
    """Return the runs that a query selects, with a column for each parameter, setting and metric.

    Such a column has its own name, or if that is taken, `config.` or the like in front of it.
    """
    schema = _schema("A table")
    rows = list(matching(folder, parse_query(query), table_rows))
    table = pyarrow.Table.from_pylist(rows, schema)
    for source, prefix in (("axes", "parameters"), ("config", "config"), ("metrics", "metrics")):
        decoded = [msgspec.json.decode(row[source] or "{}") for row in rows]
        for name in sorted({name for values in decoded for name in values}):
            column = _column([values.get(name) for values in decoded])
            while name in table.schema.names:
                name = f"{prefix}.{name}"
            table = table.append_column(name, column)
    return table


def _column(values: list[Any]) -> Any:
    """Return values as an Arrow array. Unless all are numbers or all booleans, they become text."""
    kinds = {type(each) for each in values if each is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return pyarrow.array(values)
    return pyarrow.array([None if each is None else setting_text(each) for each in values])


def _schema(needed_for: str) -> Any:
    if not is_installed("pyarrow"):
        reason = f"{needed_for} needs kistore's extra `parquet`"
        raise InputError(reason, hint=how_to_install("parquet"))
    types = {
        str: pyarrow.string(),
        float: pyarrow.float64(),
        int: pyarrow.int64(),
        bool: pyarrow.bool_(),
    }
    return pyarrow.schema([(name, types[kind]) for name, kind in _COLUMNS.items()])


class _Sink(io.RawIOBase):
    """A file object that passes its bytes to a function.

    Parquet is written front to back, so it need not seek, and a pipe will do.
    """

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._write(bytes(data))
        return len(data)
