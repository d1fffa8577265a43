"""Derives a run's evidence level from what is held and who is trusted.

Whoever submits a run never chooses its level.
"""

from collections.abc import Iterator
from decimal import Context, Decimal
from typing import Literal, get_args

from msgspec import UNSET

from ..canonical import format_digest
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import RUN_KINDS, Run, links
from ..manifests.software import Candidate, ImplementationRevision
from .corrections import LogView, corrected_standing, live_statements
from .groups import FindSpec, contestant_digest, has_raw_evidence, standing_of
from .statements import Rerun, Statement
from .trust import RUNNER

# The levels are listed from weakest to strongest.
Level = Literal["reported", "reproducible", "verified", "replicated"]
LEVELS: tuple[str, ...] = get_args(Level)
REPORTED, REPRODUCIBLE, VERIFIED, REPLICATED = LEVELS

# This precision fits any two doubles, so that "exactly 5% worse" is decided without rounding.
_EXACT = Context(prec=800)


def evidence_level(view: LogView, digest: bytes, run: Run) -> str:
    """Return the highest of `LEVELS` that a run reaches."""
    if reruns := counted_reruns(view, digest, run):
        return REPLICATED if _are_independent(view, reruns) else VERIFIED
    return REPORTED if any(_missing_to_reproduce(run, view.find_spec)) else REPRODUCIBLE


def explain_level(view: LogView, digest: bytes, run: Run) -> tuple[str, str | None]:
    """Return why a run has its level, and what the next level needs (None at the highest)."""
    reruns = counted_reruns(view, digest, run)
    tolerance = view.policy.settings.tolerance
    runners = ", ".join(dict.fromkeys(_runner_name(view, each) for each in reruns))
    if _are_independent(view, reruns):
        return f"runners of different operators reran it within {tolerance}%: {runners}", None
    if reruns:
        needs = "reruns by runners of two different operators, as two different runs"
        return (
            f"a trusted runner reran it within {tolerance}%: {runners}",
            f"{REPLICATED} needs {needs}",
        )
    needs_rerun = f"{VERIFIED} needs a trusted runner's rerun that is at most {tolerance}% worse"
    tried = [
        s for s in live_statements(view, [Rerun], digest) if view.policy.has_role(s.author, RUNNER)
    ]
    why = "no trusted runner has rerun it"
    if tried:
        why = f"a trusted runner's rerun does not count: {rerun_flaw(view, tried[-1], run)}"
    if not isinstance(run, BenchmarkRun):
        return why, needs_rerun
    if missing := list(_missing_to_reproduce(run, view.find_spec)):
        needs = f"{REPRODUCIBLE} needs {'; and '.join(missing)}"
        return f"it lacks what others need to repeat it, and {why}", needs
    return f"its source and raw evidence are named, but {why}", needs_rerun


def counted_reruns(view: LogView, digest: bytes, run: Run) -> list[Statement]:
    """Return the live rerun statements by trusted runners that confirm a run."""
    return [
        each
        for each in live_statements(view, [Rerun], digest)
        if view.policy.has_role(each.author, RUNNER) and rerun_flaw(view, each, run) is None
    ]


def rerun_flaw(view: LogView, statement: Statement, claim: Run) -> str | None:
    """Return why a statement's rerun does not confirm the claimed run, or None if it does.

    It does not consider who signed the statement.
    """
    assert statement.other_run is not None
    rerun = view.find_spec(format_digest(statement.other_run))
    if not isinstance(rerun, RUN_KINDS):
        return "the run that it names is not held"
    theirs, ours = corrected_standing(view, statement.other_run, rerun), standing_of(claim)
    if theirs.reasons:
        return f"the run that it names does not rank ({', '.join(theirs.reasons)})"
    if not is_repeat_of(rerun, claim):
        differs = "in another group" if theirs.group != ours.group else "of another implementation"
        return f"the run that it names is {differs}"
    if ours.reasons:
        return "the claim has no result to reproduce"
    tolerance = view.policy.settings.tolerance
    if any(_exceeds(*pair, tolerance) for pair in zip(theirs.costs, ours.costs, strict=True)):
        return f"the run that it names is more than {tolerance}% worse"
    return None


def is_repeat_of(rerun: Run, claim: Run) -> bool:
    """Whether two runs are of one implementation in one group."""
    same_group = standing_of(rerun).group == standing_of(claim).group
    return same_group and contestant_digest(rerun) == contestant_digest(claim)


def _exceeds(cost: float, claimed: float, percent: Decimal) -> bool:
    """Whether a cost is more than `percent` worse than the claimed one.

    It compares the decimal numbers as they are written, not their nearest doubles.
    """
    ours, theirs = Decimal(repr(float(claimed))), Decimal(repr(float(cost)))
    worse = _EXACT.multiply(_EXACT.subtract(theirs, ours), 100)
    return worse > _EXACT.multiply(ours.copy_abs(), percent)


def _are_independent(view: LogView, reruns: list[Statement]) -> bool:
    """Whether the reruns include two different runs by two different operators.

    Two distinct operators and two distinct runs can always be paired off, so counting each is
    enough. A runner without a named operator could be anyone, and does not count.
    """
    operators = {each.author: view.policy.keys[each.author].operator for each in reruns}
    pairs = {
        (operator.casefold(), each.other_run)
        for each in reruns
        if (operator := operators[each.author])
    }
    return len({pair[0] for pair in pairs}) > 1 and len({pair[1] for pair in pairs}) > 1


def _runner_name(view: LogView, rerun: Statement) -> str:
    runner = view.policy.keys[rerun.author]
    operator = f"operator {runner.operator}" if runner.operator else "no operator named"
    return f"{runner.name or runner.key.name} ({operator})"


def _missing_to_reproduce(run: Run, find: FindSpec) -> Iterator[str]:
    """Yield, in words, each thing that a run lacks for the level `reproducible`."""
    if not isinstance(run, BenchmarkRun):
        yield "a benchmark run"
        return
    if not has_raw_evidence(run):
        yield "a run that names its raw samples or logs"
    for link in links(run):
        if not isinstance(find(link.digest), link.kinds):
            yield f"its {link.role} to be held"
    implementation = find(run.implementation_digest)
    if isinstance(implementation, Candidate) and not implementation.sources:
        yield "a candidate that names its sources"
    if (
        isinstance(implementation, ImplementationRevision)
        and implementation.source is UNSET
        and implementation.project_revision.repository is UNSET
    ):
        yield "an implementation that names its source or repository"
