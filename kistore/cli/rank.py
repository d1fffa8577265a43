"""The commands `rank` and `serving`, which print a ranking for each group."""

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

import click

from ..manifests.fields import format_value
from ..results import ImplementationRank, Overall, OverallRank, Run
from ..store import table_facts
from ..wording import (
    config_text,
    counted,
    day_of,
    interval_of,
    joined,
    metric_of,
    name_of,
    percent,
    place_of,
    repeats_note,
    revision_of,
    short,
    value_of,
)
from .arguments import default_limit, limit_option, query_of
from .command import Invocation
from .query_command import query_command
from .terminal import Column, out, out_json, out_json_array, out_table, say

T = TypeVar("T")

_GROUPS_ON_A_TERMINAL = 10
# A speedup that differs between shapes by more than this factor suggests a faulty measurement.
_SUSPECT_RANGE = 100


@query_command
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
    "--floor", metavar="VALUE", help="Give no rank to a better value than this, such as 2us."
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


@query_command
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


def _out_ranking(runs: list[Run]) -> None:
    """Print one group's heading and ranked runs."""
    first = runs[0]
    # Revisions are shown where they tell rows of one name apart.
    has_namesakes = len({(name_of(r), r.revision) for r in runs}) > len(set(map(name_of, runs)))
    key = first.comparison_key and f"comparison key {short(first.comparison_key)}"
    out(joined(metric_of(first), f"group {short(first.group)}", key))
    out()
    table: list[tuple[Column, list[str | None]]] = [
        (Column("RANK", right=True), [place_of(run) for run in runs]),
        (Column("VALUE", right=True), [value_of(run) for run in runs]),
        (Column("95% INTERVAL"), [interval_of(run) for run in runs]),
        (Column("IMPLEMENTATION", flexible=True), [name_of(run) for run in runs]),
        (Column("REVISION"), [revision_of(run) if has_namesakes else None for run in runs]),
        (Column("CONFIG", flexible=True), [config_text(run) for run in runs]),
        (Column("EVIDENCE"), [run.evidence for run in runs]),
        (Column("OBSERVED"), [day_of(run.observed_at) for run in runs]),
        (Column("RUN"), [short(run.digest) for run in runs]),
        (Column("REASONS"), [", ".join(run.reasons or ()) for run in runs]),
    ]
    _out_columns(table)
    repeated = {run.implementation_digest: run for run in runs if run.repeats and not run.reasons}
    for run in repeated.values():
        out(f"{joined(name_of(run), config_text(run))}: {repeats_note(run.repeats, run.unit)}")


def _out_columns(table: list[tuple[Column, list[str | None]]]) -> None:
    """Print a table that is given column by column, leaving out the empty columns."""
    columns, cells = zip(*(column for column in table if any(column[1])), strict=True)
    out_table(columns, zip(*cells, strict=True))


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
        if said := _disagreement_of(row):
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


def _disagreement_of(row: ImplementationRank) -> str | None:
    """Describe what each log says of an implementation, if they disagree."""
    said = []
    for each in row.disagreeing:
        parts = [counted(each.failed, "failure")] if each.failed else []
        if each.value is not None:
            value = format_value(each.value, row.unit or "")
            parts.insert(0, f"{value} in {counted(each.runs, 'run')}")
        said.append(f"{each.origin} has {' and '.join(parts)}")
    return "; ".join(said) or None
