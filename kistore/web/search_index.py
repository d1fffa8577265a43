"""The JSON file that a static site's search script reads."""

from collections.abc import Iterator

from ..policy.facets import DTYPE_ALIASES, GROUP_FACETS
from ..query.filters import BARE_ARCH, BARE_DTYPE, BARE_GPU, FILTERS, SYNONYMS, Filter
from ..query.ranking import Ranking
from ..query.search import FilterMatcher
from ..query.snapshot import Snapshot
from ..wording import best_of, safe, workload_of
from . import paths
from .browsing import operation_of
from .responses import Response, document
from .visits import Visit


def search_index(visit: Visit) -> Response:
    """Serve the query grammar, and each group's table row with the facets that its runs share."""
    groups = list(_groups(visit.view))
    filters = {name: name in GROUP_FACETS for name in FILTERS}
    bare = {"gpu": BARE_GPU.pattern, "dtype": BARE_DTYPE.pattern, "arch": BARE_ARCH.pattern}
    grammar = {"filters": filters, "synonyms": SYNONYMS, "bare": bare, "dtypes": DTYPE_ALIASES}
    return document(grammar | {"groups": groups})


def _groups(view: Snapshot) -> Iterator[dict[str, object]]:
    matcher = FilterMatcher(view)
    filters = [Filter("", facet, "", bool) for facet in GROUP_FACETS]
    for ident in view.groups():
        ranking = Ranking(view, ident)
        sample = view.held(next(view.members(ident)))
        group = ranking.summary()
        operation = operation_of(view, ranking.sample)
        # Each cell is a text and a link, in the order of the columns of `groups` in parts.html.
        cells = (
            (group.operation, operation and paths.operation(operation.digest)),
            (workload_of(group), paths.group(group.group)),
            (group.hardware, None),
            (f"{group.runs:,}", None),
            (best_of(group), None),
            (group.leader_name, group.leader and paths.run(group.leader)),
        )
        facets = {each.facet: sorted(set(matcher.values(each, sample))) for each in filters}
        yield {"cells": [(safe(text or ""), link) for text, link in cells], "facets": facets}
