"""`verify` and `reindex`, on a store that was damaged behind their back."""

import json
import os
import random
import shutil
import struct
import subprocess
import zlib
from hashlib import sha256
from pathlib import Path

import lmdb
import lmdb.verify
import pytest

import kistore
from kistore import DamagedStoreError
from kistore.integrity import beside
from kistore.storage.logs import append_entries
from kistore.storage.objects import put_objects
from kistore.storage.pages import page_faults
from kistore.storage.tables import ALL_TABLES, DERIVED
from kistore.storage.writer import append
from kistore.tlog.entry import Entry, format_entry
from kistore.tlog.merkle import TreeHead
from kistore.tlog.note import SigningKey, sign_checkpoint

from ..faults import seeds
from ..support import build
from ..support.build import digest, run
from ..support.damage import STORE, flipped, replace_row, rows_of
from ..support.marks import slow_except

MANIFESTS = [
    *build.CONTEXT,
    *(run(n, (n - 1, n + 1)) for n in range(100, 118)),
    run(7, status="timeout"),
    build.MODEL,
    build.TRAFFIC,
    build.serving_run("served", goodput=2, ttft_ms=3),
]


@pytest.fixture(autouse=True)
def _filled(_own_home):
    with kistore.init(STORE) as store:
        store.add(MANIFESTS, batch_size=20)


def change(table, containing, position=-5):
    key, value = next(row for row in rows_of(table) if containing in row[1])
    replace_row(table, key, (key, flipped(value, position)))


def answers():
    with kistore.open(STORE) as store:
        dossiers = [store.show(digest(each)) for each in MANIFESTS]
        return list(store.runs()), list(store.groups()), list(store.log()), dossiers


def test_an_untouched_store_is_intact(cli):
    result = cli("verify", "--json").json
    assert (result["ok"], result["entries"], result["objects"]) == (True, 27, 54)
    assert "indexes not checked" in cli("verify", "--quick").stdout


def with_members_reversed(value):
    if isinstance(value, dict):
        return {name: with_members_reversed(value[name]) for name in sorted(value, reverse=True)}
    return [*map(with_members_reversed, value)] if isinstance(value, list) else value


def test_the_order_of_members_as_given_leaves_no_trace_in_the_indexes():
    store = kistore.init("unsorted")
    store.add(map(with_members_reversed, seeds.MANIFESTS))
    settings = {"warps": 4, "BLOCK": 32, "nested": {"z": 1, "a": 2}}
    store.record("sort", "k", config=settings, parameters={"n": 8, "m": 2}, value=1, unit="ms")
    assert store.verify().findings == ()


@pytest.mark.parametrize(
    ("table", "containing", "part", "where"),
    [
        ("objects", b'"mean":105', "object", f"object {digest(MANIFESTS[10])} (entry 10 of"),
        ("objects", b'"name":"run-105"', "object", "label sha256:"),
        ("entries", digest(MANIFESTS[10]).encode(), "entry", "entry 10 of"),
        ("hashes", b"", "hash", "stored hash 0 at height 0"),
        ("logs", b"", "checkpoint", "checkpoint of kistore/"),
    ],
)
@pytest.mark.parametrize("options", [[], ["--quick"]])
def test_one_change_is_one_finding_that_says_where(cli, table, containing, part, where, options):
    change(table, containing)
    (finding,) = cli("verify", "--json", *options, code=3).json["findings"]
    assert finding["part"] == part
    assert where in finding["where"]
    assert f"remedy: {finding['remedy']}" in cli("verify", *options, code=3).stdout


@pytest.mark.parametrize(
    "table", slow_except([name for name in ALL_TABLES if name != "meta"], "objects", "standings")
)
def test_any_changed_missing_or_extra_row_is_found(table):
    with kistore.open(STORE) as store:
        store.artifact_add(build.SOURCE, b"a log")
        store.retract("run-100", "run-101", reason="hack")
        store.seal()
        store.seal(force=True)
    rng, before = random.Random(table), answers()
    shutil.copytree(STORE, "clean")
    # Without its row in `audits`, a seal is one that the next pull audits.
    for trial in range(table == "audits", 16):
        key, value = rng.choice(rows_of(table))
        mask = 1 << rng.randrange(8)
        other_key = flipped(key, rng.randrange(len(key)), mask)
        if trial == 0:
            replace_row(table, key, None)
        elif trial == 1:
            replace_row(table, None, (flipped(key, -1, 0x80), value))
        elif trial % 2 and value:
            replace_row(table, key, (key, flipped(value, rng.randrange(len(value)), mask)))
        else:
            replace_row(table, key, (other_key, value))
        with kistore.open(STORE) as store:
            result = store.verify()
            assert not result.ok
            if table in (*DERIVED, "checked", "audits"):
                assert {finding.remedy for finding in result.findings} == {"run `kistore reindex`"}
                store.reindex()
                assert store.verify().ok
                assert answers() == before
            else:
                with pytest.raises(DamagedStoreError, match="cannot repair"):
                    store.reindex()
        shutil.rmtree(STORE)
        shutil.copytree("clean", STORE)


