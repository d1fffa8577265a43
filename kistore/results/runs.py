"""Runs, groups and records."""

from .base import Result
from .statements import Statement


class Measurement(Result, frozen=True, kw_only=True):
    metric: str
    statistic: str
    unit: str
    value: float


class Details(Result, frozen=True, kw_only=True):
    """What every manifest has."""

    digest: str
    kind: str
    name: str
    title: str | None


class Run(Details, frozen=True, kw_only=True):
    """A run and its place in its group. None stands for whatever it does not have.

    It is `contested` if another log gives it a different name or credit than is shown.
    """

    status: str
    group: str
    comparison_key: str | None
    metric: str | None
    statistic: str | None
    value: float | None
    unit: str | None
    interval: tuple[float, float] | None
    objectives: tuple[Measurement, ...] | None
    rank: int | None
    frontier: bool | None
    evidence: str
    reasons: tuple[str, ...] | None
    observed_at: str
    implementation: str | None
    workload: str | None
    operation: str | None
    hardware: str | None
    contested: bool


class Recorded(Run, frozen=True, kw_only=True):
    """A run that was just recorded. It was `tried_before` if `tried` had found another."""

    implementation_digest: str
    tried_before: bool


class Group(Result, frozen=True, kw_only=True):
    """Runs that may be compared. `best` is the best value.

    `leaders` counts the runs of rank 1, of which `leader` is the first shown.
    """

    group: str
    comparison_key: str | None
    kind: str
    operation: str | None
    workload: str | None
    hardware: str | None
    protocol: str | None
    metric: str | None
    statistic: str | None
    unit: str | None
    runs: int
    ranked: int
    best: float | None
    leader: str | None
    leader_name: str | None
    leaders: int


class Mismatch(Result, frozen=True, kw_only=True):
    field: str
    requested: str
    observed: str | None


class NearMatch(Result, frozen=True, kw_only=True):
    group: Group
    differences: tuple[Mismatch, ...]


class Search(Result, frozen=True, kw_only=True):
    """Where no group matches, `emptied_by` is the filter to blame, and `explanation` says more."""

    groups: tuple[Group, ...]
    near: tuple[NearMatch, ...]
    emptied_by: str | None
    explanation: str | None


class VoidedRecord(Result, frozen=True, kw_only=True):
    """A run that would be a record, but for `correction`."""

    digest: str
    implementation: str
    value: float
    observed_at: str
    correction: Statement


class Record(Result, frozen=True, kw_only=True):
    """A run that beat all before it: `previous` by `margin`, and today's next best by `lead`.

    Its `cause` is `new_run`, or `correction` if a run that was removed had been better.
    """

    group: str
    comparison_key: str | None
    operation: str | None
    workload: str | None
    hardware: str | None
    digest: str
    implementation: str
    value: float
    unit: str
    observed_at: str
    current: bool
    previous: str | None
    margin: float | None
    within_noise: bool
    lead: float | None
    shared: bool
    cause: str
    voided: tuple[VoidedRecord, ...]
