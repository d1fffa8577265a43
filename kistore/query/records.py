"""Lists a group's records: each run that beat all before it, and those that corrections voided."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..canonical import format_digest, plain_number
from ..errors import RefError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import instant_order
from ..policy.corrections import corrections_of
from ..policy.explanations import StatementExplainer
from ..policy.groups import primary_measurement, standing_of
from ..policy.statistics import ratio
from ..results import Record, VoidedRecord
from ..storage.folder import Folder
from ..storage.manifests import read_manifest
from ..storage.standings import contenders
from . import refs
from .filters import parse_query
from .implementations import contestant_name
from .listings import select_groups
from .ranking import Ranking
from .search import Match, matching
from .snapshot import Snapshot, snapshot


class _Attempt(NamedTuple):
    """A run that could have set a record.

    Attempts sort by time. At equal times the better value comes first, and then the lower digest.
    """

    when: tuple[str, str]
    cost: float
    digest: bytes
    number: int
    run: BenchmarkRun

    @property
    def value(self) -> float:
        primary = primary_measurement(self.run)
        assert primary is not None
        return plain_number(primary.value)


def list_records(folder: Folder, ref: str, history: bool | None) -> Iterator[Record]:
    """Return the records of the group that `ref` names, or of those that it selects as a query.

    With `history` None, a named group gives all its records and a query only the current ones.
    """
    with snapshot(folder) as view, suppress(RefError):
        records = history_of(view, Ranking(view, refs.resolve_group(view, ref)))
        return iter(records[-1:] if history is False else records)
    if ref:
        # This raises at once, with an explanation, if the query selects nothing.
        with snapshot(folder) as view:
            next(select_groups(view, ref))

    def rows(view: Snapshot, match: Match) -> Iterator[Record]:
        records = history_of(view, match.ranking)
        for record in records if history else records[-1:]:
            held = view.find(record.digest)
            if held and (match.keep is None or match.keep(held.number)):
                yield record

    return matching(folder, parse_query(ref), rows)


def history_of(view: Snapshot, ranking: Ranking) -> list[Record]:
    """Return a group's records, oldest first. A serving group has none.

    It reads every eligible run of the group.
    """
    if not isinstance(ranking.sample, BenchmarkRun):
        return []
    removed = set(ranking.removed)
    attempts = sorted(_attempts(view, ranking))
    # Each record, and whether it would be one even if no run had been removed.
    record_runs: list[tuple[_Attempt, bool]] = []
    # The removed runs that would have been records, by the position of the record shown with them.
    voided: dict[int, list[_Attempt]] = {}
    best_of_all = None
    for each in attempts:
        would_lead = best_of_all is None or each.cost < best_of_all
        if would_lead:
            best_of_all = each.cost
        if each.number in removed:
            if would_lead:
                voided.setdefault(max(len(record_runs) - 1, 0), []).append(each)
        elif not record_runs or each.cost < record_runs[-1][0].cost:
            record_runs.append((each, would_lead))
    costs = sorted(each.cost for each in attempts if each.number not in removed)
    summary = ranking.summary()
    records = []
    for place, (each, on_its_own) in enumerate(record_runs):
        previous = record_runs[place - 1][0] if place else None
        current = place == len(record_runs) - 1
        records.append(
            Record(
                group=summary.group,
                comparison_key=summary.comparison_key,
                operation=summary.operation,
                workload=summary.workload,
                hardware=summary.hardware,
                digest=format_digest(each.digest),
                implementation=contestant_name(view, view.held(each.number)),
                value=each.value,
                unit=summary.unit or "",
                observed_at=each.run.observed_at,
                current=current,
                previous=format_digest(previous.digest) if previous else None,
                margin=_gain(each.cost, previous.cost) if previous else None,
                within_noise=bool(previous and _overlap(each.run, previous.run)),
                lead=_gain(*costs[:2]) if current and len(costs) > 1 else None,
                shared=current and len(next(ranking.tiers()).members) > 1,
                cause="new_run" if on_its_own else "correction",
                voided=tuple(_voided(view, attempt) for attempt in voided.get(place, ())),
            )
        )
    return records


def _attempts(view: Snapshot, ranking: Ranking) -> Iterator[_Attempt]:
    """Yield the runs of a group that are eligible in themselves, removed ones included."""
    for row in contenders(view.tables, ranking.group):
        manifest = read_manifest(view.tables, row.ident)
        run = manifest.spec
        if isinstance(run, BenchmarkRun) and (costs := standing_of(run).costs):
            yield _Attempt(
                instant_order(run.observed_at), costs[0], manifest.digest, row.ident, run
            )


def _gain(better: float, worse: float) -> float | None:
    """Return how much better one cost is than another, as a share of the worse."""
    return 0 if better == worse else ratio(worse - better, abs(worse))


def _overlap(one: BenchmarkRun, other: BenchmarkRun) -> bool:
    """Whether both runs have intervals that count for ties, and those overlap."""
    ours, theirs = standing_of(one).interval, standing_of(other).interval
    return bool(ours and theirs and ours[0] <= theirs[1] and theirs[0] <= ours[1])


def _voided(view: Snapshot, attempt: _Attempt) -> VoidedRecord:
    return VoidedRecord(
        digest=format_digest(attempt.digest),
        implementation=contestant_name(view, view.held(attempt.number)),
        value=attempt.value,
        observed_at=attempt.run.observed_at,
        correction=StatementExplainer(view).explain(corrections_of(view, attempt.digest)[0]),
    )
