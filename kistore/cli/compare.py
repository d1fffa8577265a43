"""The `compare` command, and its output as a table or as Markdown."""

import click

from ..manifests.fields import format_value
from ..query.compare import TOO_FEW
from ..results import Comparison, Pair, Side
from ..wording import change_of, comparison_remarks, joined, safe, task_of
from .arguments import parse_percent
from .command import NOT_COMPARABLE, REGRESSED, Invocation, command, name_argument
from .terminal import Column, out, out_json, out_table

_HEADINGS = ("Workload", "Baseline", "Value", "Candidate", "Value", "Change", "Verdict")


@command
@name_argument("refs", metavar="[BASELINE] CANDIDATE...", nargs=-1, required=True)
@click.option(
    "--allow-different",
    multiple=True,
    type=click.Choice(["software", "settings", "hardware", "protocol"]),
    help="Compare across groups that differ only in this. May repeat.",
)
@click.option(
    "--fail-if-slower", metavar="PERCENT", help="Exit 5 if slower by more than this: 3%, say."
)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
def compare_command(
    call: Invocation,
    refs: tuple[str, ...],
    allow_different: tuple[str, ...],
    fail_if_slower: str | None,
    markdown: bool,
) -> int:
    """Say which of some runs or implementations is better.

    Up to eight runs are compared with the first, and a single run with the leader of its group. Two
    implementations are compared shape by shape, and each may be a query such as revision:main.

    Exits 6 if nothing can be compared, and under --fail-if-slower if any shape cannot.
    """
    threshold = None
    if fail_if_slower is not None:
        threshold = parse_percent(fail_if_slower, "--fail-if-slower")
    result = call.store().compare(*refs, allow_different=allow_different, fail_if_slower=threshold)
    if call.json:
        out_json(result)
    elif markdown:
        _out_markdown(result)
    else:
        _out_text(result)
    if result.regressions:
        return REGRESSED
    return 0 if result.comparable else NOT_COMPARABLE


def _cells(pair: Pair) -> list[str]:
    """Return a pair's row, with one cell for each of `_HEADINGS`."""

    def side(one: Side | None) -> tuple[str, str]:
        if one is None:
            return "", ""
        if one.value is None:
            return one.name, ", ".join(one.reasons or ())
        failed = len(one.runs) - one.measured
        notes = []
        if one.measured > 1:
            notes.append(f"median of {one.measured}")
        if failed > 0:
            notes.append(f"{failed} failed")
        repeats = f" ({', '.join(notes)})" if notes else ""
        return one.name, format_value(one.value, one.unit or "") + repeats

    verdict = f"{pair.verdict}: REGRESSION" if pair.regression else pair.verdict
    if pair.regression and pair.verdict == TOO_FEW:
        # Without an interval nothing shows that it is noise, so the threshold alone decides.
        verdict = "slower by its value alone: REGRESSION"
    metric = None if pair.metric == "latency" else pair.metric
    where = joined(task_of(pair.operation, pair.workload), pair.hardware, metric)
    return [where, *side(pair.baseline), *side(pair.candidate), change_of(pair), verdict]


def _differences(result: Comparison) -> list[str]:
    found = (each for pair in result.pairs for each in pair.differences)
    lines = (f"{d.field}: {d.baseline or 'absent'} → {d.candidate or 'absent'}" for d in found)
    return list(dict.fromkeys(lines))


def _out_text(result: Comparison) -> None:
    flexible, right = (0, 1, 3), (2, 4, 5)
    columns = [Column(h.upper(), n in right, n in flexible) for n, h in enumerate(_HEADINGS)]
    out_table(columns, map(_cells, result.pairs))
    for line in _differences(result):
        out(f"differs: {line}")
    for remark in comparison_remarks(result):
        out(remark, bold=True)


def _out_markdown(result: Comparison) -> None:
    out(f"| {' | '.join(_HEADINGS)} |")
    out("|---|---|--:|---|--:|--:|---|")
    for pair in result.pairs:
        cells = _cells(pair)
        cells[:5] = map(code_span, cells[:5])
        out(f"| {' | '.join(cells)} |")
    if differences := _differences(result):
        out()
        for line in differences:
            out(f"- Differs: {code_span(line)}")
    for remark in comparison_remarks(result):
        out()
        out(f"**{remark}**")


def code_span(text: str) -> str:
    """Return the text as a Markdown code span, in which nothing is markup, a link or a mention.

    Only a backtick or a bar could end the span, so each is replaced by a look-alike.
    """
    return f"`{safe(text).replace('`', chr(0x2CB)).replace('|', chr(0xA6))}`" if text else ""
