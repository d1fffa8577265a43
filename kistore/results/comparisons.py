"""Implementations, and runs against each other."""

from .base import Result


class ImplementationRank(Result, frozen=True, kw_only=True):
    """`value` is the median of its eligible `runs`, and `spread` their range as a share of that."""

    group: str
    operation: str | None
    workload: str | None
    hardware: str | None
    implementation: str
    digest: str
    rank: int | None
    value: float | None
    unit: str | None
    interval: tuple[float, float] | None
    runs: int
    failed: int
    minimum: float | None
    maximum: float | None
    spread: float | None


class OverallRank(Result, frozen=True, kw_only=True):
    """`speedup` is the geometric mean over its `shapes`. It ranks only with all, and no failure."""

    implementation: str
    digest: str
    rank: int | None
    speedup: float | None
    interval: tuple[float, float] | None
    shapes: int
    failed: int


class Overall(Result, frozen=True, kw_only=True):
    """An operation's implementations over all `shapes` on which the baseline ranks."""

    operation: str | None
    protocol: str | None
    hardware: str | None
    metric: str
    baseline: str
    shapes: int
    without_baseline: int
    implementations: tuple[OverallRank, ...]


class Side(Result, frozen=True, kw_only=True):
    """One or more runs of one implementation; `value` is the median of those `measured`.

    `earlier` counts the runs of older revisions of that name, which are left out.
    """

    name: str
    runs: tuple[str, ...]
    measured: int
    earlier: int
    value: float | None
    unit: str | None
    interval: tuple[float, float] | None
    reasons: tuple[str, ...] | None


class Difference(Result, frozen=True, kw_only=True):
    field: str
    baseline: str | None
    candidate: str | None


class Pair(Result, frozen=True, kw_only=True):
    """`speedup` is above 1 where the candidate is better. `change` is 0.03 for a value 3% worse."""

    operation: str | None
    workload: str | None
    hardware: str | None
    metric: str | None
    baseline: Side | None
    candidate: Side | None
    verdict: str
    speedup: float | None
    change: float | None
    regression: bool
    differences: tuple[Difference, ...]


class Comparison(Result, frozen=True, kw_only=True):
    """`looser` if some pair spans two groups. `speedup` is the geometric mean for `metric`."""

    pairs: tuple[Pair, ...]
    comparable: bool
    looser: bool
    threshold: float | None
    regressions: int
    metric: str | None
    speedup: float | None
