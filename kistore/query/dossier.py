"""Builds the dossier that `show` prints: everything that the store knows about one manifest."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from ..canonical import format_digest
from ..errors import quoted
from ..manifests import kinds
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import UNKNOWN_TIME
from ..manifests.labels import Page, Source, merge_facts
from ..manifests.serving import ServingStackRevision
from ..manifests.software import Candidate, ImplementationRevision, SoftwareProject
from ..policy.corrections import corrections_of
from ..policy.explanations import StatementExplainer
from ..policy.facets import deployment_obstacles
from ..policy.groups import contestant_digest, contradictions_in, standing_of
from ..policy.levels import explain_level
from ..policy.statistics import ratio
from ..results import Logged, ManifestDossier, Record, Reference, Run, RunDossier, Subject
from ..storage.manifests import Holding, entry_of, read_label, read_manifest, with_value
from ..storage.objects import read_object
from .artifacts import artifacts_of
from .context import contestant, linked, revision_of, spec_of, title_of
from .facts import (
    correctness_summary,
    measurements_of,
    sections_of,
    source_metrics,
    workload_summary,
)
from .lineage import withdrawn_inputs
from .listings import rows_of
from .logs import unfinished_pulls
from .matches import Match
from .proposals import users_of
from .ranking import Ranking
from .records import history_of
from .snapshot import Snapshot, StoredManifest
from .titles import group_title

_STALE_DAYS = 180

_MOST_ROWS = 1000


def dossier_of(view: Snapshot, held: StoredManifest) -> RunDossier | ManifestDossier:
    """Return everything that is known of a manifest: a `RunDossier` if it is a run."""
    spec, metadata = held.manifest.spec, held.label.metadata
    labels = [_stored_label(view, holding.label) for holding in held.holdings]
    logs = tuple(_logged(view, held, holding) for holding in held.holdings)
    found = ((link, _reference(view, link)) for link in kinds.links(spec))
    references = tuple(each for link, each in found if each.held or not link.optional)
    warnings = [_why_missing(view, each) for each in references if not each.held]
    contesting = view.contesting(held)
    warnings += (
        f"{other.origin} labels it differently{_credit(view, holding)}: "
        f"see `kistore cat {other.label}`"
        for other, holding, label in zip(logs, held.holdings, labels, strict=True)
        if holding in contesting or merge_facts(labels[0], label)[1]
    )
    warnings += (
        f"it rests on the {each.kind} {each.name} ({each.digest}), which is {each.state}"
        for each in withdrawn_inputs(view, held.manifest.digest)
    )
    warnings += unfinished_pulls(view.logs.values())
    shared: dict[str, Any] = {
        "artifacts": tuple(artifacts_of(view, held)),
        "references": references,
        "statements": StatementExplainer(view).history(held.manifest.digest),
        "logs": logs,
        "label": labels[0],
        "manifest": msgspec.json.decode(held.manifest.data),
    }
    if not isinstance(spec, kinds.RUN_KINDS):
        return ManifestDossier(
            digest=format_digest(held.manifest.digest),
            kind=held.manifest.kind,
            name=metadata.name,
            title=metadata.title or None,
            warnings=tuple(warnings),
            **_related_results(view, held),
            **shared,
        )

    ranking = Ranking(view, standing_of(spec).group)
    label = held.label
    native = spec.source_native
    page, source = label.page or Page(), label.source or Source()
    project, revision = project_and_revision(view, spec)
    basis, needs = explain_level(view, held.manifest.digest, spec)
    row = ranking.row_of(held)
    summary = ranking.summary()
    obstacles = deployment_obstacles(spec_of(contestant(view, spec)))
    workload = spec_of(linked(view, spec, "workload"))
    timing = spec.timing if isinstance(spec, BenchmarkRun) else None
    return RunDossier(
        **msgspec.structs.asdict(replace(row, revision=revision or page.revision)),
        group_title=str(group_title(view, ranking.group)),
        ranked=ranking.counts.eligible,
        profile=_profile(spec),
        project=project or page.project,
        leader=summary.leader,
        gap=_gap(row, summary.best),
        stale=spec.observed_at != UNKNOWN_TIME and spec.observed_at < stale_before(),
        source_metrics=source_metrics(spec),
        workload_summary=workload_summary(workload) or page.workload,
        correctness=correctness_summary(spec),
        measurements=measurements_of(spec),
        samples=(timing and timing.samples) or None,
        sections=sections_of(view, spec),
        deployable=None if obstacles is None else not obstacles,
        deployment_obstacles=obstacles or None,
        protocol=ranking.setting.protocol,
        source=source.name or page.source or (native.source if native else None),
        attribution=source.attribution,
        license=source.license,
        external_id=page.external_id or (native and native.external_id) or None,
        upstream_id=label.id or page.id,
        published_at=label.published_at or page.published,
        evidence_basis=basis,
        evidence_next=needs,
        warnings=(*warnings, *_run_warnings(view, held, spec)),
        **shared,
    )


def _gap(row: Run, best: float | None) -> float | None:
    """Return how much worse a ranked run is than the best value, as a share of that value."""
    if row.rank is None or row.value is None or best is None:
        return None
    return 0 if row.value == best else ratio(abs(row.value - best), abs(best))


def stale_before() -> str:
    """Return the time before which a run counts as stale."""
    return time.strftime("%Y-%m-%dT%H:%M", time.gmtime(time.time() - _STALE_DAYS * 86400))


def _credit(view: Snapshot, holding: Holding) -> str:
    """Return the name and authors that a holding's label gives, as the end of a sentence."""
    label = read_label(view.tables, holding.label)
    authors = (each.name or each.github for each in label.metadata.authors or ())
    names = [name for name in (*authors, label.source and label.source.name) if name]
    return f", as {quoted(label.title)}" + (f" by {', '.join(names[:5])}" if names else "")


