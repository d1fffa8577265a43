"""What follows a redaction: erasing its chunks, and finding copies that may hold the same secret.

A reformatted, compressed or extended copy of a file has another digest, so redacting the file does
not erase it. Copies are found by comparing a sample of words.
"""

import heapq
import io
import re
import shlex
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
from ..storage.artifacts import checked_descriptor, held_descriptors_naming
from ..storage.folder import Folder
from ..storage.settings import published_mirrors
from ..storage.tables import Tables
from ..storage.writer import erase_artifacts

# Long words and numbers survive any change of layout, quoting or order.
_WORD = re.compile(rb"[A-Za-z0-9_.+-]{6,}")
_SAMPLED_WORDS = 64
_SHARE_THAT_MAY_DIFFER = 0.2
# Opening a file counts against the search's budget as much as reading this many bytes.
_COST_OF_A_FILE = 16 * 1024
_MOST_COPIES_LISTED = 20


def erase_redacted(folder: Folder) -> list[str]:
    """Erase the chunks of every redacted artifact, and return notices. Safe to repeat."""
    with snapshot(folder) as view:
        if not any(_needs_erasing(folder, view.tables, *each) for each in redacted_artifacts(view)):
            return []

    def redacted_chunks(tables: Tables) -> dict[bytes, set[bytes]]:
        return {
            artifact: {name for descriptor in status.redacted for name in descriptor.hashes}
            for artifact, status in redacted_artifacts(Snapshot(folder, tables))
        }

    erased = erase_artifacts(folder, redacted_chunks)
    notices: list[str] = []
    with folder.read() as tables:
        for artifact, names in redacted_chunks(tables).items():
            if artifact in erased:
                users = (next(held_descriptors_naming(tables, name), None) for name in names)
                sharers = [format_digest(user.artifact) for user in users if user]
                notices.append(_erasure_notice(format_digest(artifact), sharers))
    if not notices:
        return []
    for mirror in published_mirrors(folder):
        command = shlex.join(["kistore", "--store", str(folder.path), "publish", mirror])
        notices.append(f"to erase it at a mirror too, run: {command}")
    return notices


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
        if not copies:
            return
        for other, _ in view.tables.checked.scan():
            if budget <= 0:
                unsearched += 1
            elif other not in samples and (held := status_of(view, other).held):
                text = _beginning(folder, held)
                budget -= len(text) + _COST_OF_A_FILE
                for artifact, found in copies.items():
                    if _has_most_words(text, samples[artifact]):
                        found.append(format_digest(other))
    for artifact, found in copies.items():
        if found:
            unlisted = len(found) - _MOST_COPIES_LISTED
            more = f" and {unlisted:,} more" if unlisted > 0 else ""
            yield (
                f"these artifacts share most of the text of {format_digest(artifact)}, and stay "
                f"until you redact them too: {' '.join(found[:_MOST_COPIES_LISTED])}{more}"
            )
    if unsearched:
        yield f"artifacts that were not searched for copies, as there are so many: {unsearched:,}"


def _needs_erasing(folder: Folder, tables: Tables, artifact: bytes, status: Status) -> bool:
    """Whether a redacted artifact is still marked as held, or has chunks that no other one uses."""
    names = (name for each in status.redacted for name in each.hashes)
    left = (name for name in names if folder.chunks.path(name).exists())
    return bool(tables.checked.get(artifact)) or any(
        not any(held_descriptors_naming(tables, n)) for n in left
    )


def _erasure_notice(artifact: str, sharers: list[str]) -> str:
    if sharers:
        sharing = first_few(sharers)
        return f"part of {artifact} stays on disk, since these have the same bytes: {sharing}"
    return f"erased the bytes of {artifact}"


def _beginning(folder: Folder, descriptor: Descriptor) -> bytes:
    """Return the first chunk, unpacked and as UTF-8 where it can be."""
    data = next(filter(None, map(folder.chunks.read, descriptor.chunks()[:1])), b"")
    try:
        return Text(io.BytesIO(data)).buffer
    except InputError:
        return data


def _has_most_words(text: bytes, words: list[bytes]) -> bool:
    may_lack = int(len(words) * _SHARE_THAT_MAY_DIFFER)
    for word in words:
        if word not in text:
            may_lack -= 1
            if may_lack < 0:
                return False
    return True
