"""A dossier as sentences, and as facts under headings."""

from collections.abc import Iterator, Sequence

from ..manifests.durations import format_value
from ..results import Artifact, ManifestDossier, Measurement, RunDossier, Statement
from .rows import interval_of
from .text import counted, day_of, joined, short

# A name and its value. One without a value is not shown.
Facts = list[tuple[str, str | None]]

_STATEMENTS_SHOWN = 20


def corrections_in(run: RunDossier) -> list[Statement]:
    return [s for s in run.statements if s.effective and s.type in ("retraction", "supersession")]


def standing_of(run: RunDossier) -> str:
    if run.reasons:
        place = f"not ranked: {', '.join(run.reasons)}"
    elif run.rank:
        place = f"rank {run.rank} in a group of {run.ranked:,}"
    else:
        place = f"{'on' if run.frontier else 'behind'} the frontier of {counted(run.ranked, 'run')}"
    return joined(place, run.profile and run.profile.replace("_", "-") + " comparison")


def status_facts(run: RunDossier) -> Facts:
    observed = (
        day_of(run.observed_at) and run.observed_at + " (stale: over 180 days ago)" * run.stale
    )
    obstacles = f"no: {', '.join(run.deployment_obstacles)}" if run.deployment_obstacles else None
    return [
        ("status", run.status),
        ("gap to #1", f"{run.gap:.1%} behind {short(run.leader)}" if run.gap else None),
        ("95% interval", interval_of(run)),
        ("evidence", f"{run.evidence}: {run.evidence_basis}"),
        ("next level", run.evidence_next),
        ("deployable", "yes" if run.deployable else obstacles),
        ("observed", observed),
        ("published", run.published_at),
    ]


def identity_facts(run: RunDossier) -> Facts:
    unknown_key = "none while its workload is not held, or is a Task"
    return [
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
        *entry_facts(run),
    ]


def _page_names(run: RunDossier) -> Iterator[tuple[str, str]]:
    """What a saved page called things, where their own manifests now call them otherwise."""
    page = run.label.get("page") or {}
    for fact in ("implementation", "project", "revision", "operation", "source"):
        if page.get(fact) and page[fact] != getattr(run, fact):
            yield "on its page", f"{fact}: {page[fact]}"


def entry_facts(dossier: RunDossier | ManifestDossier) -> Facts:
    return [
        ("name", dossier.name),
        ("digest", dossier.digest),
        *(("logged", f"entry {log.index} of {log.origin}, {log.at}") for log in dossier.logs),
        *(("warning", warning) for warning in dossier.warnings),
    ]


def amounts(measurements: Sequence[Measurement]) -> Facts:
    return [(f"{m.metric} · {m.statistic}", format_value(m.value, m.unit)) for m in measurements]


def measurement_facts(run: RunDossier) -> Facts:
    return [*amounts(run.measurements), ("samples", f"{run.samples:,}" if run.samples else None)]


def statement_facts(said: Statement) -> Facts:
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


def worth_showing(statements: Sequence[Statement]) -> list[Statement]:
    """Anyone can sign any number, so those that count are never crowded out."""
    others = [each for each in statements if not (each.effective or each.roles)]
    hidden = {each.digest for each in others[:-_STATEMENTS_SHOWN]}
    return [each for each in statements if each.digest not in hidden]


def state_of(artifact: Artifact) -> str:
    if said := artifact.redaction:
        return f"{artifact.state} by {said.author_name} on {said.at[:10]}: {said.reason}"
    return artifact.state
