"""`record`, `tried` and `put`: turns their arguments into manifests, and commits those."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from .. import limits
from ..arguments import ManifestLike, PathLike, RunFields, RunSetting
from ..canonical import format_digest
from ..errors import InputError, quoted
from ..importers.environment import capture_environment, git_state
from ..importers.runs import (
    Measured,
    artifact_reference,
    as_instant,
    candidate_manifest,
    digest_text,
    finite_number,
    from_samples,
    parse_time,
    parse_unit,
    protocol_manifest,
    run_manifest,
    task_manifest,
    with_alias,
)
from ..importers.streams import unreadable
from ..input_files import open_input
from ..manifests.artifacts import mentions
from ..manifests.benchmarks import BenchmarkProtocol, BenchmarkRun, ExecutionEnvironment
from ..manifests.drafts import validate_draft
from ..manifests.fields import Strict, now
from ..manifests.kinds import IMPLEMENTATION_KINDS, TASK_KINDS
from ..manifests.labels import format_label
from ..manifests.manifest import Labelled
from ..manifests.software import Candidate
from ..manifests.validation import check_keys
from ..policy.facets import sources_key
from ..policy.groups import shared_inputs, standing_of
from ..query.ranking import Ranking
from ..query.refs import whole_digest
from ..query.snapshot import Snapshot, StoredManifest, snapshot
from ..results import AddResult, Recorded, Run
from ..storage.folder import Folder
from ..storage.indexer import index_manifest
from ..storage.keys import Keyring
from ..storage.manifests import referrers, with_value
from .batch import BatchWriter

_KINDS_BY_ROLE: dict[str, tuple[type[Strict], ...]] = {
    "workload": TASK_KINDS,
    "implementation": IMPLEMENTATION_KINDS,
    "protocol": (BenchmarkProtocol,),
    "environment": (ExecutionEnvironment,),
}
_PIECE_BYTES = 64 * 1024
_CANDIDATE_KEYWORDS = ("revision", "language", "git")


class RunDraft(NamedTuple):
    """The manifests and files of one run, before they are committed.

    `references` has the run's workload, implementation, protocol and environment, each as a
    manifest or a digest. `manifests` has all that must be stored, with the run itself last.
    """

    references: dict[str, Labelled | str]
    manifests: list[Labelled]
    files: list[bytes]


def draft_run(task: ManifestLike, candidate: ManifestLike, given: RunFields) -> RunDraft:
    """Check the arguments of `record`, and build the run and the manifests that it names."""
    check_keys(given, RunFields.__annotations__, ())
    draft = _draft_setting(task, candidate, given)
    statistic = _statistic(given, draft.references["protocol"])
    status, log = given.get("status", "passed"), given.get("log")
    measured = _measured(given, statistic)
    if measured is None and status == "passed":
        raise InputError("a run that passed needs samples or a value", hint="or give its status")
    run = run_manifest(
        draft.references,
        draft.files,
        status=status,
        observed_at=_instant(given.get("observed_at")),
        measured=measured,
        log=_read(log) if isinstance(log, os.PathLike) else _content(log or b""),
        labels={
            key: value if isinstance(value, str) else str(value)
            for key, value in (given.get("labels") or {}).items()
        },
    )
    draft.manifests.append(run)
    return draft


def commit_runs(folder: Folder, keyring: Keyring, drafts: Sequence[RunDraft]) -> list[Recorded]:
    """Commit the drafts as one batch, and return each run with its rank."""
    _check_kinds_of_digests(folder, drafts)
    notices = _commit_drafts(folder, keyring, drafts).notices
    with snapshot(folder) as view:
        runs = [view.find(digest_text(draft.manifests[-1])) for draft in drafts]
        rows = _ranked_rows(view, filter(None, runs))
        recorded, seen = [], set()
        new = {each.number for each in runs if each}
        for draft, run in zip(drafts, runs, strict=True):
            assert run is not None
            others = (each.number for each in _repeats(view, draft) if each.number != run.number)
            # A repeat in the same batch counts only if it came before this run.
            tried_before = any(each in seen or each not in new for each in others)
            fields = asdict(rows[format_digest(run.manifest.digest)])
            fields["implementation_digest"] = _digests_by_role(draft)["implementation"]
            recorded.append(Recorded(**fields, tried_before=tried_before, notices=notices))
            seen.add(run.number)
    return recorded


def tried(
    folder: Folder, task: ManifestLike, candidate: ManifestLike, given: RunSetting
) -> list[Run]:
    """Return the stored runs that `record` with these arguments would repeat."""
    check_keys(given, RunSetting.__annotations__, ())
    draft = _draft_setting(task, candidate, given)
    with snapshot(folder) as view:
        return list(_ranked_rows(view, _repeats(view, draft)).values())


def commit_manifest(
    folder: Folder, keyring: Keyring, value: Mapping[str, Any], name: str | None
) -> str:
    """Validate and commit one manifest, and return its digest."""
    found = with_alias(validate_draft(value), name) if name else validate_draft(value)
    _commit_drafts(folder, keyring, [RunDraft({}, [found], [])])
    return digest_text(found)


def _draft_setting(task: ManifestLike, candidate: ManifestLike, given: RunSetting) -> RunDraft:
    """Build a draft that has everything except the run itself."""
    _check_types(given)
    draft = RunDraft({}, [], [])
    parameters = {
        key: _plain_parameter(value) for key, value in (given.get("parameters") or {}).items()
    }
    sources = _sources(given)
    draft.files.extend(sources.values())
    if _is_name(task):
        draft.references["workload"] = task_manifest(str(task), parameters)
    elif parameters:
        raise InputError("parameters go with a task's name, and not with a manifest")
    if _is_name(candidate):
        digests = {path: artifact_reference(data)["digest"] for path, data in sources.items()}
        draft.references["implementation"] = candidate_manifest(
            str(candidate),
            revision=given.get("revision"),
            language=given.get("language"),
            sources=digests,
            **_git_state(given),
        )
    elif unused := [name for name in _CANDIDATE_KEYWORDS if given.get(name)]:
        raise InputError(f"`{unused[0]}` goes with a candidate's name, and not with a manifest")
    protocol = given.get("protocol") or "kistore.record"
    if _is_name(protocol):
        statistic = given.get("statistic") or "median"
        draft.references["protocol"] = protocol_manifest(str(protocol), None, "caller", statistic)
    draft.manifests.extend(each for each in draft.references.values() if isinstance(each, Labelled))
    subjects = task, candidate, protocol, given.get("environment") or capture_environment()
    for (role, kinds), subject in zip(_KINDS_BY_ROLE.items(), subjects, strict=True):
        if role not in draft.references:
            draft.references[role] = _resolve_argument(subject, kinds, draft.manifests)
    if not _is_name(candidate):
        _check_sources_named(sources.values(), draft.manifests)
    return draft


def _check_sources_named(sources: Iterable[bytes], manifests: list[Labelled]) -> None:
    """Raise unless the manifests name every source by its digest.

    Any other source would be credited to a candidate whose code it is not.
    """
    named = {each.digest for found in manifests for each in mentions(found.manifest.spec)}
    if any(artifact_reference(data)["digest"] not in named for data in sources):
        hint = "give the candidate by its name, or as a manifest that has their digests"
        raise InputError("the candidate does not name these sources", hint=hint)


def _check_types(given: Mapping[str, object]) -> None:
    for name, kinds, what in (
        ("parameters", Mapping, "a dict"),
        ("labels", Mapping, "a dict"),
        ("git", bool | str | os.PathLike, "True, False or a folder"),
        ("files", str | os.PathLike | Iterable, "a path, or a list of paths"),
    ):
        if given.get(name) is not None and not isinstance(given[name], kinds):
            raise InputError(f"`{name}` must be {what}, and not {type(given[name]).__name__}")


def _statistic(given: RunFields, protocol: Labelled | str) -> str:
    """Return the statistic that the run is ranked by, which must agree with its protocol."""
    spec = protocol.manifest.spec if isinstance(protocol, Labelled) else None
    named = spec.measurement.primary_statistic if isinstance(spec, BenchmarkProtocol) else None
    statistic = given.get("statistic") or (named if named in ("median", "mean") else "median")
    if statistic not in ("median", "mean"):
        raise InputError(f"the statistic must be median or mean, and is {quoted(str(statistic))}")
    if named in ("median", "mean") and statistic != named:
        raise InputError(f"the protocol ranks by the {named}, and not by the {statistic}")
    return str(statistic)


def _is_name(subject: object) -> bool:
    """Whether an argument is a name, as opposed to a digest or a manifest."""
    if isinstance(subject, str) and not subject.strip():
        raise InputError("a name must not be empty")
    return isinstance(subject, str) and not subject.startswith("sha256:")


def _resolve_argument(
    subject: ManifestLike, kinds: tuple[type[Strict], ...], manifests: list[Labelled]
) -> Labelled | str:
    """Return the digest, or the one manifest of these kinds, that an argument gives.

    Every manifest in the argument is appended to `manifests`.
    """
    wanted = " or ".join(kind.__name__ for kind in kinds)
    if isinstance(subject, str) and (digest := whole_digest(subject)):
        return format_digest(digest)
    values = [subject] if isinstance(subject, Mapping) else subject
    if isinstance(values, list | tuple) and all(isinstance(each, Mapping) for each in values):
        found = list(map(validate_draft, values))
        manifests += found
        fitting = [each for each in found if isinstance(each.manifest.spec, kinds)]
        if len(fitting) == 1:
            return fitting[0]
    raise InputError(
        f"expected one {wanted}, as a manifest or a whole digest, in {quoted(str(subject))}"
    )


def _measured(given: RunFields, statistic: str) -> Measured | None:
    """Return the measurement that `samples` or `value` give, or None if there is neither."""
    samples, value, unit = given.get("samples"), given.get("value"), given.get("unit")
    if samples is None and value is None:
        return None
    if unit is None or (samples is not None and value is not None):
        raise InputError("give either samples or a value, and a unit", hint='such as unit="ms"')
    if samples is None:
        measured = Measured(
            parse_unit(unit), statistic, {statistic: finite_number(value, "the value")}
        )
    elif _is_series(samples):
        measured = from_samples(samples, parse_unit(unit), statistic)
    else:
        raise InputError("samples must be a list of numbers", hint="pass one number as `value`")
    return measured._replace(metric=given.get("metric"))


def _is_series(samples: object) -> bool:
    is_scalar = isinstance(samples, str | bytes | Mapping) or getattr(samples, "ndim", 1) == 0
    return isinstance(samples, Iterable) and not is_scalar


def _instant(given: str | datetime | None) -> str:
    """Return `observed_at` as a manifest's timestamp. The default is now."""
    if given is None:
        return now(6)
    moment = parse_time(given) if isinstance(given, str) else given
    if not isinstance(moment, datetime) or moment.tzinfo is None:
        raise InputError("observed_at must be a date and time with a zone")
    return as_instant(moment)


