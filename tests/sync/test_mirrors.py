"""Publishing, cloning and following, between honest parties and through real servers."""

import io
import itertools
import json
import os
import shutil
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kistore
from kistore import InputError, MirrorError, RefError, VerificationError, limits
from kistore.sync import pull_log
from kistore.sync.sources import open_destination

from ..support import build, forge, servers
from ..support.build import KISTORE, file_digest, files_in, log_folder, run
from ..support.commands import on_a_terminal

LOG = b"it ran\n"


@pytest.fixture
def store(store):
    store.add(build.CONTEXT, map(run, range(1000, 1300)))
    store.artifact_add(build.SOURCE, LOG)
    store.retract("run-1000", reason="hack")
    return store


def writer(name, *manifests):
    store = kistore.init(name, origin=name)
    store.add(*manifests)
    return store


def states(store):
    return {row.digest: row.state for row in store.artifact_list()}


def published_chunks(destination):
    return len(list(open_destination(destination, 30).paths_below("chunks")))


def test_the_real_catalog_goes_through_nginx_and_minio(data, bucket, cli, tmp_path):
    a = writer("a", data / "kernelindex/catalog.jsonl.zst")
    a.attest("19107", type="reproduced", note="same here")
    a.retract(a.rank("19107")[0].digest, reason="hack")
    a.artifact_add(LOG)
    a.publish("www")
    assert sum(map(len, files_in("www").values())) < 10_000_000
    with servers.nginx(tmp_path / "www", tmp_path) as url:
        cli("clone", url, "b", "--key", a.key())
    cli("--store", "b", "publish", bucket)
    cli("clone", bucket, "c", "--key", a.key())
    c = kistore.open("c")
    assert (c.checkpoint(), states(c)) == (a.checkpoint(), states(a))
    assert list(c.runs()) == list(a.runs())
    assert list(c.log()) == list(a.log())
    ours, theirs = a.show("19107"), c.show("19107")
    assert (theirs.rank, theirs.label, theirs.statements[0].note) == (1, ours.label, "same here")
    assert c.verify(keys=a.key())


def test_a_clone_follows_and_needs_no_key(store, destination, cli, monkeypatch):
    cli("publish", destination)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("KISTORE_KEY_DIR", "no-keys")
        assert "pulled 308 new" in cli("clone", destination, "clone", "--key", store.key()).stdout
        assert not Path("no-keys").exists()
    clone = kistore.open("clone")
    for more in (1, 300):
        store.add(run(n) for n in range(2000, 2000 + more))
        assert store.publish(destination).logs[0].size == clone.pull().logs[0].size
        assert list(clone.runs()) == list(store.runs())
    assert [each.logs[0].state for each in (store.publish(destination), clone.pull())] == [
        "unchanged"
    ] * 2
    assert (clone.verify().ok, states(clone)) == (True, states(store))
    clone.add(run(5))
    assert [log.own for log in clone.logs()] == [True, False]
    monkeypatch.chdir("clone")
    assert clone.key().key in cli("logs").stdout


def test_only_new_files_are_written_and_a_read_only_mirror_is_not_touched(store):
    store.publish("mirror")
    before = {name: os.stat(f"mirror/{name}").st_ino for name in files_in("mirror")}
    store.add(run(1))
    store.publish("mirror")
    changed = [n for n in files_in("mirror") if before.get(n) != os.stat(f"mirror/{n}").st_ino]
    assert sorted(name[65:] for name in changed) == [
        "checkpoint",
        *(f"{kind}/001.p/53" for kind in ("pack", "tile/0", "tile/entries")),
    ]
    times = {path: path.stat().st_mtime_ns for path in Path("mirror").rglob("*")}
    kistore.clone("mirror", "clone", keys=store.key())
    assert {path: path.stat().st_mtime_ns for path in Path("mirror").rglob("*")} == times


def test_keys_come_from_the_user(store, cli):
    store.publish("mirror")
    assert store.key().key in cli("clone", "mirror", "clone", code=1).stderr
    assert not Path("clone").exists()
    for answer, made in (("n", False), ("y", True)):
        assert store.key().key in on_a_terminal("clone", "mirror", "clone", typed=answer + "\n")
        assert Path("clone").exists() == made
    other = writer("other", run(7))
    other.publish("mirror")
    clone = kistore.open("clone")
    assert clone.pull().offered == (other.key().key,)
    cli("--store", "clone", "pull", "--accept-keys")
    assert len(clone.logs()) == 2

    impostor = kistore.init("impostor", origin="other")
    impostor.publish("false")
    for options in ({"accept_keys": True}, {"keys": impostor.key()}):
        with pytest.raises(VerificationError, match="never changes its key"):
            clone.pull("false", **options)
    with pytest.raises(VerificationError, match="another key"):
        impostor.publish("mirror")


