"""`show` as text."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ..manifests.durations import format_value
from ..query.facts import flattened
from ..results import Artifact, ManifestDossier, RunDossier, Statement
from . import views
from .terminal import counted, out, out_fields, say
from .views import day_of, interval_of, joined, short, size_of, value_of

T = TypeVar("T")

_STATEMENTS_SHOWN = 20


def run_dossier(run: RunDossier) -> None:
    out(run.title or run.name, bold=True)
    for said in run.statements:
        if said.effective and said.type in ("retraction", "supersession"):
            what = f"SUPERSEDED with {short(said.run)}" if said.run else "RETRACTED"
            why = f": {said.reason}" if said.reason else ""
            out(f"{what} by {said.author_name} on {said.at[:10]}{why}", bold=True)
    if run.reasons:
        place = f"not ranked: {', '.join(run.reasons)}"
    elif run.rank:
        place = f"rank {run.rank} in a group of {run.ranked:,}"
    else:
        place = f"{'on' if run.frontier else 'behind'} the frontier of {counted(run.ranked, 'run')}"
    measured = " ".join(filter(None, (value_of(run), run.statistic)))
    out(joined(measured, place, run.profile and run.profile.replace("_", "-") + " comparison"))
    if run.source_metrics:
        out(run.source_metrics)
    out()
    observed = (
        day_of(run.observed_at) and run.observed_at + " (stale: over 180 days ago)" * run.stale
    )
    unknown_key = "none while its workload is not held, or is a Task"
    obstacles = f"no: {', '.join(run.deployment_obstacles)}" if run.deployment_obstacles else None
    out_fields(
        [
            ("status", run.status),
            ("gap to #1", f"{run.gap:.1%} behind {short(run.leader)}" if run.gap else None),
            ("95% interval", interval_of(run)),
            ("evidence", f"{run.evidence}: {run.evidence_basis}"),
            ("next level", run.evidence_next),
            ("deployable", "yes" if run.deployable else obstacles),
            ("observed", observed),
            ("published", run.published_at),
        ]
    )
    _out_section(
        "identity",
        [
            ("implementation", run.implementation),
            ("project", run.project),
            ("revision", run.revision),
            ("operation" if run.kind == "BenchmarkRun" else "model", run.operation),
            ("workload", run.workload),
            ("shape", run.workload_summary if run.workload_summary != run.workload else None),
            ("hardware", run.hardware),
            ("protocol", run.protocol),
            ("source", run.source),
            ("attribution", run.attribution),
            ("license", run.license),
            ("external id", run.external_id),
            ("upstream id", run.upstream_id),
            *_page_names(run),
            *((f"label {k}", v) for k, v in run.label["metadata"].get("labels", {}).items()),
            ("group", run.group),
            ("comparison key", run.comparison_key or unknown_key),
            *_identity(run),
        ],
    )
    values = [
        (f"{m.metric} · {m.statistic}", format_value(m.value, m.unit)) for m in run.measurements
    ]
    _out_section(
        "measurements", [*values, ("samples", f"{run.samples:,}" if run.samples else None)]
    )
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


def _page_names(run: RunDossier) -> Iterator[tuple[str, str]]:
    """What a saved page called things, where their own manifests now call them otherwise."""
    page = run.label.get("page") or {}
    for fact in ("implementation", "project", "revision", "operation", "source"):
        if page.get(fact) and page[fact] != getattr(run, fact):
            yield "on its page", f"{fact}: {page[fact]}"


def manifest_dossier(dossier: ManifestDossier) -> None:
    out(dossier.title or dossier.name, bold=True)
    out(dossier.kind)
    out()
    references = ((each.role, joined(each.name, each.digest)) for each in dossier.references)
    out_fields([*references, *_identity(dossier)])
    _out_artifacts(dossier.artifacts)
    facts = {key: value for key, value in dossier.label.items() if key != "metadata"}
    metadata = {k: v for k, v in dossier.label["metadata"].items() if k not in ("name", "title")}
    for heading, tree in (("label", metadata | facts), ("spec", dossier.manifest["spec"])):
        _out_section(heading, list(flattened(tree)))
    _out_section(
        "implementations", [(short(s.digest) or "", s.name) for s in dossier.implementations]
    )
    _out_rows("records", dossier.records, views.records)
    _out_rows("groups", dossier.groups, views.groups)
    _out_rows("results", dossier.runs, views.runs)
    if dossier.truncated:
        say("hint", "there are more; `kistore runs` and `kistore groups` list them all")


def _identity(dossier: RunDossier | ManifestDossier) -> list[tuple[str, str]]:
    return [
        ("name", dossier.name),
        ("digest", dossier.digest),
        *(("logged", f"entry {log.index} of {log.origin}, {log.at}") for log in dossier.logs),
        *(("warning", warning) for warning in dossier.warnings),
    ]


def statement_dossier(said: Statement) -> None:
    out(f"{said.type} by {said.author_name}", bold=True)
    out(said.effect)
    out()
    out_fields(
        [
            ("about", said.subject),
            *_said(said),
            ("signed", said.at),
            ("author", said.author),
            ("roles", ", ".join(said.roles)),
            ("cancellation", said.cancelled_by),
            ("digest", said.digest),
        ]
    )


def out_statements(statements: Sequence[Statement], *, with_subject: bool = False) -> None:
    """Anyone can sign any number, so those that count are never crowded out."""
    if not statements:
        return
    others = [each for each in statements if not (each.effective or each.roles)]
    hidden = {each.digest for each in others[:-_STATEMENTS_SHOWN]}
    out()
    out("statements", bold=True)
    for said in (each for each in statements if each.digest not in hidden):
        about = f" of {short(said.subject)}" if with_subject else ""
        what = f"{said.attestation or said.type}{about}"
        out(f"  {short(said.digest)}  {said.at[:10]}  {what} by {said.author_name}: {said.effect}")
        for name, text in _said(said):
            if text and name != "type":
                out(f"{'':16}{name}: {text}")
    if hidden:
        out(f"  and {len(hidden):,} earlier ones by unknown keys, which --json lists")


def _said(said: Statement) -> list[tuple[str, str | None]]:
    return [
        ("type", said.attestation),
        ("reason", said.reason),
        ("run", said.run),
        ("measured", None if said.value is None else format_value(said.value, said.unit or "")),
        ("environment", said.environment),
        ("note", said.note),
        ("link", said.link),
        ("upstream", said.upstream_at),
    ]


def _out_artifacts(artifacts: Sequence[Artifact]) -> None:
    if artifacts:
        out()
        out("artifacts", bold=True)
    for each in artifacts:
        state = each.state
        if said := each.redaction:
            state += f" by {said.author_name} on {said.at[:10]}: {said.reason}"
        out(f"  {short(each.digest)}  {joined(each.role, each.name, size_of(each.size), state)}")
