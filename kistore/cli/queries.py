"""The commands that list what matches a query: `runs`, `groups`, `search` and `records`."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import click

from ..query.listings import GroupOrder
from ..query.tables import TableFacts
from ..results import Group, NearMatch
from ..store import Store, table_facts
from ..wording import (
    counted,
    short,
)
from .arguments import default_limit, limit_option, query_of
from .command import Invocation
from .query_command import query_command
from .tables import out_groups, out_records, out_runs
from .terminal import out, out_json, out_json_array, say

T = TypeVar("T")

_ROWS_AT_A_GLANCE = 5

_order_option = click.option(
    "--order",
    type=click.Choice(["natural", "id"]),
    help="The order of the groups. Default: natural, but id for --json.",
)


def _order(call: Invocation, given: GroupOrder | None) -> GroupOrder:
    return given or ("id" if call.json else "natural")


@query_command
@_order_option
@limit_option
def runs_command(
    call: Invocation, query: tuple[str, ...], order: GroupOrder | None, limit: int | None
) -> None:
    """List runs, with their values and ranks.

    They are listed group by group, and best first in each.
    """
    store, text = call.store(), query_of(query)
    facts = table_facts(store)
    _out_listing(
        call,
        limit,
        lambda count: store.runs(text, limit=count, order=_order(call, order)),
        lambda rows: out_runs(rows, facts),
        _why_empty(store, text),
        _Count("run", lambda: facts.count_runs(text)),
    )


@query_command
@_order_option
@limit_option
def groups_command(
    call: Invocation, query: tuple[str, ...], order: GroupOrder | None, limit: int | None
) -> None:
    """List the groups of comparable runs, each with its leader.

    The runs of a group share one workload, protocol, environment and metric.
    """
    store, text = call.store(), query_of(query)
    facts = table_facts(store)

    def fetch(count: int | None) -> Iterable[Group]:
        if call.json:
            return store.groups(text, limit=count, order=_order(call, order))
        # A limit keeps the library from reading far ahead. At most every other group is folded.
        groups = store.groups(text, limit=count and 2 * count, order=_order(call, order))
        return itertools.islice(_without_folded(groups), count)

    total = _Count("group", lambda: facts.count_groups(text))
    _out_listing(call, limit, fetch, out_groups, _why_empty(store, text), total)
    if not call.json:
        _hint_at_wider(facts, text)


@query_command
@_order_option
@limit_option
def search_command(
    call: Invocation, query: tuple[str, ...], order: GroupOrder | None, limit: int | None
) -> None:
    """Find groups of runs by any name, GPU, dtype and more.

    Groups that nearly match are listed separately, with what differs.
    """
    store, text = call.store(), query_of(query)
    if call.json:
        out_json(store.search(text, limit=limit, order=_order(call, order)))
        return
    facts, cap = table_facts(store), default_limit(call, limit)
    most = cap or limit
    found = store.search(text, limit=most and 2 * most + 1, order=_order(call, order))
    groups = list(_without_folded(found.groups))
    if shown := out_groups(groups[:most]):
        if limit is None:
            total = _Count("group", lambda: facts.count_groups(text))
            _say_count(shown, total, has_more=shown < len(groups))
        _hint_at_wider(facts, text)
    if found.explanation:
        say("note", found.explanation)
    _out_near_matches(found.near)


def _without_folded(groups: Iterable[Group]) -> Iterator[Group]:
    """Yield the groups, but not one of failures that is counted with an earlier one."""
    seen = set()
    for group in groups:
        seen.add(group.group)
        if group.shown_with not in seen or group.match:
            yield group


def _hint_at_wider(facts: TableFacts, query: str) -> None:
    if wider := facts.wider_query(query):
        say("hint", f"the words were found in operations' names; `{wider}` finds more in others")


@query_command
@click.option("--history/--current", default=None, help="Default: history only for one group.")
@_order_option
@limit_option
def records_command(
    call: Invocation,
    query: tuple[str, ...],
    history: bool | None,
    order: GroupOrder | None,
    limit: int | None,
) -> None:
    """List the runs that set a record in their group.

    For one group, list its whole history. For a QUERY, list the current record of every group that
    matches.
    """
    store = call.store()
    records = store.records(query_of(query), history=history, order=_order(call, order))
    _out_listing(
        call,
        limit,
        lambda _: records,
        lambda rows: out_records(rows, table_facts(store)),
        lambda: "no records",
        _Count("record"),
    )


class _Count(NamedTuple):
    """What a listing has rows of, and a function that counts them all unless that is too costly."""

    noun: str
    total: Callable[[], int | None] = lambda: None


def _out_listing(
    call: Invocation,
    limit: int | None,
    fetch: Callable[[int | None], Iterable[T]],
    out_rows: Callable[[Iterable[T]], int],
    if_empty: Callable[[], str],
    count: _Count,
) -> None:
    """Print the rows that `fetch(limit)` returns, and say how many there are."""
    most = default_limit(call, limit) or limit
    rows = iter(fetch(most and most + 1 if limit is None else limit))
    first = itertools.islice(rows, most and min(most, sys.maxsize))
    shown = out_json_array(first) if call.json else out_rows(first)
    if not shown and limit != 0:
        say("note", if_empty())
    elif shown and not call.json and limit is None:
        _say_count(shown, count, has_more=next(rows, None) is not None)


def _say_count(shown: int, count: _Count, *, has_more: bool) -> None:
    if has_more:
        total = count.total()
        of = f" of {counted(total, count.noun)}" if total else ""
        say("hint", f"these are the first {shown:,}{of}; --limit N or a pipe gives more")
    elif shown > _ROWS_AT_A_GLANCE:
        say("note", counted(shown, count.noun))


def _why_empty(store: Store, query: str) -> Callable[[], str]:
    """Return a function that explains why the query matches nothing."""

    def explain() -> str:
        found = store.search(query, limit=0)
        explanation = found.explanation or "none"
        return f"{explanation}; `kistore search` has near matches" if found.near else explanation

    return explain


def _out_near_matches(rows: Sequence[NearMatch]) -> None:
    if rows:
        out()
        out("Near matches, which are not what you asked for:", bold=True)
    for group, differences in ((each.group, each.differences) for each in rows):
        out(f"  {short(group.group)}  {group.title}")
        for each in differences:
            out(f"{'':16}{each.field}: asked for {each.requested}, has {each.observed or 'none'}")
