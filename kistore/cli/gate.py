"""The `gate` command, and its output as a table or as Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..errors import NotComparableError
from ..history import verdicts, words
from ..history.results import Gate, GateRow
from ..manifests.drafts import shortened
from ..manifests.fields import format_value
from ..wording import joined
from .arguments import parse_percent, query_of
from .command import NOT_COMPARABLE, REGRESSED, Invocation, command
from .compare import code_span
from .terminal import Column, out, out_json, out_table

_HEADINGS = ("Benchmark", "Baseline", "Value", "Change", "Noise", "Verdict")
# GitHub takes a comment of 65,536 characters. Each table gets a part of that.
_LEADING_BYTES, _FOLDED_BYTES = 20_000, 30_000
_LONGEST_NAME, _LONGEST_NOTICE, _MOST_NOTICES = 150, 300, 10


@command
@click.argument("revision", required=False)
@click.option("--base", metavar="BRANCH|REVISION", help="Default: the target or the main branch.")
@click.option(
    "--fail-if-slower",
    metavar="PERCENT",
    default="5%",
    help="The slowdown that is allowed, however small the noise. Default: 5%.",
)
@click.option(
    "--threshold",
    "thresholds",
    metavar="NAME=PERCENT",
    multiple=True,
    help="The same for some benchmarks; * stands for any text. May repeat, and the last counts.",
)
@click.option("--query", metavar="QUERY", default="", help="Judge only the benchmarks that match.")
@click.option("--allow-missing", is_flag=True, help="Pass although benchmarks have gone.")
@click.option("--any-hardware", is_flag=True, help="Take history from other hardware too.")
@click.option("--log", metavar="ORIGIN", help="The log whose history counts.")
@click.option("--no-git", is_flag=True, help="Do not ask git for commits and their ancestors.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
def gate_command(
    call: Invocation, revision: str | None, no_git: bool, markdown: bool, **options: Any
) -> int:
    """Say whether a commit made any benchmark slower.

    REVISION is by default the commit that is checked out. It is judged against the history up to
    its merge base, from which the noise is learnt.

    Exits 5 for a regression, and otherwise 6 if it cannot be judged.
    """
    pairs = [text.rpartition("=") for text in options["thresholds"]]
    if not all(name for name, _, _ in pairs):
        raise click.UsageError("--threshold takes NAME=PERCENT, such as 'test_io*=20%'")
    options["thresholds"] = {name: parse_percent(text, "--threshold") for name, _, text in pairs}
    options["fail_if_slower"] = parse_percent(options["fail_if_slower"], "--fail-if-slower")
    options["query"] = query_of([options["query"]])
    try:
        gate = call.store().gate(revision, git=not no_git, **options)
    except NotComparableError as error:
        # An empty comment would look like nothing to worry about.
        if markdown and not call.json:
            out("## Not passed: it cannot be judged")
            out()
            out(code_span(shortened(str(error), 1000)))
        raise
    if call.json:
        out_json(gate)
    elif markdown:
        for line in _markdown(gate):
            out(line)
    else:
        _out_text(gate)
    if gate.regressions:
        return REGRESSED
    return 0 if gate.passed else NOT_COMPARABLE


def _cells(row: GateRow, *, with_hardware: bool) -> list[str]:
    """Return a benchmark's row, with one cell for each of `_HEADINGS`."""
    name = joined(words.name_of(row), row.hardware if with_hardware else None)
    values = (
        "" if v is None else format_value(v, row.unit or "") for v in (row.baseline, row.value)
    )
    change = words.worse_or_better(row.change)
    if (adjusted := words.worse_or_better(row.adjusted)) != change:
        change += f" ({adjusted} than its job)" if adjusted != "same" else " (as its job)"
    noise = "" if row.noise is None else f"{min(row.noise, 100):.1%}"
    verdict = f"{row.verdict}: REGRESSION" if row.regression else row.verdict
    return [name, *values, change, noise, verdict]


def _has_several_machines(gate: Gate) -> bool:
    return len({row.hardware for row in gate.rows}) > 1


def _out_text(gate: Gate) -> None:
    columns = [Column(h.upper(), n in (1, 2, 4), n == 0) for n, h in enumerate(_HEADINGS)]
    with_hardware = _has_several_machines(gate)
    out_table(columns, (_cells(row, with_hardware=with_hardware) for row in gate.rows))
    for notice in gate.notices:
        out(f"note: {notice}")
    head, base = words.revisions_of(gate)
    out(f"{words.verdict_of(gate)}. Judged {head} against {base}.", bold=True)


def _markdown(gate: Gate) -> Iterator[str]:
    """Yield the lines of a comment: the verdict, what needs attention, and the rest folded."""
    head, base = (code_span(shortened(text, _LONGEST_NAME)) for text in words.revisions_of(gate))
    yield from (f"## {words.verdict_of(gate)}", "", f"Judged {head} against {base}.", "")
    is_grave = [row.regression or row.verdict in verdicts.UNJUDGED for row in gate.rows]
    grave, rest = gate.rows[: sum(is_grave)], gate.rows[sum(is_grave) :]
    with_hardware = _has_several_machines(gate)
    yield from _table(grave, _LEADING_BYTES, with_hardware=with_hardware)
    if gate.notices:
        notices = (shortened(each, _LONGEST_NOTICE) for each in gate.notices[:_MOST_NOTICES])
        yield from (f"- {code_span(notice)}" for notice in notices)
        yield ""
    if rest:
        counts = Counter(row.verdict for row in rest)
        summary = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
        yield from (f"<details><summary>{summary}</summary>", "")
        yield from _table(rest, _FOLDED_BYTES, with_hardware=with_hardware)
        yield "</details>"


def _table(rows: Sequence[GateRow], room: int, *, with_hardware: bool) -> Iterator[str]:
    """Yield a table of as many rows as fit into `room` bytes, and then how many are left."""
    if not rows:
        return
    yield from (f"| {' | '.join(_HEADINGS)} |", "|---|--:|--:|---|--:|---|")
    for done, row in enumerate(rows):
        name, baseline, value, *others = _cells(row, with_hardware=with_hardware)
        spans = map(code_span, (shortened(name, _LONGEST_NAME), baseline, value))
        line = f"| {' | '.join([*spans, *others])} |"
        room -= len(line.encode()) + 1
        if room < 0:
            yield from ("", f"And {len(rows) - done:,} more, which `kistore gate` lists.")
            break
        yield line
    yield ""
