"""Finds the artifacts that share most of their text with one that is redacted.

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
from ..query.artifacts import status_of
from ..query.snapshot import snapshot
from ..storage.descriptors import checked_descriptor
from ..storage.folder import Folder

# Words and numbers, which no change of layout, quoting or order splits.
_WORD = re.compile(rb"[A-Za-z0-9_.+-]{6,}")
_SAMPLED_WORDS = 64
_SHARE_THAT_MAY_DIFFER = 0.2
# What opening a file costs, in bytes read.
_COST_OF_A_FILE = 16 * 1024
_LISTED = 20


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
