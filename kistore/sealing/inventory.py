"""Reads from the logs themselves all that a seal depends on, so that no index is believed.

Entries are checked against a signed root, and objects against their digests. Corrections and seals
are few, and are kept whole. Of the runs, each group keeps only a checksum, which the rows that the
index gives for that group must then add up to.
"""

import itertools
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError
from ..iteration import batches
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.manifest import accept_object, load_object
from ..policy.groups import Interval, Standing, standing_of
from ..policy.seals import Basis
from ..policy.statements import CORRECTIONS, Cancellation, Statement
from ..progress import OnProgress, Progress
from ..query.snapshot import Snapshot
from ..storage.indexer import accept_stored
from ..storage.logs import ENTRY_KEY, LOG_ID, Log, node_reader
from ..storage.manifests import HOLDING_KEY
from ..storage.objects import find_object, read_by_digest, read_indexed
from ..storage.statements import parse_statement
from ..storage.tables import Tables
from ..tlog.entry import MANIFEST, SEAL, STATEMENT, Entry, format_entry, parse_entry
from ..tlog.merkle import Frontier, TreeHead, leaf_hash
from ..tlog.note import VerifierKey

CHECKSUM_BYTES = 16
CHECKSUM_MODULUS = 1 << 8 * CHECKSUM_BYTES
REINDEX = "run `kistore reindex`"

_RUN_MARK = b'"kind":"BenchmarkRun"'
_COST, _COST_AND_INTERVAL = struct.Struct(">d"), struct.Struct(">ddd")


def run_checksum(log: bytes, run: bytes, cost: float, interval: Interval | None) -> int:
    """Return what one entry of an eligible run adds to its group's checksum. `log` is its key."""
    # Adding 0.0 turns -0.0 into 0.0, as the index does.
    numbers = _COST_AND_INTERVAL.pack(cost + 0.0, *interval) if interval else _COST.pack(cost + 0.0)
    return int.from_bytes(sha256(log + run + numbers).digest()[:CHECKSUM_BYTES])


class Stretch(NamedTuple):
    """The entries of one log from `start` up to `end`. `sign` is 1 if they come, -1 if they go."""

    key: VerifierKey
    start: int
    end: TreeHead
    sign: int


def stretches(old: Basis, new: Basis) -> Iterator[Stretch]:
    """Yield the entries that only one of two bases covers."""
    for key in {*old.logs, *new.logs}:
        before, after = old.size_of(key) or 0, new.size_of(key) or 0
        if before < after:
            yield Stretch(key, before, new.logs[key], 1)
        elif after < before:
            yield Stretch(key, after, old.logs[key], -1)


def distance(old: Basis, new: Basis) -> int:
    return sum(each.end.size - each.start for each in stretches(old, new))


class Inventory(msgspec.Struct):
    """The corrections and seals in the logs of one basis."""

    # For a run or a statement, the digest of each entry that retracts, supersedes or cancels it.
    corrections: dict[bytes, list[bytes]] = {}
    # For the text of a log's key, the positions of its seals, in order.
    seals: dict[str, list[int]] = {}

    def move(
        self, view: Snapshot, old: Basis, new: Basis, progress: OnProgress
    ) -> dict[bytes, int]:
        """Follow the logs from one basis to another.

        Returns each group whose standings may differ, with the change in its checksum.
        """
        changes, corrected = defaultdict[bytes, int](int), set[bytes]()
        tables, done, total = view.tables, 0, distance(old, new)
        for stretch in stretches(old, new):
            log, name = view.log_of[stretch.key], str(stretch.key).encode()
            for batch in _entries(tables, log, stretch):
                for index, entry in batch:
                    if entry.type == MANIFEST:
                        if found := _eligible_run(tables, log, index, entry):
                            part = run_checksum(name, entry.subject, found.costs[0], found.interval)
                            changes[found.group] += stretch.sign * part
                    elif entry.type == STATEMENT:
                        if said := _correction(tables, index, entry):
                            self._note_correction(said, stretch.sign)
                            corrected.add(said.subject)
                    elif entry.type == SEAL and stretch.sign > 0:
                        self._note_seal(tables, log, index, entry)
                progress(Progress("reading logs", done := done + len(batch), total))
            if stretch.sign < 0:
                positions = self.seals.get(str(stretch.key), [])
                self.seals[str(stretch.key)] = [at for at in positions if at < stretch.start]
        if old.maintainers != new.maintainers:
            corrected.update(self.corrections)
        # From nothing, every group has changed already.
        for group in _groups_of(view, new, corrected) if old.logs else ():
            changes.setdefault(group, 0)
        return changes

    def _note_correction(self, said: Statement, sign: int) -> None:
        digests = self.corrections.setdefault(said.subject, [])
        if sign > 0:
            digests.append(said.digest)
        elif said.digest in digests:
            digests.remove(said.digest)
        if not digests:
            del self.corrections[said.subject]

    def _note_seal(self, tables: Tables, log: Log, index: int, entry: Entry) -> None:
        is_indexed = tables.seals.get(ENTRY_KEY.pack(log.ident, index)) is not None
        if is_indexed or _is_accepted(tables, index, entry):
            self.seals.setdefault(str(log.key), []).append(index)


