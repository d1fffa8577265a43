"""Checks the arguments of `record` and `tried`, and turns them into manifests."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from .. import limits
from ..arguments import ManifestLike, PathLike, RunFields, RunSetting
from ..canonical import canonicalize, format_digest
from ..errors import InputError, quoted
from ..importers.environment import capture_environment
from ..importers.git import Repository, git_state
from ..importers.placing import Placer, check_branch
from ..importers.runs import (
    Measured,
    artifact_reference,
    as_instant,
    candidate_manifest,
    digest_text,
    finite_number,
    parse_time,
    protocol_manifest,
    run_manifest,
    task_manifest,
    usual_metric,
    with_label,
)
from ..importers.streams import unreadable
from ..importers.tools.units import Unit, free_unit, is_spelt_out, known_unit
from ..input_files import open_input
from ..manifests.artifacts import mentions
from ..manifests.benchmarks import BenchmarkProtocol, ExecutionEnvironment
from ..manifests.drafts import as_token, validate_draft
from ..manifests.fields import Strict, now
from ..manifests.kinds import IMPLEMENTATION_KINDS, TASK_KINDS
from ..manifests.lineage import ARTIFACT_LABEL, PARENT_LABEL, is_digest
from ..manifests.manifest import Labelled
from ..manifests.validation import check_keys
from ..policy.groups import DIRECTIONS, unit_direction
from ..query.refs import whole_digest
from ..results import Run

KINDS_BY_ROLE: dict[str, tuple[type[Strict], ...]] = {
    "workload": TASK_KINDS,
    "implementation": IMPLEMENTATION_KINDS,
    "protocol": (BenchmarkProtocol,),
    "environment": (ExecutionEnvironment,),
}
_PIECE_BYTES = 64 * 1024
_CANDIDATE_KEYWORDS = ("revision", "language", "git", "config", "derived_from")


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
    draft = draft_setting(task, candidate, given)
    _note_parents(draft, given.get("derived_from"))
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
        labels=_labels(given, draft.files),
        **_further_metrics(given, measured),
    )
    draft.manifests.append(run)
    check_branch(given.get("branch"))
    if given.get("branch") or given.get("git"):
        placer = Placer(given.get("branch"), _repository(given))
        draft.manifests[:] = map(placer.placed, draft.manifests)
    return draft


def draft_setting(task: ManifestLike, candidate: ManifestLike, given: RunSetting) -> RunDraft:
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
            config=_config(given),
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
    for (role, kinds), subject in zip(KINDS_BY_ROLE.items(), subjects, strict=True):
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
    dicts = "parameters", "labels", "config", "metrics", "artifacts"
    for name, kinds, what in (
        *((name, Mapping, "a dict") for name in dicts),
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
    if (better := given.get("better")) not in (None, *DIRECTIONS):
        raise InputError(f'`better` must be "higher" or "lower", and is {quoted(str(better))}')
    if samples is None and value is None:
        return None
    if unit is None or (samples is not None and value is not None):
        raise InputError("give either samples or a value, and a unit", hint='such as unit="ms"')
    named = _unit(unit, better)
    if samples is None:
        measured = named.measured(statistic, {statistic: finite_number(value, "the value")})
    elif _is_series(samples):
        numbers = [finite_number(each, f"sample {n}") for n, each in enumerate(samples)]
        measured = named.sampled(numbers, statistic)
    else:
        raise InputError("samples must be a list of numbers", hint="pass one number as `value`")
    return measured._replace(metric=given.get("metric") or measured.metric)


def _unit(text: str, better: object) -> Unit:
    """Return the unit that `record` was given, which `better` must fit or else complete."""
    unit = known_unit(str(text))
    if unit is None and better is None:
        hint = 'add better="higher" or "lower", or use a time (ns, us, ms, s), a size or a rate'
        raise InputError(f"unknown unit {quoted(str(text))}", hint=hint)
    if unit and better and unit_direction(unit.name) != DIRECTIONS[str(better)]:
        reason = f"`better` contradicts the unit: in {text}, {better} is worse"
        raise InputError(reason, hint="if that is what you mean, use a name like errors_per_second")
    if unit is None and not is_spelt_out(str(text)):
        hint = "spell it in ASCII letters, as in dollars"
        raise InputError(f"{quoted(str(text))} cannot be the name of a unit", hint=hint)
    return unit or free_unit(str(text), str(better))


def _config(given: RunSetting) -> dict[str, str]:
    """Return each setting of `config` as canonical JSON text."""
    texts = {}
    for name, value in (given.get("config") or {}).items():
        try:
            if not isinstance(name, str):
                raise InputError("its name is not text")
            texts[name] = canonicalize(_plain_setting(value)).decode()
        except (InputError, RecursionError) as error:
            reason = f"{quoted(str(name))} in `config` is not plain JSON: {error}"
            raise InputError(reason, hint="give it as text, such as str(value)") from None
    return texts


def _plain_setting(value: Any) -> Any:
    """Return a setting with lists for tuples, and Python's scalars for NumPy's."""
    if isinstance(value, list | tuple):
        return list(map(_plain_setting, value))
    if isinstance(value, Mapping):
        return {key: _plain_setting(each) for key, each in value.items()}
    value = value.item() if getattr(value, "ndim", None) == 0 and hasattr(value, "item") else value
    if isinstance(value, int) and abs(value) > limits.MAX_SAFE_INTEGER:
        raise InputError(f"no double holds the integer {value} safely")
    return value


def _further_metrics(given: RunFields, measured: Measured | None) -> dict[str, Any]:
    """Return the fields of a run that hold `metrics`."""
    metrics = {
        _token(name, "metrics"): finite_number(value, f"the metric {name}")
        for name, value in (given.get("metrics") or {}).items()
    }
    if measured is None:
        # The first of a run's measurements would count as its result, and decide its group.
        return {"sourceNative": {"source": "kistore", "metrics": metrics}} if metrics else {}
    if (ranked := measured.metric or usual_metric(measured.unit)) in metrics:
        raise InputError(f"`metrics` has {ranked}, which is the name of the ranked metric")
    rows = [
        {"metric": name, "unit": "number", "statistic": "value", "value": value}
        for name, value in sorted(metrics.items())
    ]
    return {"measurements": rows}


def _labels(given: RunFields, files: list[bytes]) -> dict[str, str]:
    """Return a run's labels, with one for each of its `artifacts`, which join `files`."""
    labels = {key: str(value) for key, value in (given.get("labels") or {}).items()}
    for name, content in (given.get("artifacts") or {}).items():
        if not isinstance(content, bytes | os.PathLike):
            raise InputError(f"the artifact {quoted(str(name))} must be bytes or a Path")
        files.append(content if isinstance(content, bytes) else _read(content))
        key = ARTIFACT_LABEL + as_token(str(name))
        if key in labels:
            raise InputError(
                f"the artifact {quoted(str(name))} needs the label {key}, which is taken"
            )
        labels[key] = artifact_reference(files[-1])["digest"]
    return labels


