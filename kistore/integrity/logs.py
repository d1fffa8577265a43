"""Rebuild each log's tree from its entries, and compare with its checkpoint and stored hashes."""

import itertools
from collections.abc import Iterator

from ..errors import DamagedStoreError, VerificationError
from ..iteration import batches
from ..progress import OnProgress, Progress
from ..storage.database import RESTORE
from ..storage.keys import divergence
from ..storage.logs import (
    ENTRY_KEY,
    HASH_KEY,
    LOG_ID,
    Log,
    hash_rows,
    node_reader,
    own_log,
    parse_log,
)
from ..storage.tables import Tables
from ..tlog.merkle import Frontier, TreeHead, leaf_hash
from .report import REINDEX, REPAIR, DamageReport


class LogCheck:
    """Checks the checkpoints, entries and stored hashes of all logs.

    After `run`, `signed` has the logs with a good checkpoint, and `origins` maps the number of
    every log to its name.
    """

    def __init__(self, tables: Tables, report: DamageReport, progress: OnProgress) -> None:
        self._tables, self._report, self._progress = tables, report, progress
        self.signed: list[Log] = []
        self.origins: dict[int, str] = {}
        # The keys of damaged entries. The objects that these name are not reported as missing.
        self.damaged_entries: set[bytes] = set()
        # For each log whose pull is unfinished, the last checkpoint that was pulled whole.
        self._earlier: dict[int, TreeHead] = {}
        self._entries_seen = self._hashes_seen = 0

    def run(self) -> None:
        """Check every log, and report the rows that belong to none."""
        tables, report = self._tables, self._report
        for key, value in tables.logs.scan():
            ident = int.from_bytes(key[:4])
            self.origins[ident] = f"log number {ident}"
            self._check_tree(ident, self._signed_head(key, value))
        if not report.findings:
            try:
                own_log(tables)
            except DamagedStoreError as error:
                report.damage("file", "table `meta`", error.reason, RESTORE)
        if strays := len(tables.entries) - self._entries_seen:
            report.damage("entry", "table `entries`", f"rows in no log: {strays:,}", RESTORE)
        if (strays := len(tables.hashes) - self._hashes_seen) and not report.beyond_reindex():
            report.damage("hash", "table `hashes`", f"rows in no tree: {strays:,}", REINDEX)

    def name(self, key: bytes) -> str:
        """Return the phrase by which findings identify the entry with this key."""
        ident, index = int.from_bytes(key[:4]), int.from_bytes(key[4:])
        return f"entry {index} of {self.origins.get(ident, f'log number {ident}')}"

    def _signed_head(self, key: bytes, value: bytes) -> TreeHead | None:
        """Return the signed head of what is held, or report a bad checkpoint and return None."""
        ident = int.from_bytes(key[:4])
        try:
            log = parse_log(key, value)
            self.origins[ident] = log.key.name
            history, finished = log.history(), log.head()
        except VerificationError as error:
            where = f"checkpoint of {self.origins[ident]}"
            self._report.damage(
                "checkpoint", where, error.reason.removeprefix(where + ": "), REPAIR
            )
            return None
        self.signed.append(log)
        if log.unfinished and finished.size:
            self._earlier[ident] = finished
        return history.start

    def _check_tree(self, ident: int, head: TreeHead | None) -> None:
        """Recompute a log's tree, and report the entries or stored hashes that are wrong.

        Without a signed `head`, entries can only be compared with their stored hashes.
        """
        tables, report, origin = self._tables, self._report, self.origins[ident]
        findings_before = len(report.findings)
        if head and head.size > len(tables.entries) + len(tables.hashes):
            # Walking to such a size could take for ever.
            problem = f"most of the {head.size:,} entries that its checkpoint signs are missing"
            report.damage("entry", f"log {origin}", problem, RESTORE)
            head = None
        frontier, wrong_hashes = Frontier(), []
        for leaves in batches(self._leaves(ident, head)):
            for keys, nodes in hash_rows(ident, frontier.extend(leaves)):
                held = itertools.islice(tables.hashes.scan(start=keys[0]), len(keys))
                if list(held) == list(zip(keys, nodes, strict=True)):
                    self._hashes_seen += len(keys)
                    continue
                for key, node in zip(keys, nodes, strict=True):
                    stored = tables.hashes.get(key)
                    self._hashes_seen += stored is not None
                    if stored != node:
                        wrong_hashes.append(HASH_KEY.unpack(key)[1:])
            self._progress(Progress("checking logs", self._entries_seen, len(tables.entries)))

        if head and frontier.head() == head:
            # The signature vouches for the entries, so any difference is the hashes' fault.
            for height, index in wrong_hashes:
                where = f"stored hash {index} at height {height} of {origin}"
                report.damage("hash", where, "it does not match the entries", REINDEX)
            earlier = None if wrong_hashes else self._earlier.get(ident)
            if earlier and (reason := divergence(earlier, head, node_reader(tables, ident))):
                report.damage("checkpoint", f"checkpoint of {origin}", reason, REPAIR)
            return
        for index in (index for height, index in wrong_hashes if height == 0):
            key = ENTRY_KEY.pack(ident, index)
            self.damaged_entries.add(key)
            report.damage("entry", self.name(key), "it does not match its stored hash", REPAIR)
        if head and len(report.findings) == findings_before:
            problem = "the entries do not give the root that the checkpoint signs"
            report.damage("entry", f"log {origin}", problem, RESTORE)

    def _leaves(self, ident: int, head: TreeHead | None) -> Iterator[bytes]:
        """Yield a log's leaf hashes in order, and report entries that are missing or not signed.

        Stored hashes fill the gaps, so that later entries can still be checked.
        """
        expected = 0
        for key, entry in self._tables.entries.scan(LOG_ID.pack(ident)):
            self._entries_seen += 1
            index = int.from_bytes(key[4:])
            end = head.size if head else len(self._tables.hashes)
            if len(key) != ENTRY_KEY.size or not expected <= index < end:
                self.damaged_entries.add(key)
                self._report.damage("entry", self.name(key), "no checkpoint covers it", REPAIR)
                continue
            if index > expected:
                yield from self._fill_gap(ident, range(expected, index))
            yield leaf_hash(entry)
            expected = index + 1
        if head:
            yield from self._fill_gap(ident, range(expected, head.size))

    def _fill_gap(self, ident: int, missing: range) -> Iterator[bytes]:
        """Report each missing entry, and yield its stored leaf hash in its place."""
        for index in missing:
            where = self.name(ENTRY_KEY.pack(ident, index))
            self._report.damage("entry", where, "it is missing", REPAIR)
            yield self._tables.hashes.get(HASH_KEY.pack(ident, 0, index)) or bytes(32)