def _entries(tables: Tables, log: Log, stretch: Stretch) -> Iterator[list[tuple[int, Entry]]]:
    """Yield the well-formed entries with their indexes, in batches. Only the end proves them."""
    frontier = Frontier.at(stretch.start, node_reader(tables, log.ident))
    start = ENTRY_KEY.pack(log.ident, stretch.start)
    rows = tables.entries.scan(LOG_ID.pack(log.ident), start=start)
    for batch in batches(
        data for _, data in itertools.islice(rows, stretch.end.size - stretch.start)
    ):
        parsed = enumerate(map(parse_entry, batch), frontier.size)
        frontier.extend(list(map(leaf_hash, batch)))
        yield [(index, entry) for index, entry in parsed if entry]
    if frontier.head() != stretch.end:
        raise DamagedStoreError(f"the entries of {log.key.name} do not match its checkpoint")


def _eligible_run(tables: Tables, log: Log, index: int, entry: Entry) -> Standing | None:
    """Return the standing of the entry's run, if that is accepted and ranks but for corrections."""
    number, data = read_by_digest(tables, entry.subject)
    if _RUN_MARK not in data:
        return None
    # The index saves judging the entry again. Where it has no row, it must be right about that.
    if tables.holdings.get(HOLDING_KEY.pack(number, log.ident, index)) is None:
        if _is_accepted(tables, index, entry):
            reason = f"the index of holdings lacks entry {index} of {log.key.name}"
            raise DamagedStoreError(reason, hint=REINDEX)
        return None
    run = load_object(entry.subject, data).spec
    standing = standing_of(run) if isinstance(run, BenchmarkRun) else None
    return standing if standing and not standing.reasons else None


def _correction(tables: Tables, index: int, entry: Entry) -> Statement | None:
    """Return the entry's statement, if it is an accepted correction or cancellation."""
    said = parse_statement(entry.subject, read_by_digest(tables, entry.subject)[1])
    matters = said and isinstance(said.predicate, (*CORRECTIONS, Cancellation))
    return said if matters and _is_accepted(tables, index, entry) else None


def _is_accepted(tables: Tables, index: int, entry: Entry) -> bool:
    try:
        accept_stored(tables, index, format_entry(entry))
    except InputError:
        return False
    return True


def _groups_of(view: Snapshot, basis: Basis, subjects: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the groups of these runs, and of the runs that these statements correct."""
    unknown = set()

    def read(digest: bytes) -> bytes:
        if (number := find_object(view.tables, digest)) is None:
            unknown.add(digest)
            return b""
        return read_indexed(view.tables, digest, number)

    for subject in subjects:
        if said := parse_statement(subject, data := read(subject)):
            if not isinstance(said.predicate, CORRECTIONS):
                continue
            subject, data = said.subject, read(said.subject)
        try:
            run = accept_object(subject, data).spec if _RUN_MARK in data else None
        except InputError:
            continue
        if isinstance(run, BenchmarkRun):
            yield standing_of(run).group
    if unknown:
        _confirm_unlogged(view, basis, unknown)


def _confirm_unlogged(view: Snapshot, basis: Basis, digests: set[bytes]) -> None:
    """A followed log may correct a run that is held nowhere. Only all entries can show that."""
    for key, head in basis.logs.items():
        stretch = Stretch(key, 0, head, 1)
        for batch in _entries(view.tables, view.log_of[key], stretch) if head.size else ():
            for digest in digests.intersection(entry.subject for _, entry in batch):
                reason = f"the index of digests lacks {format_digest(digest)}"
                raise DamagedStoreError(reason, hint=REINDEX)