def _plain_parameter(value: Any) -> Any:
    """Return a parameter as a JSON scalar.

    Shapes, dtypes and integers too large for JSON become text, and NumPy's scalars become Python's.
    """
    if isinstance(value, list | tuple):
        return f"[{', '.join(str(_plain_parameter(each)) for each in value)}]"
    if type(value).__name__.lower().endswith("dtype"):
        return str(value)
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return str(value) if type(value) is int and abs(value) >= 2**53 else value


def _sources(given: RunSetting) -> dict[str, bytes]:
    """Return the content of `sources` and `files`, by name.

    Files are named relative to their common folder, so that no path of this machine is stored.
    """
    texts = given.get("sources") or {}
    texts = texts if isinstance(texts, Mapping) else {"source": texts}
    sources = {path: _content(text) for path, text in texts.items()}
    if paths := _paths(given):
        top = os.path.commonpath([path.parent for path in paths])
        for path in paths:
            name = os.path.relpath(path, top)
            data = _read(path)
            if sources.setdefault(name, data) != data:
                raise InputError(f"two different sources are named {quoted(name)}")
    return sources


def _paths(given: RunSetting) -> list[Path]:
    """Return `files` as absolute paths."""
    files = given.get("files") or ()
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not all(isinstance(each, str | os.PathLike) and "\0" not in str(each) for each in files):
        raise InputError("`files` must be a path, or a list of paths")
    # The list replaces the argument, which may be an iterator that cannot be read twice.
    given["files"] = paths = [Path(os.path.abspath(each)) for each in files]
    return paths


