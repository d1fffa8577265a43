"""The results that lead to a manifest that is no run."""

import itertools
from collections.abc import Iterator
from typing import Any

from ..canonical import format_digest
from ..manifests import kinds
from ..manifests.serving import ServingStackRevision
from ..manifests.software import SoftwareProject
from ..policy.groups import contestant_digest
from ..policy.standing import standing_of
from ..results import Record, Subject
from ..storage.holdings import read_manifest
from ..storage.terms import with_value
from .listings import rows_of
from .ranking import Ranking
from .records import history_of
from .search import Match, users_of
from .snapshot import Held, Snapshot

MOST_ROWS = 1000


def results_of(view: Snapshot, held: Held) -> dict[str, Any]:
    """The groups and runs that lead to a manifest; for a project, through its implementations."""
    spec, members = held.manifest.spec, [held]
    if isinstance(spec, SoftwareProject):
        members = list(implementations_of(view, held))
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
        (Match(Ranking(view, group), None, None) for group in groups),
        (Match(Ranking(view, g), n.__contains__, n) for g, n in sorted(by_group.items())),
    )
    runs = list(itertools.islice((row for m in matches for row in rows_of(m)), MOST_ROWS + 1))
    is_project, records = isinstance(spec, SoftwareProject), list[Record]()
    for group, numbers in sorted(by_group.items()) if is_project else ():
        ranking = Ranking(view, group)
        if (top := next(ranking.tiers(), None)) and any(m.ident in numbers for m in top.members):
            records += (r for r in history_of(view, ranking)[-1:] if _is_among(view, r, numbers))
    return {
        "groups": tuple(Ranking(view, group).summary() for group in groups[:MOST_ROWS]),
        "runs": tuple(runs[:MOST_ROWS]),
        "implementations": tuple(
            Subject(digest=format_digest(each.manifest.digest), name=each.label.title)
            for each in (members if is_project else ())
        ),
        "records": tuple(records),
        "truncated": max(len(groups), len(runs)) > MOST_ROWS,
    }


def _is_among(view: Snapshot, record: Record, numbers: set[int]) -> bool:
    held = view.find(record.digest)
    return bool(held and held.number in numbers)


def implementations_of(view: Snapshot, project: Held) -> Iterator[Held]:
    """Those whose label names it by digest, or else by slug."""
    digest = format_digest(project.manifest.digest)
    slugs = {project.label.slug or project.label.metadata.name, project.label.metadata.name}
    numbers = {n for slug in slugs for n in with_value(view.tables, "project", slug.lower())}
    for each in sorted(map(view.held, numbers), key=lambda held: held.manifest.digest):
        named = each.label.project
        if named and (named.digest == digest if named.digest else named.slug in slugs):
            yield each
