"""The commands that describe one thing: `show` and `cite`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click
import msgspec

from .. import wording as words
from ..canonical import canonicalize
from ..query.facts import flattened
from ..query.tables import TableFacts
from ..results import Artifact, ManifestDossier, RunDossier, Statement
from ..store import table_facts
from ..wording import joined, short, size_of, value_of
from .command import Invocation, command, name_argument
from .tables import out_groups, out_records, out_runs
from .terminal import out, out_fields, out_json, say

T = TypeVar("T")


@command
@name_argument("ref")
@click.option("--manifest", is_flag=True, help="Also print the canonical manifest.")
def show_command(call: Invocation, ref: str, manifest: bool) -> None:
    """Show everything that is known about a run.

    REF may also be a statement, or another manifest, which is shown with its results.
    """
    dossier = call.store().show(ref)
    if call.json:
        out_json(dossier)
        return
    if isinstance(dossier, Statement):
        _out_statement(dossier)
        return
    if isinstance(dossier, RunDossier):
        _out_run(dossier)
    else:
        _out_manifest(dossier, table_facts(call.store()))
    if manifest:
        out()
        out("canonical manifest", bold=True)
        for line in msgspec.json.format(canonicalize(dossier.manifest)).decode().split("\n"):
            out(line)


@command
@name_argument("ref")
@click.option("--bibtex", is_flag=True, help="Print a BibTeX entry.")
def cite_command(call: Invocation, ref: str, bibtex: bool) -> None:
    """Print a citation of a run, as text or BibTeX.

    It includes a permalink once `base-url` is set.
    """
    citation = call.store().cite(ref)
    if call.json:
        out_json(citation)
    else:
        for line in citation.bibtex.split("\n") if bibtex else [citation.text]:
            out(line)


def _out_run(run: RunDossier) -> None:
    out(run.title or run.name, bold=True)
    for statement in words.corrections_in(run):
        what = f"SUPERSEDED with {short(statement.run)}" if statement.run else "RETRACTED"
        why = f": {statement.reason}" if statement.reason else ""
        out(f"{what} by {statement.author_name} on {statement.at[:10]}{why}", bold=True)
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
    absences = []
    if not run.artifacts:
        absences.append("No artifacts are named.")
    if not run.statements:
        absences.append("No attestations yet.")
    if absences:
        out()
        out(" ".join(absences))


def _out_table_section(
    heading: str, rows: Sequence[T], out_table: Callable[[Sequence[T]], object]
) -> None:
    if rows:
        out()
        out(heading, bold=True)
        out_table(rows)


def _out_section(heading: str, fields: Sequence[tuple[str, str | None]]) -> None:
    if any(value for _, value in fields):
        out()
        out(heading, bold=True)
        out_fields(fields)


def _out_manifest(dossier: ManifestDossier, tables: TableFacts) -> None:
    out(dossier.title or dossier.name, bold=True)
    out(dossier.kind)
    out()
    references = ((each.role, joined(each.name, each.digest)) for each in dossier.references)
    out_fields([*references, *words.entry_facts(dossier)])
    _out_artifacts(dossier.artifacts)
    out_statements(dossier.statements)
    facts = {key: value for key, value in dossier.label.items() if key != "metadata"}
    metadata = {k: v for k, v in dossier.label["metadata"].items() if k not in ("name", "title")}
    for heading, tree in (("label", metadata | facts), ("spec", dossier.manifest["spec"])):
        _out_section(heading, list(flattened(tree)))
    _out_section(
        "implementations", [(short(s.digest) or "", s.name) for s in dossier.implementations]
    )
    records = tables.rows_in_order(dossier.records)
    _out_table_section("records", records, lambda rows: out_records(rows, tables))
    _out_table_section("groups", tables.rows_in_order(dossier.groups), out_groups)
    runs = tables.rows_in_order(dossier.runs)
    _out_table_section("results", runs, lambda rows: out_runs(rows, tables))
    if dossier.truncated:
        say("hint", "there are more; `kistore runs` and `kistore groups` list them all")


def _out_statement(statement: Statement) -> None:
    out(f"{statement.type} by {statement.author_name}", bold=True)
    out(statement.effect)
    out()
    out_fields(
        [
            ("about", statement.subject),
            *words.statement_facts(statement),
            ("signed", statement.at),
            ("author", statement.author),
            ("roles", ", ".join(statement.roles)),
            ("cancellation", statement.cancelled_by),
            ("digest", statement.digest),
        ]
    )


def out_statements(statements: Sequence[Statement], *, with_subject: bool = False) -> None:
    """Print a section that lists statements and their effects, if there are any."""
    if not statements:
        return
    shown = words.statements_to_show(statements)
    out()
    out("statements", bold=True)
    for statement in shown:
        about = f" of {short(statement.subject)}" if with_subject else ""
        what = f"{statement.attestation or statement.type}{about}"
        line = f"{what} by {statement.author_name}: {statement.effect}"
        out(f"  {short(statement.digest)}  {statement.at[:10]}  {line}")
        for name, text in words.statement_facts(statement):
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
