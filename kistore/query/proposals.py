"""Asks the indexes which groups and runs may pass some filters."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..canonical import format_digest
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS
from ..manifests.serving import ServingConfiguration
from ..policy.groups import standing_of
from ..policy.levels import REPLICATED, VERIFIED
from ..policy.statements import Rerun
from ..storage import manifests
from ..storage.logs import LOG_ID
from ..storage.manifests import read_manifest
from ..storage.objects import find_object
from ..storage.statements import subjects_of
from ..tlog.entry import parse_entry
from .filters import Filter
from .memo import remembered
from .readings import numbers_with_id
from .refs import groups_by_prefix
from .snapshot import Snapshot
from .terms import terms_for

# A group's id, a run's number, or None for a step that found neither.
Proposal = bytes | int | None
# The groups that may match, each with the numbers of its runs that may, or None for all of them.
Proposed = dict[bytes, set[int] | None]

# A query that needs more index steps than this is not selective. Reading all groups in order is
# then better, since that at least streams.
_MOST_STEPS = 100_000

_MOST_WORDS_KEPT = 5000


def propose(view: Snapshot, filters: Sequence[Filter]) -> Proposed | None:
    """Return the candidates that the indexes propose, or None if every group must be tried."""
    return next((each for each in race(view, filters) if each is not None), None)


def race(view: Snapshot, filters: Sequence[Filter]) -> Iterator[Proposed | None]:
    """Read the filters' indexes in turns, and yield the proposals of the first one to end.

    Until then it yields None after each round, and it gives up after `_MOST_STEPS` rounds. So the
    cost follows the most selective filter, and no statistics are needed.
    """
    racers = [(found, set[Proposal]()) for each in filters if (found := _proposals(view, each))]
    if not racers:
        return
    for _ in range(_MOST_STEPS):
        for proposals, seen in racers:
            try:
                seen.add(next(proposals))
            except StopIteration:
                yield _by_group(view, seen)
                return
        yield None


def _by_group(view: Snapshot, proposals: set[Proposal]) -> Proposed:
    """Sort proposed runs into their groups. A group that was proposed itself maps to None."""
    runs: dict[bytes, set[int]] = {}
    for each in proposals:
        if isinstance(each, int) and view.is_manifest(each):
            spec = read_manifest(view.tables, each).spec
            if isinstance(spec, RUN_KINDS):
                runs.setdefault(standing_of(spec).group, set()).add(each)
    return {**runs, **{each: None for each in proposals if isinstance(each, bytes)}}


def _proposals(view: Snapshot, wanted: Filter) -> Iterator[Proposal] | None:
    """Return the candidates that the indexes give for a filter, or None if none helps.

    There is no index for what most runs have, or for what a run lacks.
    """
    if wanted.negated:
        return None
    # One lookup serves a name both as a group's and as a run's.
    tests = {(each.facet.replace("heading", "name"), each.matches): each for each in wanted.tests}
    found = [_lookup(view, each) for each in tests.values()]
    return None if None in found else itertools.chain.from_iterable(filter(None, found))


def _lookup(view: Snapshot, wanted: Filter) -> Iterator[Proposal] | None:
    """Return the candidates for a filter's own facet, without those for its alternatives."""
    tables = terms_for(view, wanted.facet)
    found: Iterator[int | None]
    match wanted.facet:
        case "correction":
            return (int.from_bytes(key[32:]) for key, _ in tables.corrected.scan())
        case "trust" if wanted.wanted in (VERIFIED, REPLICATED):
            return (find_object(tables, run) for run in subjects_of(tables, Rerun))
        case "trust":
            return None
        case "log":
            logs = [n for n, log in view.logs.items() if wanted.matches(log.key.name.lower())]
            entries = (parse_entry(e) for n in logs for _, e in tables.entries.scan(LOG_ID.pack(n)))
            return (find_object(tables, entry.subject) if entry else None for entry in entries)
        case "group":
            return groups_by_prefix(view, wanted.wanted)
        case "alias" | "id":
            found = numbers_with_id(view, wanted)
        case facet if wanted.only:
            found = (n for value in wanted.only for n in manifests.with_value(tables, facet, value))
        case "word" if (listed := _operation_words(view)) is not None:
            words = filter(wanted.matches, listed.whole)
            numbers = (n for word in words for n in manifests.with_value(tables, "word", word))
            found = itertools.chain(numbers, listed.cut)
        case "name" | "heading":
            found = _with_rarest_token(view, wanted)
        case facet:
            found = manifests.with_values(tables, facet, wanted.matches, wanted.prefix)
    if wanted.facet == "arch":
        # The name of such an environment's GPU may give its architecture.
        found = itertools.chain(found, manifests.with_value(tables, "arch", "unknown"))
    if wanted.facet in ("day", "status", "label"):
        return found
    return (each for number in found for each in users_of(view, number))


class _Words(NamedTuple):
    """The values of the facet `word`, and the numbers of the manifests whose value is `cut`."""

    whole: list[str]
    cut: list[int]


def _operation_words(view: Snapshot) -> _Words | None:
    """Return the names of all operations, or None if there are many.

    Each word of each reading is looked for in all of them, so they are read only once.
    """

    def read() -> _Words | None:
        whole: list[str] = []
        lookup = manifests.with_values(view.tables, "word", whole.append)
        steps = list(itertools.islice(lookup, _MOST_WORDS_KEPT))
        cut = [number for number in steps if number is not None]
        return _Words(whole, cut) if len(steps) < _MOST_WORDS_KEPT else None

    return remembered(view, "words", None, read)


def _with_rarest_token(view: Snapshot, wanted: Filter) -> Iterator[int | None]:
    """Yield the manifests whose names have the rarest of a filter's tokens, and None for a step."""
    terms = terms_for(view, "token")
    lookups: list[Iterator[int | None]]
    lookups = [manifests.with_value(terms, "token", token) for token in wanted.tokens]
    if wanted.prefix:
        lookups.append(manifests.with_values(terms, "token", bool, wanted.prefix))
    racers = [(lookup, set[int | None]()) for lookup in lookups]
    while racers[1:]:
        for lookup, seen in racers:
            try:
                seen.add(next(lookup))
            except StopIteration:
                yield from seen
                return
        yield None
    yield from lookups[0]


def users_of(view: Snapshot, number: int | None) -> Iterator[Proposal]:
    """Yield the ids of the groups, and the numbers of the runs, that lead to a manifest.

    It also yields None for each manifest that it visits, so that a caller can count the work done.
    """
    yield None
    if number is None or (view.covers and not view.covers(number)):
        return
    manifest = read_manifest(view.tables, number)
    if isinstance(manifest.spec, RUN_KINDS):
        yield number
        return
    yield from view.groups_naming(manifest.digest)
    referrers = manifests.referrers(view.tables, format_digest(manifest.digest))
    if isinstance(manifest.spec, (*IMPLEMENTATION_KINDS, ServingConfiguration)):
        yield from view.counted(referrers)
        return
    for referrer in referrers:
        # A run's operation is its workload's, whatever its implementation says.
        is_implementation = isinstance(
            read_manifest(view.tables, referrer).spec, IMPLEMENTATION_KINDS
        )
        yield from users_of(view, None if is_implementation else referrer)
