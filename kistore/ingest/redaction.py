"""What follows a redaction: erasing its chunks, and finding copies that may hold the same secret.

A reformatted, compressed or grown copy of a file has another digest, and may hold the same secret.
"""

import heapq
import io
import re
import zlib
from collections.abc import Iterable, Iterator

from .. import limits
from ..canonical import format_digest
from ..errors import InputError
from ..importers.streams import Text
from ..manifests.artifacts import Descriptor
from ..phrases import first_few
from ..query.artifacts import Status, redacted_artifacts, status_of
from ..query.snapshot import Snapshot, snapshot
from ..storage.artifacts import checked_descriptor, unmark, users_of
from ..storage.folder import Folder
from ..storage.settings import outlet_commands
from ..storage.tables import Tables

# Words and numbers, which no change of layout, quoting or order splits.
_WORD = re.compile(rb"[A-Za-z0-9_.+-]{6,}")
_SAMPLED_WORDS = 64
_SHARE_THAT_MAY_DIFFER = 0.2
# What opening a file costs, in bytes read.
_COST_OF_A_FILE = 16 * 1024
_LISTED = 20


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
        yield f"part of {artifact} stays on disk, since these have the same bytes: {first_few(keepers)}"
    else:
        yield f"erased the bytes of {artifact}"


def sample_words(folder: Folder, artifacts: Iterable[bytes]) -> dict[bytes, list[bytes]]:
    """Return some words of each artifact that is held, chosen evenly. Call it before erasing."""
    with folder.read() as tables:
        held = list(filter(None, (checked_descriptor(tables, each) for each in artifacts)))
    return {
        each.artifact: heapq.nsmallest(
            _SAMPLED_WORDS, set(_WORD.findall(_beginning(folder, each))), key=zlib.crc32
        )
        for each in held
    }


def notices_of_copies(folder: Folder, samples: dict[bytes, list[bytes]]) -> Iterator[str]:
    """Yield a notice for each sampled artifact whose words are in others that are still held."""
    copies: dict[bytes, list[str]] = {artifact: [] for artifact in samples if samples[artifact]}
    budget, unsearched = limits.COPY_SEARCH_BYTES, 0
    with snapshot(folder) as view:
        for other, _ in view.tables.checked.scan() if copies else ():
            if budget <= 0:
                unsearched += 1
            elif other not in samples and (held := status_of(view, other).held):
                text = _beginning(folder, held)
                budget -= len(text) + _COST_OF_A_FILE
                for artifact, found in copies.items():
                    if _has_most(text, samples[artifact]):
                        found.append(format_digest(other))
    for artifact, found in copies.items():
        if found:
            more = f" and {len(found) - _LISTED:,} more" if len(found) > _LISTED else ""
            yield (
                f"these artifacts share most of the text of {format_digest(artifact)}, and stay "
                f"until you redact them too: {' '.join(found[:_LISTED])}{more}"
            )
    if unsearched:
        yield f"artifacts that were not searched for copies, as there are so many: {unsearched:,}"


def _beginning(folder: Folder, descriptor: Descriptor) -> bytes:
    """Return the first chunk, unpacked and as UTF-8 where it can be."""
    data = next(filter(None, map(folder.chunks.read, descriptor.chunks()[:1])), b"")
    try:
        return Text(io.BytesIO(data)).buffer
    except InputError:
        return data


def _has_most(text: bytes, words: list[bytes]) -> bool:
    may_lack = int(len(words) * _SHARE_THAT_MAY_DIFFER)
    for word in words:
        if word not in text:
            may_lack -= 1
            if may_lack < 0:
                return False
    return True
