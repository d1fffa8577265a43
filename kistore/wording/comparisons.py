"""A comparison's change, and what its reader should know."""

from ..results import Comparison, Pair
from .text import counted


def change_of(pair: Pair) -> str:
    """Its sign is that of the value, whichever way is better."""
    if pair.change is None or not (pair.baseline and pair.candidate):
        return ""
    rose = (pair.candidate.value or 0) >= (pair.baseline.value or 0)
    change = f"{abs(pair.change) if rose else -abs(pair.change):+.1%}"
    return f"{change} ({_times(pair.speedup, pair.metric)})" if pair.speedup else change


def remarks_on(result: Comparison) -> list[str]:
    remarks = []
    if result.looser:
        remarks.append("LOOSER COMPARISON: these runs were measured under different conditions.")
    if result.speedup and (shapes := sum(p.metric == result.metric for p in result.pairs)) > 1:
        mean = _times(result.speedup, result.metric)
        remarks.append(f"Geometric mean of {result.metric} over {shapes} shapes: {mean}.")
    sides = (side for pair in result.pairs for side in (pair.baseline, pair.candidate) if side)
    if earlier := sum(side.earlier for side in sides):
        remarks.append(f"Left out: {counted(earlier, 'run')} of earlier revisions.")
    if any(pair.verdict.startswith("too few") for pair in result.pairs):
        remarks.append("A verdict needs an interval on both sides: six samples, or six repeats.")
    if not result.comparable:
        remarks.append("Not comparable: a baseline or candidate is missing, or in another group.")
    if result.threshold is not None and (result.regressions or result.comparable):
        remarks.append(f"{counted(result.regressions, 'regression')} beyond {result.threshold:g}%.")
    return remarks


def _times(speedup: float, metric: str | None) -> str:
    return f"{speedup:.2f}× {'speed' if metric in ('latency', 'throughput') else 'as good'}"
