"""The logs of a store: their keys and checkpoints, their entries, and their trees' hashes."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ..caching import RecentValues
from ..errors import DamagedStoreError, InputError, VerificationError
from ..tlog.merkle import (
    Frontier,
    History,
    NodeRun,
    Prefix,
    ReadNode,
    TreeHead,
    leaf_hash,
    node_hash,
)
from ..tlog.note import SigningKey, VerifierKey, open_checkpoint, sign_checkpoint
from .tables import Tables

LOG_ID = struct.Struct(">I")
ENTRY_KEY = struct.Struct(">IQ")
HASH_KEY = struct.Struct(">IBQ")

# Storing every fourth height costs 1.07 hashes per entry, gives any node from at most 8 of them,
# and includes the heights that tiles hold.
_STORED_HEIGHT_STEP = 4

_OWN_LOG = b"own log"
_NONE = b"none"


class Log(NamedTuple):
    """One log of the store: a row of the `logs` table.

    `ident` is a local number. Everywhere else a log is known by its origin, which is its key's
    name.

    While a pull is unfinished, more entries are held than `checkpoint` covers. `unfinished` then
    has the checkpoint being pulled, and the prefix of its tree that is held. During a first pull,
    `checkpoint` is empty.
    """

    ident: int
    key: VerifierKey
    checkpoint: bytes
    unfinished: tuple[bytes, Prefix] | None = None

    def head(self) -> TreeHead:
        """Return the size and root of `checkpoint`, after checking its signature."""
        if self.unfinished and not self.checkpoint:
            return Frontier().head()
        return self._checked_history(self.checkpoint).head

    def history(self) -> History:
        """Return the latest known checkpoint, checked. Its `start` is the tree that is held."""
        return (
            self._checked_history(*self.unfinished)
            if self.unfinished
            else self._checked_history(self.checkpoint)
        )

    def _checked_history(self, checkpoint: bytes, *prefixes: Prefix) -> History:
        try:
            history = History(checkpoint, _head_of(checkpoint, self.key), prefixes)
            history.check()
        except VerificationError as error:
            raise DamagedStoreError(f"checkpoint of {self.key.name}: {error.reason}") from None
        return history


# Stands in for the log of a store that has signed nothing yet. No held log has its number.
NO_LOG = Log(0, VerifierKey("this-store", bytes(32)), b"")

# Caches the checkpoints that this process has checked or signed, since checking a signature takes
# a tenth of the time of a small write.
_known_heads: RecentValues[tuple[bytes, VerifierKey], TreeHead] = RecentValues(1024)

# The row of each origin in the last scan of `logs`, in whichever store. It is only a guess, which
# spares a pull of many logs a scan for each.
_last_seen_at: dict[bytes, bytes] = {}


def with_new_head(log: Log, head: TreeHead, key: SigningKey) -> Log:
    """Sign a checkpoint for `head`, and return the log with that checkpoint."""
    checkpoint = sign_checkpoint(head, key)
    # This fills the cache, so that the next write need not check the signature.
    _head_of(checkpoint, key.verifier, head)
    return log._replace(checkpoint=checkpoint)


def _head_of(checkpoint: bytes, key: VerifierKey, signed: TreeHead | None = None) -> TreeHead:
    """Return a checkpoint's tree head. Passing the head that was just `signed` skips the check."""
    return _known_heads.get((checkpoint, key), lambda: signed or open_checkpoint(checkpoint, key))


def parse_log(key: bytes, value: bytes) -> Log:
    """Decode a row of the `logs` table. No signature is checked."""
    verifier, _, rest = value.partition(b"\n")
    checkpoint, *pull = rest.split(b"\x00", 2)
    try:
        unfinished = None
        if pull:
            target, reached = pull
            root, *proof = (reached[at : at + 32] for at in range(8, len(reached), 32))
            unfinished = target, Prefix(TreeHead(int.from_bytes(reached[:8]), root), proof)
        ident = LOG_ID.unpack(key)[0]
        return Log(ident, VerifierKey.parse(verifier.decode()), checkpoint, unfinished)
    except (InputError, ValueError, struct.error):
        raise DamagedStoreError(f"the key of log number {int.from_bytes(key)} is damaged") from None


def save_log(tables: Tables, log: Log) -> None:
    """Write a log's row in the `logs` table."""
    parts = [str(log.key).encode() + b"\n" + log.checkpoint]
    if log.unfinished:
        target, ((size, root), proof) = log.unfinished
        parts += target, size.to_bytes(8) + root + b"".join(proof)
    tables.logs.put(LOG_ID.pack(log.ident), b"\x00".join(parts))