def test_all_damage_is_listed_at_once(cli):
    change("objects", b'"mean":101')
    change("objects", b'"name":"run-102"')
    change("entries", digest(MANIFESTS[20]).encode())
    change("logs", b"")
    findings = cli("verify", "--json", code=3).json["findings"]
    assert sorted(each["part"] for each in findings) == ["checkpoint", "entry", "object", "object"]


def test_quick_leaves_out_the_indexes(cli):
    change("groups", b"")
    cli("verify", "--quick")
    assert "index `groups`" in cli("verify", code=3).stdout


@pytest.mark.parametrize("containing", [b'"mean":105', b'"name":"run-105"'])
def test_a_damaged_object_is_never_read_and_adding_it_again_repairs_it(cli, containing):
    change("objects", containing)
    for command in ("show", "rank"):
        assert "does not match its digest" in cli(command, digest(MANIFESTS[10]), code=3).stderr
    assert cli("add", "-", "--json", stdin=build.lines(MANIFESTS)).json["repaired"] == 1
    cli("verify")


def test_a_wrong_index_row_never_gives_a_wrong_rank(cli):
    key, value = next(row for row in rows_of("standings") if len(row[1]) == 21 and row[1][0] == 0)
    replace_row("standings", key, (moved := flipped(key, 35), value))
    assert "index `standings`" in cli("rank", "run-100", code=3).stderr
    # Even under a checksum that fits, the run itself gives it away.
    checksum = zlib.crc32(b"standings" + moved + value[:-4]).to_bytes(4, "little")
    replace_row("standings", moved, (moved, value[:-4] + checksum))
    assert "index of standings" in cli("rank", "run-100", code=3).stderr


def test_damage_is_never_signed(cli):
    key, value = rows_of("hashes")[-1]
    replace_row("hashes", key, (key, flipped(value, 0)))
    checkpoint = cli("checkpoint").stdout
    cli("add", "-", stdin=build.lines([run(1)]), code=3)
    assert cli("checkpoint").stdout == checkpoint


def test_an_entry_changed_together_with_its_hash_is_found(cli):
    key, entry = rows_of("entries")[3]
    forged = entry.replace(b'"at":"2', b'"at":"1')
    replace_row("entries", key, (key, forged))
    hash_key = rows_of("hashes")[3][0]
    replace_row("hashes", hash_key, (hash_key, sha256(b"\x00" + forged).digest()))
    assert "do not give the root" in cli("verify", "--quick", code=3).stdout


def test_a_store_signed_by_someone_else_fails_against_the_key_that_was_expected(cli):
    Path("expected.key").write_text(cli("key").stdout, "utf-16")
    assert "a key that you gave" in cli("verify", "--key", "expected.key").stdout
    policy = (STORE / "trust").read_text()
    shutil.rmtree(STORE)
    cli("init")
    assert "not among the keys given" in cli("verify", "--key", "expected.key", code=3).stdout
    (STORE / "trust").write_text(policy)
    assert "trust policy" in cli("verify", code=3).stdout
    assert "neither a file nor a verifier key" in cli("verify", "--key", "nonsense", code=1).stderr


def test_a_data_file_that_fell_back_a_commit_is_found(cli):
    old = (STORE / "data.mdb").read_bytes()
    cli("add", "-", stdin=build.lines([run(1)]))
    (STORE / "data.mdb").write_bytes(old)
    assert "were acknowledged" in cli("verify", code=3).stdout
    next(Path("keys").glob("*.signed")).unlink()
    assert "were acknowledged" in cli("add", "-", stdin=build.lines([run(2)]), code=3).stderr
    assert "were acknowledged" in cli("reindex", code=3).stderr
    assert not kistore.open(STORE).verify()
    cli("init", "--successor")
    cli("verify")


def test_a_label_is_never_built_on_a_damaged_index_row(cli):
    (key, _), (_, other_label) = rows_of("holdings")[:2]
    replace_row("holdings", key, (key, other_label))
    assert "holdings" in cli("add", "-", stdin=build.lines(MANIFESTS), code=3).stderr


def test_adding_over_a_damaged_index_leaves_it_repairable(cli):
    before, key = answers()[:2], bytes.fromhex(digest(MANIFESTS[10])[7:])
    replace_row("digests", key, (flipped(key, 31), dict(rows_of("digests"))[key]))
    cli("add", "-", stdin=build.lines(MANIFESTS))
    cli("verify", code=3)
    cli("reindex")
    cli("verify")
    assert answers()[:2] == before


