"""The pages that rank: an operation, a group, and a group's records."""

import itertools
from collections import Counter

from ..canonical import format_digest
from ..errors import InputError
from ..manifests.serving import ServingRun
from ..manifests.software import Task
from ..policy.groups import serving_objectives
from ..query import listings, refs
from ..query.dossier import dossier_of
from ..query.matches import Match
from ..query.memo import remembered
from ..query.ranking import Ranking
from ..query.records import history_of
from ..query.serving import list_serving
from ..query.titles import group_title
from ..results import Run
from . import browsing, lists, paths
from .matrix import matrix_of, plots_of
from .responses import Response, document, listing
from .visits import ListPage, Visit, page_of

_GROUPS_PER_PAGE, _RUNS_PER_GROUP = 20, 5
_GROUPS_IN_OVERVIEW = 250
# A history reads every run of its group. Above this many it has a page of its own.
_HISTORY_IN_PLACE = 300


def operation(visit: Visit, ref: str, number: int = 1) -> Response:
    """Render an operation's page: an overview, and the best few runs of each of its groups."""
    view, found = visit.view, _operation(visit, ref)
    ids, total = lists.groups_of(visit, found)
    wanted = max(number * _GROUPS_PER_PAGE, _GROUPS_IN_OVERVIEW if number == 1 else 0)
    first = list(itertools.islice(ids, wanted + 1))
    page = page_of(first, number, _GROUPS_PER_PAGE, total=total)

    def listed(group: bytes) -> lists.Listed:
        return remembered(view, "listed", group, lambda: lists.listed_group(view, group))

    overview = list(map(listed, first[:_GROUPS_IN_OVERVIEW])) if number == 1 else []
    groups = [
        (listed(each), *browsing.ranking_page(view, Ranking(view, each), 1, _RUNS_PER_GROUP))
        for each in page.rows
    ]
    label = found.held.label
    return visit.render(
        "operation",
        operation=found,
        description=label.metadata.description or None,
        tags=label.tags or (),
        page=page,
        groups=groups,
        matrix=matrix_of(view, overview) if overview else None,
        plots=plots_of(view, overview),
        in_overview=len(overview),
        command_words=_equivalent_command(found),
    )


def operation_json(visit: Visit, ref: str) -> Response:
    found = _operation(visit, ref)
    command, argument = _equivalent_command(found)
    if command == "groups":
        return listing(listings.list_groups(visit.view.folder, argument, None))
    return document(dossier_of(visit.view, found.held))


def group(visit: Visit, ref: str, number: int = 1) -> Response:
    """Render a group's ranking, with the history of its record if the group is small."""
    ranking = _ranking(visit, ref)
    options = _serving_options(visit, ranking)
    error = None
    try:
        page, shared = _ranking_page(visit, ranking, number)
    except InputError as refusal:
        # The page shows the error above the plain ranking.
        page, shared = browsing.ranking_page(visit.view, ranking, 1)
        options = []
        error = refusal
    in_place = number == 1 and ranking.counts.runs <= _HISTORY_IN_PLACE
    sample = ranking.sample
    return visit.render(
        "group",
        400 if error else 200,
        group=Match(ranking).summary(visit.view),
        operation=browsing.operation_of(visit.view, sample),
        title=group_title(visit.view, ranking.group),
        page=page,
        shared=shared,
        ties_off=visit.view.policy.settings.ties_off,
        records=history_of(visit.view, ranking) if in_place else None,
        objectives=serving_objectives(sample) if isinstance(sample, ServingRun) else None,
        options=options,
        error=error,
    )


def group_json(visit: Visit, ref: str) -> Response:
    ranking = _ranking(visit, ref)
    if _serving_options(visit, ranking):
        return listing(_serving_rows(visit, ranking))
    return listing(list(listings.rows_of(Match(ranking))))


def records(visit: Visit, ref: str, number: int = 1) -> Response:
    """Render the whole history of a group's record, newest first."""
    ranking = _ranking(visit, ref)
    history = history_of(visit.view, ranking)
    return visit.render(
        "records",
        group=Match(ranking).summary(visit.view),
        operation=browsing.operation_of(visit.view, ranking.sample),
        records=history,
        page=page_of(reversed(history), number, total=len(history)),
    )


def records_json(visit: Visit, ref: str) -> Response:
    return listing(history_of(visit.view, _ranking(visit, ref)))


def _ranking(visit: Visit, ref: str) -> Ranking:
    """Return the ranking of the group that `ref` names, or redirect to its permalink."""
    found = refs.resolve_group(visit.view, ref)
    visit.redirect_to_permalink(paths.group(format_digest(found)))
    return Ranking(visit.view, found)


def _operation(visit: Visit, ref: str) -> browsing.Operation:
    """Return the operation that `ref` names, or redirect to its permalink."""
    held = refs.resolve_kind(visit.view, ref, browsing.OPERATION_KINDS, "an operation")
    found = browsing.as_operation(visit.view, held)
    visit.redirect_to_permalink(paths.operation(found.digest))
    return found


def _equivalent_command(found: browsing.Operation) -> tuple[str, str]:
    """Return the command and argument that list an operation's results.

    A query cannot spell a name that has a quotation mark, so such a task gets `show` as well.
    """
    if isinstance(found.held.manifest.spec, Task) and '"' not in found.title:
        return "groups", f'op:"{found.title}"'
    return "show", found.digest


def _ranking_page(visit: Visit, ranking: Ranking, number: int) -> tuple[ListPage[Run], set[int]]:
    """Return a page of the group's runs, under the reader's options, and the shared ranks."""
    if not _serving_options(visit, ranking):
        return browsing.ranking_page(visit.view, ranking, number)
    rows = _serving_rows(visit, ranking)
    sizes = Counter(row.rank for row in rows)
    shared = {rank for rank, size in sizes.items() if rank and size > 1}
    return page_of(rows, number, total=len(rows)), shared


def _serving_options(visit: Visit, ranking: Ranking) -> list[str]:
    """Return the reader's objective and constraints, as options of `kistore serving`."""
    if not isinstance(ranking.sample, ServingRun):
        return []
    options = [f"--objective={visit.fields['objective']}"] if "objective" in visit.fields else []
    return options + [f"--where={each}" for each in _constraints(visit)]


def _constraints(visit: Visit) -> list[str]:
    return [each.strip() for each in visit.fields.get("where", "").split(",") if each.strip()]


def _serving_rows(visit: Visit, ranking: Ranking) -> list[Run]:
    ref = format_digest(ranking.group)
    objective = visit.fields.get("objective")
    return list_serving(visit.view, ref, objective, _constraints(visit))
