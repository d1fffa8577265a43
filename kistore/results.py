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
    try:
        return msgspec.json.encode(value, enc_hook=float)
    except UnicodeEncodeError:
        return msgspec.json.encode(_escaped(msgspec.to_builtins(value, enc_hook=float)))


def _escaped(value: object) -> object:
    """A file name or an argument that is not UTF-8 holds surrogates, which JSON cannot."""
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escaped, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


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


class Subject(Result, frozen=True, kw_only=True):
    digest: str
    name: str | None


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
    """A run that was just recorded. It was `tried_before` if `tried` had found another.

    `notices` are what `add` would have said of its commit, such as that a source is redacted.
    """

    implementation_digest: str
    tried_before: bool
    notices: tuple[str, ...] = ()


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
    """All that is known of a manifest that is no run, with the results that lead to it.

    `implementations` and `records` are a project's. If `truncated`, there are more groups or runs.
    """

    groups: tuple[Group, ...]
    runs: tuple[Run, ...]
    implementations: tuple[Subject, ...]
    records: tuple[Record, ...]
    truncated: bool
    artifacts: tuple[Artifact, ...]
    references: tuple[Reference, ...]
    logs: tuple[Logged, ...]
    warnings: tuple[str, ...]
    label: dict[str, Any]
    manifest: dict[str, Any]


class RunDossier(Run, frozen=True, kw_only=True):
    """All that is known of a run. `ranked` counts the eligible runs of its group.

    `gap` is how far its value is behind the best, as a share of that. `sections` has how it was
    measured, as names and values under headings.
    """

    ranked: int
    leader: str | None
    gap: float | None
    stale: bool
    source_metrics: str | None
    workload_summary: str | None
    correctness: str | None
    measurements: tuple[Measurement, ...]
    samples: int | None
    sections: dict[str, dict[str, str]]
    deployable: bool | None
    deployment_obstacles: tuple[str, ...] | None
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


class Citation(Result, frozen=True, kw_only=True):
    digest: str
    permalink: str | None
    seal: str | None
    rank: int | None
    accessed: str
    text: str
    bibtex: str

    def __str__(self) -> str:
        return self.text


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


class Site(Result, frozen=True, kw_only=True):
    """It has `files`, of which `pages` are HTML, and `written` are new or changed."""

    path: str
    pages: int
    files: int
    written: int
    removed: int
    notices: tuple[str, ...]
