"""The commands that search and rank, and their tables."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

import click

from ..manifests.fields import format_value
from ..query.filters import parse_query
from ..results import Group, ImplementationRank, NearMatch, Overall, OverallRank, Record, Run
from ..store import Store
from ..wording import (
    best_of,
    config_text,
    counted,
    day_of,
    disagreement_of,
    interval_of,
    joined,
    metric_of,
    name_of,
    percent,
    place_of,
    record_note,
    repeats_note,
    short,
    task_of,
    value_of,
)
from .arguments import default_limit, limit_option, query_of
from .command import Invocation, command, name_argument
from .terminal import Column, out, out_json, out_json_array, out_table, say

T = TypeVar("T")

_GROUPS_ON_A_TERMINAL = 10
# A speedup that differs between shapes by more than this factor suggests a faulty measurement.
_SUSPECT_RANGE = 100

_QUERY_HELP = """\b
A QUERY has words, which match an operation's names, and filters:
  op: family: model: gpu: arch: dtype: shape:[2048,4096] layout: framework: cuda:
  AXIS=VALUE impl: revision: project: language: license: source: installable:
  status: trust: since: until: log: label:KEY=VALUE config:KEY=VALUE"""


def _query_command(function: Callable[..., int | None]) -> click.Command:
    """Make a command that takes a QUERY, and whose help explains the filters."""
    made = command(name_argument("query", nargs=-1)(function))
    made.epilog = _QUERY_HELP
    return made


@_query_command
@limit_option
def runs_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """List runs, with their values and ranks.

    They are listed group by group, and best first in each.
    """
    store, text = call.store(), query_of(query)
    _out_listing(
        call, limit, lambda n: store.runs(text, limit=n), out_runs, _why_empty(store, text)
    )


@_query_command
@limit_option
def groups_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """List the groups of comparable runs, each with its leader.

    The runs of a group share one workload, protocol, environment and metric.
    """
    store, text = call.store(), query_of(query)
    # A filter on runs may select a group of failures without the group that would show them.
    folds = not call.json and all(each.is_about_groups for each in parse_query(text))

    def fetch(count: int | None) -> Iterable[Group]:
        if not folds:
            return store.groups(text, limit=count)
        return itertools.islice((g for g in store.groups(text) if not g.shown_with), count)

    _out_listing(call, limit, fetch, out_groups, _why_empty(store, text))


@_query_command
@limit_option
def search_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """Find groups of runs by operation, GPU, dtype and more.

    Groups that nearly match are listed separately, with what differs.
    """
    cap = default_limit(call, limit)
    found = call.store().search(query_of(query), limit=cap or limit)
    if call.json:
        out_json(found)
        return
    if out_groups(found.groups) == cap:
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")
    if found.explanation:
        say("note", found.explanation)
    _out_near_matches(found.near)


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
@click.option(
    "--floor", metavar="VALUE", help="Do not believe a better value than this, as in 2us."
)
@click.option(
    "--order",
    type=click.Choice(["value", "rank"]),
    help="Within a tie, by value, or by evidence and age. Default: value, but rank for --json.",
)
@click.option("--seal", metavar="SEAL", help="As of a seal: its digest, its log, or `latest`.")
@limit_option
def rank_command(
    call: Invocation,
    query: tuple[str, ...],
    unranked: bool,
    by: str,
    all_shapes: bool,
    baseline: str | None,
    floor: str | None,
    order: Literal["value", "rank"] | None,
    seal: str | None,
    limit: int | None,
) -> None:
    """Rank comparable runs, best first.

    Name their group by its id, its comparison key, any run in it, or a QUERY. If several groups
    match, each is ranked on its own, and --limit applies to each.
    """
    if not query:
        raise click.UsageError("name a group: by its id, a run in it, or a query")
    if all_shapes != (baseline is not None):
        raise click.UsageError("--all-shapes and --baseline go together")
    if seal is not None and (all_shapes or by != "run"):
        raise click.UsageError("a seal ranks runs, so --seal excludes --by and --all-shapes")
    store, text = call.store(), query_of(query)
    cap = default_limit(call, limit)
    if baseline is not None:
        tables = store.rank_all_shapes(text, baseline=baseline, floor=floor)
        if call.json:
            out_json(tables)
        else:
            _out_overall(tables, cap or limit)
        return
    if by == "implementation":
        found = store.rank_implementations(
            text, limit=cap or limit, floor=floor, failures=not call.json
        )
        _out_by_group(call, found, _out_implementations, bool(cap))
        return
    rows = store.rank(
        text,
        limit=cap or limit,
        unranked=unranked,
        seal=seal,
        order=order or ("rank" if call.json else "value"),
        floor=floor,
        failures=not call.json,
    )
    shown = [row for row in rows if unranked or not row.reasons]
    _out_by_group(call, shown, _out_ranking, bool(cap))
    if not shown and limit != 0:
        say("note", "no run here can rank")
    if len(shown) < len(rows):
        say("hint", "--unranked also lists the runs that cannot rank, with their reasons")
    if cap and cap in Counter(row.group for row in rows).values():
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")


@_query_command
@click.option("--history/--current", default=None, help="Default: history only for one group.")
@limit_option
def records_command(
    call: Invocation, query: tuple[str, ...], history: bool | None, limit: int | None
) -> None:
    """List the runs that set a record in their group.

    For one group, list its whole history. For a QUERY, list the current record of every group that
    matches.
    """
    records = call.store().records(query_of(query), history=history)
    _out_listing(
        call, limit, lambda n: itertools.islice(records, n), out_records, lambda: "no records"
    )


@_query_command
@click.option("--objective", metavar="METRIC[.STATISTIC]", help="Default: the Pareto frontier.")
@click.option("--where", metavar="CONSTRAINT", multiple=True, help="Such as 'ttft_ms.p99<=450'.")
def serving_command(
    call: Invocation, query: tuple[str, ...], objective: str | None, where: tuple[str, ...]
) -> None:
    """Rank model-serving runs by an objective, under constraints.

    Without --objective, show their Pareto frontier.
    """
    rows: list[Run] = call.store().serving(query_of(query), objective=objective, where=where)
    _out_by_group(call, rows, _out_ranking, bool(default_limit(call, None)))
    if not rows:
        say("note", "no serving run matches")
    elif where and all("METRIC_NOT_REPORTED" in (row.reasons or ()) for row in rows):
        named = {f"{m.metric}.{m.statistic}" for row in rows for m in row.objectives or ()}
        reported = ", ".join(sorted(named))
        say("hint", f"a constraint means p99 unless it says otherwise; the runs report {reported}")


def _out_listing(
    call: Invocation,
    limit: int | None,
    fetch: Callable[[int | None], Iterable[T]],
    out_rows: Callable[[Iterable[T]], int],
    if_empty: Callable[[], str],
) -> None:
    """Print the rows that `fetch(limit)` returns, and say so if there are none or are more."""
    cap = default_limit(call, limit)
    rows = iter(fetch(cap + 1 if cap else limit))
    shown = itertools.islice(rows, cap)
    if not (out_json_array(shown) if call.json else out_rows(shown)) and limit != 0:
        say("note", if_empty())
    elif next(rows, None) is not None:
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")


def _why_empty(store: Store, query: str) -> Callable[[], str]:
    """Return a function that explains why the query matches nothing."""

    def explain() -> str:
        found = store.search(query, limit=0)
        explanation = found.explanation or "none"
        return f"{explanation}; `kistore search` has near matches" if found.near else explanation

    return explain


def _out_by_group(
    call: Invocation, rows: list[T], out_rows: Callable[[list[T]], object], is_capped: bool
) -> None:
    """Print each group's rows under its own heading, since groups cannot be compared."""
    if call.json:
        out_json_array(rows)
        return
    groups = [list(each) for _, each in itertools.groupby(rows, operator.attrgetter("group"))]
    for number, group in enumerate(groups[: _GROUPS_ON_A_TERMINAL if is_capped else None]):
        if number:
            out()
        out_rows(group)
    if is_capped and len(groups) > _GROUPS_ON_A_TERMINAL:
        more = len(groups) - _GROUPS_ON_A_TERMINAL
        say("hint", f"{more:,} more groups match; add a filter, or see `kistore groups`")


