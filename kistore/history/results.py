"""What `history` and `gate` return. The conventions are those of `kistore.results`."""

from ..results import Better, Difference, Result


class Point(Result, frozen=True, kw_only=True):
    """A benchmark's result at one revision.

    - `revision`: the commit's id, or else the name that the runs were given.
    - `at`: when it was committed, or if that is unknown, first measured.
    - `value`, `interval`: the median of `runs`, which are digests. It is None if the latest failed.
    - `differences`: how the machine or the tool differs from that of the point before.
    """

    revision: str
    at: str
    value: float | None
    interval: tuple[float, float] | None
    runs: tuple[str, ...]
    differences: tuple[Difference, ...]


class Change(Result, frozen=True, kw_only=True):
    """A move of a series to another level.

    - `revision`, `at`: the first measured revision that shows it. `previous` is the last that does
      not, so the cause is after that one.
    - `size`: how much worse the new level is, as a share: 0.1 is 10% worse, and -0.1 is 10% better.
    - `before`, `after`: the two levels, in the series' unit.
    - `shared`: whether the whole suite moved alike. The cause is then the code or the machine.
    - `differences`: how the machine or the tool changed at the same revision.
    """

    revision: str
    previous: str
    at: str
    size: float
    before: float
    after: float
    shared: bool
    differences: tuple[Difference, ...]


class Series(Result, frozen=True, kw_only=True):
    """One benchmark's results along a branch, oldest first, and the changes in them.

    - `id`: a digest that stands for the series, as in the address of its page.
    - `hardware`: that of its latest point.
    - `better`: `lower` or `higher`.
    - `origin`: the log that holds the runs. No series mixes logs, except those of one chain.
    - `repository`: the web address of the project's repository, if it is known.
    """

    id: str
    operation: str | None
    workload: str | None
    implementation: str
    hardware: str | None
    metric: str
    unit: str
    better: Better
    branch: str | None
    origin: str
    repository: str | None
    points: tuple[Point, ...]
    changes: tuple[Change, ...]


class GateRow(Result, frozen=True, kw_only=True):
    """The verdict on one benchmark of the revision that a `Gate` judges.

    - `verdict`: `slower`, `faster`, `within noise`, `within threshold`, `failed` or `new`; or, if
      it could not be judged, `not run`, `still failing`, `not comparable` or `too noisy to tell`.
    - `regression`: whether it is `slower` or `failed`.
    - `baseline`: the level of its history, up to the revision `base`.
    - `change`: how much worse `value` is than that, as a share: 0.1 is 10% worse.
    - `adjusted`: the change that is judged, from which the job's speed may have been taken out.
    - `noise`: the largest such change that noise explains, if `basis` is `history`.
    - `basis`: `history`; or with too few `points` of it `intervals`, or `values` if there are none.
    - `threshold`: the change that is allowed, in percent.
    - `differences`: how the machine or the tool differs from that of the baseline.
    """

    operation: str | None
    workload: str | None
    implementation: str
    hardware: str | None
    metric: str | None
    unit: str | None
    verdict: str
    regression: bool
    value: float | None
    runs: tuple[str, ...]
    threshold: float
    base: str | None = None
    baseline: float | None = None
    change: float | None = None
    adjusted: float | None = None
    noise: float | None = None
    basis: str | None = None
    points: int = 0
    differences: tuple[Difference, ...] = ()


class Gate(Result, frozen=True, kw_only=True):
    """The outcome of `gate`, with a row for each benchmark, the gravest first.

    - `passed`: whether it is `comparable` and has no `regressions`.
    - `comparable`: whether some benchmark was judged, and none that should have been was not.
    - `revision`, `branch`, `dirty`: what was judged, and whether it had uncommitted changes.
    - `base`, `base_branch`: the latest measured revision that it was judged against.
    - `ordered_by`: `ancestry`, or `time` if the revision's ancestors are unknown.
    - `origin`: the log whose history was used.
    """

    passed: bool
    regressions: int
    comparable: bool
    revision: str
    branch: str | None
    dirty: bool
    base: str
    base_branch: str | None
    ordered_by: str
    origin: str
    rows: tuple[GateRow, ...]
    notices: tuple[str, ...]
