"""Reads all that a seal depends on from the logs themselves, so that no index need be trusted.

Entries are checked against a signed root, and objects against their digests. Statements and seals
are few, and each is listed. Of the entries of runs, each group keeps only a checksum, and so does
each other manifest. The rows that the index gives must then add up to it.
"""

import itertools
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError, InputError
from ..iteration import batches
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.manifest import accept_object, load_object
from ..policy.chains import PlacedKeyEntry
from ..policy.groups import Interval, has_raw_evidence, shared_inputs, standing_of
from ..policy.links import load_key_entry
from ..policy.sealed_policy import Dropped, SealedPolicy
from ..policy.seals import Basis, load_seal
from ..policy.statements import CORRECTIONS, Cancellation, Rerun, Statement
from ..policy.trust import MAINTAINER, Policy
from ..progress import OnProgress, Progress
from ..query.forks import prefix_of
from ..query.snapshot import Snapshot
from ..storage.accepting import accept_stored
from ..storage.logs import ENTRY_KEY, LOG_ID, Log, node_reader
from ..storage.manifests import HOLDING_KEY
from ..storage.objects import find_object, read_by_digest, read_indexed
from ..storage.statements import parse_statement
from ..storage.tables import NUMBER, Tables
from ..tlog.entry import KEY_TYPES, MANIFEST, SEAL, STATEMENT, Entry, format_entry, parse_entry
from ..tlog.merkle import Frontier, TreeHead, leaf_hash
from ..tlog.note import VerifierKey
from .spool import RunEntry, RunSpool

CHECKSUM_BYTES = 16
REINDEX = "run `kistore reindex`"

_RUN_MARK = b'"kind":"BenchmarkRun"'
_COST, _COST_AND_INTERVAL = struct.Struct(">Qd"), struct.Struct(">Qddd")
# The types of statement that can change a leaf, by being about its run.
_ABOUT_STANDINGS = (*CORRECTIONS, Rerun)
# Entries of one log, each with its index.
_Batch = list[tuple[int, Entry]]


class _EntryRange(NamedTuple):
    """The entries of one log from `start` up to `end`, which lie in the tree of `head`.

    `sign` is 1 if the new basis adds them, and -1 if it drops them.
    """

    key: VerifierKey
    start: int
    end: int
    head: TreeHead
    sign: int


class Changes(NamedTuple):
    """What differs between two bases.

    `groups` has each group whose runs or statements differ, with the change in its checksum.
    `manifests` has each other manifest whose entries differ, with the checksum that it had.
    """

    groups: dict[bytes, int]
    manifests: dict[bytes, int]


def run_checksum(
    log: bytes, index: int, label: bytes, run: bytes, cost: float, interval: Interval | None
) -> int:
    """Return what one entry of an eligible run adds to its group's checksum. `log` is its key.

    It is positive, and too small for a sum to overflow. So no choice of runs can make a group's
    checksum 0, which stands for a group without runs.
    """
    # Adding 0.0 turns -0.0 into 0.0, as the index does.
    numbers = (_COST_AND_INTERVAL if interval else _COST).pack(index, cost + 0.0, *interval or ())
    return 1 + int.from_bytes(sha256(log + label + run + numbers).digest()[:10])


def entry_checksum(log: bytes, index: int, label: bytes) -> int:
    """Return what one entry adds to the checksum of a manifest that is no benchmark run."""
    return 1 + int.from_bytes(sha256(log + label + NUMBER.pack(index)).digest()[:4])


def entries_between(old: Basis, new: Basis) -> int:
    """Return how many entries must be read to get from one basis to another."""
    return sum(each.end - each.start for each in _changed_ranges(old, new, Basis.counted_size))


