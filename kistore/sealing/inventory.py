"""Reads all that a seal depends on from the logs themselves, so that no index need be trusted.

Entries are checked against a signed root, and objects against their digests. Corrections and seals
are few, and each is listed. Of the runs, each group keeps only a checksum. The rows that the index
gives for that group must then add up to it.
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


class _EntryRange(NamedTuple):
    """The entries of one log from `start` up to `end`.

    `sign` is 1 if the new basis adds them, and -1 if it drops them.
    """

    key: VerifierKey
    start: int
    end: TreeHead
    sign: int


def run_checksum(log: bytes, run: bytes, cost: float, interval: Interval | None) -> int:
    """Return what one entry of an eligible run adds to its group's checksum. `log` is its key."""
    # Adding 0.0 turns -0.0 into 0.0, as the index does.
    numbers = _COST_AND_INTERVAL.pack(cost + 0.0, *interval) if interval else _COST.pack(cost + 0.0)
    return int.from_bytes(sha256(log + run + numbers).digest()[:CHECKSUM_BYTES])


def entries_between(old: Basis, new: Basis) -> int:
    """Return how many entries must be read to get from one basis to another."""
    return sum(each.end.size - each.start for each in _changed_ranges(old, new))


class Inventory(msgspec.Struct):
    """The corrections and seals in the logs of one basis."""

    # For a run or a statement, the digest of each entry that retracts, supersedes or cancels it.
    corrections: dict[bytes, list[bytes]] = {}
    # For the text of a log's key, the positions of its seals, in order.
    seals: dict[str, list[int]] = {}

    def move(
        self, view: Snapshot, old: Basis, new: Basis, progress: OnProgress
    ) -> dict[bytes, int]:
        """Update the inventory from the basis `old` to `new`, by reading the entries between.

        Returns each group whose standings may differ, with the change in its checksum.
        """
        tables = view.tables
        changes = defaultdict[bytes, int](int)
        corrected = set[bytes]()
        done, total = 0, entries_between(old, new)
        for span in _changed_ranges(old, new):
            log = view.log_of[span.key]
            key_text = str(span.key).encode()
            for batch in _checked_entries(tables, log, span):
                for index, entry in batch:
                    if entry.type == MANIFEST:
                        if found := _eligible_standing(tables, log, index, entry):
                            cost = found.costs[0]
                            part = run_checksum(key_text, entry.subject, cost, found.interval)
                            changes[found.group] += span.sign * part
                    elif entry.type == STATEMENT:
                        if statement := _accepted_correction(tables, index, entry):
                            self._note_correction(statement, span.sign)
                            corrected.add(statement.subject)
                    elif entry.type == SEAL and span.sign > 0:
                        self._note_seal(tables, log, index, entry)
                done += len(batch)
                progress(Progress("reading logs", done, total))
            if span.sign < 0:
                positions = self.seals.get(str(span.key), [])
                self.seals[str(span.key)] = [at for at in positions if at < span.start]
        if old.maintainers != new.maintainers:
            corrected.update(self.corrections)
        # If the old basis is empty, every group is among the changes already.
        if old.logs:
            for group in _groups_of(view, new, corrected):
                changes.setdefault(group, 0)
        return changes

    def _note_correction(self, statement: Statement, sign: int) -> None:
        digests = self.corrections.setdefault(statement.subject, [])
        if sign > 0:
            digests.append(statement.digest)
        elif statement.digest in digests:
            digests.remove(statement.digest)
        if not digests:
            del self.corrections[statement.subject]

    def _note_seal(self, tables: Tables, log: Log, index: int, entry: Entry) -> None:
        is_indexed = tables.seals.get(ENTRY_KEY.pack(log.ident, index)) is not None
        if is_indexed or _is_accepted(tables, index, entry):
            self.seals.setdefault(str(log.key), []).append(index)


def _changed_ranges(old: Basis, new: Basis) -> Iterator[_EntryRange]:
    """Yield the ranges of entries that only one of two bases covers."""
    for key in {*old.logs, *new.logs}:
        before, after = old.size_of(key) or 0, new.size_of(key) or 0
        if before < after:
            yield _EntryRange(key, before, new.logs[key], 1)
        elif after < before:
            yield _EntryRange(key, after, old.logs[key], -1)


def _checked_entries(
    tables: Tables, log: Log, span: _EntryRange
) -> Iterator[list[tuple[int, Entry]]]:
    """Yield a range's well-formed entries with their indexes, in batches.

    They are checked against the range's root only after the last batch, so read to the end.
    """
    frontier = Frontier.at(span.start, node_reader(tables, log.ident))
    start = ENTRY_KEY.pack(log.ident, span.start)
    rows = tables.entries.scan(LOG_ID.pack(log.ident), start=start)
    for batch in batches(data for _, data in itertools.islice(rows, span.end.size - span.start)):
        parsed = enumerate(map(parse_entry, batch), frontier.size)
        frontier.extend(list(map(leaf_hash, batch)))
        yield [(index, entry) for index, entry in parsed if entry]
    if frontier.head() != span.end:
        raise DamagedStoreError(f"the entries of {log.key.name} do not match its checkpoint")


def _eligible_standing(tables: Tables, log: Log, index: int, entry: Entry) -> Standing | None:
    """Return the standing of the entry's run, or None unless it is accepted and eligible.

    Corrections play no part here.
    """
    number, data = read_by_digest(tables, entry.subject)
    if _RUN_MARK not in data:
        return None
    # A row in the index saves validating the entry again. A missing row is not taken on trust.
    if tables.holdings.get(HOLDING_KEY.pack(number, log.ident, index)) is None:
        if _is_accepted(tables, index, entry):
            reason = f"the index of holdings lacks entry {index} of {log.key.name}"
            raise DamagedStoreError(reason, hint=REINDEX)
        return None
    run = load_object(entry.subject, data).spec
    standing = standing_of(run) if isinstance(run, BenchmarkRun) else None
    return standing if standing and not standing.reasons else None


def _accepted_correction(tables: Tables, index: int, entry: Entry) -> Statement | None:
    """Return the entry's statement, if it is an accepted correction or cancellation."""
    statement = parse_statement(entry.subject, read_by_digest(tables, entry.subject)[1])
    matters = statement and isinstance(statement.predicate, (*CORRECTIONS, Cancellation))
    return statement if matters and _is_accepted(tables, index, entry) else None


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
        data = read(subject)
        if statement := parse_statement(subject, data):
            if not isinstance(statement.predicate, CORRECTIONS):
                continue
            subject, data = statement.subject, read(statement.subject)
        try:
            run = accept_object(subject, data).spec if _RUN_MARK in data else None
        except InputError:
            continue
        if isinstance(run, BenchmarkRun):
            yield standing_of(run).group
    if unknown:
        _confirm_unlogged(view, basis, unknown)


def _confirm_unlogged(view: Snapshot, basis: Basis, digests: set[bytes]) -> None:
    """Raise if one of these digests, which the index lacks, is the subject of an entry.

    A followed log may correct a run that is held nowhere. Only reading every entry of the basis can
    tell that from a damaged index.
    """
    for key, head in basis.logs.items():
        if not head.size:
            continue
        span = _EntryRange(key, 0, head, 1)
        for batch in _checked_entries(view.tables, view.log_of[key], span):
            if logged := digests.intersection(entry.subject for _, entry in batch):
                reason = f"the index of digests lacks {format_digest(next(iter(logged)))}"
                raise DamagedStoreError(reason, hint=REINDEX)
