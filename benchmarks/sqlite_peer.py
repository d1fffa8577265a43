"""kistore's load, built from SQLite, rfc8785 and pymerkle.

It stores the same objects, labels and entries, keeps like indexes, and signs a checkpoint per
batch, with WAL and synchronous=FULL. It validates nothing, which is to its advantage. The tables
share pymerkle's connection, so that a batch is one commit.
"""

import base64
import functools
import itertools
import json
import time
from collections import Counter
from hashlib import sha256

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pymerkle import SqliteTree

from kistore.ingest.parcels import parcels_of
from kistore.tlog.entry import Entry, format_entry

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA cache_size = -262144;
CREATE TABLE IF NOT EXISTS objects (number INTEGER PRIMARY KEY, digest BLOB UNIQUE, data BLOB);
CREATE TABLE IF NOT EXISTS holdings (number, entry, label,
    PRIMARY KEY (number, entry)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS names (name, number, PRIMARY KEY (name, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS standings (grp, unranked, value, number, low, high,
    PRIMARY KEY (grp, unranked, value, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS groups (grp PRIMARY KEY, runs) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS comparisons (key PRIMARY KEY, grp) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS dependents (input, grp, PRIMARY KEY (input, grp)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS checkpoint (id INTEGER PRIMARY KEY, note);
"""

INSERTS = {
    "objects": "INSERT INTO objects VALUES (?, ?, ?)",
    "holdings": "INSERT INTO holdings VALUES (?, ?, ?)",
    "names": "INSERT OR IGNORE INTO names VALUES (?, ?)",
    "standings": "INSERT INTO standings VALUES (?, ?, ?, ?, ?, ?)",
    "comparisons": "INSERT INTO comparisons VALUES (?, ?)",
    "dependents": "INSERT INTO dependents VALUES (?, ?)",
    "groups": "INSERT INTO groups VALUES (?1, ?2) ON CONFLICT DO UPDATE SET runs = runs + ?2",
}


GROUP_PARTS = ("workload", "protocol", "environment", "metric")


def hash_of(value):
    return sha256(rfc8785.dumps(value)).digest()


@functools.lru_cache(maxsize=32768)
def group_id(parts):
    return hash_of({"kind": "BenchmarkRun", **dict(zip(GROUP_PARTS, parts, strict=True))})


class SqliteStore:
    def __init__(self, path):
        self.path = path
        self.tree = SqliteTree(str(path))
        self.connection = self.tree.con
        self.connection.executescript(SCHEMA)
        self.connection.row_factory = None
        self.key = Ed25519PrivateKey.generate()
        self.objects = self.entries = 0
        self.workloads, self.groups = {}, set()

    def load(self, path, batch_size):
        with open(path, "rb") as file:
            while lines := list(itertools.islice(file, batch_size)):
                self._commit(lines)

    def add(self, line):
        """Store one manifest, and make its checkpoint durable too before returning."""
        self._commit([line])
        self.connection.commit()

    def finish(self):
        self.connection.commit()
        self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def top(self, group, count):
        """The best runs of a group, with their manifests and labels decoded."""
        rows = self.connection.execute(
            """SELECT run.data, label.data FROM standings s
               JOIN objects run ON run.number = s.number
               JOIN holdings h ON h.number = s.number
               JOIN objects label ON label.number = h.label
               WHERE grp = ? AND unranked = 0 ORDER BY value LIMIT ?""",
            (group, count),
        )
        return [(json.loads(run), json.loads(label)) for run, label in rows]

    def count_faster(self, group, value):
        query = "SELECT count(*) FROM standings WHERE grp = ? AND unranked = 0 AND value < ?"
        return self.connection.execute(query, (group, value)).fetchone()[0]

    def _commit(self, lines):
        rows = {table: [] for table in INSERTS}
        entries, groups, fresh = [], Counter(), {}
        at = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())

        def put(value):
            data = rfc8785.dumps(value)
            digest = sha256(data).digest()
            query = "SELECT number FROM objects WHERE digest = ?"
            if held := fresh.get(digest) or self.connection.execute(query, (digest,)).fetchone():
                return digest, held[0], False
            self.objects += 1
            fresh[digest] = (self.objects,)
            rows["objects"].append((self.objects, digest, data))
            return digest, self.objects, True

        for line in lines:
            value = json.loads(line)
            metadata = value.pop("metadata")
            digest, number, is_new = put(value)
            if not is_new:
                continue
            about, label, _ = put({"metadata": metadata})
            entry = {"about": "sha256:" + about.hex(), "subject": "sha256:" + digest.hex()}
            entries.append(rfc8785.dumps(entry | {"at": at, "type": "manifest"}))
            rows["holdings"].append((number, self.entries, label))
            rows["names"].append((metadata["name"], number))
            self.entries += 1
            spec = value["spec"]
            if value["kind"] == "WorkloadCase":
                correctness = "sha256:" + hash_of({"correctness": spec["correctness"]}).hex()
                parts = {"operation": spec["operationSpecDigest"], "correctness": correctness}
                self.workloads["sha256:" + digest.hex()] = parts
            elif value["kind"] == "BenchmarkRun":
                if "sourceNative" in spec:
                    rows["names"].append((spec["sourceNative"]["externalId"], number))
                rows["standings"].append(standing := _standing(spec, number))
                groups[group := standing[0]] += 1
                if group not in self.groups:
                    self.groups.add(group)
                    parts = dict(zip(GROUP_PARTS, _group_parts(spec), strict=True))
                    key = hash_of({"v": 1, **parts, **self.workloads[parts["workload"]]})
                    rows["comparisons"].append((key, group))
                    rows["dependents"].append((parts["workload"], group))

        rows["groups"] = groups.items()
        self._write(rows, entries)

    def _write(self, rows, entries):
        for table, statement in INSERTS.items():
            self.connection.executemany(statement, sorted(rows[table]))
        self.tree.append_entries(entries)
        text = b"peer\n%d\n%b\n" % (self.entries, base64.b64encode(self.tree.get_root()))
        # pymerkle has committed. The checkpoint rides on the next commit, sparing the peer a sync.
        note = text + self.key.sign(text)
        self.connection.execute("INSERT OR REPLACE INTO checkpoint VALUES (0, ?)", (note,))


class SqliteWithOurIntake(SqliteStore):
    """Reads, validates and prepares by kistore's code, so that only the storage differs.

    It keeps the `terms` index too, but names no group by its comparison key.
    """

    def load(self, path, batch_size):
        self.connection.execute(
            "CREATE TABLE terms (term, number, PRIMARY KEY (term, number)) WITHOUT ROWID"
        )
        with open(path, "rb") as file:
            items = (i for p in parcels_of((file,), {}, None, batch_size) for i in p.manifests)
            while batch := list(itertools.islice(items, batch_size)):
                self._commit(batch)

    def _commit(self, batch):
        rows, entries, terms = {table: [] for table in INSERTS}, [], []
        at, numbers = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime()), {}
        for item in batch:
            for digest, data in ((item.digest, item.data), (item.label_digest, item.label)):
                query = "SELECT number FROM objects WHERE digest = ?"
                if held := self.connection.execute(query, (digest,)).fetchone():
                    numbers[digest] = held[0]
                elif digest not in numbers:
                    self.objects = numbers[digest] = self.objects + 1
                    rows["objects"].append((self.objects, digest, data))
            number = numbers[item.digest]
            entries.append(format_entry(Entry("manifest", item.digest, item.label_digest, at)))
            rows["holdings"].append((number, self.entries, numbers[item.label_digest]))
            rows["names"] += ((name, number) for name in item.names)
            terms += ((term, number) for term in item.terms)
            self.entries += 1
            if found := item.standing:
                place = (found.group, bool(found.reasons), sum(found.costs), number)
                rows["standings"].append((*place, *(found.interval or (None, None))))
        rows["groups"] = Counter(row[0] for row in rows["standings"]).items()
        self.connection.executemany("INSERT OR IGNORE INTO terms VALUES (?, ?)", sorted(terms))
        self._write(rows, entries)


def _group_parts(spec):
    timing = spec.get("timing")
    metric = f"latency:{timing['primaryStatistic']}:ns" if timing else "none"
    return spec["workloadDigest"], spec["protocolDigest"], spec["environmentDigest"], metric


def _standing(spec, number):
    latency = spec["timing"]["latencyNs"] if "timing" in spec else {}
    low, high = latency.get("confidence95", (None, None))
    unranked = spec["status"] != "passed"
    return group_id(_group_parts(spec)), unranked, latency.get("median", 0), number, low, high
