"""`record`, `tried` and `put`: commits drafts, and finds the runs that one would repeat."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from ..arguments import ManifestLike, RunSetting
from ..canonical import format_digest
from ..errors import InputError, quoted
from ..importers.runs import digest_text, with_alias
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.drafts import validate_draft
from ..manifests.labels import format_label
from ..manifests.manifest import Labelled
from ..manifests.software import Candidate
from ..manifests.validation import check_keys
from ..policy.facets import sources_key
from ..policy.groups import OUTCOMES, Setting, standing_of
from ..query.ranking import Ranking
from ..query.repeats import runs_of, same_code
from ..query.snapshot import Snapshot, StoredManifest, snapshot
from ..results import Recorded, Run
from ..storage.accepting import index_manifest
from ..storage.folder import Folder
from ..storage.keys import Keyring
from .batch import BatchWriter
from .run_drafts import KINDS_BY_ROLE, RunDraft, draft_setting


def commit_runs(folder: Folder, keyring: Keyring, drafts: Sequence[RunDraft]) -> list[Recorded]:
    """Commit the drafts as one batch, and return each run with its rank."""
    _check_kinds_of_digests(folder, drafts)
    notices = _commit_drafts(folder, keyring, drafts)
    with snapshot(folder) as view:
        found = (view.find(digest_text(draft.manifests[-1])) for draft in drafts)
        runs = [each for each in found if each]
        rows = _ranked_rows(view, runs)
        were_tried = _tried_before(view, drafts, [run.number for run in runs])
        return [
            Recorded(
                **asdict(rows[format_digest(run.manifest.digest)]),
                tried_before=was_tried,
                notices=notices,
            )
            for run, was_tried in zip(runs, were_tried, strict=True)
        ]


def _tried_before(view: Snapshot, drafts: Sequence[RunDraft], numbers: list[int]) -> Iterator[bool]:
    """Yield whether each draft repeats an older run, or one that came before it in the batch.

    `numbers` are the drafts' runs. The repeats of one code and setting are read only once.
    """
    places = {number: place for place, number in reversed(list(enumerate(numbers)))}
    # The places of the first two repeats, since one may be the run itself. An older run has -1.
    earliest: dict[tuple[str, Setting], list[int]] = {}
    for place, (draft, number) in enumerate(zip(drafts, numbers, strict=True)):
        implementation, spec, setting = _code_and_setting(draft)
        code = sources_key(spec) if isinstance(spec, Candidate) and spec.sources else implementation
        if (key := (code, setting)) not in earliest:
            found = []
            for each in _repeats(view, draft):
                found.append(places.get(each, -1))
                if each not in places:
                    break
            earliest[key] = sorted(found)[:2]
        yield any(each < place and each != places[number] for each in earliest[key])


def tried(
    folder: Folder, task: ManifestLike, candidate: ManifestLike, given: RunSetting
) -> list[Run]:
    """Return the stored runs that `record` with these arguments would repeat."""
    check_keys(given, RunSetting.__annotations__, ())
    draft = draft_setting(task, candidate, given)
    with snapshot(folder) as view:
        return list(_ranked_rows(view, map(view.held, _repeats(view, draft))).values())


def commit_manifest(
    folder: Folder, keyring: Keyring, value: Mapping[str, Any], name: str | None
) -> str:
    """Validate and commit one manifest, and return its digest."""
    found = with_alias(validate_draft(value), name) if name else validate_draft(value)
    _commit_drafts(folder, keyring, [RunDraft({}, [found], [])], add_names=bool(name))
    return digest_text(found)


def _commit_drafts(
    folder: Folder, keyring: Keyring, drafts: Sequence[RunDraft], *, add_names: bool = False
) -> tuple[str, ...]:
    """Commit the drafts as one batch, warn of all that was not stored, and return the notices.

    If two give a manifest different labels, the first wins.
    """
    writer = BatchWriter(folder, keyring, add_names=add_names)
    for draft in drafts:
        for data in draft.files:
            writer.artifacts.enclose(data)
        for each in draft.manifests:
            writer.put(index_manifest(each.manifest, each.label, format_label(each.label)))
    writer.flush(last=True)
    dropped = list(writer.artifacts.notices)
    if writer.tally.store_conflicts or writer.tally.input_conflicts:
        dropped += _dropped_labels(folder, drafts)
    for message in dropped:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return writer.result().notices


def _dropped_labels(folder: Folder, drafts: Sequence[RunDraft]) -> Iterator[str]:
    """Yield a message for each label that the store has with another value than was given."""
    with snapshot(folder) as view:
        for given in (each for draft in drafts for each in draft.manifests):
            held = view.find(digest_text(given))
            kept = (held and held.label.metadata.labels) or {}
            for key, value in (given.label.metadata.labels or {}).items():
                if kept.get(key) != value:
                    yield (
                        f"the label {key} of {given.label.title} does not become {quoted(value)}: "
                        f"it stays {quoted(kept.get(key, ''))} until an `add` with `relabel`"
                    )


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
                if held and not isinstance(held.manifest.spec, KINDS_BY_ROLE[role]):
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


def _repeats(view: Snapshot, draft: RunDraft) -> Iterator[int]:
    """Yield the numbers of the runs of the draft's candidate in the same setting.

    A candidate with the same sources and config counts as the same, whatever its name.
    """
    implementation, spec, setting = _code_and_setting(draft)
    for outcome in OUTCOMES:
        yield from runs_of(view, same_code(view, implementation, spec), setting, outcome)


def _code_and_setting(draft: RunDraft) -> tuple[str, object, Setting]:
    """Return the digest of a draft's implementation, its spec if that is given, and the setting."""
    given = draft.references
    digests = {role: v if isinstance(v, str) else digest_text(v) for role, v in given.items()}
    candidate = given["implementation"]
    spec = candidate.manifest.spec if isinstance(candidate, Labelled) else None
    setting = digests["workload"], digests["protocol"], digests["environment"]
    return digests["implementation"], spec, setting