def out_runs(rows: Iterable[Run]) -> int:
    """Print a table of runs from any groups, and return their count."""
    columns = (
        Column("RUN"),
        Column("GROUP"),
        Column("RANK", right=True),
        Column("VALUE", right=True),
        Column("IMPLEMENTATION", flexible=True),
        Column("WORKLOAD", flexible=True),
        Column("HARDWARE", flexible=True),
    )
    cells = (
        (
            short(run.digest),
            short(run.group),
            place_of(run),
            run.status if run.reasons and run.status not in ("passed", "valid") else value_of(run),
            joined(name_of(run), config_text(run)),
            task_of(run.operation, run.workload),
            run.hardware,
        )
        for run in rows
    )
    return out_table(columns, cells)


def out_groups(rows: Iterable[Group]) -> int:
    """Print a table of groups with their leaders, and return their count."""
    columns = (
        Column("GROUP"),
        Column("RUNS", right=True),
        Column("BEST", right=True),
        Column("WORKLOAD", flexible=True),
        Column("HARDWARE", flexible=True),
        Column("LEADER", flexible=True),
    )
    cells = (
        (
            short(group.group),
            f"{group.runs:,}",
            best_of(group),
            task_of(group.operation, group.workload),
            group.hardware,
            joined(
                _leader_of(group),
                repeats_note(group.leader_repeats, group.unit),
                f"{group.failed:,} failed in all" if group.failed else None,
            ),
        )
        for group in rows
    )
    return out_table(columns, cells)


