"""The commands that create a store and read manifests: `init`, `digest` and `add`."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from .. import limits
from .. import store as library
from ..errors import InputError
from ..importers.formats import TOOL_FORMAT_NAMES
from ..offline import digest_files
from ..results import AddResult, FileDigest
from ..storage.folder import DEFAULT_NAME, is_store
from ..wording import counted
from .arguments import sources_of
from .command import FAILED, Invocation, command
from .terminal import out, out_json, out_json_array, progress_bar, say, say_problem


@command
@click.option("--origin", metavar="NAME", help="The log's name, such as example.org/kernels.")
@click.option("--successor", is_flag=True, help="Start a new log in an existing store.")
def init_command(call: Invocation, origin: str | None, successor: bool) -> None:
    """Create a store, and a key to sign its log with."""
    path = call.store().path if successor else call.named() or DEFAULT_NAME
    store = library.init(path, origin=origin, successor=successor)
    key = store.key()
    for warning in key.warnings:
        say("warning", warning)
    if call.json:
        out_json({"store": str(store.path), **key.to_dict()})
        return
    out(f"{'started a new log in' if successor else 'created'} {store.path}")
    out(f"verifier key: {key.key}")
    out(f"private key:  {key.key_file or 'KISTORE_KEY'}")


@command
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
def digest_command(call: Invocation, files: tuple[str, ...]) -> int:
    """Print the digest of each manifest in some files.

    FILE may also be a folder, or - for stdin. This needs no store.
    """
    failed = False

    def reported() -> Iterator[FileDigest]:
        nonlocal failed
        for row in digest_files(*sources_of(files)):
            if row.problem:
                failed = True
                say_problem("error", row.problem)
            yield row

    if call.json:
        out_json_array(reported())
    else:
        is_terminal = sys.stdout.isatty()
        for row in reported():
            if row.digest:
                # People need to tell a file's manifests apart; scripts rely on the plain form.
                what = f"  ({row.kind} {row.name})" if is_terminal else ""
                out(f"{row.digest}  {row.file}{what}")
    return FAILED if failed else 0


def result_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that supply what a tool's result file does not say."""
    for flag, metavar, text in reversed(
        (
            ("format", "NAME", f"Read it as: {', '.join(TOOL_FORMAT_NAMES)}."),
            ("task", "NAME", "What was computed."),
            ("candidate", "NAME", "The code that was measured, if the file has only one."),
            ("revision", "TEXT", "The commit or version that was measured."),
            ("branch", "NAME", "The branch that was measured, for `history` and `gate`."),
            ("protocol", "NAME", "How it was measured, in place of the tool's version."),
            ("hardware", "NAME", "Where it ran, if the file does not say; or `unknown`."),
            ("observed-at", "TIME", "When it ran, if the file does not say; or `unknown`."),
            ("tz", "ZONE", "The zone of times that have none. Default: UTC."),
            ("definitions", "DIR", "Where else to look for a trace's definitions and solutions."),
            ("unit", "UNIT", "The unit of a table's values, such as ms or GB/s."),
            ("better", "WAY", "`lower` or `higher`, where a custom metric does not say."),
            ("axes", "A,B", "A table's columns that say what was computed."),
            ("columns", "A,B", "A table's columns of values. Default: the rest."),
            ("name-column", "NAME", "The column or parameter that names each row's candidate."),
        )
    ):
        function = click.option(f"--{flag}", metavar=metavar, help=text)(function)
    label_help = "A label for each run of a result file. May repeat."
    label = click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", help=label_help)
    return label(function)


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given, as the library takes them."""
    pairs = [text.partition("=") for text in options["labels"]]
    if not all(equals for _, equals, _ in pairs):
        raise click.UsageError("--label takes KEY=VALUE")
    options = options | {"labels": {key: value for key, _, value in pairs}}
    return {name: value for name, value in options.items() if value not in (None, {})}


@command
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, help="Check and count, but change nothing.")
@click.option("--skip-invalid", is_flag=True, help="Add what is valid, and list the rest.")
@click.option("--relabel", is_flag=True, help="Replace the labels of manifests that are held.")
@click.option(
    "--apply-corrections",
    is_flag=True,
    help="Also sign an export's retractions of runs that were held before.",
)
@click.option(
    "--batch-size",
    type=click.IntRange(min=1),
    default=limits.BATCH_MANIFESTS,
    metavar="N",
    help=f"Manifests per commit. Default: {limits.BATCH_MANIFESTS:,}.",
)
@result_options
@click.option("--git", is_flag=True, help="Take the commit, branch and ancestors from git or CI.")
def add_command(call: Invocation, paths: tuple[str, ...], **options: Any) -> None:
    """Add benchmark results from files or folders to the store.

    PATH may hold manifests, a benchmark tool's results, signed statements or receipts, and - is
    stdin. Each file is recognised by its content, plain or compressed with gzip or zstd. If there
    is no store, .kistore/ is created. The options from --label on supply what a tool's result file
    does not say.
    """
    dry_run, skip_invalid = options["dry_run"], options["skip_invalid"]
    options = given_options(options | {"git": options["git"] or None})
    for path in paths:
        if path != "-" and not os.path.lexists(path) and not skip_invalid:
            raise InputError("there is no such file or folder").at(file=path)
    # A folder that is found may still be empty, while another process creates the store.
    nearest = call.locate() or Path(DEFAULT_NAME)
    if not (call.named() or dry_run or is_store(nearest)):
        say("note", f"created a store in {library.open(nearest, create=True).path}")
    with progress_bar() as progress:
        add = call.store().add if call.locate() else library.add_to_empty_store
        result = add(*sources_of(paths), progress=progress, **options)
    for problem in result.problems:
        say_problem("skipped", problem)
    for notice in result.notices:
        say("note", notice)
    if call.json:
        out_json(result)
    else:
        out(summary_of(result))


def summary_of(result: AddResult) -> str:
    """Return the line that reports an `add`, such as "added 10 manifests, 0 already known"."""
    verb = "would add" if result.dry_run else "added"
    others = ((result.statements, "statement"), (result.artifacts, "artifact"))
    new = [counted(count, what) for count, what in others if count]
    if result.added or result.known or not new:
        new.insert(0, counted(result.added, "manifest"))
    parts = [f"{verb} {' and '.join(new)}"]
    if result.added or result.known or not (result.statements or result.artifacts):
        parts.append(f"{result.known:,} already known")
    for count, what in (
        (result.relabelled, "with a newer label"),
        (result.repaired, "repaired"),
        (result.skipped, "skipped"),
    ):
        if count:
            parts.append(f"{count:,} {what}")
    return ", ".join(parts)
