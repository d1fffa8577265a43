"""The results that the library returns. Each is frozen, and its JSON form is what `--json` prints.

Throughout, a digest is a string that begins with `sha256:`, a key is a verifier key as text, and an
origin is the name of a log. `notices` and `warnings` are sentences to show to the user. A share is
a fraction, so 0.03 is 3%.
"""

from typing import Any, Literal

import msgspec

from .errors import InputError, KistoreError

Status = Literal[
    "passed",
    "incorrect_shape",
    "incorrect_dtype",
    "incorrect_numerical",
    "compile_error",
    "runtime_error",
    "timeout",
    "resource_exceeded",
    "invalid_reference",
    "policy_violation",
    "suspected_reward_hack",
    "incomplete_evidence",
    "revoked",
]
Better = Literal["lower", "higher"]


class Result(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The base class of all results. They are immutable, and `to_dict()` gives their JSON form."""

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form, as dicts and lists with camelCase keys."""
        plain: dict[str, Any] = msgspec.json.decode(to_json(self))
        return plain


class Problem(Result, frozen=True, kw_only=True):
    """Something that went wrong, such as a piece of input that was refused.

    `hint` suggests what to do. `file`, `line` and `field` say where in the input, if that is known.
    """

    message: str
    hint: str | None
    file: str | None = None
    line: int | None = None
    field: str | None = None


class Subject(Result, frozen=True, kw_only=True):
    """The digest of something that a result refers to, and its name if that is known."""

    digest: str
    name: str | None


class Details(Result, frozen=True, kw_only=True):
    """The fields that every manifest has: the base class of runs and dossiers.

    `kind` is the manifest's kind, such as `BenchmarkRun`. `name` and `title` come from its label,
    so they can change while the `digest` stays the same.
    """

    digest: str
    kind: str
    name: str
    title: str | None


# Statements and artifacts


class Statement(Result, frozen=True, kw_only=True):
    """Something that a key signed about a run, statement, artifact or seal, and its effect.

    - `type`: attestation, report, rerun, retraction, supersession, cancellation, redaction or
      audit.
    - `subject`: the digest of what it is about.
    - `author`, `author_name`, `roles`: the key that signed it, and that key's name and roles in the
      trust policy. A key that is not in the policy is named as unknown.
    - `at`: when it was signed, according to its author.
    - `attestation`: an attestation's own type, such as `reproduced`.
    - `value`, `unit`, `environment`: what an attestation's author measured, and where.
    - `run`: the digest of the rerun, or of the run that supersedes the subject.
    - `upstream_at`: when the source of an imported run says that it retracted it.
    - `cancelled_by`: the digest of the statement that cancels this one.
    - `effective`, `effect`: whether it takes effect under the trust policy, and what it does or why
      it does not, in words.

    A field that the statement does not have is None.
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
    """The statements that a call such as `retract` or `attest` signed.

    - `subjects`, `statements`, `envelopes`: one item each per new statement, in the same order. The
      envelopes are the signed DSSE form. A dry run has subjects only.
    - `unchanged`: the subjects that were skipped, since the key has said this of them before.
    - `logged`: whether the statements went into the store's log. If not, `bytes()` of this result
      is a file that a store can `add`.
    """

    subjects: tuple[Subject, ...]
    statements: tuple[Statement, ...]
    envelopes: tuple[dict[str, Any], ...]
    unchanged: tuple[Subject, ...]
    logged: bool
    dry_run: bool
    notices: tuple[str, ...]

    def __bytes__(self) -> bytes:
        """Return the content of a file for `add`, with one envelope per line."""
        return b"".join(to_json(envelope) + b"\n" for envelope in self.envelopes)


class Artifact(Result, frozen=True, kw_only=True):
    """A file that manifests name by its sha256, and whether this store has its bytes.

    - `state`: `held`, `absent` or `redacted`.
    - `size`, `media_type`: its length in bytes and its type, or None if no log describes it.
    - `role`, `name`: what the manifest calls it, where it was found through a manifest.
    - `redaction`: the statement that erased it, if it is redacted.
    """

    digest: str
    state: str
    size: int | None
    media_type: str | None
    role: str | None = None
    name: str | None = None
    redaction: Statement | None = None


class CheckedOut(Result, frozen=True, kw_only=True):
    """The files that `checkout` wrote for an implementation.

    `implementation` is its digest, and `folder` is an absolute path. The `name` of each of the
    `files` is its path in that folder.
    """

    implementation: str
    folder: str
    files: tuple[Artifact, ...]
    notices: tuple[str, ...]


# Runs, groups and records


class Measurement(Result, frozen=True, kw_only=True):
    """One measured value, such as the `median` (statistic) `latency` (metric) in `ns` (unit)."""

    metric: str
    statistic: str
    unit: str
    value: float


class Repeats(Result, frozen=True, kw_only=True):
    """What the runs of the same code in one workload, protocol and environment say together.

    Candidates have the same code if they have the same sources and config.

    - `runs`, `median`, `minimum`, `maximum`: how many are eligible in the group, and their values.
    - `failed`: how many did not pass. Of those, `incorrect` gave a wrong output.

    Only the latest 50 count that passed, that were incorrect, and that failed otherwise. Retracted
    and superseded runs do not.
    """

    runs: int
    median: float | None
    minimum: float | None
    maximum: float | None
    failed: int
    incorrect: int


class Run(Details, frozen=True, kw_only=True):
    """A benchmark or serving run, and its place in its group.

    - `status`: the outcome that the run itself reports, such as `passed`.
    - `group`: the id of the group of runs that it may be compared with.
    - `comparison_key`: KernelIndex's name for that group. It is None until the workload, and for
      serving the model, is held.
    - `metric`, `statistic`, `value`, `unit`, `interval`: the measurement that it is ranked by, with
      its 95% interval.
    - `interval_ignored`: whether it has an interval that makes no tie, since its source reported
      it or it is not credible.
    - `objectives`: those of a serving run's measurements that have a better direction. With
      several, it has no single value and no rank unless an objective was asked for.
    - `rank`: 1 for the best. Runs that tie share a rank.
    - `frontier`: whether a serving run is on its group's Pareto frontier.
    - `evidence`: its evidence level: `reported`, `reproducible`, `verified` or `replicated`.
    - `reasons`: why it cannot rank, such as `RETRACTED`, or None if it can.
    - `implementation`, `workload`, `operation`, `hardware`: names to show, not digests.
    - `contested`: whether another log gives it a different name or credit than the one shown.
    - `better`: whether a `lower` or a `higher` value is better.
    - `implementation_digest`, `revision`: what it measures, and that one's version or else commit.
    - `parameters`, `config`, `labels`: its workload's parameters or axes, its candidate's config,
      and its own labels.
    - `metrics`: the numbers that it has beside the ranked one, by name.
    - `repeats`: what all runs of its implementation here say, if there are several.

    A field that does not apply to the run, or is not known, is None or empty.
    """

    status: Status | Literal["valid", "invalid"]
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
    better: Better | None = None
    implementation_digest: str = ""
    revision: str | None = None
    parameters: dict[str, Any] = {}
    config: dict[str, Any] = {}
    labels: dict[str, str] = {}
    metrics: dict[str, float] = {}
    repeats: Repeats | None = None
    interval_ignored: bool = False

    def __hash__(self) -> int:
        return hash(self.digest)


class Recorded(Run, frozen=True, kw_only=True):
    """A run that `record` has just stored, with its place in its group.

    - `tried_before`: whether `tried` would have found an earlier run with the same arguments.
    - `notices`: what `add` would have said about the commit, such as that a source is redacted.
    """

    tried_before: bool
    notices: tuple[str, ...] = ()


class Samples(list[float]):
    """A run's samples as they were recorded, with their `unit`, which is None if there are none."""

    unit: str | None = None


class Group(Result, frozen=True, kw_only=True):
    """A summary of the runs that may be compared: one workload, protocol, environment and metric.

    - `group`, `comparison_key`: its id, and KernelIndex's name for it if that is known. Either can
      be passed to `rank`.
    - `kind`: `BenchmarkRun` or `ServingRun`.
    - `operation`, `workload`, `hardware`, `protocol`: names to show, or None where not known.
    - `runs`, `ranked`: how many runs it has, and how many of them are eligible to rank.
    - `best`: the best value.
    - `leader`, `leader_name`: the digest of the first run shown with that value, and the name of
      its implementation.
    - `leaders`: how many runs share rank 1.
    - `leader_repeats`: what all runs of the leader's implementation say, if there are several.
    - `failed`: how many runs failed in its workload, protocol and environment. Those without a
      measurement are in a group of their own, whose `shown_with` is the id of this one.
    - `title`: a name that no other group of the store has, and that a search finds. It grows when
      a group is added that would otherwise read the same.
    - `match`: the best of its runs that match the query, if the query is about single runs.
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
    better: Better | None = None
    leader_repeats: Repeats | None = None
    failed: int = 0
    shown_with: str | None = None
    title: str = ""
    match: Run | None = None


class Mismatch(Result, frozen=True, kw_only=True):
    """A filter that a near match fails: the value that was `requested`, and what the group has.

    `field` is the filter's or axis's name. `observed` is None if the group has no value for it.
    """

    field: str
    requested: str
    observed: str | None


class NearMatch(Result, frozen=True, kw_only=True):
    """A group of the operation that was searched for, but on other hardware or shapes.

    `differences` lists the filters that it fails.
    """

    group: Group
    differences: tuple[Mismatch, ...]


class Search(Result, frozen=True, kw_only=True):
    """The groups that match a query, and those that are `near` to matching.

    If no group matches, `emptied_by` is the first filter that left nothing, and `explanation` says
    so in words, with a suggestion if there is one.
    """

    groups: tuple[Group, ...]
    near: tuple[NearMatch, ...]
    emptied_by: str | None
    explanation: str | None


class VoidedRecord(Result, frozen=True, kw_only=True):
    """A run that would have been a record, had `correction` not retracted or superseded it."""

    digest: str
    implementation: str
    value: float
    observed_at: str
    correction: Statement


class Record(Result, frozen=True, kw_only=True):
    """A run that beat all runs of its group that were observed before it.

    - `current`: whether it is still the group's record.
    - `previous`, `margin`: the digest of the record that it beat, and by what share of that one's
      value. They are None for a group's first record.
    - `within_noise`: whether its interval overlaps that of the previous record.
    - `lead`: for the current record, how far it is ahead of today's next best run, as a share of
      that one's value.
    - `shared`: whether it is the current record and shares rank 1 with other runs.
    - `cause`: `new_run`, or `correction` if it is a record only because a better, earlier run was
      removed.
    - `voided`: the removed runs that would have been records in its time.
    - `logged_at`: when it was first logged, by that log's clock.
    - `displaced`: the digests of the runs that were records until it was logged, and are none now
      because it claims an earlier time.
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
    logged_at: str | None = None
    displaced: tuple[str, ...] = ()


# Rankings of implementations, and comparisons


class LogResult(Result, frozen=True, kw_only=True):
    """What one log alone says of an implementation in a group.

    `value` is the median of its eligible runs, or None. `runs` and `failed` count as they do in
    `ImplementationRank`.
    """

    origin: str
    value: float | None
    runs: int
    failed: int


class ImplementationRank(Result, frozen=True, kw_only=True):
    """An implementation's place in one group, by the median of its runs.

    - `implementation`, `digest`: its name and its digest.
    - `rank`: shared where intervals overlap, and None if it has no eligible run.
    - `value`, `interval`: the median of its eligible runs, and an interval that covers the noise
      within and between them.
    - `runs`, `failed`: how many of its runs are eligible, and how many are not. Retracted and
      superseded runs count as neither.
    - `minimum`, `maximum`, `spread`: the range of their values, and its width as a share of the
      median.
    - `disagreeing`: what each log says, if the logs that hold its runs disagree; or else empty.
      They do if only some have failures, or if two medians differ by more than the tolerance, or by
      twice that where their intervals overlap.
    """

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
    disagreeing: tuple[LogResult, ...] = ()


class OverallRank(Result, frozen=True, kw_only=True):
    """An implementation's place over all shapes of an operation: one row of an `Overall`.

    - `rank`: None unless it has a result on every shape of the table, and no failed run.
    - `speedup`, `interval`: the geometric mean of its speedups over the baseline, and that mean's
      interval. Above 1 is better than the baseline.
    - `shapes`, `failed`: on how many shapes it has a speedup, and in how many groups a failed run.
    - `disputed`: on how many shapes the logs that hold its runs disagree.
    - `lowest`, `highest`: its speedups on its worst and its best shape.
    """

    implementation: str
    digest: str
    rank: int | None
    speedup: float | None
    interval: tuple[float, float] | None
    shapes: int
    failed: int
    disputed: int = 0
    lowest: float | None = None
    highest: float | None = None


class Overall(Result, frozen=True, kw_only=True):
    """A table of an operation's implementations over all shapes, relative to a baseline.

    - `metric`: what is compared, as `metric:statistic:unit`.
    - `baseline`: the name of the implementation that speedups are relative to.
    - `shapes`: how many shapes the table covers, which are those on which the baseline ranks.
    - `without_baseline`: how many more were left out, since the baseline does not rank on them.
    - `implementations`: the rows, best first and unranked ones last.
    """

    operation: str | None
    protocol: str | None
    hardware: str | None
    metric: str
    baseline: str
    shapes: int
    without_baseline: int
    implementations: tuple[OverallRank, ...]


class Side(Result, frozen=True, kw_only=True):
    """The baseline or the candidate of a `Pair`: one or more runs of one implementation.

    - `name`, `runs`: the implementation's name, and the digests of the runs.
    - `measured`: how many of the runs are eligible. `value` is their median.
    - `earlier`: how many runs of older revisions with this name were left out.
    - `reasons`: why any of the runs is not eligible, or None if all are.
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
    """A condition in which the two sides of a `Pair` differ, with each side's value for it.

    `field` is a dotted path, such as `environment.hardware.product`.
    """

    field: str
    baseline: str | None
    candidate: str | None


class Pair(Result, frozen=True, kw_only=True):
    """A candidate compared with a baseline on one workload.

    - `baseline`, `candidate`: None for a side that has no run of this workload.
    - `verdict`: `faster`, `slower`, `within noise`, `too few samples to tell`, `failed`,
      `withdrawn`, `not run`, `no baseline` or `not comparable`.
    - `speedup`: above 1 where the candidate is better.
    - `change`: how much worse the candidate's value is, as a share of the baseline's: 0.03 is 3%
      worse, and -0.03 is 3% better.
    - `regression`: whether the candidate failed, or is worse by more than the threshold and not
      within noise. It is always false without a threshold.
    - `differences`: the conditions in which the sides differ.
    """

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
    """The outcome of `compare`, with a `Pair` for each candidate run or for each shape.

    - `comparable`: whether every pair could be compared. For two implementations and no threshold,
      one such pair is enough.
    - `looser`: whether some pair spans two groups, as `allow_different` permits.
    - `threshold`, `regressions`: `fail_if_slower` in percent, and how many pairs fail by it.
    - `speedup`: for two implementations, the geometric mean of the speedups in `metric`. It is None
      unless every pair of that metric has one.
    """

    pairs: tuple[Pair, ...]
    comparable: bool
    looser: bool
    threshold: float | None
    regressions: int
    metric: str | None
    speedup: float | None


# Dossiers, lineage and citations


class Reference(Result, frozen=True, kw_only=True):
    """A manifest that another one names by digest.

    `role` is what it is named as, such as `workload`. `held` says whether the store has a manifest
    of the right kind with that digest, and only then is there a `name`.
    """

    role: str
    digest: str
    held: bool
    name: str | None


class Logged(Result, frozen=True, kw_only=True):
    """Where a log holds a manifest: the index and time of its latest entry for it.

    `label` is the digest of the label that this entry gives the manifest.
    """

    origin: str
    index: int
    at: str
    label: str


class ManifestDossier(Details, frozen=True, kw_only=True):
    """Everything that the store knows about a manifest that is not a run.

    - `groups`, `runs`: the results that use the manifest, or for a project its implementations.
    - `implementations`, `records`: a project's implementations, and the current records that they
      hold. They are empty for other kinds.
    - `truncated`: whether there are more groups or runs than are listed.
    - `artifacts`: the files that it names, directly or through its references.
    - `references`: the manifests that it names.
    - `logs`: the logs that hold it. The first one's label is the one shown.
    - `label`, `manifest`: that label and the canonical manifest, as JSON values.
    - `statements`: what was signed about it, as in `RunDossier`.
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
    statements: tuple[Statement, ...] = ()


class RunDossier(Run, frozen=True, kw_only=True):
    """Everything that the store knows about a run. It also has all the fields of `Run`.

    - `group_title`: the `title` of its group.
    - `ranked`, `leader`: how many runs of its group are eligible, and the digest of the best.
    - `gap`: how far its value is behind the best, as a share of the best.
    - `stale`: whether it was observed more than 180 days ago.
    - `source_metrics`, `workload_summary`: its source's own metrics and its workload, each in one
      line.
    - `correctness`: a caveat, if it is marked as passed but records no check of its output.
    - `samples`: how many samples its timing is based on.
    - `sections`: how it was measured, as names and values under headings.
    - `deployable`: whether its implementation names its source, has a build variant and has a valid
      SPDX licence; None if there is none held. `deployment_obstacles` says what it lacks.
    - `profile`: for a benchmark run, `source_native` if its manifest has `sourceNative`, which
      marks a result taken as its source reported it, and otherwise `strict_exact`.
    - `source`, `attribution`, `license`: where the result was imported from, and on what terms.
    - `external_id`, `upstream_id`: its id at that source, and its id in KernelIndex.
    - `evidence_basis`, `evidence_next`: why it has its evidence level, and what the next needs.
    - `statements`: what was signed about it, oldest first, each followed by its cancellations.
    - `artifacts`, `references`, `logs`, `label`, `manifest`: as in `ManifestDossier`.
    """

    group_title: str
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


class Related(Result, frozen=True, kw_only=True):
    """A manifest or artifact in a lineage.

    - `kind`, `name`: a manifest's kind and name. The kind is `artifact` for one of those, and None
      for a digest of which the store knows nothing.
    - `state`: `held`, `absent`, `retracted`, `superseded` or `redacted`; or `disputed`, if one log
      that holds it has withdrawn it and another has not.
    - `withdrawal`: the statement that withdraws or redacts it.
    - `depth`: how many links it is from the start, at the least.
    - `via`: the digests from which one link leads to it, each with that link's role.
    """

    digest: str
    kind: str | None
    name: str | None
    state: str
    withdrawal: Statement | None
    depth: int
    via: dict[str, str]


class Citation(Result, frozen=True, kw_only=True):
    """A citation of a run, as plain `text` and as `bibtex`. `str()` gives the text.

    - `permalink`: the address of the run's page, if the store has a base URL.
    - `seal`, `rank`: the digest of a seal and the run's rank in it, if a good seal ranks it.
    - `accessed`: the date on which the citation was made.
    """

    digest: str
    permalink: str | None
    seal: str | None
    rank: int | None
    accessed: str
    text: str
    bibtex: str

    def __str__(self) -> str:
        return self.text


# Reading and writing files


class AddResult(Result, frozen=True, kw_only=True):
    """Counts of what `add` stored, or in a dry run would have stored.

    - `added`, `known`: distinct manifests that were new to the store's own log, and that it had
      already.
    - `skipped`: pieces of input that were refused, which `problems` describes.
    - `relabelled`: manifests that got a newer label.
    - `repaired`: damaged objects that were restored from the input.
    - `statements`, `artifacts`: how many of each were new.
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
    """The digest of one item in a file, or else the `problem` that kept it from being read.

    `kind` is a manifest's kind or a statement's type. `file` is None if the source had no name.
    """

    file: str | None
    digest: str | None = None
    kind: str | None = None
    name: str | None = None
    problem: Problem | None = None


class Exported(Result, frozen=True, kw_only=True):
    """The outcome of `export`: the `format` used, and how many `runs` and `manifests` it wrote.

    `manifests` includes the runs, and is 0 for CSV and Parquet.
    """

    format: str
    runs: int
    manifests: int
    notices: tuple[str, ...]


class Site(Result, frozen=True, kw_only=True):
    """The static site that `site` wrote to the folder `path`.

    - `files`, `pages`: how many files it has, and how many of those are HTML pages.
    - `written`: how many files were new or changed.
    - `removed`: how many files of an earlier version of the site were deleted.
    """

    path: str
    pages: int
    files: int
    written: int
    removed: int
    notices: tuple[str, ...]


# Keys and trust


class Key(Result, frozen=True, kw_only=True):
    """A signing key's public half, which others need to check its signatures.

    `key` is the verifier key, which `str()` also gives, and `origin` is its name. `key_file` is the
    path of the private key, or None if this machine does not have it.
    """

    key: str
    origin: str
    key_file: str | None
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return self.key


class Rotated(Result, frozen=True, kw_only=True):
    """The new `key` of a store, and how the log of its `previous` key has ended.

    - `size`: how many entries of that log the new one continues.
    - `statements`: how many of the old key's statements were first copied in from other logs.
    - `recovery`: the recovery's number, or None if the old key handed over itself.
    """

    key: Key
    previous: str
    size: int
    statements: int
    recovery: int | None
    notices: tuple[str, ...]


class TrustedKey(Result, frozen=True, kw_only=True):
    """One key of the trust policy.

    `roles` are any of `log`, `runner`, `maintainer` and `authority`. `operator` is whoever runs a
    runner: reruns by runners of one operator are not independent. `adopted` are those of its roles
    that it has only through the store's authority.
    """

    key: str
    name: str
    roles: tuple[str, ...]
    operator: str | None
    adopted: tuple[str, ...] = ()


class SealedLog(Result, frozen=True, kw_only=True):
    """One of the logs that a seal or a frontier covers, up to `size` entries."""

    origin: str
    key: str
    size: int


class EndedKey(Result, frozen=True, kw_only=True):
    """A key whose power ends at a frontier, by a `cause` that is `cap`, `rotation` or `recovery`.

    Its log counts only within the frontier, and so does any entry that holds a statement by it.
    """

    key: str
    cause: str
    frontier: tuple[SealedLog, ...]


class Capped(Result, frozen=True, kw_only=True):
    """What a cap does, or what lifting one does.

    - `keys`: the key that was named, and those that it has handed over to.
    - `frontier`: the entries within which they keep their power.
    - `runs`, `statements`: those that stop counting. A statement has the effect that it had before.
    """

    keys: tuple[str, ...]
    frontier: tuple[SealedLog, ...]
    runs: tuple[Subject, ...]
    statements: tuple[Statement, ...]
    lifted: bool
    dry_run: bool
    notices: tuple[str, ...]


class Trust(Result, frozen=True, kw_only=True):
    """A store's trust policy, with what it adopts from its authority.

    - `keys`: in order of credit.
    - `tolerance`: how much worse a rerun may be and still count, in percent.
    - `reruns_apart`: whether a runner's rerun takes no place of its own.
    - `ties_off`: whether only equal values share a rank.
    - `chains`: the keys that have succeeded each other, oldest first.
    - `ended`: the keys that are capped or retired.
    - `recovery_keys`: the recovery key that is pinned for a log, by that log's key.
    - `witnesses`: the names of the witnesses that are asked to cosign the store's own log.
    """

    keys: tuple[TrustedKey, ...]
    tolerance: float
    notices: tuple[str, ...]
    reruns_apart: bool = False
    ties_off: bool = False
    chains: tuple[tuple[str, ...], ...] = ()
    ended: tuple[EndedKey, ...] = ()
    recovery_keys: dict[str, str] = {}
    witnesses: tuple[str, ...] = ()


# Seals, receipts and verdicts


class SealPolicy(Result, frozen=True, kw_only=True):
    """The policy that a seal carries, besides its maintainers. `Trust` has some of its fields too.

    - `logs`: the keys of the seal's logs, in order of credit.
    - `dropped_logs`, `dropped_maintainers`: the keys that an earlier seal of the same log named,
      and this one does not. Their runs, or their corrections, are no longer in the standings.
    """

    logs: tuple[str, ...]
    runners: tuple[TrustedKey, ...]
    tolerance: float
    reruns_apart: bool
    ties_off: bool
    dropped_logs: tuple[str, ...]
    dropped_maintainers: tuple[str, ...]
    chains: tuple[tuple[str, ...], ...] = ()
    ended: tuple[EndedKey, ...] = ()


class Seal(Result, frozen=True, kw_only=True):
    """A log entry that commits to the ranks of all benchmark runs at one moment.

    - `origin`, `key`, `index`, `at`: the log that holds the seal, and its entry's index and time.
    - `rules`, `logs`, `maintainers`: the version of the rules, the logs and the maintainers' keys
      from which the ranks follow.
    - `groups`, `root`: the number of groups that it covers, and their Merkle root in base64.
    - `state`: `good`, `false` or `not audited`, as this store found it. `reason` says why it is not
      good.
    - `evidence`: the path of the file with which others can confirm that it is false.
    - `audited_by`: the keys that have signed a statement that they found it good.
    - `policy`: the rest of what its ranks follow from, or None under rules 1.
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
    policy: SealPolicy | None = None


class Sealed(Result, frozen=True, kw_only=True):
    """The outcome of `seal`.

    `seal` is the log's latest seal. It is new if `appended`; otherwise nothing had changed.
    `recomputed` counts the groups whose ranks were computed again.
    """

    seal: Seal
    appended: bool
    recomputed: int


class ProvedRank(Result, frozen=True, kw_only=True):
    """A run's rank in a seal, as a rank proof shows it.

    - `digest`, `group`: the run's digest and its group's id.
    - `runs`: how many runs of the group were eligible to rank.
    - `removed`: how many more would have been, had they not been retracted or superseded.
    - `leader`, `leader_value`: the digest and value of the group's best run.
    - `reruns`: how many more runs were set apart as reruns.
    - `evidence`: the level that the seal gives the run, or None under rules 1.
    - `also_logged_by`: the keys of the seal's logs that hold the run but do not get the credit.
    """

    digest: str
    group: str
    rank: int
    runs: int
    removed: int
    value: float
    unit: str
    leader: str
    leader_value: float
    reruns: int = 0
    evidence: str | None = None
    also_logged_by: tuple[str, ...] = ()


class Disclosed(Result, frozen=True, kw_only=True):
    """One item in a receipt or another verified file. `size` is its length in bytes.

    `kind` is a manifest's kind, a statement's type, `seal`, `policy` or `artifact`.
    """

    kind: str
    digest: str
    name: str | None
    size: int


class Receipt(Result, frozen=True, kw_only=True):
    """A file that proves offline that runs were logged. `bytes()` gives its content.

    - `claims`: the digests of the runs that it proves.
    - `keys`: the keys of the logs that it draws on.
    - `disclosed`: everything that a reader of the file gets to see.
    - `seal`, `ranks`: for a rank proof, the seal and each run's rank in it.
    - `text`: the file's content, which is JSON.
    - `authority`: the key to check it with as the authority, for a verdict that agrees with the
      store. It is None if the file needs none.
    """

    claims: tuple[str, ...]
    keys: tuple[str, ...]
    disclosed: tuple[Disclosed, ...]
    notices: tuple[str, ...]
    seal: Seal | None
    ranks: tuple[ProvedRank, ...]
    text: str
    authority: str | None = None

    def __bytes__(self) -> bytes:
        return self.text.encode()


class Signer(Result, frozen=True, kw_only=True):
    """A key whose signature in a verified file is valid.

    `trusted` says whether the caller trusts it. `size` is that of its log at the checkpoint in the
    file, or None if it signed only statements. If it is trusted only as part of a chain,
    `trusted_through` is the key of that chain that the caller gave.
    """

    key: str
    trusted: bool
    size: int | None
    trusted_through: str | None = None


class Witnessed(Result, frozen=True, kw_only=True):
    """The `witnesses` that have cosigned a checkpoint, out of those `listed` in a policy.

    `at` is the time by which a quorum of them had, or None if the policy demands none.
    """

    at: str | None
    witnesses: tuple[str, ...]
    listed: int


class ProvedRun(Details, frozen=True, kw_only=True):
    """A run as a verified receipt shows it. Fields that `Run` also has mean the same here.

    - `logged_by`: the trusted keys whose logs hold it.
    - `reproduced_by`: the names of the trusted runners whose reruns confirm it.
    - `unheeded`: the digests of the corrections and cancellations in the receipt that have no
      effect under the reader's trust policy.
    - `authors`: those that its label names, or else its implementation's.
    - `labelled_by`, `logged_at`: the key of the log whose label is shown, and the time of that
      entry by that log's clock. If no label can be relied on, both are None, and `name` is the
      start of the digest.
    - `implementation_labelled_by`: the key of the log that gave the implementation its name.
    - `witnessed_at`: the time by which a quorum of witnesses had seen it, if a policy was given.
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
    authors: tuple[str, ...] = ()
    labelled_by: str | None = None
    logged_at: str | None = None
    implementation_labelled_by: str | None = None
    witnessed_at: str | None = None


class Verdict(Result, frozen=True, kw_only=True):
    """The outcome of verifying a file. It is true only if `ok`.

    - `ok`: whether the file passed, with no `problems`. Evidence of misconduct is never `ok`.
    - `summary`: the outcome in one sentence.
    - `kind`: `receipt`, `rank proof`, `checkpoint`, `fork`, `false seal`, `statements` or
      `manifests`; or None if the file is not intact.
    - `intact`: whether its digests, proofs and signatures agree with each other.
    - `trusted`: whether a key that the caller chose covers each claim in it.
    - `claims`, `runs`: the digests of what a receipt proves, and the details of the runs among
      them.
    - `seal`, `ranks`: the seal that it proves ranks in or accuses, and those ranks.
    - `contents`: everything that a receipt or a file of manifests contains.
    - `withdrawn`: the claims, and the manifests that they rest on, which the file shows as
      retracted or superseded.
    - `caveats`: what the file does not prove, even if it is `ok`.
    - `forked`: whether the file proves a fork of a trusted key, or contradicts a log in the store.
      For the latter, `evidence` is the path of a file that proves it.
    - `compared`: the keys of the logs whose checkpoints in the file agree with the store.
    - `witnessed`: the quorum that dates the file's seal, its checkpoint or the latest of its
      claims.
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
    summary: str = ""
    forked: bool = False
    evidence: str | None = None
    compared: tuple[str, ...] = ()
    witnessed: Witnessed | None = None
    withdrawn: tuple[Subject, ...] = ()

    def __bool__(self) -> bool:
        return self.ok


# Logs and mirrors


class Checkpoint(Result, frozen=True, kw_only=True):
    """A log's size and Merkle root, signed by its key.

    `note` is the signed text, which `str()` also gives. `root` is in base64, as it is there.
    """

    origin: str
    size: int
    root: str
    key: str
    note: str

    def __str__(self) -> str:
        return self.note


class LogEntry(Result, frozen=True, kw_only=True):
    """One entry of a log.

    - `type`: what it logs: a manifest, statement, artifact, seal or policy; or a succession,
      predecessor, recovery or recovery-key.
    - `subject`, `about`: the digests of the objects that it names. The second is a manifest's label
      or a statement's signature.
    - `kind`: a manifest's kind, a statement's type, or else the entry's type.
    - `name`: a manifest's name, the digest of a statement's subject or of an artifact, or the
      names of the keys in an entry about keys.

    A malformed entry has only `origin` and `index`. One that is not indexed has no `kind` or
    `name`.
    """

    origin: str
    index: int
    at: str | None = None
    type: str | None = None
    subject: str | None = None
    about: str | None = None
    kind: str | None = None
    name: str | None = None


class Log(Result, frozen=True, kw_only=True):
    """A log that a store holds.

    - `own`: whether this store signs it, rather than follows it.
    - `size`, `at`: how many entries are held, and the time of the last.
    - `target`: the signed size that an unfinished pull is heading for, or else None.
    - `sources`: the mirrors that it is pulled from.
    - `false_seals`: how many of its seals this store has found false.
    - `counts`: whether its entries count. They do not once it has left the authority's policy or
      its chain. `Trust.ended` says where those of a capped or retired key stop.
    """

    origin: str
    key: str
    own: bool
    size: int
    target: int | None
    at: str | None
    sources: tuple[str, ...]
    false_seals: int
    counts: bool = True


class SyncedLog(Result, frozen=True, kw_only=True):
    """What a pull or publish did with one log.

    - `state`: `updated`, `unchanged`, `behind` (the sender has less), `forked` or `failed`.
    - `before`, `size`: how many entries the receiver had before, and has now.
    - `at`: the time of the last of those entries, where it is known.
    - `problem`: what went wrong, if it forked or failed.
    - `evidence`: the path of the file that proves a fork.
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
    """The outcome of a pull, clone or publish.

    - `ok`: whether there were no `problems`. Otherwise the call raises, and this is the error's
      `result`.
    - `artifacts`: how many artifacts were transferred.
    - `repaired`: how many damaged or missing pieces `repair` replaced.
    - `offered`: the keys of the mirror's logs that this store does not follow.
    - `seals`: those that a pull audited, or that a publish made.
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
    """What `unfollow` removed from the store along with a log.

    `entries` counts the log's entries. `runs` and `artifacts` count those that no other log holds,
    and that are therefore gone.
    """

    origin: str
    entries: int
    runs: int
    artifacts: int


# Looking after a store


class Backup(Result, frozen=True, kw_only=True):
    """A finished backup: its folder, and how many log `entries` and `artifacts` it holds."""

    path: str
    entries: int
    artifacts: int


class Finding(Result, frozen=True, kw_only=True):
    """One fault that `verify` found: `where` it is, the `problem`, and a `remedy`.

    For damage, `part` is `file`, `checkpoint`, `entry`, `hash`, `object`, `chunk` or `index`. For a
    fault of a signer, it is `key`, `seal`, `fork` or `witness`.
    """

    part: str
    where: str
    problem: str
    remedy: str


class Verification(Result, frozen=True, kw_only=True):
    """The outcome of verifying a store. It is true only if `ok`, which means no `findings`.

    - `quick`: whether the slow checks were skipped.
    - `rules`: the version of the rules that were applied.
    - `objects`, `entries`, `artifacts`: how many of each the store holds.
    - `redacted`: the digests of the artifacts that were erased on purpose.
    - `checkpoints`: the checkpoints of the store's logs.
    - `trusted_keys`: those of the keys that the caller gave that sign one of these logs.
    - `good_seals`: how many seals were found good.
    - `omitted`: how many findings are not listed, since there is a limit for each `part`.
    """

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
        """Return `ok`, so that `assert store.verify()` fails for a damaged store."""
        return self.ok


class Reindexed(Result, frozen=True, kw_only=True):
    """The outcome of `reindex`: how many log `entries`, `runs` and `groups` the store has."""

    entries: int
    runs: int
    groups: int
    warnings: tuple[str, ...]


# Conversions


def to_json(value: object) -> bytes:
    """Return a value as JSON, with any text that is not valid Unicode escaped."""
    try:
        return msgspec.json.encode(value, enc_hook=float)
    except UnicodeEncodeError:
        return msgspec.json.encode(_escaped(msgspec.to_builtins(value, enc_hook=float)))


def as_problem(error: KistoreError) -> Problem:
    """Return an error as a `Problem`, to report it in a result instead of raising it."""
    if not isinstance(error, InputError):
        return Problem(message=error.message, hint=error.hint)
    return Problem(
        message=error.message, hint=error.hint, file=error.file, line=error.line, field=error.field
    )


def _escaped(value: object) -> object:
    """Return a value with backslash escapes in place of the surrogates in its strings.

    A file name or an argument that is not UTF-8 contains surrogates, which JSON cannot hold.
    """
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escaped, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
