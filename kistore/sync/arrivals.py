"""All the work of a pull that needs no store: fetching bundles, and judging their entries."""

import functools
from collections.abc import Callable, Generator
from typing import NamedTuple

from ..errors import InputError
from ..read_ahead import read_ahead
from ..storage.indexer import Content, Prepared, PreparedList
from ..storage.replay import accept_entry
from ..tlog.note import VerifierKey
from .addresses import open_source
from .remote import RemoteLog
from .transport import Mirror

READ_AHEAD_ENTRIES = 10_000
# A little more than a batch.
_BUNDLES_AHEAD = 48


class Other(NamedTuple):
    """An entry that is no accepted manifest. `content` is why, if it is not accepted at all."""

    position: int
    objects: list[tuple[bytes, bytes]]
    content: Content | str


class Arrival(NamedTuple):
    """The new entries of one bundle. `positions` are the indexes of the `manifests`."""

    entries: list[bytes]
    manifests: PreparedList
    positions: list[int]
    others: list[Other]
    size: int


def arrivals(remote: RemoteLog, start: int) -> Generator[Arrival, None, None]:
    if remote.head.size - start < READ_AHEAD_ENTRIES:
        return _judged(remote, start)
    mirror = remote.mirror
    reopen = functools.partial(
        open_source, mirror.address, mirror.timeout, is_only_host=mirror.is_only_host
    )
    job = functools.partial(_reopened, reopen, remote.key, remote.checkpoint, start)
    return read_ahead(job, _BUNDLES_AHEAD)


def _reopened(
    reopen: Callable[[], Mirror], key: VerifierKey, checkpoint: bytes, start: int
) -> Generator[Arrival, None, None]:
    return _judged(RemoteLog(reopen(), key, checkpoint), start)


def _judged(remote: RemoteLog, start: int) -> Generator[Arrival, None, None]:
    for bundle, entries, parsed, objects in remote.bundles(start):
        first = max(start, bundle.indexes.start)
        new = entries[first - bundle.indexes.start :]
        arrival = Arrival(new, PreparedList(), [], [], sum(map(len, objects.values())))
        for index, entry in enumerate(parsed[-len(new) :], first):
            if entry is None:
                arrival.others.append(Other(index, [], "it is malformed"))
                continue
            about = objects[entry.about] if entry.about else None
            content: Content | str
            try:
                content = accept_entry(entry, objects[entry.subject], about)
            except InputError as error:
                content = error.message
            if isinstance(content, Prepared):
                arrival.manifests.append(content)
                arrival.positions.append(index)
            else:
                named = [(each, objects[each]) for each in (entry.subject, entry.about) if each]
                arrival.others.append(Other(index, named, content))
        yield arrival
