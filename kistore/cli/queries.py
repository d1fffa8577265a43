"""The commands that search and rank, and their tables."""

import itertools
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

import click

from ..manifests.fields import format_value
from ..query.filters import NEGATION
from ..query.listings import GroupOrder
from ..query.tables import TableFacts
from ..results import Group, ImplementationRank, NearMatch, Overall, OverallRank, Record, Run
from ..store import Store, table_facts
from ..wording import (
    best_of,
    config_text,
    counted,
    day_of,
    disagreement_of,
    interval_of,
    joined,
    leader_note,
    leader_of,
    match_of,
    metric_of,
    name_of,
    percent,
    place_of,
    record_note,
    repeats_note,
    revision_of,
    short,
    value_of,
)
from .arguments import default_limit, limit_option, query_of
from .command import Invocation, command, name_argument
from .terminal import Column, out, out_json, out_json_array, out_table, say

T = TypeVar("T")

_GROUPS_ON_A_TERMINAL = 10
_ROWS_AT_A_GLANCE = 5
_ROWS_THAT_CHOOSE_COLUMNS = 1000
# A speedup that differs between shapes by more than this factor suggests a faulty measurement.
_SUSPECT_RANGE = 100

_QUERY_HELP = """\b
A QUERY has names, whole or in part, and filters. A minus excludes: -WORD.
  op: family: model: scenario: dtype: shape:[2048,4096] layout: group: any:WORD
  AXIS=VALUE AXIS=LOW..HIGH 'AXIS>NUMBER' gpu: arch: framework: cuda:
  impl: revision: project: language: license: source: installable:
  status: trust: since: until: log: label:KEY=VALUE config:KEY=VALUE"""

_order_option = click.option(
    "--order",
    type=click.Choice(["natural", "id"]),
    help="Of the groups. Default: natural, but id for --json.",
)


class _QueryCommand(click.Command):
    """A command whose QUERY may have words such as `-triton`, which are no options."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.get_params(context) if isinstance(each, click.Option)]
        names = {name for each in options for name in each.opts}
        with_value = {name for each in options if not each.is_flag for name in each.opts}

        def as_word(before: str, word: str) -> str:
            is_word = NEGATION.fullmatch(word) and word not in names and before not in with_value
            # With a space before it, click takes it for an argument.
            return f" {word}" if is_word and word.startswith("-") else word

        return super().parse_args(context, list(map(as_word, ["", *args], args)))


def _query_command(function: Callable[..., int | None]) -> click.Command:
    """Make a command that takes a QUERY, and whose help explains the filters."""
    made = command(name_argument("query", nargs=-1)(function))
    return _QueryCommand(
        made.name, callback=made.callback, params=made.params, help=made.help, epilog=_QUERY_HELP
    )


def _order(call: Invocation, given: GroupOrder | None) -> GroupOrder:
    return given or ("id" if call.json else "natural")


@_query_command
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


@_query_command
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


@_query_command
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
        _out_by_group(call, text, found, _out_implementations, bool(cap))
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
    _out_by_group(call, text, shown, _out_ranking, bool(cap))
    if not shown and limit != 0:
        say("note", "no run here can rank")
    if len(shown) < len(rows):
        say("hint", "--unranked also lists the runs that cannot rank, with their reasons")
    if cap and cap in Counter(row.group for row in rows).values():
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")


@_query_command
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
    _out_by_group(call, query_of(query), rows, _out_ranking, bool(default_limit(call, None)))
    if not rows:
        say("note", "no serving run matches")
    elif where and all("METRIC_NOT_REPORTED" in (row.reasons or ()) for row in rows):
        named = {f"{m.metric}.{m.statistic}" for row in rows for m in row.objectives or ()}
        reported = ", ".join(sorted(named))
        say("hint", f"a time means its p99 unless a statistic is named; the runs report {reported}")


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


def _out_by_group(
    call: Invocation,
    query: str,
    rows: list[T],
    out_rows: Callable[[list[T]], object],
    is_capped: bool,
) -> None:
    """Print each group's rows under its own heading, since groups cannot be compared."""
    if call.json:
        out_json_array(rows)
        return
    groups = {
        key: list(each) for key, each in itertools.groupby(rows, operator.attrgetter("group"))
    }
    facts = table_facts(call.store())
    in_order = facts.in_order(query, groups)
    for number, group in enumerate(in_order[: _GROUPS_ON_A_TERMINAL if is_capped else None]):
        if number:
            out()
        out(facts.title(group), bold=True)
        out_rows(groups[group])
    if is_capped and len(groups) > _GROUPS_ON_A_TERMINAL:
        more = len(groups) - _GROUPS_ON_A_TERMINAL
        say("hint", f"{more:,} more groups match; add a filter, or see `kistore groups`")


