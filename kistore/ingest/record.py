"""`record`, `tried` and `put`: commits drafts, and finds the runs that one would repeat."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from ..arguments import ManifestLike, RunSetting
from ..canonical import format_digest
from ..errors import InputError, quoted
from ..importers.runs import (
    digest_text,
    with_alias,
)
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.drafts import validate_draft
from ..manifests.labels import format_label
from ..manifests.manifest import Labelled
from ..manifests.validation import check_keys
from ..policy.groups import OUTCOMES, standing_of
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
            recorded.append(Recorded(**fields, tried_before=tried_before, notices=notices))
            seen.add(run.number)
    return recorded


def tried(
    folder: Folder, task: ManifestLike, candidate: ManifestLike, given: RunSetting
) -> list[Run]:
    """Return the stored runs that `record` with these arguments would repeat."""
    check_keys(given, RunSetting.__annotations__, ())
    draft = draft_setting(task, candidate, given)
    with snapshot(folder) as view:
        return list(_ranked_rows(view, _repeats(view, draft)).values())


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


def _repeats(view: Snapshot, draft: RunDraft) -> Iterator[StoredManifest]:
    """Yield the runs of the draft's candidate in the same workload, protocol and environment.

    A candidate with the same sources and config counts as the same, whatever its name.
    """
    digests, candidate = _digests_by_role(draft), draft.references["implementation"]
    spec = candidate.manifest.spec if isinstance(candidate, Labelled) else None
    setting = digests["workload"], digests["protocol"], digests["environment"]
    for outcome in OUTCOMES:
        code = same_code(view, digests["implementation"], spec)
        yield from map(view.held, runs_of(view, code, setting, outcome))


def _digests_by_role(draft: RunDraft) -> dict[str, str]:
    return {k: v if isinstance(v, str) else digest_text(v) for k, v in draft.references.items()}
