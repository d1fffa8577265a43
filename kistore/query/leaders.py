"""Answers `rank` and `best`: chooses the groups, and puts failures with them."""

import itertools
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..canonical import format_digest
from ..errors import InputError, RefError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.software import Task
from ..policy.groups import WRONG
from ..policy.trust import MAINTAINER, RUNNER
from ..results import Run
from ..storage.logs import own_log
from .context import linked, spec_of
from .matches import Match
from .repeats import failures_of
from .snapshot import Snapshot

_LISTED = 10
# One workload has far fewer groups, so this many matches are certainly too many.
_MOST_GROUPS = 1000


def without_folded(matches: Iterable[Match]) -> list[Match]:
    """Return the matches, except groups of failures that are shown with another match."""
    found = list(matches)
    shown = {match.ranking.failure_group for match in found}
    return [match for match in found if match.ranking.group not in shown]


def ranked_rows(
    matches: Iterable[Match], limit: int | None, *, by_value: bool, unranked: bool, failures: bool
) -> list[Run]:
    """Return the first `limit` rows of each group, as `Store.rank` describes them."""

    def rows_of(match: Match) -> Iterator[Run]:
        ranking, most = match.ranking, len(match.numbers) if match.numbers else None
        yield from ranking.ranked(match.keep, most, by_value=by_value)
        if unranked or failures:
            yield from ranking.unranked(match.keep)
        if failures:
            group = format_digest(ranking.group)
            yield from (replace(row, group=group) for row in ranking.failures(match.keep))

    chosen = without_folded(matches) if failures else matches
    return [row for match in chosen for row in itertools.islice(rows_of(match), limit)]


def best_run(view: Snapshot, ref: str, matches: Iterable[Match]) -> Run | None:
    """Return the best run of the one group that a reference means, or None if none ranks.

    It raises if the matches are of several workloads, or if several of them have runs that rank.
    """
    found = list(itertools.islice((m for m in matches if _is_meant(view, ref, m)), _MOST_GROUPS))
    if not found:
        raise RefError(f"no task is named {quoted(ref)}", hint="`best` takes a task's whole name")
    ranked = [match for match in found if match.ranking.counts.eligible]
    if len(ranked) > 1 or len({match.ranking.sample.workload_digest for match in found}) > 1:
        names = ((format_digest(m.ranking.group), m.ranking.setting) for m in found[:_LISTED])
        raise RefError(
            f"{quoted(ref)} matches several groups, whose runs cannot be compared",
            hint="add a filter, or pass the `group` of one of their runs",
            candidates=[f"{group}  {each.workload} · {each.hardware}" for group, each in names],
        )
    return _best_of(view, ranked[0]) if ranked else None


def _is_meant(view: Snapshot, ref: str, match: Match) -> bool:
    """Whether a query means this match. It does not if it has only a part of the task's name.

    A search for `gelu` also finds `gelu_bwd`, whose kernel a harness must not check out for it.
    """
    task = spec_of(linked(view, match.ranking.sample, "workload"))
    if not isinstance(task, Task):
        return True
    name, text = (re.sub("[-_]", " ", each.lower()) for each in (task.name, ref))
    words = (re.sub("[-_]", " ", word) for word in ref.lower().replace('"', "").split())
    return name in text or not any(word in name for word in words)


def _best_of(view: Snapshot, match: Match) -> Run | None:
    ranking = match.ranking

    def keep(number: int) -> bool:
        if match.keep and not match.keep(number):
            return False
        return not (ranking.has_failures and _gave_wrong_output(view, number))

    found = next(ranking.ranked(keep, by_value=True), None)
    if found and found.rank is None:
        raise InputError("this group has several objectives", hint="use `serving` with one")
    return found


def _gave_wrong_output(view: Snapshot, number: int) -> bool:
    """Whether a trusted log has an incorrect run of this run's code.

    Those are the run's own logs, the store's, and runners and maintainers. Any other could knock
    out a rival by a false report.
    """
    digest, run = view.run(number)
    if not isinstance(run, BenchmarkRun):
        return False
    policy = view.policy
    judges = (key for role in (RUNNER, MAINTAINER) for key in policy.keys_with_role(role))
    trusted = policy.with_chains_of((*view.holders(digest), own_log(view.tables).key, *judges))
    holders = (key for each in failures_of(view, run, WRONG) for key in view.holders(each))
    return any(key in trusted for key in holders)
