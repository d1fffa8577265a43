"""The commands that measure a commit and show results over commits: `run` and `history`."""

from typing import TYPE_CHECKING, Any

import click

from ..history import words
from ..history.results import Series
from ..late import lazy_module
from ..manifests.fields import format_value
from ..storage.folder import DEFAULT_NAME
from ..wording import counted, joined
from .add import given_options, result_options, summary_of
from .arguments import query_of
from .command import Invocation, command
from .query_command import query_command
from .terminal import Column, out, out_json, out_json_array, out_table, say, say_all

if TYPE_CHECKING:
    from .. import running
else:
    running = lazy_module("kistore.running")


@command
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--result", metavar="PATH", help="What the command writes; - for its standard output."
)
@click.option("--publish", metavar="DEST", help="Publish to this mirror, and retry a lost race.")
@click.option("--no-git", is_flag=True, help="Do not ask git or CI for the commit and the branch.")
@result_options
def run_command(call: Invocation, words: tuple[str, ...], no_git: bool, **options: Any) -> None:
    """Run a benchmark, and add its results for the commit that is checked out.

    They get the true time and machine. hyperfine and pytest need no option for their result file;
    another command may write to the path in KISTORE_RESULT. If there is no store, .kistore/ is
    created. The options from --label on are those of `add`.
    """
    options = given_options(options | {"git": False if no_git else None})
    result = running.run(words, call.locate() or DEFAULT_NAME, **options)
    say_all("note", result.notices)
    if call.json:
        out_json(result)
    else:
        out(summary_of(result))


@query_command
@click.option("--branch", metavar="NAME", help="Default: main, master or the most measured.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the last N revisions.")
def history_command(call: Invocation, query: tuple[str, ...], **options: Any) -> None:
    """Show each benchmark over the commits of a branch, and which commits changed it.

    With a single benchmark, every point is listed.
    """
    found = call.store().history(query_of(query), **options)
    if call.json:
        out_json_array(found)
    elif found:
        _out_series(found)
        if len(found) == 1:
            _out_points(found[0])
        _out_changes(found)
    if not found:
        what = "that matches the query " if query else ""
        say("note", f"no run {what}is of a committed revision; `kistore run` records one")


def _out_series(found: list[Series]) -> None:
    is_mixed = len({(each.origin, each.branch) for each in found}) > 1
    columns = [
        Column("BENCHMARK", flexible=True),
        Column("HARDWARE", flexible=True),
        Column("POINTS", right=True),
        Column("HISTORY"),
        Column("LATEST", right=True),
    ]
    rows = (
        (
            joined(words.name_of(each), *((each.origin, each.branch) if is_mixed else ())),
            each.hardware,
            f"{len(each.points):,}",
            words.sparkline(each),
            _value(each.points[-1].value, each),
        )
        for each in found
    )
    out_table(columns, rows)


def _out_points(series: Series) -> None:
    out()
    columns = [Column("REVISION"), Column("DAY"), Column("VALUE", right=True), Column("NOTE")]
    sizes = {each.revision: words.worse_or_better(each.size) for each in series.changes}
    rows = (
        (
            words.shown(each.revision),
            each.at[:10],
            _value(each.value, series),
            joined(sizes.get(each.revision), words.differences_of(each.differences)),
        )
        for each in series.points
    )
    out_table(columns, rows)


def _out_changes(found: list[Series]) -> None:
    out()
    events = words.events_of(found)
    columns = [*map(Column, ("REVISION", "AFTER", "CHANGE")), Column("IN", flexible=True)]
    rows = (
        (
            words.shown(event.change.revision),
            words.shown(event.change.previous),
            words.worse_or_better(event.change.size),
            joined(words.subject_of(event), words.cause_of(event.change)),
        )
        for event in events
    )
    out_table(columns, rows)
    marks = {p.revision: p.differences for each in found for p in each.points if p.differences}
    if found[1:] and marks:
        revision, differences = list(marks.items())[-1]
        out(
            f"The machine or the tool changed at {counted(len(marks), 'revision')}, such as "
            f"{words.shown(revision)}: {words.differences_of(differences)}"
        )
    branches = sorted({each.branch for each in found if each.branch})
    where = f" on {', '.join(branches)}" if branches else ""
    out(f"{counted(len(events), 'change')}{where}.", bold=True)


def _value(value: float | None, series: Series) -> str:
    return "failed" if value is None else format_value(value, series.unit)
