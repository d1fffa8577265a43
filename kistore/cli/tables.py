"""Prints the tables of runs, groups and records that the listings and `show` share."""

import itertools
from collections.abc import Iterable, Sequence

from ..manifests.fields import format_value
from ..query.tables import TableFacts
from ..results import Group, Record, Run
from ..wording import (
    best_of,
    config_text,
    day_of,
    joined,
    leader_note,
    leader_of,
    match_of,
    name_of,
    percent,
    place_of,
    record_note,
    revision_of,
    short,
    value_of,
)
from .terminal import Column, out_table

_ROWS_THAT_CHOOSE_COLUMNS = 1000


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
