"""Commit drafted runs, and find the runs that they repeat."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import asdict

from ..arguments import ManifestLike, RunSetting
from ..canonical import format_digest
from ..errors import InputError
from ..importers.trials import called, digest_of
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.drafts import checked
from ..manifests.labels import format_label
from ..manifests.manifest import Labelled
from ..manifests.tasks import Candidate
from ..manifests.validation import check_keys
from ..policy.facets import sources_key
from ..policy.groups import shared_inputs
from ..policy.standing import standing_of
from ..query.ranking import Ranking
from ..query.snapshot import Held, Snapshot, snapshot
from ..results import Recorded, Run
from ..storage.folder import Folder
from ..storage.indexer import prepare
from ..storage.keys import Keyring
from ..storage.terms import referrers, with_value
from ..storage.writer import Appender, append
from .attachments import Attachments
from .drafting import KINDS_BY_ROLE, Draft, draft_setting
from .placement import place
from .tally import Tally


def commit_manifest(
    folder: Folder, keyring: Keyring, value: Mapping[str, Any], name: str | None
) -> str:
    found = called(checked(value), name) if name else checked(value)
    _store(folder, keyring, [Draft({}, [found], [])])
    return digest_of(found)


def _store(folder: Folder, keyring: Keyring, drafts: Sequence[Draft]) -> None:
    attachments = Attachments(folder, skip_redacted=True)
    batch = {}
    for draft in drafts:
        for data in draft.files:
            attachments.enclose(data)
        for each in draft.manifests:
            if each.manifest.digest not in batch:
                batch[each.manifest.digest] = prepare(
                    each.manifest, each.label, format_label(each.label)
                )

    def fill(appender: Appender) -> None:
        place(batch, folder, appender.tables, appender, Tally(), relabel=False, settled={})
        attachments.attach(appender.tables, appender)

    append(folder, keyring, fill, lambda _: None)


def _check_digests(folder: Folder, drafts: Sequence[Draft]) -> None:
    """A manifest that is named by digest may be absent, but not of another kind."""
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
                    raise InputError(f"{digest} is a {held.manifest.kind}, and so no {role}")


def commit(folder: Folder, keyring: Keyring, drafts: Sequence[Draft]) -> list[Recorded]:
    _check_digests(folder, drafts)
    _store(folder, keyring, drafts)
    with snapshot(folder) as view:
        runs = [view.find(digest_of(draft.manifests[-1])) for draft in drafts]
        rows, recorded, seen = _rows(view, filter(None, runs)), [], set()
        new = {each.number for each in runs if each}
        for draft, run in zip(drafts, runs, strict=True):
            assert run is not None
            others = (each.number for each in _repeats(view, draft) if each.number != run.number)
            tried_before = any(each in seen or each not in new for each in others)
            fields = asdict(rows[format_digest(run.manifest.digest)])
            fields["implementation_digest"] = _digests(draft)["implementation"]
            recorded.append(Recorded(**fields, tried_before=tried_before))
            seen.add(run.number)
    return recorded


def tried(
    folder: Folder, task: ManifestLike, candidate: ManifestLike, given: RunSetting
) -> list[Run]:
    check_keys(given, RunSetting.__annotations__, ())
    draft = draft_setting(task, candidate, given)
    with snapshot(folder) as view:
        return list(_rows(view, _repeats(view, draft)).values())


def _rows(view: Snapshot, runs: Iterable[Held]) -> dict[str, Run]:
    groups: dict[bytes, set[int]] = {}
    for held in runs:
        assert isinstance(held.manifest.spec, BenchmarkRun)
        groups.setdefault(standing_of(held.manifest.spec).group, set()).add(held.number)
    return {
        row.digest: row
        for g, numbers in groups.items()
        for row in Ranking(view, g).rows_of(numbers)
    }


def _repeats(view: Snapshot, draft: Draft) -> Iterator[Held]:
    """The runs in this setting of the same sources, under any name; else of the same candidate."""
    digests, candidate = _digests(draft), draft.references["implementation"]
    same = {digests["implementation"]}
    spec = candidate.manifest.spec if isinstance(candidate, Labelled) else None
    if isinstance(spec, Candidate) and spec.sources:
        namesakes = map(view.held, with_value(view.tables, "sources", sources_key(spec.sources)))
        same.update(format_digest(each.manifest.digest) for each in namesakes)
    setting = digests["workload"], digests["protocol"], digests["environment"]
    for implementation in same:
        for held in map(view.held, referrers(view.tables, implementation, digests["workload"])):
            run = held.manifest.spec
            if (
                isinstance(run, BenchmarkRun)
                and run.implementation_digest == implementation
                and setting == tuple(shared_inputs(run))
            ):
                yield held


def _digests(draft: Draft) -> dict[str, str]:
    return {k: v if isinstance(v, str) else digest_of(v) for k, v in draft.references.items()}
