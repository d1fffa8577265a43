"""The commands that ask a store something and change nothing."""

import sys

import click
import msgspec

from ..canonical import canonicalize
from ..results import RunDossier, Statement
from ..wording import counted
from . import dossiers, views
from .app import Invocation, command
from .arguments import check_output, default_limit, limit_option, query_of
from .terminal import out, out_bytes, out_json, out_json_array, say, say_all

_origin_option = click.option("--origin", metavar="NAME", help="Another log than the store's own.")


@command
def key_command(call: Invocation) -> None:
    """Print the verifier key of the store's log, which others need to check it."""
    key = call.store().key()
    if call.json:
        out_json(key)
    else:
        out(key.key)


@command
@_origin_option
def checkpoint_command(call: Invocation, origin: str | None) -> None:
    """Print the log's latest signed checkpoint."""
    checkpoint = call.store().checkpoint(origin=origin)
    if call.json:
        out_json(checkpoint)
    else:
        out_bytes(checkpoint.note.encode())


@command
@click.argument("ref")
def cat_command(call: Invocation, ref: str) -> None:
    """Print an object's canonical bytes, whose sha256 is its digest."""
    data = call.store().cat(ref)
    if sys.stdout.isatty():
        out(data.decode(errors="replace"))
    else:
        out_bytes(data)


@command
@_origin_option
@limit_option
def log_command(call: Invocation, origin: str | None, limit: int | None) -> None:
    """List the log's entries, oldest first; with --limit, the latest ones."""
    cap = default_limit(call, limit)
    limit = cap or limit
    entries = call.store().log(origin=origin, start=-(limit or 0), limit=limit)
    count = out_json_array(entries) if call.json else views.entries(entries)
    if not count and limit != 0:
        say("note", "the log is empty")
    elif count == cap:
        say("hint", f"these are the latest {cap}; --limit N or a pipe gives more")


@command
@click.argument("ref")
@click.option("--manifest", is_flag=True, help="Also print the canonical manifest.")
def show_command(call: Invocation, ref: str, manifest: bool) -> None:
    """Show all that is known of a run; or another manifest and its results; or a statement."""
    dossier = call.store().show(ref)
    if call.json:
        return out_json(dossier)
    if isinstance(dossier, Statement):
        return dossiers.statement_dossier(dossier)
    if isinstance(dossier, RunDossier):
        dossiers.run_dossier(dossier)
    else:
        dossiers.manifest_dossier(dossier)
    if manifest:
        out()
        out("canonical manifest", bold=True)
        for line in msgspec.json.format(canonicalize(dossier.manifest)).decode().split("\n"):
            out(line)
    return None


@command
@click.argument("ref")
@click.option("--bibtex", is_flag=True, help="Print a BibTeX entry.")
def cite_command(call: Invocation, ref: str, bibtex: bool) -> None:
    """Print a citation of a run, with its permalink once `base-url` is set."""
    citation = call.store().cite(ref)
    if call.json:
        out_json(citation)
    else:
        for line in citation.bibtex.split("\n") if bibtex else [citation.text]:
            out(line)


@command
@click.argument("url", required=False)
def base_url_command(call: Invocation, url: str | None) -> None:
    """Print or set the address under which the store's pages are public. "" unsets it."""
    found = call.store().base_url(url)
    if call.json:
        out_json({"baseUrl": found})
    elif found:
        out(found)


@command
@click.argument("query", nargs=-1)
@click.option(
    "--format",
    "form",
    metavar="FORMAT",
    help="manifests, submission, csv or parquet. Default: by FILE's suffix, else manifests.",
)
@click.option("-o", "--output", default="-", metavar="FILE", help="Default: stdout.")
@click.option("--project", metavar="SLUG", help="For a submission: where no project is known.")
def export_command(
    call: Invocation, query: tuple[str, ...], form: str | None, output: str, project: str | None
) -> None:
    """Write the runs that match QUERY, or everything, in a form that other tools read."""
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


COMMANDS = (
    key_command,
    checkpoint_command,
    cat_command,
    log_command,
    show_command,
    cite_command,
    base_url_command,
    export_command,
)
