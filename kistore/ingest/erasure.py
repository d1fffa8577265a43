"""Erase the chunks of redacted artifacts. It needs no key, and is safe to repeat."""

from collections.abc import Iterator

from ..canonical import format_digest
from ..phrases import some
from ..query.artifacts import Status, redacted_artifacts
from ..query.snapshot import Snapshot, snapshot
from ..storage.descriptors import unmark, users_of
from ..storage.folder import Folder
from ..storage.outlets import outlet_commands
from ..storage.tables import Tables


def erase_redacted(folder: Folder) -> list[str]:
    """Returns notices. Artifacts are given up first, so a crash leaves spare files, not damage."""
    with snapshot(folder) as view:
        if not any(has_traces(folder, view.tables, *each) for each in redacted_artifacts(view)):
            return []

    def give_up(tables: Tables) -> tuple[set[bytes], list[str]]:
        redacted = dict(redacted_artifacts(Snapshot(folder, tables)))
        given_up = {each for each in redacted if tables.checked.get(each)}
        for artifact in given_up:
            unmark(tables, artifact)
        doomed, notices = set(), list[str]()
        for artifact, status in redacted.items():
            keepers: list[str] = []
            for name in {name for descriptor in status.ended for name in descriptor.hashes}:
                if user := next(users_of(tables, name), None):
                    keepers.append(format_digest(user.artifact))
                else:
                    doomed.add(name)
            if artifact in given_up:
                notices += _account(format_digest(artifact), keepers)
        return doomed, notices

    with folder.writing() as lock:
        doomed, notices = lock.commit(give_up)
        folder.chunks.erase(doomed)
    if notices:
        notices += (f"to erase it there too, run: {each}" for each in outlet_commands(folder))
    return notices


def has_traces(folder: Folder, tables: Tables, artifact: bytes, status: Status) -> bool:
    """Whether a redacted artifact has yet to be erased."""
    names = (name for each in status.ended for name in each.hashes)
    left = (name for name in names if folder.chunks.path(name).exists())
    return bool(tables.checked.get(artifact)) or any(not any(users_of(tables, n)) for n in left)


def _account(artifact: str, keepers: list[str]) -> Iterator[str]:
    if keepers:
        yield f"part of {artifact} stays on disk, since these have the same bytes: {some(keepers)}"
    else:
        yield f"erased the bytes of {artifact}"