def _token(name: object, argument: str) -> str:
    if not isinstance(name, str) or as_token(name) != name:
        hint = "use lowercase letters, digits and _, with a letter first"
        raise InputError(f"{quoted(str(name))} in `{argument}` is not a valid name", hint=hint)
    return name


def _note_parents(draft: RunDraft, parents: object) -> None:
    """Label a draft's candidate with the candidates that it was derived from."""
    candidate = draft.references["implementation"]
    if not (parents and isinstance(candidate, Labelled)):
        return
    labels = {}
    for parent in parents if isinstance(parents, list | tuple) else [parents]:
        digest = parent.implementation_digest if isinstance(parent, Run) else parent
        if not (isinstance(digest, str) and is_digest(digest)):
            reason = f"`derived_from` takes runs or whole digests, and not {quoted(str(parent))}"
            raise InputError(reason)
        # Each parent has a key of its own, so that a later call can add one.
        if digest != digest_text(candidate):
            labels[f"{PARENT_LABEL}_{digest[7:19]}"] = digest
    if labels:
        labelled = with_label(candidate, metadata=replace(candidate.label.metadata, labels=labels))
        draft.manifests[draft.manifests.index(candidate)] = labelled
        draft.references["implementation"] = labelled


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
    return str(value) if type(value) is int and abs(value) > limits.MAX_SAFE_INTEGER else value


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


def _repository(given: RunSetting) -> Repository | None:
    """Return the repository of the candidate's commit, if `git` asks for one."""
    git, paths = given.get("git"), _paths(given)
    return Repository.at(paths[0].parent if git is True and paths else git) if git else None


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
        reason = f"a file may be at most {limits.in_mib(limits.BATCH_BYTES)} here"
        raise InputError(reason, hint="`artifact_add` takes any size").at(file=os.fspath(path))
    return bytes(data)
