"""The commands that put results into words or files: `show`, `cite` and `export`."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import click
import msgspec

from .. import wording as words
from ..canonical import canonicalize
from ..query.facts import flattened
from ..results import Artifact, ManifestDossier, RunDossier, Statement
from ..wording import counted, joined, short, size_of, value_of
from . import queries
from .arguments import check_output, query_of
from .command import Invocation, command, name_argument
from .terminal import out, out_fields, out_json, say, say_all

T = TypeVar("T")


@command
@name_argument("ref")
@click.option("--manifest", is_flag=True, help="Also print the canonical manifest.")
def show_command(call: Invocation, ref: str, manifest: bool) -> None:
    """Show all that is known of a run; or another manifest and its results; or a statement."""
    dossier = call.store().show(ref)
    if call.json:
        return out_json(dossier)
    if isinstance(dossier, Statement):
        return statement_dossier(dossier)
    if isinstance(dossier, RunDossier):
        run_dossier(dossier)
    else:
        manifest_dossier(dossier)
    if manifest:
        out()
        out("canonical manifest", bold=True)
        for line in msgspec.json.format(canonicalize(dossier.manifest)).decode().split("\n"):
            out(line)
    return None


@command
@name_argument("ref")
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
@name_argument("query", nargs=-1)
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


def run_dossier(run: RunDossier) -> None:
    out(run.title or run.name, bold=True)
    for said in words.corrections_in(run):
        what = f"SUPERSEDED with {short(said.run)}" if said.run else "RETRACTED"
        why = f": {said.reason}" if said.reason else ""
        out(f"{what} by {said.author_name} on {said.at[:10]}{why}", bold=True)
    out(joined(" ".join(filter(None, (value_of(run), run.statistic))), words.standing_of(run)))
    if run.source_metrics:
        out(run.source_metrics)
    out()
    out_fields(words.status_facts(run))
    _out_section("identity", words.identity_facts(run))
    _out_section("measurements", words.measurement_facts(run))
    if run.correctness:
        out()
        out("correctness", bold=True)
        out(f"  {run.correctness}")
    for heading, facts in run.sections.items():
        _out_section(heading, list(facts.items()))
    _out_artifacts(run.artifacts)
    out_statements(run.statements)
    nothing = ["No artifacts are named."] * (not run.artifacts)
    if nothing := nothing + ["No attestations yet."] * (not run.statements):
        out()
        out(" ".join(nothing))


def _out_rows(heading: str, rows: Sequence[T], view: Callable[[Sequence[T]], object]) -> None:
    if rows:
        out()
        out(heading, bold=True)
        view(rows)


def _out_section(heading: str, fields: Sequence[tuple[str, str | None]]) -> None:
    if any(value for _, value in fields):
        out()
        out(heading, bold=True)
        out_fields(fields)


def manifest_dossier(dossier: ManifestDossier) -> None:
    out(dossier.title or dossier.name, bold=True)
    out(dossier.kind)
    out()
    references = ((each.role, joined(each.name, each.digest)) for each in dossier.references)
    out_fields([*references, *words.entry_facts(dossier)])
    _out_artifacts(dossier.artifacts)
    facts = {key: value for key, value in dossier.label.items() if key != "metadata"}
    metadata = {k: v for k, v in dossier.label["metadata"].items() if k not in ("name", "title")}
    for heading, tree in (("label", metadata | facts), ("spec", dossier.manifest["spec"])):
        _out_section(heading, list(flattened(tree)))
    _out_section(
        "implementations", [(short(s.digest) or "", s.name) for s in dossier.implementations]
    )
    _out_rows("records", dossier.records, queries._out_records)
    _out_rows("groups", dossier.groups, queries._out_groups)
    _out_rows("results", dossier.runs, queries._out_runs)
    if dossier.truncated:
        say("hint", "there are more; `kistore runs` and `kistore groups` list them all")


def statement_dossier(said: Statement) -> None:
    out(f"{said.type} by {said.author_name}", bold=True)
    out(said.effect)
    out()
    out_fields(
        [
            ("about", said.subject),
            *words.statement_facts(said),
            ("signed", said.at),
            ("author", said.author),
            ("roles", ", ".join(said.roles)),
            ("cancellation", said.cancelled_by),
            ("digest", said.digest),
        ]
    )


def out_statements(statements: Sequence[Statement], *, with_subject: bool = False) -> None:
    if not statements:
        return
    shown = words.statements_to_show(statements)
    out()
    out("statements", bold=True)
    for said in shown:
        about = f" of {short(said.subject)}" if with_subject else ""
        what = f"{said.attestation or said.type}{about}"
        out(f"  {short(said.digest)}  {said.at[:10]}  {what} by {said.author_name}: {said.effect}")
        for name, text in words.statement_facts(said):
            if text and name != "type":
                out(f"{'':16}{name}: {text}")
    if hidden := len(statements) - len(shown):
        out(f"  and {hidden:,} earlier ones by unknown keys, which --json lists")


def _out_artifacts(artifacts: Sequence[Artifact]) -> None:
    if artifacts:
        out()
        out("artifacts", bold=True)
    for each in artifacts:
        state = words.state_of(each)
        out(f"  {short(each.digest)}  {joined(each.role, each.name, size_of(each.size), state)}")
