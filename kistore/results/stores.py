"""What goes in and out of a store, and its logs."""

from .base import Problem, Result
from .seals import Seal


class AddResult(Result, frozen=True, kw_only=True):
    """`added` and `known` count distinct manifests; `relabelled` those that got a newer label.

    `statements` and `artifacts` count new ones.
    """

    added: int
    known: int
    skipped: int
    relabelled: int
    repaired: int
    statements: int
    artifacts: int
    dry_run: bool
    problems: tuple[Problem, ...]
    notices: tuple[str, ...]


class FileDigest(Result, frozen=True, kw_only=True):
    """One manifest of a file, or else the `problem` with it."""

    file: str | None
    digest: str | None = None
    kind: str | None = None
    name: str | None = None
    problem: Problem | None = None


class Exported(Result, frozen=True, kw_only=True):
    format: str
    runs: int
    manifests: int
    notices: tuple[str, ...]


class Key(Result, frozen=True, kw_only=True):
    """`key` is the verifier key. `key_file` has the private one, where this machine has it."""

    key: str
    origin: str
    key_file: str | None
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return self.key


class Checkpoint(Result, frozen=True, kw_only=True):
    """`note` is the signed text, and `root` is in base64, as there."""

    origin: str
    size: int
    root: str
    key: str
    note: str

    def __str__(self) -> str:
        return self.note


class LogEntry(Result, frozen=True, kw_only=True):
    """A malformed entry has only `origin` and `index`; an unindexed one no `kind` or `name`."""

    origin: str
    index: int
    at: str | None = None
    type: str | None = None
    subject: str | None = None
    about: str | None = None
    kind: str | None = None
    name: str | None = None


class Log(Result, frozen=True, kw_only=True):
    """A log that a store holds. `at` is its last entry's time.

    During an unfinished pull, `size` entries are held of the `target` that were signed.
    """

    origin: str
    key: str
    own: bool
    size: int
    target: int | None
    at: str | None
    sources: tuple[str, ...]
    false_seals: int


class SyncedLog(Result, frozen=True, kw_only=True):
    """What a pull or publish did with one log.

    `state` is updated, unchanged, behind (the sender has less), forked or failed. `before` and
    `size` are the receiver's sizes.
    """

    origin: str
    key: str
    mirror: str
    state: str
    before: int
    size: int
    at: str | None = None
    problem: Problem | None = None
    evidence: str | None = None


class Synced(Result, frozen=True, kw_only=True):
    """`artifacts` counts those transferred. `offered` are the keys of logs not followed.

    `seals` are those that a pull audited, or that a publish made.
    """

    ok: bool
    logs: tuple[SyncedLog, ...]
    artifacts: int
    repaired: int
    offered: tuple[str, ...]
    seals: tuple[Seal, ...]
    problems: tuple[Problem, ...]
    notices: tuple[str, ...]


class Unfollowed(Result, frozen=True, kw_only=True):
    """`runs` and `artifacts` count those that no other log holds, and which are gone."""

    origin: str
    entries: int
    runs: int
    artifacts: int


class Backup(Result, frozen=True, kw_only=True):
    path: str
    entries: int
    artifacts: int
