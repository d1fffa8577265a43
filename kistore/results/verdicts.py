"""What was checked, of a store or of a file."""

from .base import Problem, Result
from .runs import (
    Details,
)
from .seals import ProvedRank, Seal
from .statements import Statement
from .stores import (
    Checkpoint,
)


class Finding(Result, frozen=True, kw_only=True):
    """One piece of damage. `part` is file, checkpoint, entry, hash, object, chunk or index.

    Or a fault of a signer: then `part` is key, seal or fork.
    """

    part: str
    where: str
    problem: str
    remedy: str


class Verification(Result, frozen=True, kw_only=True):
    """`ok` means no findings. `omitted` counts those beyond the limit per part."""

    ok: bool
    quick: bool
    rules: str
    objects: int
    entries: int
    artifacts: int
    redacted: tuple[str, ...]
    checkpoints: tuple[Checkpoint, ...]
    trusted_keys: tuple[str, ...]
    good_seals: int
    findings: tuple[Finding, ...]
    omitted: int
    warnings: tuple[str, ...]

    def __bool__(self) -> bool:
        """So that `assert store.verify()` means what it says."""
        return self.ok


class Reindexed(Result, frozen=True, kw_only=True):
    entries: int
    runs: int
    groups: int
    warnings: tuple[str, ...]


class Disclosed(Result, frozen=True, kw_only=True):
    """One thing in a receipt. `kind` is a manifest's kind, a statement's type, or `artifact`."""

    kind: str
    digest: str
    name: str | None
    size: int


class Receipt(Result, frozen=True, kw_only=True):
    """A receipt, and all that it discloses. `keys` are those of the logs that it draws on.

    A rank proof also has a `seal`, and `ranks`.
    """

    claims: tuple[str, ...]
    keys: tuple[str, ...]
    disclosed: tuple[Disclosed, ...]
    notices: tuple[str, ...]
    seal: Seal | None
    ranks: tuple[ProvedRank, ...]
    text: str

    def __bytes__(self) -> bytes:
        return self.text.encode()


class Signer(Result, frozen=True, kw_only=True):
    """A key whose signature in a file is valid. `size` is that of its log, if it signed one."""

    key: str
    trusted: bool
    size: int | None


class ProvedRun(Details, frozen=True, kw_only=True):
    """A run in a receipt. `logged_by` and `reproduced_by` name trusted keys only.

    `unheeded` are the corrections and cancellations that the reader's policy gives no effect.
    """

    status: str
    group: str
    metric: str | None
    statistic: str | None
    value: float | None
    unit: str | None
    observed_at: str
    implementation: str | None
    workload: str | None
    hardware: str | None
    logged_by: tuple[str, ...]
    reproduced_by: tuple[str, ...]
    unheeded: tuple[str, ...]
    evidence: str
    reasons: tuple[str, ...] | None


class Verdict(Result, frozen=True, kw_only=True):
    """Of a file. `kind` is receipt, rank proof, fork, false seal, statements or manifests.

    `intact`: it agrees with itself. `trusted`: a key that the caller chose covers each claim in it.
    """

    ok: bool
    kind: str | None
    intact: bool
    trusted: bool
    signers: tuple[Signer, ...] = ()
    claims: tuple[str, ...] = ()
    runs: tuple[ProvedRun, ...] = ()
    seal: Seal | None = None
    ranks: tuple[ProvedRank, ...] = ()
    statements: tuple[Statement, ...] = ()
    contents: tuple[Disclosed, ...] = ()
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.ok