def _leader_of(group: Group) -> str | None:
    if group.leader_name and group.leaders > 1:
        return f"{group.leader_name} (one of {group.leaders})"
    return group.leader_name


def _out_ranking(rows: Iterable[Run]) -> int:
    """Print one group's heading and ranked runs, and return their count."""
    shown = list(rows)
    if not shown:
        return 0
    first = shown[0]
    out(joined(task_of(first.operation, first.workload), first.hardware) or "(unnamed)", bold=True)
    key = first.comparison_key and f"comparison key {short(first.comparison_key)}"
    out(joined(metric_of(first), f"group {short(first.group)}", key))
    out()
    table: list[tuple[Column, list[str | None]]] = [
        (Column("RANK", right=True), [place_of(run) for run in shown]),
        (Column("VALUE", right=True), [value_of(run) for run in shown]),
        (Column("95% INTERVAL"), [interval_of(run) for run in shown]),
        (Column("IMPLEMENTATION", flexible=True), [name_of(run) for run in shown]),
        (Column("CONFIG", flexible=True), [config_text(run) for run in shown]),
        (Column("EVIDENCE"), [run.evidence for run in shown]),
        (Column("OBSERVED"), [day_of(run.observed_at) for run in shown]),
        (Column("RUN"), [short(run.digest) for run in shown]),
        (Column("REASONS"), [", ".join(run.reasons or ()) for run in shown]),
    ]
    _out_columns(table)
    repeated = {run.implementation_digest: run for run in shown if run.repeats and not run.reasons}
    for run in repeated.values():
        out(f"{joined(name_of(run), config_text(run))}: {repeats_note(run.repeats, run.unit)}")
    return len(shown)


def _out_columns(table: list[tuple[Column, list[str | None]]]) -> None:
    """Print a table that is given column by column, leaving out the empty columns."""
    columns, cells = zip(*(column for column in table if any(column[1])), strict=True)
    out_table(columns, zip(*cells, strict=True))


def _out_near_matches(rows: Sequence[NearMatch]) -> None:
    if rows:
        out()
        out("Near matches, which are not what you asked for:", bold=True)
    for group, differences in ((each.group, each.differences) for each in rows):
        what = joined(task_of(group.operation, group.workload), group.hardware)
        out(f"  {short(group.group)}  {what}")
        for each in differences:
            out(f"{'':16}{each.field}: asked for {each.requested}, has {each.observed or 'none'}")


