"""What the library returns. Each result is frozen, and its JSON form is what `--json` prints."""

from typing import Any

import msgspec

from .errors import InputError, KistoreError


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
    file: str | None = None
    line: int | None = None
    field: str | None = None


def as_problem(error: KistoreError) -> Problem:
    if not isinstance(error, InputError):
        return Problem(message=error.message, hint=error.hint)
    return Problem(
        message=error.message, hint=error.hint, file=error.file, line=error.line, field=error.field
    )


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
    contested: bool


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


class Statement(Result, frozen=True, kw_only=True):
    """Something that `author` signed. `effect` says in words what came of it, and why.

    `roles` are the author's in the trust policy. `run` is the rerun, or the run that supersedes.
    """

    digest: str
    type: str
    subject: str
    author: str
    author_name: str
    roles: tuple[str, ...]
    at: str
    attestation: str | None
    reason: str | None
    note: str | None
    link: str | None
    value: float | None
    unit: str | None
    environment: str | None
    run: str | None
    upstream_at: str | None
    cancelled_by: str | None
    effective: bool
    effect: str


class Subject(Result, frozen=True, kw_only=True):
    digest: str
    name: str | None


class Issued(Result, frozen=True, kw_only=True):
    """What a signing call did. `subjects`, `statements` and `envelopes` run in step.

    A dry run has subjects only. `unchanged` are the subjects of which the key has said this before.
    """

    subjects: tuple[Subject, ...]
    statements: tuple[Statement, ...]
    envelopes: tuple[dict[str, Any], ...]
    unchanged: tuple[Subject, ...]
    logged: bool
    dry_run: bool
    notices: tuple[str, ...]

    def __bytes__(self) -> bytes:
        """The content of a file for `add`: one envelope per line."""
        return b"".join(to_json(envelope) + b"\n" for envelope in self.envelopes)


class Artifact(Result, frozen=True, kw_only=True):
    """`state` is held, absent or redacted. `role` and `name` are the manifest's words for it."""

    digest: str
    state: str
    size: int | None
    media_type: str | None
    role: str | None = None
    name: str | None = None
    redaction: Statement | None = None


class CheckedOut(Result, frozen=True, kw_only=True):
    implementation: str
    folder: str
    files: tuple[Artifact, ...]
    notices: tuple[str, ...]


class TrustedKey(Result, frozen=True, kw_only=True):
    key: str
    name: str
    roles: tuple[str, ...]
    operator: str | None


class Trust(Result, frozen=True, kw_only=True):
    """The trust policy. `tolerance` is in percent."""

    keys: tuple[TrustedKey, ...]
    tolerance: float
    notices: tuple[str, ...]


class ManifestDossier(Details, frozen=True, kw_only=True):
    """All that is known of a manifest that is no run."""

    artifacts: tuple[Artifact, ...]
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
    evidence_basis: str
    evidence_next: str | None
    statements: tuple[Statement, ...]
    artifacts: tuple[Artifact, ...]
    references: tuple[Reference, ...]
    logs: tuple[Logged, ...]
    warnings: tuple[str, ...]
    label: dict[str, Any]
    manifest: dict[str, Any]


class Finding(Result, frozen=True, kw_only=True):
    """One piece of damage. `part` is file, checkpoint, entry, hash, object, chunk, index or key."""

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
    """A receipt, and all that it discloses. `keys` are those of the logs that it draws on."""

    runs: tuple[str, ...]
    keys: tuple[str, ...]
    disclosed: tuple[Disclosed, ...]
    notices: tuple[str, ...]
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
    """What a file shows. `kind` is receipt, fork, statements, manifests or None.

    `intact`: it agrees with itself. `trusted`: a key that the caller chose covers each claim in it.
    """

    ok: bool
    kind: str | None
    intact: bool
    trusted: bool
    signers: tuple[Signer, ...] = ()
    runs: tuple[ProvedRun, ...] = ()
    statements: tuple[Statement, ...] = ()
    contents: tuple[Disclosed, ...] = ()
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.ok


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
    """`artifacts` counts those transferred. `offered` are the keys of logs not followed."""

    ok: bool
    logs: tuple[SyncedLog, ...]
    artifacts: int
    repaired: int
    offered: tuple[str, ...]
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