class Inventory(msgspec.Struct):
    """What the logs of one basis hold, apart from the runs themselves. Keys are given as text."""

    # For a run or a statement, each entry that corrects, reruns or cancels it: the digest of that
    # statement, the log and the index.
    statements: dict[bytes, list[tuple[bytes, str, int]]] = {}
    # For a log's key and a type of entry about keys, the index and the object of the first one.
    # Unlike all else here, it includes the entries beyond a frontier.
    key_entries: dict[str, dict[str, tuple[int, bytes]]] = {}
    # For each manifest that is no benchmark run, the checksum of its entries.
    manifests: dict[bytes, int] = {}
    # For each digest that eligible runs name, how many entries those runs have.
    uses: dict[bytes, int] = {}
    # For a log's key, the positions of its seals, in order.
    seals: dict[str, list[int]] = {}
    # For a log's key, the position of its first seal to name each log, and each maintainer.
    named_logs: dict[str, dict[str, int]] = {}
    named_maintainers: dict[str, dict[str, int]] = {}

    def move(
        self, view: Snapshot, old: Basis, new: Basis, progress: OnProgress, spool: RunSpool
    ) -> Changes:
        """Update the inventory from the basis `old` to `new`, by reading the entries between.

        Unless `old` is empty, both must have the same rules, since those decide what is eligible.
        Each entry of an eligible run that is read is also added to `spool`.
        """
        tables = view.tables
        changes = Changes(defaultdict(int), {})
        discussed = set[bytes]()
        done, total = 0, entries_between(old, new)
        counted = list(_changed_ranges(old, new, Basis.counted_size))
        covered = set(_changed_ranges(old, new, Basis.size_of))
        for span in covered.difference(counted):
            for batch in _checked_entries(view, span):
                self._note_key_entries(tables, span, batch)
        for span in counted:
            log = view.log_of[span.key]
            for batch in _checked_entries(view, span):
                if span in covered:
                    self._note_key_entries(tables, span, batch)
                spool.add(self._note_manifests(view, span, batch, changes, new.rules))
                for index, entry in batch:
                    if entry.type == STATEMENT:
                        if statement := _accepted_statement(tables, index, entry):
                            self._note_statement(statement, span, index)
                            discussed.add(statement.subject)
                    elif entry.type == SEAL and span.sign > 0:
                        self._note_seal(tables, log, index, entry)
                done += len(batch)
                progress(Progress("reading logs", done, total))
            if span.sign < 0:
                self._forget_seals(str(span.key), span.start)
        if _roles_and_settings(old) != _roles_and_settings(new):
            discussed.update(self.statements)
        # If the old basis is empty, every group is among the changes already.
        if old.logs:
            for group in _groups_of(view, new, discussed):
                changes.groups.setdefault(group, 0)
        return changes

    def dropped(self, signer: VerifierKey, policy: SealedPolicy) -> Dropped:
        """Return the logs and maintainers that earlier seals have named, but a policy lacks."""
        signers = list(map(str, signers_up_to(signer, policy.as_policy())))
        logs, maintainers = (
            frozenset(VerifierKey.parse(key) for each in signers for key in named.get(each, ()))
            for named in (self.named_logs, self.named_maintainers)
        )
        return Dropped(logs.difference(policy.logs), maintainers - policy.maintainers)

    def placed_key_entries(self) -> Iterator[PlacedKeyEntry]:
        """Yield the first entry of each type about keys in each log."""
        for key, entries in self.key_entries.items():
            for entry_type, (index, data) in entries.items():
                yield VerifierKey.parse(key), index, load_key_entry(entry_type, data)

    def _note_key_entries(self, tables: Tables, span: _EntryRange, batch: _Batch) -> None:
        for index, entry in batch:
            if entry.type not in KEY_TYPES:
                continue
            first = self.key_entries.setdefault(str(span.key), {})
            if span.sign < 0:
                if entry.type in first and first[entry.type][0] == index:
                    del first[entry.type]
            elif entry.type not in first and _is_accepted(tables, index, entry):
                first[entry.type] = index, read_by_digest(tables, entry.subject)[1]

    def _note_manifests(
        self, view: Snapshot, span: _EntryRange, batch: _Batch, changes: Changes, rules: str
    ) -> list[RunEntry]:
        """Count a batch's manifests in or out, and return the entries of its eligible runs."""
        tables, log = view.tables, view.log_of[span.key]
        key, sign = str(span.key).encode(), span.sign
        named: list[str] = []
        runs = []
        for index, entry in batch:
            data = entry.type == MANIFEST and _accepted_manifest(tables, log, index, entry)
            if not data:
                continue
            digest, label = entry.subject, entry.about or b""
            run = load_object(digest, data).spec if _RUN_MARK in data else None
            if not isinstance(run, BenchmarkRun):
                changes.manifests.setdefault(digest, self.manifests.get(digest, 0))
                _add_to(self.manifests, digest, sign * entry_checksum(key, index, label))
            elif not (found := standing_of(run, rules)).reasons:
                group, cost, interval = found.group, found.costs[0], found.interval
                part = run_checksum(key, index, label, digest, cost, interval)
                changes.groups[group] += sign * part
                named += {run.implementation_digest, *shared_inputs(run)}
                facts = cost, interval, run.implementation_digest, has_raw_evidence(run)
                runs.append(RunEntry(group, digest, *facts, log.ident, index, label))
        for reference, count in Counter(named).items():
            _add_to(self.uses, parse_digest(reference), sign * count)
        return runs

    def _note_statement(self, statement: Statement, span: _EntryRange, index: int) -> None:
        entries = self.statements.setdefault(statement.subject, [])
        entry = statement.digest, str(span.key), index
        if span.sign > 0:
            entries.append(entry)
        elif entry in entries:
            entries.remove(entry)
        if not entries:
            del self.statements[statement.subject]

    def _note_seal(self, tables: Tables, log: Log, index: int, entry: Entry) -> None:
        is_indexed = tables.seals.get(ENTRY_KEY.pack(log.ident, index)) is not None
        if not (is_indexed or _is_accepted(tables, index, entry)):
            return
        signer = str(log.key)
        self.seals.setdefault(signer, []).append(index)
        policy = load_seal(read_by_digest(tables, entry.subject)[1]).basis.policy
        for key in policy.logs:
            self.named_logs.setdefault(signer, {}).setdefault(str(key), index)
        for key in policy.maintainers:
            self.named_maintainers.setdefault(signer, {}).setdefault(str(key), index)

    def _forget_seals(self, signer: str, first: int) -> None:
        """Forget a log's seals from the position `first` on."""
        self.seals[signer] = [at for at in self.seals.get(signer, ()) if at < first]
        for named in (self.named_logs, self.named_maintainers):
            named[signer] = {key: at for key, at in named.get(signer, {}).items() if at < first}


