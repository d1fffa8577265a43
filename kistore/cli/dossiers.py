"""`show` as text."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..manifests.durations import format_value
from ..results import Artifact, ManifestDossier, RunDossier, Statement, to_json
from .terminal import counted, out, out_fields
from .views import interval_of, joined, short, size_of, value_of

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
    out()
    out_fields(
        [
            ("status", run.status),
            ("evidence", f"{run.evidence}: {run.evidence_basis}"),
            ("next level", run.evidence_next),
            ("95% interval", interval_of(run)),
            ("implementation", run.implementation),
            ("project", run.project),
            ("revision", run.revision),
            ("operation" if run.kind == "BenchmarkRun" else "model", run.operation),
            ("workload", run.workload),
            ("hardware", run.hardware),
            ("protocol", run.protocol),
            ("observed", run.observed_at),
            ("source", run.source),
            ("attribution", run.attribution),
            ("license", run.license),
            ("external id", run.external_id),
            ("upstream id", run.upstream_id),
            ("published", run.published_at),
            *_page_names(run),
            ("group", run.group),
            (
                "comparison key",
                run.comparison_key or "unknown until the missing manifests are added",
            ),
            *_identity(run),
        ]
    )
    _out_artifacts(run.artifacts)
    out_statements(run.statements)


def _page_names(run: RunDossier) -> Iterator[tuple[str, str]]:
    """What a saved page called things, where their own manifests now call them otherwise."""
    page = run.label.get("page") or {}
    for fact in ("implementation", "project", "revision", "operation", "workload", "source"):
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
        if tree:
            out()
            out(heading, bold=True)
            out_fields(_flattened(tree, ""))


def _identity(dossier: RunDossier | ManifestDossier) -> list[tuple[str, str]]:
    return [
        ("name", dossier.name),
        ("digest", dossier.digest),
        *(("logged", f"entry {log.index} of {log.origin}, {log.at}") for log in dossier.logs),
        *(("warning", warning) for warning in dossier.warnings),
    ]


def _flattened(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for index, item in enumerate(value):
            yield from _flattened(item, f"{path}[{index}]")
    else:
        yield path, value if isinstance(value, str) else to_json(value).decode()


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
