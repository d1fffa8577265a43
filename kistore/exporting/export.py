"""Choose the format, and write the file whole or not at all."""

import functools
import os
from contextlib import ExitStack
from pathlib import Path

from ..arguments import Writable
from ..errors import InputError, RefError, quoted
from ..phrases import did_you_mean
from ..query.filters import parse_query
from ..query.search import emptied_by, explain, matching
from ..query.snapshot import snapshot
from ..results import Exported
from ..storage.files import explained, replacing
from ..storage.folder import Folder
from .artifacts import write_all
from .manifests import ManifestExport
from .tables import parquet_writer, table_rows, write_csv

FORMATS = ("manifests", "submission", "csv", "parquet")
_LINES = ("", "json", "jsonl", "ndjson", "txt")
_SYNONYMS = {"jsonl": "manifests", "bundle": "submission"}


def export(
    folder: Folder,
    destination: str | os.PathLike[str] | Writable,
    query: str,
    form: str | None,
    project: str | None,
) -> Exported:
    if form is None:
        suffix = (
            Path(destination).suffix[1:].lower()
            if isinstance(destination, str | os.PathLike)
            else ""
        )
        if suffix not in (*FORMATS, *_LINES):
            raise InputError(f"no format ends in .{suffix}", hint=f"name one: {', '.join(FORMATS)}")
        form = suffix if suffix in FORMATS else "manifests"
    if (form := _SYNONYMS.get(form, form)) not in FORMATS:
        raise InputError(f"unknown format {quoted(form)}", hint=did_you_mean(form, FORMATS))
    filters, write_table = parse_query(query), parquet_writer() if form == "parquet" else write_csv
    would_replace = isinstance(destination, str | os.PathLike) and os.path.isfile(destination)
    with ExitStack() as stack:
        if isinstance(destination, str | os.PathLike):
            stack.enter_context(explained("write the export"))
            destination = stack.enter_context(replacing(destination))
        job = ManifestExport(folder, filters, write := functools.partial(write_all, destination))
        if form == "manifests":
            job.as_lines()
        elif form == "submission":
            job.as_submission(project)
        else:
            job.runs = write_table(matching(folder, filters, table_rows), write)
        notices = [f"{text}: {count:,}" for text, count in job.remarks.items() if count]
        if not (job.runs or job.manifests or notices):
            with snapshot(folder) as view:
                notices.append(explain(view, filters, emptied_by(view, filters)))
            if would_replace:
                raise RefError(notices[0], hint="the file that is there was left as it is")
    return Exported(format=form, runs=job.runs, manifests=job.manifests, notices=tuple(notices))