def signers_up_to(signer: VerifierKey, policy: Policy) -> list[VerifierKey]:
    """Return the keys whose seals a signer's seal follows on from, oldest first, with its own last.

    They are the earlier keys of its chain, and the capped maintainers. `init --successor` leaves
    the old key as one of those.
    """
    capped = policy.with_chains_of(key for key in policy.caps if policy.has_role(key, MAINTAINER))
    chain = policy.chain_of(signer)
    others = (key for key in reversed(policy.keys) if key in capped and key not in chain)
    return [*others, *chain[: chain.index(signer) + 1]]


def _add_to(totals: dict[bytes, int], key: bytes, amount: int) -> None:
    """Add to a total, and keep none that is 0."""
    if total := totals.get(key, 0) + amount:
        totals[key] = total
    else:
        del totals[key]


def _roles_and_settings(basis: Basis) -> object:
    """Return the parts of a policy that decide what effect statements have."""
    return basis.policy._replace(logs=(), dropped=Dropped())


def _changed_ranges(
    old: Basis, new: Basis, size_of: Callable[[Basis, VerifierKey], int | None]
) -> Iterator[_EntryRange]:
    """Yield the ranges of entries that only one of two bases has, by some measure of its logs."""
    for key in {*old.logs, *new.logs}:
        before, after = size_of(old, key) or 0, size_of(new, key) or 0
        if before < after:
            yield _EntryRange(key, before, after, new.logs[key], 1)
        elif after < before:
            yield _EntryRange(key, after, before, old.logs[key], -1)


def _checked_entries(view: Snapshot, span: _EntryRange) -> Iterator[_Batch]:
    """Yield a range's well-formed entries with their indexes, in batches.

    They are checked against the range's root only after the last batch, so read to the end.
    """
    tables, log = view.tables, view.log_of[span.key]
    frontier = Frontier.at(span.start, node_reader(tables, log.ident))
    start = ENTRY_KEY.pack(log.ident, span.start)
    rows = tables.entries.scan(LOG_ID.pack(log.ident), start=start)
    for batch in batches(data for _, data in itertools.islice(rows, span.end - span.start)):
        parsed = enumerate(map(parse_entry, batch), frontier.size)
        frontier.extend(list(map(leaf_hash, batch)))
        yield [(index, entry) for index, entry in parsed if entry]
    if frontier.head() != prefix_of(view, span.key, span.head, span.end):
        raise DamagedStoreError(f"the entries of {log.key.name} do not match its checkpoint")


def _accepted_manifest(tables: Tables, log: Log, index: int, entry: Entry) -> bytes | None:
    """Return the bytes of an entry's manifest, if the entry is accepted."""
    number, data = read_by_digest(tables, entry.subject)
    # A row in the index saves validating the entry again. A missing row is not taken on trust.
    if tables.holdings.get(HOLDING_KEY.pack(number, log.ident, index)) is not None:
        return data
    if _is_accepted(tables, index, entry):
        reason = f"the index of holdings lacks entry {index} of {log.key.name}"
        raise DamagedStoreError(reason, hint=REINDEX)
    return None


def _accepted_statement(tables: Tables, index: int, entry: Entry) -> Statement | None:
    """Return the entry's statement, if it is accepted and of a type that can change a leaf."""
    statement = parse_statement(entry.subject, read_by_digest(tables, entry.subject)[1])
    matters = statement and isinstance(statement.predicate, (*_ABOUT_STANDINGS, Cancellation))
    return statement if matters and _is_accepted(tables, index, entry) else None


def _is_accepted(tables: Tables, index: int, entry: Entry) -> bool:
    try:
        accept_stored(tables, index, format_entry(entry))
    except InputError:
        return False
    return True


def _groups_of(view: Snapshot, basis: Basis, subjects: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the groups of these runs, and of the runs that these statements are about."""
    unknown = set()

    def read(digest: bytes) -> bytes:
        if (number := find_object(view.tables, digest)) is None:
            unknown.add(digest)
            return b""
        return read_indexed(view.tables, digest, number)

    for subject in subjects:
        data = read(subject)
        if statement := parse_statement(subject, data):
            if not isinstance(statement.predicate, _ABOUT_STANDINGS):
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
        for batch in _checked_entries(view, _EntryRange(key, 0, head.size, head, 1)):
            if logged := digests.intersection(entry.subject for _, entry in batch):
                reason = f"the index of digests lacks {format_digest(next(iter(logged)))}"
                raise DamagedStoreError(reason, hint=REINDEX)
