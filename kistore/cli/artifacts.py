"""The commands for artifacts: `artifact` and `checkout`."""

import sys
from collections.abc import Iterable

import click

from ..results import Artifact
from ..wording import size_of
from .arguments import check_output, sources_of
from .command import FAILED, Invocation, command, command_group, name_argument
from .terminal import Column, out, out_json, out_json_array, out_table, progress_bar, say, say_all


@command
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--media-type", metavar="TYPE", help="Default: text/plain or binary, by content.")
def artifact_add_command(call: Invocation, files: tuple[str, ...], media_type: str | None) -> None:
    """Store files of any size as artifacts, and print their digests.

    FILE may be - for stdin.
    """
    with progress_bar() as progress:
        sources = sources_of(files)
        rows = call.store().artifact_add(*sources, media_type=media_type, progress=progress)
    if call.json:
        out_json_array(rows)
    else:
        for row, file in zip(rows, files, strict=True):
            out(f"{row.digest}  {file}")


@command
@name_argument("ref", metavar="ARTIFACT")
@click.option("-o", "--output", default="-", metavar="FILE", help="Default: stdout.")
def artifact_get_command(call: Invocation, ref: str, output: str) -> None:
    """Write an artifact's bytes to stdout or a file.

    ARTIFACT is its sha256, or the start of that. The bytes are verified as they are written.
    """
    check_output(call, output)
    if output == "-" and sys.stdout.isatty():
        raise click.UsageError("an artifact is not written to a terminal: use -o FILE, or a pipe")
    with progress_bar() as progress:
        destination = sys.stdout.buffer if output == "-" else output
        row = call.store().artifact_get(ref, destination, progress=progress)
    if call.json:
        out_json(row)


@command
@name_argument("ref", metavar="ARTIFACT")
def artifact_check_command(call: Invocation, ref: str) -> None:
    """Check that an artifact's stored bytes are intact.

    Its chunks are hashed again. Exits 3 if one is damaged.
    """
    row = call.store().artifact_check(ref)
    if call.json:
        out_json(row)
    else:
        out(f"intact: {row.digest}, {size_of(row.size)}")


@command
@name_argument("ref", required=False)
def artifact_list_command(call: Invocation, ref: str | None) -> None:
    """List all artifacts, or those that a manifest needs.

    With REF, list the artifacts that this manifest names, directly or through its references,
    whether or not their bytes are held.
    """
    rows = call.store().artifact_list(ref)
    if not (out_json_array(rows) if call.json else _out_artifacts(rows)):
        say("note", "it names no artifact" if ref else "no artifact has been added")


@command
@name_argument("ref")
@click.argument("source", required=False)
def artifact_fetch_command(call: Invocation, ref: str, source: str | None) -> int:
    """Download artifacts that a pull left out.

    REF is one artifact, or a manifest whose artifacts are wanted. Without SOURCE, every mirror that
    was pulled from before is asked.
    """
    with progress_bar() as progress:
        rows = call.store().artifact_fetch(ref, source, progress=progress)
    if call.json:
        out_json_array(rows)
    else:
        _out_artifacts(rows)
    if absent := [row for row in rows if row.state == "absent" and row.size is not None]:
        say("error", f"no mirror that was asked has {absent[0].digest}")
    return FAILED if absent else 0


@command
@name_argument("ref")
@click.argument("folder", metavar="DIR")
def checkout_command(call: Invocation, ref: str, folder: str) -> None:
    """Write the source code behind a result into a folder.

    REF is an implementation, or one of its runs. Nothing is executed.
    """
    result = call.store().checkout(ref, folder)
    say_all("note", result.notices)
    if call.json:
        out_json(result)
    else:
        for file in result.files:
            out(f"{result.folder}/{file.name}")


artifact_command = command_group(
    "artifact",
    "Store and retrieve source code, run logs and other files.",
    artifact_add_command,
    artifact_get_command,
    artifact_fetch_command,
    artifact_list_command,
    artifact_check_command,
)


def _out_artifacts(rows: Iterable[Artifact]) -> int:
    columns = (
        Column("ARTIFACT"),
        Column("STATE"),
        Column("SIZE", right=True),
        Column("ROLE"),
        Column("NAME", flexible=True),
    )
    cells = ((a.digest, a.state, size_of(a.size), a.role, a.name or a.media_type) for a in rows)
    return out_table(columns, cells)