def _stored_label(view: Snapshot, number: int) -> Any:
    """Return a label as it was logged, with any facts that this version does not know."""
    return msgspec.json.decode(read_object(view.tables, number)[1])


def _logged(view: Snapshot, held: StoredManifest, holding: Holding) -> Logged:
    log, entry = entry_of(view.tables, holding, held.manifest.digest)
    label = format_digest(entry.about or b"")
    return Logged(origin=log.key.name, index=holding.entry, at=entry.at, label=label)


def _why_missing(view: Snapshot, reference: Reference) -> str:
    other = view.find(reference.digest)
    problem = f"is of the wrong kind, {other.manifest.kind}" if other else "is not in the store"
    return f"its {reference.role} {reference.digest} {problem}"


def _reference(view: Snapshot, link: kinds.Link) -> Reference:
    found = view.find(link.digest)
    target = found if found and isinstance(found.manifest.spec, link.kinds) else None
    return Reference(role=link.role, digest=link.digest, held=bool(target), name=title_of(target))


def _profile(run: kinds.Run) -> str | None:
    """Return KernelIndex's name for how strictly a benchmark run can be compared."""
    if not isinstance(run, BenchmarkRun):
        return None
    return "strict_exact" if run.source_native is UNSET else "source_native"


def project_and_revision(view: Snapshot, run: kinds.Run) -> tuple[str | None, str | None]:
    """Return the project and revision of what a run measures, each None if it is unknown."""
    software = contestant(view, run)
    if not isinstance(run, BenchmarkRun):
        software = linked(view, spec_of(software), "stack")
    if software is None:
        return None, None
    spec, project = software.manifest.spec, software.label.project
    name = (project.name or project.slug) if project else None
    if isinstance(spec, ServingStackRevision):
        return name or spec.project.name, revision_of(view, spec)
    if isinstance(spec, Candidate):
        commit = spec.commit
        if commit and spec.dirty:
            commit += " with uncommitted changes"
        return name, ", ".join(each for each in (spec.revision, commit) if each) or None
    assert isinstance(spec, ImplementationRevision)
    return name, revision_of(view, spec)


