"""The commands that search and rank."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

import click

from ..results import Run
from ..store import Store
from . import views
from .app import Invocation, command
from .arguments import default_limit, limit_option, query_of
from .terminal import out, out_json, out_json_array, say

T = TypeVar("T")

_GROUPS_ON_A_TERMINAL = 10

QUERY_HELP = """\b
A QUERY has words, which match an operation's names, and filters:
  op: family: model: gpu: arch: dtype: shape:[2048,4096] layout: framework: cuda:
  AXIS=VALUE impl: revision: project: language: license: source: installable:
  status: trust: since: until: log: label:KEY=VALUE"""


def _query_command(function: Callable[..., int | None]) -> click.Command:
    made = command(click.argument("query", nargs=-1)(function))
    made.epilog = QUERY_HELP
    return made


def _listing(
    call: Invocation,
    limit: int | None,
    ask: Callable[[int | None], Iterable[T]],
    view: Callable[[Iterable[T]], int],
    if_empty: Callable[[], str],
) -> None:
    cap = default_limit(call, limit)
    rows = iter(ask(cap + 1 if cap else limit))
    shown = itertools.islice(rows, cap)
    if not (out_json_array(shown) if call.json else view(shown)) and limit != 0:
        say("note", if_empty())
    elif next(rows, None) is not None:
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")


def _why_empty(store: Store, query: str) -> Callable[[], str]:
    def explain() -> str:
        found = store.search(query, limit=0)
        return (found.explanation or "none") + "; `kistore search` has near matches" * bool(
            found.near
        )

    return explain


@_query_command
@limit_option
def runs_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """List runs, group by group."""
    store, text = call.store(), query_of(query)
    _listing(call, limit, lambda n: store.runs(text, limit=n), views.runs, _why_empty(store, text))


@_query_command
@limit_option
def groups_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """List comparison groups, each with its leader."""
    store, text = call.store(), query_of(query)
    _listing(
        call, limit, lambda n: store.groups(text, limit=n), views.groups, _why_empty(store, text)
    )


@_query_command
@limit_option
def search_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """List the groups that match, and apart from them those that nearly do."""
    cap = default_limit(call, limit)
    found = call.store().search(query_of(query), limit=cap or limit)
    if call.json:
        return out_json(found)
    if views.groups(found.groups) == cap:
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")
    if found.explanation:
        say("note", found.explanation)
    return views.near_matches(found.near)


def _apart(call: Invocation, rows: list[T], view: Callable[[list[T]], object], cut: bool) -> None:
    """Each group under its own heading, since nothing compares across them."""
    if call.json:
        out_json_array(rows)
        return
    groups = [list(each) for _, each in itertools.groupby(rows, operator.attrgetter("group"))]
    for number, group in enumerate(groups[: _GROUPS_ON_A_TERMINAL if cut else None]):
        if number:
            out()
        view(group)
    if cut and len(groups) > _GROUPS_ON_A_TERMINAL:
        more = len(groups) - _GROUPS_ON_A_TERMINAL
        say("hint", f"{more:,} more groups match; add a filter, or see `kistore groups`")


@_query_command
@click.option("--unranked", is_flag=True, help="Also list the runs that cannot rank, and why.")
@click.option(
    "--by",
    type=click.Choice(["run", "implementation"]),
    default="run",
    help="With `implementation`, one row for each: the median of its repeats.",
)
@click.option("--all-shapes", is_flag=True, help="Geometric mean over an operation's workloads.")
@click.option("--baseline", metavar="NAME", help="The implementation that --all-shapes divides by.")
@click.option("--seal", metavar="SEAL", help="As of a seal: its digest, its log, or `latest`.")
@limit_option
def rank_command(
    call: Invocation,
    query: tuple[str, ...],
    unranked: bool,
    by: str,
    all_shapes: bool,
    baseline: str | None,
    seal: str | None,
    limit: int | None,
) -> None:
    """Rank a group, best first: by its id, its comparison key, any run in it, or a QUERY.

    Groups that match are ranked apart, and --limit is for each.
    """
    if not query or all_shapes != (baseline is not None):
        raise click.UsageError(
            "--all-shapes and --baseline go together" if query else "name a group"
        )
    if seal is not None and (all_shapes or by != "run"):
        raise click.UsageError("a seal ranks runs, so --seal excludes --by and --all-shapes")
    store, text, cap = call.store(), query_of(query), default_limit(call, limit)
    if baseline is not None:
        tables = store.rank_all_shapes(text, baseline=baseline)
        return out_json(tables) if call.json else views.overall(tables, cap or limit)
    if by == "implementation":
        found = store.rank_implementations(text, limit=cap or limit)
        return _apart(call, found, views.implementations, bool(cap))
    rows = store.rank(text, limit=cap or limit, unranked=unranked or not call.json, seal=seal)
    shown = [row for row in rows if unranked or not row.reasons]
    _apart(call, shown, views.ranking, bool(cap))
    if not shown and limit != 0:
        say("note", "no run here can rank")
    if len(shown) < len(rows):
        say("hint", "--unranked also lists the runs that cannot rank, with their reasons")
    if cap and cap in Counter(row.group for row in rows).values():
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")
    return None


@_query_command
@click.option("--history/--current", default=None, help="Default: history only for one group.")
@limit_option
def records_command(
    call: Invocation, query: tuple[str, ...], history: bool | None, limit: int | None
) -> None:
    """List a group's record history; or the current record of every group that matches QUERY."""
    records = call.store().records(query_of(query), history=history)
    _listing(
        call, limit, lambda n: itertools.islice(records, n), views.records, lambda: "no records"
    )


@_query_command
@click.option("--objective", metavar="METRIC[.STATISTIC]", help="Default: the Pareto frontier.")
@click.option("--where", metavar="CONSTRAINT", multiple=True, help="Such as 'ttft_ms.p99<=450'.")
def serving_command(
    call: Invocation, query: tuple[str, ...], objective: str | None, where: tuple[str, ...]
) -> None:
    """Rank serving runs by an objective under constraints, or show their Pareto frontier."""
    rows: list[Run] = call.store().serving(query_of(query), objective=objective, where=where)
    _apart(call, rows, views.ranking, bool(default_limit(call, None)))
    if not rows:
        say("note", "no serving run matches")
    elif where and all("METRIC_NOT_REPORTED" in (row.reasons or ()) for row in rows):
        named = {f"{m.metric}.{m.statistic}" for row in rows for m in row.objectives or ()}
        say(
            "hint",
            f"a constraint means p99 unless it says otherwise; there is {', '.join(sorted(named))}",
        )


COMMANDS = (
    runs_command,
    groups_command,
    search_command,
    rank_command,
    records_command,
    serving_command,
)