def _git_state(given: RunSetting) -> dict[str, Any]:
    """Return what git says about the candidate, such as its commit.

    By default git is asked only if `files` were given, since generated text is in no commit.
    """
    git, paths = given.get("git"), _paths(given)
    if git is False or (git is None and not paths):
        return {}
    folder = (paths[0].parent if paths else ".") if git is None or git is True else git
    state = git_state(folder, paths)
    if git and not state:
        raise InputError(f"{quoted(os.fspath(folder))} is in no git repository that has a commit")
    return state


def _content(text: object) -> bytes:
    if not isinstance(text, str | bytes):
        raise InputError(f"a source or log must be text or bytes, and not {type(text).__name__}")
    return text if isinstance(text, bytes) else text.encode(errors="backslashreplace")


def _read(path: PathLike) -> bytes:
    try:
        # It is read in pieces to its end, since pipes and files in /proc do not know their size.
        with open_input(path) as file:
            data = bytearray()
            while len(data) <= limits.BATCH_BYTES and (piece := file.read(_PIECE_BYTES)):
                data += piece
    except OSError as error:
        raise unreadable(error).at(file=os.fspath(path)) from None
    if len(data) > limits.BATCH_BYTES:
        reason = f"a source or log may be at most {limits.in_mib(limits.BATCH_BYTES)} here"
        raise InputError(reason, hint="`artifact_add` takes any size").at(file=os.fspath(path))
    return bytes(data)