def _run_warnings(view: Snapshot, held: StoredManifest, run: kinds.Run) -> list[str]:
    warnings = contradictions_in(run)
    sides = (spec_of(linked(view, run, role)) for role in ("implementation", "workload"))
    operations = {link.digest for side in sides if side for link in kinds.links(side)[:1]}
    if len(operations) > 1:
        warnings.append("its implementation and its workload are of different operations")
    if run.observed_at == UNKNOWN_TIME:
        warnings.append("when it was observed is unknown")
    warnings += held.label.notes or ()
    if held.label.supplied:
        warnings.append(f"given on import, and not by its file: {', '.join(held.label.supplied)}")
    if claims := held.label.claims:
        if claims.retracted_at and not corrections_of(view, held.manifest.digest):
            why = claims.retraction_reason or "no reason given"
            warnings.append(
                f"its source retracted it on {claims.retracted_at} ({why}); not applied"
            )
        if claims.supersedes_id:
            warnings.append(f"its source says that it supersedes {claims.supersedes_id}")
        if claims.reproduced_by_kernelindex or claims.independent_replication_count:
            warnings.append(
                "its source says that it was reproduced, but an unsigned claim raises no level"
            )
    return warnings


def _related_results(view: Snapshot, held: StoredManifest) -> dict[str, Any]:
    """Return the fields of a `ManifestDossier` that list the groups and runs that use a manifest.

    For a project, those are the ones that use its implementations.
    """
    spec = held.manifest.spec
    is_project = isinstance(spec, SoftwareProject)
    members = list(_implementations_of(view, held)) if is_project else [held]
    found = dict.fromkeys(each for member in members for each in users_of(view, member.number))
    groups = sorted(each for each in found if isinstance(each, bytes))
    named = {format_digest(each.manifest.digest) for each in members}
    by_group: dict[bytes, set[int]] = {}
    for number in (each for each in found if isinstance(each, int) and each != held.number):
        run = read_manifest(view.tables, number).spec
        if isinstance(run, kinds.RUN_KINDS) and (
            isinstance(spec, ServingStackRevision) or contestant_digest(run) in named
        ):
            by_group.setdefault(standing_of(run).group, set()).add(number)
    matches = itertools.chain(
        (Match(Ranking(view, group)) for group in groups),
        (Match(Ranking(view, g), n.__contains__, n) for g, n in sorted(by_group.items())),
    )
    runs = list(itertools.islice((row for m in matches for row in rows_of(m)), _MOST_ROWS + 1))
    records: list[Record] = []
    if is_project:
        for group, numbers in sorted(by_group.items()):
            ranking = Ranking(view, group)
            top = next(ranking.tiers(), None)
            # A history reads the whole group, so it is built only where one of these runs leads.
            if top and any(member.ident in numbers for member in top.members):
                current = history_of(view, ranking)[-1:]
                records += (each for each in current if _is_among(view, each, numbers))
    return {
        "groups": tuple(Match(Ranking(view, group)).summary(view) for group in groups[:_MOST_ROWS]),
        "runs": tuple(runs[:_MOST_ROWS]),
        "implementations": tuple(
            Subject(digest=format_digest(each.manifest.digest), name=each.label.title)
            for each in (members if is_project else ())
        ),
        "records": tuple(records),
        "truncated": max(len(groups), len(runs)) > _MOST_ROWS,
    }


def _is_among(view: Snapshot, record: Record, numbers: set[int]) -> bool:
    held = view.find(record.digest)
    return bool(held and held.number in numbers)


def _implementations_of(view: Snapshot, project: StoredManifest) -> Iterator[StoredManifest]:
    """Yield the manifests whose label names this project by digest, or without one by slug."""
    digest = format_digest(project.manifest.digest)
    slugs = {project.label.slug or project.label.metadata.name, project.label.metadata.name}
    numbers = {n for slug in slugs for n in with_value(view.tables, "project", slug.lower())}
    for each in sorted(view.held_among(numbers), key=lambda held: held.manifest.digest):
        named = each.label.project
        if named and (named.digest == digest if named.digest else named.slug in slugs):
            yield each
