"""What the library returns. Each result is frozen, and its JSON form is what `--json` prints."""

from typing import Any

import msgspec


class Result(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    def to_dict(self) -> dict[str, Any]:
        """The JSON form, as dicts and lists with camelCase keys."""
        plain: dict[str, Any] = msgspec.json.decode(to_json(self))
        return plain


def to_json(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=float)


class Problem(Result, frozen=True, kw_only=True):
    """A piece of input that was refused."""

    message: str
    hint: str | None
    file: str | None
    line: int | None
    field: str | None


class AddResult(Result, frozen=True, kw_only=True):
    """`added` and `known` count distinct manifests; `relabelled` those that got a newer label."""

    added: int
    known: int
    skipped: int
    relabelled: int
    repaired: int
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
    """A run and its place in its group. None stands for whatever it does not have."""

    status: str
    group: str
    comparison_key: str | None
    metric: str | None
    statistic: str | None
    value: float | None
    unit: str | None
    interval: tuple[int, int] | None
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


class Group(Result, frozen=True, kw_only=True):
    """Runs that may be compared. `best` is the best value, and `leader` the first run shown."""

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


class Reference(Result, frozen=True, kw_only=True):
    role: str
    digest: str
    held: bool
    name: str | None


class Logged(Result, frozen=True, kw_only=True):
    """A log's latest entry for a manifest."""

    origin: str
    index: int
    at: str
    label: str


class ManifestDossier(Details, frozen=True, kw_only=True):
    """All that is known of a manifest that is no run."""

    references: tuple[Reference, ...]
    logs: tuple[Logged, ...]
    warnings: tuple[str, ...]
    label: dict[str, Any]
    manifest: dict[str, Any]


class RunDossier(Run, frozen=True, kw_only=True):
    """All that is known of a run. `ranked` counts the eligible runs of its group."""

    ranked: int
    profile: str | None
    project: str | None
    revision: str | None
    protocol: str | None
    source: str | None
    attribution: str | None
    license: str | None
    external_id: str | None
    upstream_id: str | None
    published_at: str | None
    references: tuple[Reference, ...]
    logs: tuple[Logged, ...]
    warnings: tuple[str, ...]
    label: dict[str, Any]
    manifest: dict[str, Any]


class Finding(Result, frozen=True, kw_only=True):
    """One piece of damage. `part` is file, checkpoint, entry, hash, object, index or key."""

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
    checkpoints: tuple[Checkpoint, ...]
    trusted_keys: tuple[str, ...]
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