def test_wrong_addresses_get_advice(store, cli):
    Path("empty").mkdir()
    for arguments, words in (
        (["clone", ".", "x"], "publish it first"),
        (["pull", ".kistore"], "publish it first"),
        (["clone", "example.org/x", "x"], "there is no folder"),
        (["clone", "empty", "x"], "is no mirror"),
        (["clone", "ftp://x", "x"], "not a known kind"),
        (["clone", f"http://127.0.0.1:{servers.free_port()}", "x"], "refused"),
        (["clone", "empty", ".kistore"], "a store at"),
        (["publish", "http://127.0.0.1:1"], "can only be read"),
        (["publish", ".kistore"], "is a store"),
        (["publish", "s3:/lab"], "mistyped"),
        (["publish", "127.0.0.1:8330"], "mistyped"),
        (["pull"], "remembers no mirror"),
    ):
        assert words in cli(*arguments, code=1).stderr
        assert not Path("x").exists()


def test_a_bucket_that_refuses_says_why(store, bucket, monkeypatch):
    with pytest.raises(MirrorError, match="no such bucket"):
        store.publish("s3://absent/x")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "pasted\n")
    with pytest.raises(InputError, match="white space"):
        store.publish(bucket)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(MirrorError, match="access was refused"):
        store.publish(bucket)


def test_many_stores_publish_to_one_place_at_once(destination):
    writers = [writer(f"w{n}", run(n + 1)) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda each: each.publish(destination), writers))
    clone = kistore.clone(destination, "clone", accept_keys=True)
    assert [row.value for row in clone.runs()] == [1, 2, 3, 4, 5, 6]


