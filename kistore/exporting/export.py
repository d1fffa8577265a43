"""The entry point of `export`: chooses the format, and writes the file whole or not at all."""

import functools
import os
from contextlib import ExitStack
from pathlib import Path

from ..arguments import Writable
from ..errors import InputError, RefError, quoted
from ..phrases import did_you_mean
from ..query.filters import parse_query
from ..query.matches import matching
from ..query.search import explain_no_match
from ..query.snapshot import snapshot
from ..results import Exported
from ..storage.files import as_store_error, replacing
from ..storage.folder import Folder
from .artifacts import write_all
from .manifests import ManifestExport
from .tables import parquet_writer, table_rows, write_csv

FORMATS = ("manifests", "submission", "csv", "parquet")
# The file suffixes that mean the format `manifests`, which is JSON Lines.
_JSON_LINES_SUFFIXES = ("", "json", "jsonl", "ndjson", "txt")
_SYNONYMS = {"jsonl": "manifests", "bundle": "submission"}


def export(
    folder: Folder,
    destination: str | os.PathLike[str] | Writable,
    query: str,
    form: str | None,
    project: str | None,
) -> Exported:
    """Write the runs that a query selects to a path or a stream.

    Without `form`, the file's suffix decides the format. If the query matches nothing, it raises
    rather than replace an existing file.
    """
    if form is None:
        form = _format_by_suffix(destination)
    form = _SYNONYMS.get(form, form)
    if form not in FORMATS:
        raise InputError(f"unknown format {quoted(form)}", hint=did_you_mean(form, FORMATS))
    filters = parse_query(query)
    write_table = parquet_writer() if form == "parquet" else write_csv
    would_replace = isinstance(destination, str | os.PathLike) and os.path.isfile(destination)
    with ExitStack() as stack:
        if isinstance(destination, str | os.PathLike):
            stack.enter_context(as_store_error("write the export"))
            destination = stack.enter_context(replacing(destination))
        write = functools.partial(write_all, destination)
        job = ManifestExport(folder, filters, write)
        if form == "manifests":
            job.write_lines()
        elif form == "submission":
            job.write_submission(project)
        else:
            job.runs = write_table(matching(folder, filters, table_rows), write)
        notices = [f"{text}: {count:,}" for text, count in job.notice_counts.items() if count]
        if not (job.runs or job.manifests or notices):
            with snapshot(folder) as view:
                notices.append(explain_no_match(view, filters))
            if would_replace:
                raise RefError(notices[0], hint="the file that is there was left as it is")
    return Exported(format=form, runs=job.runs, manifests=job.manifests, notices=tuple(notices))


def _format_by_suffix(destination: str | os.PathLike[str] | Writable) -> str:
    """Return the format that a file name implies. A stream gets `manifests`."""
    if not isinstance(destination, str | os.PathLike):
        return "manifests"
    suffix = Path(destination).suffix[1:].lower()
    if suffix not in (*FORMATS, *_JSON_LINES_SUFFIXES):
        raise InputError(f"no format ends in .{suffix}", hint=f"name one: {', '.join(FORMATS)}")
    return suffix if suffix in FORMATS else "manifests"
