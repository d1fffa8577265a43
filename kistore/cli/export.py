"""The `export` command."""

import sys

import click

from ..wording import counted
from .arguments import check_output, query_of
from .command import Invocation, command, name_argument
from .terminal import out, out_json, say_all


@command
@name_argument("query", nargs=-1)
@click.option(
    "--format",
    "form",
    metavar="FORMAT",
    help="manifests, submission, csv or parquet. Default: by FILE's suffix, else manifests.",
)
@click.option("-o", "--output", default="-", metavar="FILE", help="Default: stdout.")
@click.option("--project", metavar="SLUG", help="A submission's project, where none is known.")
def export_command(
    call: Invocation, query: tuple[str, ...], form: str | None, output: str, project: str | None
) -> None:
    """Export runs as manifests, CSV or Parquet, for other tools.

    Write the runs that match QUERY, or without one everything.
    """
    check_output(call, output)
    if form == "parquet" and output == "-" and sys.stdout.isatty():
        raise click.UsageError("Parquet is not written to a terminal: use -o FILE")
    destination = sys.stdout.buffer if output == "-" else output
    result = call.store().export(destination, query_of(query), format=form, project=project)
    say_all("note", result.notices)
    if call.json:
        out_json(result)
    elif output != "-":
        out(f"wrote {counted(result.runs, 'run')} to {output}")
