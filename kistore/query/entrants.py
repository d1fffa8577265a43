"""Which runs stand on one side of a comparison."""

from typing import NamedTuple

from ..errors import NotComparableError
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.instants import instant_order
from ..manifests.kinds import Run
from ..policy.groups import contestant_digest, shared_inputs
from ..policy.standing import standing_of
from .snapshot import Held


class Entrant(NamedTuple):
    """The runs on one side of a pair, and how many of earlier revisions were left out."""

    runs: list[Held]
    earlier: int = 0

    @property
    def spec(self) -> Run:
        return self.runs[0].run


def apart(baseline: list[Held], candidate: list[Held]) -> tuple[list[Held], list[Held]]:
    """A run that both sides select stays with the narrower one."""
    narrow, wide = sorted((baseline, candidate), key=len)
    taken = {held.number for held in narrow}
    if not (rest := [held for held in wide if held.number not in taken]):
        raise NotComparableError("no baseline: both sides name the same runs")
    return (narrow, rest) if narrow is baseline else (rest, narrow)


def settings(entrant: Entrant) -> dict[object, Entrant]:
    """By exact conditions. Other code is no repeat, so only the latest revision in each counts."""
    found: dict[object, dict[str, list[Held]]] = {}
    for held in entrant.runs:
        run = held.run
        revisions = found.setdefault(exact_conditions(run), {})
        revisions.setdefault(contestant_digest(run), []).append(held)
    newest = {key: max(revisions.values(), key=latest) for key, revisions in found.items()}
    return {
        key: Entrant(runs, sum(map(len, found[key].values())) - len(runs))
        for key, runs in newest.items()
    }


def exact_conditions(run: Run) -> object:
    return tuple(shared_inputs(run)) if isinstance(run, BenchmarkRun) else standing_of(run).group


def latest(runs: list[Held]) -> tuple[object, ...]:
    """Where files give no time, the place in the log decides."""
    return max(
        (instant_order(h.run.observed_at), h.holdings[0].entry, h.manifest.digest) for h in runs
    )