def _out_implementations(rows: list[ImplementationRank]) -> None:
    first = rows[0]
    out(joined(task_of(first.operation, first.workload), first.hardware) or "(unnamed)", bold=True)
    out(f"median of each implementation's runs · group {short(first.group)}")
    out()
    values = [None if r.value is None else format_value(r.value, r.unit or "") for r in rows]
    _out_columns(
        [
            (Column("RANK", right=True), [str(r.rank or "") for r in rows]),
            (Column("MEDIAN", right=True), values),
            (Column("95% INTERVAL"), [interval_of(r) for r in rows]),
            (Column("RUNS", right=True), [str(r.runs) for r in rows]),
            (
                Column("SPREAD", right=True),
                [percent(r.spread) if r.runs > 1 else None for r in rows],
            ),
            (Column("FAILED", right=True), [str(r.failed or "") for r in rows]),
            (Column("IMPLEMENTATION", flexible=True), [r.implementation for r in rows]),
            (Column("DIGEST"), [short(r.digest) for r in rows]),
            (Column("NOTE"), ["LOGS DISAGREE" if r.disagreeing else None for r in rows]),
        ]
    )
    for row in rows:
        if said := disagreement_of(row):
            out(f"{row.implementation}: {said}")


def _out_overall(tables: Sequence[Overall], limit: int | None) -> None:
    for number, table in enumerate(tables):
        if number:
            out()
        out(joined(table.operation, table.hardware, table.protocol), bold=True)
        over = counted(table.shapes, "shape")
        if table.without_baseline:
            over += f"; {table.without_baseline} more lack the baseline"
        out(f"geomean of {table.metric.partition(':')[0]} against {table.baseline} over {over}")
        out()
        rows = table.implementations[:limit]
        reasons: list[str | None] = [
            joined(
                f"failed {counted(r.failed, 'shape')}" if r.failed else None,
                f"has {r.shapes} of {table.shapes} shapes" if r.shapes < table.shapes else None,
            )
            for r in rows
        ]
        disputes = [f"on {counted(r.disputed, 'shape')}" if r.disputed else None for r in rows]
        if rows:
            _out_columns(
                [
                    (Column("RANK", right=True), [str(r.rank or "") for r in rows]),
                    (
                        Column("SPEEDUP", right=True),
                        [f"{r.speedup:.3f}×" if r.speedup else None for r in rows],
                    ),
                    (Column("PER SHAPE"), [_range_of(r) for r in rows]),
                    (Column("IMPLEMENTATION", flexible=True), [r.implementation for r in rows]),
                    (Column("DIGEST"), [short(r.digest) for r in rows]),
                    (Column("NOT RANKED"), reasons),
                    (Column("LOGS DISAGREE"), disputes),
                ]
            )
        for row in rows:
            if row.rank and row.lowest and (row.highest or 0) > _SUSPECT_RANGE * row.lowest:
                out(f"{row.implementation}: one shape may decide its mean; --floor sets a limit")


def _range_of(row: OverallRank) -> str | None:
    """Format the lowest and highest speedup of an implementation's shapes, if they differ."""
    if row.lowest == row.highest:
        return None
    return " to ".join(
        f"{each:,.3g}×" if each < 1000 else f"{each:,.0f}×"
        for each in (row.lowest or 0, row.highest or 0)
    )


def out_records(rows: Iterable[Record]) -> int:
    """Print a table of records, and return their count."""
    columns = (
        Column("SET"),
        *(Column(heading, right=True) for heading in ("VALUE", "MARGIN", "LEAD")),
        *(Column(heading, flexible=True) for heading in ("IMPLEMENTATION", "WORKLOAD", "HARDWARE")),
        *map(Column, ("RUN", "NOTE")),
    )
    cells = (
        (
            day_of(each.observed_at),
            format_value(each.value, each.unit),
            percent(each.margin),
            percent(each.lead),
            each.implementation,
            task_of(each.operation, each.workload),
            each.hardware,
            short(each.digest),
            record_note(each),
        )
        for each in rows
    )
    return out_table(columns, cells)
