"""Lists a group's records: each run that beat all before it, and those that corrections voided."""

import bisect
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
from ..storage.logs import read_entry
from ..storage.manifests import HOLDING_KEY, read_manifest
from ..storage.standings import contenders
from ..storage.tables import NUMBER
from ..tlog.entry import parse_entry
from . import refs
from .filters import parse_query
from .implementations import contestant_name
from .listings import select_groups
from .matches import Match, matching
from .ranking import Ranking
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


def list_records(folder: Folder, ref: str, history: bool | None, natural: bool) -> Iterator[Record]:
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

    return matching(folder, parse_query(ref), rows, natural=natural)


def history_of(view: Snapshot, ranking: Ranking) -> list[Record]:
    """Return a group's records, oldest first. A serving group has none.

    It reads every eligible run of the group.
    """
    if not isinstance(ranking.sample, BenchmarkRun):
        return []
    removed = ranking.removed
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
    live = [each for each in attempts if each.number not in removed]
    costs = sorted(each.cost for each in live)
    logged_at = {each.number: _first_logged(view, each.number) for each in live}
    displaced = _displaced(live, logged_at)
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
                shared=current and summary.leaders > 1,
                cause="new_run" if on_its_own else "correction",
                voided=tuple(_voided(view, attempt) for attempt in voided.get(place, ())),
                logged_at=logged_at[each.number],
                displaced=tuple(
                    format_digest(run.digest) for run in displaced.get(each.number, ())
                ),
            )
        )
    return records


def _attempts(view: Snapshot, ranking: Ranking) -> Iterator[_Attempt]:
    """Yield the runs of a group that are eligible in themselves, except reruns set apart."""
    for row in contenders(view.tables, ranking.group, view.covers):
        if row.ident in ranking.reruns:
            continue
        manifest = read_manifest(view.tables, row.ident)
        run = manifest.spec
        if isinstance(run, BenchmarkRun) and (costs := standing_of(run).costs):
            yield _Attempt(
                instant_order(run.observed_at), costs[0], manifest.digest, row.ident, run
            )


def _first_logged(view: Snapshot, number: int) -> str:
    """Return the time of a run's earliest entry, by the clock of the log that has it."""
    rows = view.tables.holdings.scan(NUMBER.pack(number))
    places = (HOLDING_KEY.unpack(key)[1:] for key, _ in rows)
    sizes = view.counted_sizes
    entries = (
        parse_entry(read_entry(view.tables, view.logs[log], index))
        for log, index in places
        if sizes is None or index < sizes[log]
    )
    return min((each.at for each in entries if each), key=instant_order)


def _displaced(attempts: list[_Attempt], logged_at: dict[int, str]) -> dict[int, list[_Attempt]]:
    """Return, by a run's number, the records that it undid by being logged late.

    The time of observation is only a claim, so a run can be dated back to take a record from those
    who were first. This replays the runs in the order in which they were logged.
    """
    records: list[_Attempt] = []
    found = {}
    # The sort is stable, so runs that were logged together come in order and displace nothing.
    for each in sorted(attempts, key=lambda each: instant_order(logged_at[each.number])):
        start = end = bisect.bisect(records, each)
        if start and records[start - 1].cost <= each.cost:
            continue
        while end < len(records) and records[end].cost >= each.cost:
            end += 1
        found[each.number], records[start:end] = records[start:end], [each]
    return found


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