def out_runs(rows: Iterable[Run], facts: TableFacts) -> int:
    """Print a table of runs from any groups, and return their count."""
    columns = (
        Column("RUN"),
        Column("GROUP"),
        Column("RANK", right=True),
        Column("VALUE", right=True),
        Column("IMPLEMENTATION", flexible=True),
        Column("TITLE", flexible=True),
    )
    cells = (
        (
            short(run.digest),
            short(run.group),
            place_of(run),
            run.status if run.reasons and run.status not in ("passed", "valid") else value_of(run),
            joined(name_of(run), config_text(run), revision_of(run)),
            facts.title(run.group),
        )
        for run in rows
    )
    return out_table(columns, cells)


def out_groups(groups: Iterable[Group]) -> int:
    """Print a table of groups with their leaders, and return their count.

    Where a query is about single runs, it also has the best of those that match.
    """
    rows = iter(groups)
    first = list(itertools.islice(rows, _ROWS_THAT_CHOOSE_COLUMNS))
    has_matches = any(group.match for group in first)
    columns = (
        Column("GROUP"),
        Column("RUNS", right=True),
        Column("BEST", right=True),
        Column("TITLE", flexible=True),
        Column("LEADER", flexible=True),
        *((Column("RUN"), Column("BEST RUN THAT MATCHES", flexible=True)) if has_matches else ()),
    )

    def cells(group: Group) -> Sequence[str | None]:
        # Two spaces set the note apart, so that it is not copied along with the name.
        leader = "  ".join(filter(None, (leader_of(group), leader_note(group))))
        match = (short(group.match.digest), match_of(group.match)) if group.match else (None, None)
        row = short(group.group), f"{group.runs:,}", best_of(group), group.title, leader, *match
        return row[: len(columns)]

    return out_table(columns, map(cells, itertools.chain(first, rows)))


def _out_ranking(rows: Iterable[Run]) -> int:
    """Print one group's heading and ranked runs, and return their count."""
    shown = list(rows)
    if not shown:
        return 0
    first = shown[0]
    # Revisions are shown where they tell rows of one name apart.
    has_namesakes = len({(name_of(r), r.revision) for r in shown}) > len(set(map(name_of, shown)))
    key = first.comparison_key and f"comparison key {short(first.comparison_key)}"
    out(joined(metric_of(first), f"group {short(first.group)}", key))
    out()
    table: list[tuple[Column, list[str | None]]] = [
        (Column("RANK", right=True), [place_of(run) for run in shown]),
        (Column("VALUE", right=True), [value_of(run) for run in shown]),
        (Column("95% INTERVAL"), [interval_of(run) for run in shown]),
        (Column("IMPLEMENTATION", flexible=True), [name_of(run) for run in shown]),
        (Column("REVISION"), [revision_of(run) if has_namesakes else None for run in shown]),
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
        out(f"  {short(group.group)}  {group.title}")
        for each in differences:
            out(f"{'':16}{each.field}: asked for {each.requested}, has {each.observed or 'none'}")


def _out_implementations(rows: list[ImplementationRank]) -> None:
    first = rows[0]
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


def out_records(rows: Iterable[Record], facts: TableFacts) -> int:
    """Print a table of records, and return their count."""
    columns = (
        Column("SET"),
        *(Column(heading, right=True) for heading in ("VALUE", "MARGIN", "LEAD")),
        *(Column(heading, flexible=True) for heading in ("IMPLEMENTATION", "TITLE")),
        *map(Column, ("RUN", "NOTE")),
    )
    cells = (
        (
            day_of(each.observed_at),
            format_value(each.value, each.unit),
            percent(each.margin),
            percent(each.lead),
            each.implementation,
            facts.title(each.group),
            short(each.digest),
            record_note(each),
        )
        for each in rows
    )
    return out_table(columns, cells)