def _commit_drafts(folder: Folder, keyring: Keyring, drafts: Sequence[RunDraft]) -> AddResult:
    """Commit the drafts as one batch. If two give a manifest different labels, the first wins."""
    writer = BatchWriter(folder, keyring)
    for draft in drafts:
        for data in draft.files:
            writer.artifacts.enclose(data)
        for each in draft.manifests:
            if each.manifest.digest not in writer.manifests:
                writer.put(index_manifest(each.manifest, each.label, format_label(each.label)))
    writer.flush(last=True)
    return writer.result()


def _check_kinds_of_digests(folder: Folder, drafts: Sequence[RunDraft]) -> None:
    """Raise if a manifest that is given by digest has the wrong kind. It may be absent."""
    named = [
        (role, ref)
        for draft in drafts
        for role, ref in draft.references.items()
        if isinstance(ref, str)
    ]
    if named:
        with snapshot(folder) as view:
            for role, digest in named:
                held = view.find(digest)
                if held and not isinstance(held.manifest.spec, _KINDS_BY_ROLE[role]):
                    raise InputError(
                        f"{digest} is a {held.manifest.kind}, which cannot be the {role}"
                    )


def _ranked_rows(view: Snapshot, runs: Iterable[StoredManifest]) -> dict[str, Run]:
    """Return each run's row in the ranking of its group, by digest."""
    groups: dict[bytes, set[int]] = {}
    for held in runs:
        assert isinstance(held.manifest.spec, BenchmarkRun)
        groups.setdefault(standing_of(held.manifest.spec).group, set()).add(held.number)
    return {
        row.digest: row
        for g, numbers in groups.items()
        for row in Ranking(view, g).rows_of(numbers)
    }


def _repeats(view: Snapshot, draft: RunDraft) -> Iterator[StoredManifest]:
    """Yield the runs of the draft's candidate in the same workload, protocol and environment.

    A candidate with the same sources counts as the same, whatever its name.
    """
    digests, candidate = _digests_by_role(draft), draft.references["implementation"]
    same = {digests["implementation"]}
    spec = candidate.manifest.spec if isinstance(candidate, Labelled) else None
    if isinstance(spec, Candidate) and spec.sources:
        with_same_sources = map(view.held, with_value(view.tables, "sources", sources_key(spec)))
        same.update(format_digest(each.manifest.digest) for each in with_same_sources)
    setting = digests["workload"], digests["protocol"], digests["environment"]
    for implementation in same:
        for held in view.held_among(referrers(view.tables, implementation, digests["workload"])):
            run = held.manifest.spec
            if (
                isinstance(run, BenchmarkRun)
                and run.implementation_digest == implementation
                and setting == tuple(shared_inputs(run))
            ):
                yield held


def _digests_by_role(draft: RunDraft) -> dict[str, str]:
    return {k: v if isinstance(v, str) else digest_text(v) for k, v in draft.references.items()}