def test_of_racing_copies_one_wins_whole_and_goes_on(store, destination):
    store.publish(destination)
    copies = [forge.second_copy(store, f"copy{n}") for n in range(4)]
    for number, copy in enumerate(copies):
        copy.add(run(10 * number + n + 1) for n in range(number // 2 + 1))
    with ThreadPoolExecutor(4) as pool:
        outcomes = [pool.submit(copy.publish, destination) for copy in copies]
    errors = [each.exception() for each in outcomes]
    assert sorted(type(each).__name__ for each in errors) == ["ForkError"] * 3 + ["NoneType"]
    winner = copies[errors.index(None)]
    clone = kistore.clone(destination, "clone", keys=store.key())
    winner.add(run(99))
    winner.publish(destination)
    clone.pull()
    assert clone.checkpoint() == winner.checkpoint()


@pytest.mark.parametrize("published_before", [False, True])
def test_a_publisher_whose_files_were_replaced_writes_them_again(
    store, destination, published_before, monkeypatch
):
    monkeypatch.setattr(limits, "FENCE_SECONDS", 0.3)
    if published_before:
        store.publish(destination)
    rival, kind = forge.second_copy(store, "copy"), type(open_destination(destination, 30))
    store.add(run(1))
    rival.add(run(2))
    real_put, tasks, rivals_turn = kind.put, set(), [True]

    def put(self, path, data, *, replacing):
        if data == rival.checkpoint().note.encode():
            raise KeyboardInterrupt
        if data == store.checkpoint().note.encode() and rivals_turn and rivals_turn.pop():
            with pytest.raises(KeyboardInterrupt):
                rival.publish(destination)
        return real_put(self, path, data, replacing=replacing)

    monkeypatch.setattr(kind, "put", put)
    store.publish(destination, progress=lambda progress: tasks.add(progress.task))
    assert "waiting for another publisher" in tasks
    assert kistore.clone(destination, "clone", keys=store.key()).checkpoint() == store.checkpoint()


def test_a_checkpoint_never_moves_back_and_a_stale_mirror_is_behind(store, cli):
    store.publish("old")
    backup = forge.second_copy(store, "backup")
    store.add(run(1))
    store.publish("new")
    before = files_in("new")
    assert (backup.publish("new").logs[0].state, files_in("new")) == ("behind", before)
    clone = kistore.clone("new", "clone", keys=store.key())
    assert "is behind" in cli("--store", "clone", "pull", "old").stderr
    assert clone.checkpoint() == store.checkpoint()
    cli("clone", "old", "fresh", "--key", store.key(), "--min-size", "309", code=3)
    cli("clone", "new", "fresher", "--accept-keys", "--min-size", f"{store.key().origin}=309")


def test_three_writers_in_every_order_give_the_same_answers(cli):
    shared = run(500)
    a = writer("a", build.CONTEXT, shared, run(100), run(700))
    b = writer("b", shared, run(200), run(700, name="run-700"))
    c = writer("c", build.CONTEXT, run(300), run(700))
    a.retract("run-500", "run-100", reason="hack")
    b.retract("run-500", "run-700", reason="hack")
    for each in (a, b, c):
        each.publish(f"{each.key().origin}-mirror")
    answers = set()
    for number, order in enumerate(itertools.permutations((a, b, c))):
        hub = kistore.init(f"hub{number}")
        for each in order:
            hub.pull(f"{each.key().origin}-mirror", keys=each.key())
        assert hub.verify()
        answers.add(cli("--store", hub.path, "runs", "--json").stdout)
    (answer,) = answers
    assert [(row["value"], row["rank"]) for row in json.loads(answer)][:3] == [
        (200, 1),
        (300, 2),
        (700, 3),
    ]


def test_one_log_cannot_retract_redact_or_quietly_rename_anothers_work(store, destination, cli):
    stolen = run(1001) | {"metadata": {"name": "mine", "authors": [{"name": "Thief"}]}}
    thief = writer("thief", stolen)
    thief.artifact_add(LOG)
    thief.retract("mine", reason="I lost")
    store.publish(destination)
    thief.publish(destination)
    thief.redact(file_digest(LOG), reason="spite")
    assert "logs them too" in thief.publish(destination).notices[0]
    hub = kistore.clone(destination, "hub", keys=store.key())
    assert "credits otherwise" in hub.pull(destination, keys=thief.key()).notices[0]
    dossier = hub.show("run-1001")
    assert (dossier.rank, dossier.contested, states(hub)) == (1, True, states(store))
    assert "upheld by" in dossier.statements[0].effect
    assert any("Thief" in each for each in dossier.warnings)
    assert "contested" in cli("--store", "hub", "rank", "run-1001").stdout

    result = hub.unfollow("thief")
    assert (result.runs, result.artifacts, hub.verify().ok) == (0, 0, True)
    assert list(hub.runs()) == list(store.runs())
    assert hub.pull().offered == (thief.key().key,)


def test_unfollowing_drops_what_only_that_log_had(store, cli):
    store.publish("mirror")
    hub = writer("hub", run(1001), run(5))
    before = list(hub.runs())
    hub.pull("mirror", keys=store.key())
    hub.artifact_add(LOG)
    assert "299 runs and 1 artifact" in cli("--store", "hub", "unfollow", store.key().origin).stdout
    assert (list(hub.runs()), hub.verify().ok) == (before, True)
    assert list(files_in("hub/chunks").values()) == [LOG]
    assert len(hub.trust_list().keys) == 1
    with pytest.raises(InputError, match="signs"):
        hub.unfollow("hub")


def test_artifacts_can_come_later_and_redaction_reaches_every_copy(store, destination, cli):
    store.publish("first")
    relay = kistore.clone("first", "relay", keys=store.key(), artifacts=False)
    relay.pull()
    relay.publish(destination)
    assert (set(states(relay).values()), published_chunks(destination)) == ({"absent"}, 0)
    assert "lacks: 2" in cli("clone", destination, "last", "--key", store.key()).stderr
    last = kistore.open("last")

    assert [row.state for row in relay.artifact_fetch("run-1001")] == ["held"]
    assert (relay.pull(artifacts=True).artifacts, relay.publish(destination).artifacts) == (1, 2)
    last.pull(artifacts=True)
    last.artifact_get(file_digest(LOG), sink := io.BytesIO())
    assert sink.getvalue() == LOG

    store.redact(file_digest(LOG), reason="secret")
    for step in (lambda: store.publish("first"), relay.pull, lambda: relay.publish(destination)):
        step()
    last.pull()
    for folder in ("first", "relay", "last"):
        assert list(files_in(f"{folder}/chunks").values()) == [build.SOURCE]
    assert (published_chunks(destination), last.verify().redacted) == (1, (file_digest(LOG),))


def test_one_failure_stops_no_other_log_or_source(store, cli):
    other, third = writer("other", run(1)), writer("third", run(2))
    for each, place in ((store, "mirror"), (other, "mirror"), (third, "gone")):
        each.publish(place)
    hub = kistore.clone("gone", "hub", accept_keys=True)
    Path("mirror", log_folder(store), "pack/000").write_bytes(b"")
    result = cli("--store", "hub", "pull", "mirror", "--accept-keys", "--json", code=3).json
    assert [log["state"] for log in result["logs"]] == ["failed", "updated"]
    shutil.rmtree("gone")
    assert store.publish("mirror", repair=True).repaired == 1
    assert "there is no folder" in cli("--store", "hub", "pull", code=1).stderr
    hub.forget("gone")
    assert (hub.pull().ok, len(list(hub.runs()))) == (True, 302)
    with pytest.raises(RefError):
        hub.forget("gone")


def test_an_unfinished_pull_says_so_relays_nothing_new_and_resumes(store, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_MANIFESTS", 200)
    store.publish("mirror")
    clone, first = kistore.clone("mirror", "clone", keys=store.key()), store.checkpoint()
    store.add(map(run, range(2000, 3000)))
    store.publish("mirror")
    pack = Path("mirror", log_folder(store), "pack/003")
    pack.rename("aside")
    with pytest.raises(MirrorError, match="pack/003"):
        clone.pull()
    (log,) = clone.logs()
    assert (log.size, log.target, clone.checkpoint()) == (768, 1308, first)
    result = clone.verify()
    assert (result.ok, "unfinished" in result.warnings[0]) == (True, True)
    assert clone.publish("relay").logs[0].size == first.size
    with pytest.raises(kistore.RefError, match="unfinished"):
        clone.prove("run-2000")
    Path("aside").rename(pack)
    Path("mirror", log_folder(store), "pack/000").unlink()
    assert clone.pull().logs[0].before == 768
    assert (list(clone.runs()), clone.verify().warnings) == (list(store.runs()), ())


def test_a_helper_process_changes_nothing(store, monkeypatch):
    monkeypatch.setattr(pull_log, "READ_AHEAD_ENTRIES", 1)
    store.publish("mirror")
    clone = kistore.clone("mirror", "clone", keys=store.key())
    assert (list(clone.runs()), states(clone)) == (list(store.runs()), states(store))
    Path("mirror", log_folder(store), "pack/000").write_bytes(b"")
    with pytest.raises(VerificationError, match="pack/000"):
        kistore.clone("mirror", "other", keys=store.key())


def test_pulls_into_one_store_may_race(store):
    store.publish("mirror")
    hub = kistore.init("hub")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: hub.pull("mirror", keys=store.key()), range(4)))
    assert (hub.verify().entries, hub.verify().ok) == (308, True)


def test_serve_gives_the_published_files_live_with_their_headers(store):
    store.publish("mirror")
    with subprocess.Popen(
        [*KISTORE, "serve", "--port=0", "--json"], stdout=subprocess.PIPE
    ) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert url.startswith("http://127.0.0.1:")
            for name, data in files_in("mirror").items():
                with urllib.request.urlopen(f"{url}/{name}") as response:
                    assert response.read() == data
                    is_fixed = "/tile/" in name or "/pack/" in name
                    assert ("immutable" in response.headers["Cache-Control"]) == is_fixed
            clone = kistore.clone(url, "clone", keys=store.key())
            store.add(run(1))
            store.redact(file_digest(LOG), reason="secret")
            clone.pull()
            assert list(clone.runs()) == list(store.runs())
            (erased,) = (name for name, data in files_in("mirror").items() if data == LOG)
            for path, body, status in (
                (erased, None, 404),
                (f"{log_folder(store)}/tile/0/001", None, 404),
                ("../.kistore/trust", None, 404),
                ("kistore.json", b"x", 405),
            ):
                with pytest.raises(urllib.error.HTTPError, match=str(status)):
                    urllib.request.urlopen(f"{url}/{path}", body)
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_server_in_the_library_closes(store):
    with store.serve() as server:
        assert kistore.clone(server.url, "clone", keys=store.key()).verify()
    with pytest.raises(MirrorError):
        kistore.open("clone").pull()


def test_a_failed_publish_does_not_change_the_order_of_credit(store):
    other = kistore.init("other")
    other.add(run(1))
    other.publish("theirs")
    store.add(run(2))
    store.pull("theirs", keys=other.key())
    Path("mirror", log_folder(store)).mkdir(parents=True)
    Path("mirror", log_folder(store), "tile").touch()
    with pytest.raises(kistore.KistoreError):
        store.publish("mirror")
    Path("mirror", log_folder(store), "tile").unlink()
    store.publish("mirror")
    listed = json.loads(Path("mirror/kistore.json").read_text())["logs"]
    assert listed == [store.key().key, other.key().key]
