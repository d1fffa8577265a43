"""The gate's verdict on one benchmark, and the words that explain it."""

import math

from msgspec.structs import replace

from ..wording import counted
from .noise import JobTest
from .outcomes import Benchmark, Outcome
from .results import GateRow

SLOWER, FAILED = "slower", "failed"
FASTER, NEW, WITHIN_THRESHOLD, WITHIN_NOISE = "faster", "new", "within threshold", "within noise"
NOT_RUN, STILL_FAILING = "not run", "still failing"
NOT_COMPARABLE, TOO_NOISY = "not comparable", "too noisy to tell"

MISSING = (NOT_RUN, STILL_FAILING)
UNJUDGED = (TOO_NOISY, NOT_COMPARABLE, *MISSING)
_GRAVEST_FIRST = (FAILED, SLOWER, *UNJUDGED, NEW, FASTER, WITHIN_NOISE, WITHIN_THRESHOLD)

# A cost that is this much higher never passes, however noisy its history.
_TOO_MUCH_TO_PASS = math.log(1.4)
# A change from zero has no size, and counts as this, which is beyond any threshold.
_ANY_CHANGE = 1e12


def by_history(row: GateRow, benchmark: Benchmark, test: JobTest, column: int) -> GateRow:
    """Return the row with the verdict that its column of a job's test gives."""
    excess = test.excesses[column]
    assert excess is not None
    assert row.value is not None
    # If the job's speed was taken out of the excess, it is put back for the change as measured.
    measured = excess.size + (test.job.size if test.job and column in test.adjusted else 0)
    noise = excess.noise
    if test.job and test.is_slow and benchmark.share(test.job.size) * 100 > row.threshold:
        # The job as a whole is beyond noise, and so is each benchmark that went along with it.
        noise = min(noise, test.job.size / 2)
    return replace(
        _judged(
            row,
            benchmark.share(excess.size),
            is_noise=abs(excess.size) <= noise,
            too_much=benchmark.share(_TOO_MUCH_TO_PASS),
        ),
        baseline=benchmark.value(benchmark.cost(row.value) - measured),
        change=benchmark.share(measured),
        noise=benchmark.share(noise),
        basis="history",
    )


def by_intervals(row: GateRow, benchmark: Benchmark, base: Outcome, head: Outcome) -> GateRow:
    """Return the row with the verdict against one earlier result, as `compare` would give it."""
    assert base.estimate is not None
    assert head.estimate is not None
    (before, old), (after, new) = base.estimate, head.estimate
    overlap = bool(old and new and old[0] <= new[1] and new[0] <= old[1])
    loss = before - after if benchmark.is_higher_better else after - before
    from_zero = math.copysign(_ANY_CHANGE, loss) if loss else 0.0
    change = loss / abs(before) if before else from_zero
    change = max(min(change, _ANY_CHANGE), -_ANY_CHANGE)
    return replace(
        _judged(row, change, is_noise=overlap, too_much=benchmark.share(_TOO_MUCH_TO_PASS)),
        baseline=before,
        change=change,
        basis="intervals" if old and new else "values",
    )


def _judged(row: GateRow, change: float, *, is_noise: bool, too_much: float) -> GateRow:
    is_large = round(abs(change) * 100, 8) > row.threshold
    if is_noise:
        verdict = TOO_NOISY if is_large and change > too_much else WITHIN_NOISE
    elif is_large:
        verdict = SLOWER if change > 0 else FASTER
    else:
        verdict = WITHIN_THRESHOLD
    return replace(row, verdict=verdict, regression=verdict == SLOWER, adjusted=change)


def is_job_unclear(test: JobTest) -> bool:
    """Whether a whole job is too slow to pass, though machines have varied that much before."""
    return bool(test.job and test.job.size > _TOO_MUCH_TO_PASS and not test.is_slow)


def job_notice(test: JobTest, threshold: float) -> str | None:
    """Return what to say of a job that is slower as a whole by more than the threshold."""
    assert test.job is not None
    change = math.expm1(min(test.job.size, 700))
    if change * 100 <= threshold:
        return None
    start = (
        f"the job's {counted(len(test.excesses), 'benchmark')} are {change:.0%} worse as a whole"
    )
    if test.is_slow:
        return f"{start}, which is beyond noise: the cause is the code or the machine"
    if is_job_unclear(test):
        return f"{start}, and earlier jobs varied too much to tell why: measure it again"
    return f"{start}; earlier jobs varied as much, so that is put down to the machine"


def is_about_hardware(field: str) -> bool:
    """Whether a condition is the hardware's, or is a whole environment that is not held."""
    return field == "environment" or field.startswith("environment.hardware.")


def gravity(row: GateRow) -> tuple[int, float]:
    """Return a key that sorts rows by their verdict, and then by the size of their change."""
    return _GRAVEST_FIRST.index(row.verdict), -abs(row.adjusted or 0)


def advice(rows: list[GateRow], *, allow_missing: bool) -> list[str]:
    """Return what to do about the rows that could not be judged."""
    found = {row.verdict for row in rows}
    notices = []
    if not rows:
        notices.append("no benchmark of this revision matches the query")
    elif not any(row.basis for row in rows) and NEW in found:
        notices.append(
            "no benchmark has a baseline; if they only have other names, add both sides' files "
            "with one --task and --candidate"
        )
    if found.intersection(MISSING) and not allow_missing:
        notices.append("if benchmarks are missing on purpose, --allow-missing lets the gate pass")
    if NOT_COMPARABLE in found:
        notices.append(
            "the base was measured on other hardware only; measure it on this machine too, or "
            "pass --any-hardware"
        )
    if TOO_NOISY in found:
        notices.append("measure again, or raise the threshold of a benchmark that is too noisy")
    return notices