def all_logs(tables: Tables) -> list[Log]:
    return [parse_log(*row) for row in tables.logs.scan()]


def log_named(tables: Tables, origin: str) -> Log | None:
    """Return the log with this origin, or None if it is not held."""
    global _last_seen_at
    name = origin.encode(errors="replace")
    key = _last_seen_at.get(name)
    value = tables.logs.get(key) if key else None
    if key and value and value.startswith(name + b"+"):
        return parse_log(key, value)
    rows = {value.partition(b"+")[0]: (key, value) for key, value in tables.logs.scan()}
    _last_seen_at = {each: key for each, (key, _) in rows.items()}
    return parse_log(*rows[name]) if name in rows else None


def unused_ident(tables: Tables) -> int:
    """Return the local number for a new log."""
    return int.from_bytes(tables.logs.last_key()) + 1


def own_log(tables: Tables) -> Log:
    """Return the one log that this store signs, or `NO_LOG`."""
    key = tables.meta.get(_OWN_LOG)
    if key == _NONE:
        return NO_LOG
    value = tables.logs.get(key) if key else None
    if key is None or value is None:
        raise DamagedStoreError("the record of which log this store signs is damaged")
    return parse_log(key, value)


def set_own_log(tables: Tables, log: Log) -> None:
    """Make this the log that the store signs from now on."""
    tables.meta.put(_OWN_LOG, LOG_ID.pack(log.ident) if log.ident else _NONE)
    if log.ident:
        tables.meta.put(b"signed " + log.key.public, b"")


def was_own(tables: Tables, key: VerifierKey) -> bool:
    """Whether this store signs, or once signed, the log of this key."""
    return tables.meta.get(b"signed " + key.public) is not None


def has_entry(tables: Tables, log: Log, index: int) -> bool:
    """Whether a log is held as far as this entry. No signature is checked."""
    return tables.entries.get(ENTRY_KEY.pack(log.ident, index)) is not None


def read_entry(tables: Tables, log: Log, index: int) -> bytes:
    """Return one entry, checked against its stored leaf hash."""
    entry = tables.entries.get(ENTRY_KEY.pack(log.ident, index))
    if entry is None or leaf_hash(entry) != node_reader(tables, log.ident)(0, index):
        raise DamagedStoreError(f"entry {index} of {log.key.name} does not match its stored hash")
    return entry


def node_reader(tables: Tables, log: int) -> ReadNode:
    """Return a `ReadNode` for a log's tree, which computes the heights that are not stored."""

    def read(height: int, index: int) -> bytes:
        if height % _STORED_HEIGHT_STEP:
            return node_hash(read(height - 1, 2 * index), read(height - 1, 2 * index + 1))
        stored = tables.hashes.get(HASH_KEY.pack(log, height, index))
        if stored is None:
            raise DamagedStoreError(f"the stored hash {index} at height {height} is missing")
        return stored

    return read


def checked_frontier(tables: Tables, log: Log) -> Frontier:
    """Return the right edge of a log's tree, after checking it against the checkpoint.

    The check keeps damaged hashes from ever being signed.
    """
    head = log.history().start
    frontier = Frontier.at(head.size, node_reader(tables, log.ident))
    if frontier.head() != head:
        raise DamagedStoreError(f"the stored hashes of {log.key.name} do not match its checkpoint")
    return frontier


def hash_rows(log: int, completed: list[NodeRun]) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Yield the keys and hashes to store for newly completed nodes, one height at a time."""
    for height, first, hashes in completed[::_STORED_HEIGHT_STEP]:
        yield [HASH_KEY.pack(log, height, first + n) for n in range(len(hashes))], hashes


def append_entries(tables: Tables, log: int, frontier: Frontier, entries: list[bytes]) -> None:
    """Store entries and their hashes at the end of a log, and advance `frontier`."""
    indexes = range(frontier.size, frontier.size + len(entries))
    tables.entries.extend([ENTRY_KEY.pack(log, index) for index in indexes], entries)
    append_hashes(tables, log, frontier, entries)


def append_hashes(tables: Tables, log: int, frontier: Frontier, entries: list[bytes]) -> None:
    """Store the hashes that these entries add to a log's tree, and advance `frontier`."""
    for keys, hashes in hash_rows(log, frontier.extend(list(map(leaf_hash, entries)))):
        tables.hashes.extend(keys, hashes)
