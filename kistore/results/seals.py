"""Seals, and the ranks that they prove."""

from .base import Result


class SealedLog(Result, frozen=True, kw_only=True):
    origin: str
    key: str
    size: int


class Seal(Result, frozen=True, kw_only=True):
    """Entry `index` of the log `origin`. `state` is good, false or not audited, as `reason` says.

    The state is what this store found. `audited_by` has the keys that say that they found it good.
    """

    digest: str
    origin: str
    key: str
    index: int
    at: str
    rules: str
    logs: tuple[SealedLog, ...]
    maintainers: tuple[str, ...]
    groups: int
    root: str
    state: str
    reason: str | None
    evidence: str | None
    audited_by: tuple[str, ...]


class Sealed(Result, frozen=True, kw_only=True):
    """`seal` is the latest one, which is new if `appended`. `recomputed` counts groups."""

    seal: Seal
    appended: bool
    recomputed: int


class ProvedRank(Result, frozen=True, kw_only=True):
    """A rank among `runs` eligible ones, while corrections `removed` so many more."""

    digest: str
    group: str
    rank: int
    runs: int
    removed: int
    value: float
    unit: str
    leader: str
    leader_value: float