def test_a_label_from_two_files_is_repaired_by_the_second(cli):
    second = build.lines([build.project(description="later")])
    cli("add", "-", stdin=build.lines([build.project(title="First")]))
    cli("add", "-", stdin=second)
    change("objects", b"later")
    assert digest(build.project()) in cli("verify", code=3).stdout
    assert "last changed" in cli("add", "-", stdin=build.lines([build.project()]), code=3).stderr
    assert cli("add", "-", "--json", stdin=second).json["repaired"] == 1
    cli("verify")


def test_a_checkpoint_of_absurd_size_is_one_finding(cli):
    signer = SigningKey.parse(next(Path("keys").glob("*.key")).read_text().strip())
    ((key, _),) = rows_of("logs")
    note = sign_checkpoint(TreeHead(10**15, bytes(32)), signer)
    replace_row("logs", key, (key, str(signer.verifier).encode() + b"\n" + note))
    assert len(cli("verify", "--json", code=3).json["findings"]) == 1


@pytest.mark.parametrize("keep", slow_except([None, 0, 100, 8192, 30_000, -4096], 8192))
def test_a_short_or_missing_file_is_an_error_and_no_crash(keep):
    path = STORE / "data.mdb"
    path.unlink() if keep is None else path.write_bytes(path.read_bytes()[:keep])
    for command in ("verify", "runs", "reindex"):
        done = subprocess.run([*build.KISTORE, command], capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (3, False), done.stderr


@pytest.mark.slow
def test_after_a_flipped_bit_verify_fails_or_no_answer_differs():
    before, clean = answers(), (STORE / "data.mdb").read_bytes()
    rng, found = random.Random(0), 0
    used = [position for position, byte in enumerate(clean) if byte]
    for _ in range(300):
        (STORE / "data.mdb").write_bytes(flipped(clean, rng.choice(used), 1 << rng.randrange(8)))
        with kistore.open(STORE) as store:
            intact = store.verify().ok
        found += not intact
        assert not intact or answers() == before
    assert found > 100


def test_signed_entries_that_cannot_be_accepted_are_kept_and_reported(cli):
    def log_bad_entries(appender):
        def put(data):
            put_objects(appender.tables, {sha256(data).digest(): data})
            return sha256(data).digest()

        good, label = put(build.canonical(run(1))), put(b'{"metadata":{"name":"x"}}')
        pairs = [
            ("from-the-future", put(b"[]"), None),
            ("manifest", put(build.canonical(run(-1))), label),
            ("manifest", put(json.dumps(json.loads(build.canonical(run(2)))).encode()), label),
            ("manifest", good, put(b'{"metadata":{"name":"Not A Name"}}')),
        ]
        entries = [format_entry(Entry(*each, "2026-01-01T00:00Z")) for each in pairs]
        append_entries(
            appender.tables, appender.log.ident, appender.frontier, [*entries, b"malformed"]
        )

    before = answers()[0]
    with kistore.open(STORE) as store:
        append(store._folder, store._keyring, log_bad_entries, print)
    assert len(cli("verify", "--json").json["warnings"]) == 5
    assert len(cli("reindex", "--json").json["warnings"]) == 5
    assert answers()[0] == before
    assert "malformed" in cli("log").stdout
    assert cli("add", "-", "--json", stdin=build.lines([run(1)])).json["added"] == 1
    cli("verify")


def test_the_quick_way_through_pages_finds_what_lmdb_finds():
    file, rng, faulty = STORE / "data.mdb", random.Random(3), 0
    clean = file.read_bytes()

    def faults(release):
        try:
            return page_faults(lmdb.verify, release, Path("copy/data.mdb"))
        except (lmdb.verify.VerifyError, struct.error) as error:
            return [str(error)]

    Path("copy").mkdir()
    for _ in range(400):
        # Mostly a page's header and its table of nodes, or the nodes at its end.
        at = rng.randrange(2, len(clean) // 4096) * 4096 + rng.randrange(-100, 40)
        Path("copy/data.mdb").write_bytes(flipped(clean, at, 1 << rng.randrange(8)))
        expected = faults("untested")
        assert faults(lmdb.__version__) == expected
        faulty += bool(expected)
    assert faulty > 20


def test_a_second_process_changes_no_finding(monkeypatch, cli):
    def verdicts():
        alone = cli("--json", "verify", "--quick", code=code).json
        with monkeypatch.context() as patch:
            patch.setattr(beside, "HELPER_BYTES", 0)
            return alone, cli("--json", "verify", "--quick", code=code).json

    code = 0
    alone, helped = verdicts()
    assert (helped, len(helped["checkpoints"])) == (alone, 1)
    code, (key, value) = 3, rows_of("objects")[3]
    replace_row("objects", key, (key, flipped(value, 40)))
    alone, helped = verdicts()
    assert (helped, len(helped["findings"])) == (alone, 1)
    # Reading past the end of a mapped file kills the process that does it.
    os.truncate(STORE / "data.mdb", 5 * 4096)
    alone, helped = verdicts()
    assert (helped, helped["findings"][0]["part"]) == (alone, "file")
