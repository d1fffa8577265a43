"""The JSON file that a static site's search script reads."""

import itertools
from collections.abc import Iterable, Mapping

import msgspec

from ..canonical import DIGEST_PREFIX
from ..policy.facets import DTYPE_ALIASES, GROUP_FACETS, is_permissive, license_ids
from ..policy.levels import LEVELS
from ..query import filters, readings
from ..query.filters import NAME_FACETS, Filter
from ..query.matcher import FilterMatcher
from ..query.matches import Match
from ..query.order import in_natural_order
from ..query.ranking import Ranking
from ..query.snapshot import Snapshot, StoredManifest
from ..results import Run
from ..wording import best_of, leader_note, match_of, safe, shape_of
from . import paths
from .lists import listed
from .responses import Response, document
from .visits import Visit

PATH = "search/groups.json"

_OF_GROUPS = (*GROUP_FACETS, *NAME_FACETS, "group", "heading")
_OF_RUNS = (
    *("impl", "revision", "project", "language", "license", "source", "installable", "status"),
    *("day", "label", "config", "scenario", "trust", "correction", "log", *NAME_FACETS),
)
# Digests do not compress, and this many digits are enough to find one.
_DIGITS = 16


class _Index(msgspec.Struct):
    groups: list[msgspec.Raw]


class _Entry(msgspec.Struct):
    id: str


def search_index(visit: Visit, unchanged: Mapping[str, msgspec.Raw] | None = None) -> Response:
    """Serve the query grammar, and each group with its table row, its facets and its runs.

    `unchanged` has entries of an earlier index, by group id, which are used as they are.
    """
    view, known = visit.view, unchanged or {}
    matcher = FilterMatcher(view)
    groups = [known.get(g.hex()) or _entry(view, matcher, g) for g in in_natural_order(view)]
    return document(_grammar() | {"groups": groups})


def entries_in(index: bytes) -> dict[str, msgspec.Raw]:
    """Return the entries of an index, by group id."""
    groups = msgspec.json.decode(index, type=_Index).groups
    return {msgspec.json.decode(each, type=_Entry).id: each for each in groups}


def _grammar() -> dict[str, object]:
    """Return the tables and patterns of query/filters.py, so that the script has no copies."""
    bare = {"gpu": filters.BARE_GPU, "dtype": filters.BARE_DTYPE, "arch": filters.BARE_ARCH}
    patterns = {"negation": filters.NEGATION, "number": filters.NUMBER, "shape": filters.SHAPE}
    patterns |= {"punctuation": readings.PUNCTUATION, "setting": readings.SETTING}
    return {
        "filters": dict.fromkeys(filters.FILTERS, True),
        "synonyms": filters.SYNONYMS,
        "bare": {name: each.pattern for name, each in bare.items()},
        "dtypes": DTYPE_ALIASES,
        "patterns": {name: each.pattern for name, each in patterns.items()},
        "remark": readings.REMARK.pattern,
        "statuses": filters.STATUSES,
        "levels": LEVELS,
        "shared": [facet for facet in _OF_GROUPS if facet not in NAME_FACETS],
        "limits": {"characters": filters.LONGEST_QUERY, "words": filters.MOST_WORDS},
        "digits": {"fewest": filters.SHORTEST_ID, "kept": _DIGITS},
    }


def _entry(view: Snapshot, matcher: FilterMatcher, ident: bytes) -> dict[str, object]:
    ranking = Ranking(view, ident)
    group, title, operation = listed(view, Match(ranking))
    # Each cell is a text and a link, in the order of the columns of `groups` in parts.html.
    cells = (
        (title.operation, operation and paths.operation(operation.digest)),
        (shape_of(title.operation, title.workload) or str(title), paths.group(group.group)),
        (title.hardware, None),
        (f"{group.runs:,}", None),
        (best_of(group), None),
        (group.leader_name, group.leader and paths.run(group.leader)),
    )
    rows = itertools.chain(ranking.ranked(by_value=True), ranking.unranked())
    runs = [_run(matcher, held, row) for row in rows if (held := view.find(row.digest))]
    sample = view.held(next(view.members(ident)))
    return {
        "id": ident.hex(),
        "cells": [(safe(text or ""), link) for text, link in cells],
        "details": safe(" · ".join(title.details)) if title.operation or title.workload else "",
        "note": safe(leader_note(group)),
        "shownWith": group.shown_with and group.shown_with.removeprefix(DIGEST_PREFIX),
        "facets": _facets(matcher, sample, _OF_GROUPS, of_group=True),
        "runs": runs,
    }


def _run(matcher: FilterMatcher, held: StoredManifest, row: Run) -> dict[str, object]:
    found = _facets(matcher, held, _OF_RUNS, of_group=False)
    facets = {facet: values for facet, values in found.items() if values}
    if terms := facets.get("license"):
        facets["license"] = [ident for each in terms for ident in license_ids(each)]
        facets["permissive"] = ["true" for each in terms if is_permissive(each)]
    return {"cell": (safe(match_of(row)), paths.run(row.digest)), "facets": facets}


def _facets(
    matcher: FilterMatcher, held: StoredManifest, facets: Iterable[str], *, of_group: bool
) -> dict[str, list[str]]:
    found = {}
    for facet in facets:
        values = matcher.values(Filter("", facet, "", bool, of_group=of_group), held)
        if facet == "id":
            values = (value[:_DIGITS] if len(value) == 64 else value for value in values)
        found[facet] = sorted(set(values))
    return found
