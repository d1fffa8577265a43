"""Mirrors that are broken, slow or lying, and signers that fork."""

import gzip
import json
import shutil
import time
from pathlib import Path

import pytest
from blake3 import blake3

import kistore
from kistore import ForkError, KistoreError, MirrorError, VerificationError, limits
from kistore.manifests.artifacts import Descriptor, format_descriptor

from ..support import build, forge
from ..support.build import file_digest, files_in, log_folder, run
from ..support.damage import flipped
from ..support.marks import slow
from ..support.servers import SimulatedMirror


@pytest.fixture
def mirror(store):
    store.add(build.CONTEXT, map(run, range(1000, 1520)))
    store.artifact_add(build.SOURCE)
    store.retract("run-1000", reason="hack")
    store.publish("mirror")
    with SimulatedMirror("mirror") as server:
        yield server


def trickle(request, data):
    request.send_response(200)
    request.end_headers()
    for byte in data:
        request.wfile.write(bytes([byte]))
        time.sleep(0.01)


def endless(request, data):
    request.send_response(200)
    request.end_headers()
    request.wfile.write(data)
    while True:
        request.wfile.write(bytes(1 << 16))


HARMS = {
    "altered": lambda request, data: request.answer(flipped(data, len(data) // 2)),
    "cut short": lambda request, data: request.answer(data[:-1]),
    "cut off": lambda request, data: request.answer(data[:-3], Content_Length=len(data)),
    "empty": lambda request, _: request.answer(b""),
    "missing": lambda request, _: request.answer(None),
    "swapped": None,
    "oversized": endless,
    "a bomb": lambda request, _: request.answer(BOMB, Content_Encoding="gzip"),
    "slow": trickle,
    "silent": lambda *_: time.sleep(1),
}
BOMB = gzip.compress(bytes(50 << 20))


@pytest.mark.slow
@pytest.mark.parametrize("harm", HARMS)
def test_any_harmed_file_ends_in_the_right_result_or_a_clear_error(
    store, mirror, harm, monkeypatch
):
    monkeypatch.setattr(limits, "BATCH_MANIFESTS", 200)
    monkeypatch.setattr(limits, "FETCH_ATTEMPTS", 2)
    files, true_log, refused = files_in("mirror"), list(store.log()), {}
    names = sorted(files)
    for number, name in enumerate(names):
        neighbour = files[names[number - 1]]
        mirror.rules = {name: HARMS[harm] or (lambda r, _, data=neighbour: r.answer(data))}
        hub = kistore.init(f"hub{number}")
        try:
            hub.pull(mirror.url, keys=store.key(), timeout=0.3)
        except KistoreError as error:
            refused[name] = error.message
        else:
            assert list(hub.runs()) == list(store.runs())
        if len(hub.logs()) > 1:
            held = list(hub.log(origin=store.key().origin))
            assert held == true_log[: len(held)]
        assert hub.verify()
        mirror.rules = {}
        hub.pull(mirror.url, keys=store.key(), artifacts=True)
        assert (list(hub.runs()), hub.verify().artifacts) == (list(store.runs()), 1)
    assert len(refused) >= 9
    assert all(name in text or "partial tiles" in text for name, text in refused.items())


@pytest.mark.parametrize("harm", ["altered", "cut short", "missing"])
def test_a_harmed_bundle_is_named_and_the_next_pull_goes_on(store, mirror, harm):
    name, hub = f"{log_folder(store)}/tile/entries/000", kistore.init("hub")
    mirror.rules = {name: HARMS[harm]}
    with pytest.raises(KistoreError, match=name):
        hub.pull(mirror.url, keys=store.key())
    assert hub.verify()
    mirror.rules = {}
    hub.pull(mirror.url, keys=store.key())
    assert list(hub.runs()) == list(store.runs())


def test_gzip_unasked_and_packs_passed_off_as_an_encoding(store, mirror):
    for number, encode in enumerate(
        (gzip.compress, lambda data: data if data[:2] == b"\x1f\x8b" else gzip.compress(data))
    ):
        mirror.rules["*"] = lambda r, data, f=encode: r.answer(f(data), Content_Encoding="gzip")
        clone = kistore.clone(mirror.url, f"clone{number}", keys=store.key())
        assert list(clone.runs()) == list(store.runs())


def test_429_and_503_are_retried_but_not_for_ever(store, mirror):
    def busy(request, data):
        match mirror.requests.count(request.path[1:]):
            case 1:
                request.answer(b"", 429, Retry_After="0")
            case 2:
                request.answer(b"", 503)
            case _:
                request.answer(data)

    mirror.rules["*"] = busy
    clone = kistore.clone(mirror.url, "clone", keys=store.key())
    assert clone.checkpoint() == store.checkpoint()
    mirror.rules["*"] = lambda request, _: request.answer(b"", 503)
    with pytest.raises(MirrorError, match=r"503 \(5 attempts\)"):
        clone.pull()
    mirror.rules["*"] = lambda request, _: request.answer(b"", 301, Location="/elsewhere")
    with pytest.raises(MirrorError, match="redirects"):
        clone.pull()


def test_a_password_is_sent_but_never_shown(store, mirror, cli):
    def guarded(request, data):
        request.answer(
            data, 200 if request.headers["Authorization"] == "Basic bWU6cEBzcw==" else 401
        )

    mirror.rules["*"] = guarded
    url = mirror.url.replace("//", "//me:p%40ss@")
    shown = cli("clone", url, "clone", "--accept-keys", "--json").output
    assert "p%40ss" not in shown + cli("--store", "clone", "logs").output
    assert kistore.open("clone").pull().ok


def test_a_clone_outlasts_a_publish_that_deletes_its_partial_files(store, mirror):
    old = store.checkpoint()

    def publish_then_answer(request, data):
        store.add(map(run, range(2000, 2300)))
        store.publish("mirror")
        request.answer(data)

    mirror.rules[f"{log_folder(store)}/checkpoint"] = publish_then_answer
    assert kistore.clone(mirror.url, "clone", keys=store.key()).checkpoint() == old
    assert not Path("mirror", log_folder(store), "pack/002.p").exists()


def test_a_pull_takes_few_requests(store, mirror):
    clone = kistore.clone(mirror.url, "clone", keys=store.key())
    store.add(map(run, range(2000, 2239)))
    for step in range(4):
        store.publish("mirror")
        mirror.requests.clear()
        clone.pull()
        assert not step or len(mirror.requests) <= 10
        mirror.requests.clear()
        clone.pull()
        assert len(mirror.requests) == 2
        store.add(run(step + 1))


def test_signed_nonsense_is_kept_relayed_and_stops_nothing(store):
    label = b'{"metadata":{"name":"x"}}'
    lie = Descriptor(bytes(32), 4, "text/plain", (blake3(b"evil").digest(),))
    store.artifact_add(b"evil")
    forge.log_raw(
        store,
        ("manifest", build.canonical(run(-1)), label),
        ("manifest", build.canonical(run(2)), b"\xff"),
        ("manifest", b"[" * 100_000, None),
        ("statement", b"{}", b""),
        ("from-the-future", b"?", None),
        ("artifact", format_descriptor(lie), None),
        b"",
        b"not an entry",
    )
    store.reindex()
    store.add(run(3))
    store.publish("mirror")
    relay = kistore.init("relay")
    notices = relay.pull("mirror", keys=store.key()).notices
    assert ["do not count: 7" in notices[0], "is false" in notices[1]] == [True, True]
    relay.publish("second")
    last = kistore.clone("second", "last", keys=store.key())
    assert ([row.value for row in last.runs()], last.verify().ok) == ([3], True)
    assert {row.digest: row.state for row in last.artifact_list()} == {
        "sha256:" + "0" * 64: "absent",
        file_digest(b"evil"): "held",
    }


def test_unknown_signatures_on_a_checkpoint_are_relayed(store, mirror):
    file = Path("mirror", log_folder(store), "checkpoint")
    file.write_bytes(file.read_bytes() + "\u2014 witness AAAAAAAAAAAA\n".encode())
    cosigned = file.read_bytes()
    file.write_bytes(cosigned + f"\u2014 kistore-fence {'B' * 64}\n".encode() * 2)
    kistore.clone("mirror", "relay", keys=store.key()).publish("second")
    assert Path("second", log_folder(store), "checkpoint").read_bytes() == cosigned


def test_a_newer_layout_is_refused(store, mirror):
    Path("mirror/kistore.json").write_text('{"format": "kistore mirror 2"}')
    for attempt in (
        lambda: store.publish("mirror"),
        lambda: store.pull("mirror", keys=store.key()),
    ):
        with pytest.raises(MirrorError, match="upgrade"):
            attempt()


@pytest.mark.parametrize(("ours", "theirs"), [(1, 1), (1, 300), (300, 1)])
def test_a_fork_exits_4_changes_nothing_and_leaves_evidence(store, mirror, cli, ours, theirs):
    copy, key = forge.second_copy(store, "copy"), store.key()
    store.add(run(n + 2000) for n in range(ours))
    copy.add(run(n + 3000) for n in range(theirs))
    store.publish("mirror")
    copy.publish("other")
    clone, published = kistore.clone("mirror", "clone", keys=key), files_in("mirror")
    (log,) = cli("--store", "clone", "pull", "other", "--json", code=4).json["logs"]
    assert (clone.checkpoint(), list(clone.runs())) == (store.checkpoint(), list(store.runs()))
    assert "fork confirmed" in cli("verify", log["evidence"], "--key", key, code=4).stdout
    cli("verify", log["evidence"], "--key", kistore.keygen("someone"), code=3)
    evidence = json.loads(Path(log["evidence"]).read_text())
    same_twice = evidence | {"histories": evidence["histories"][:1] * 2}
    for changed in (*build.with_one_value_changed(evidence), same_twice):
        assert not kistore.verify(changed, keys=key).intact
    with pytest.raises(ForkError, match="--rejoin"):
        copy.publish("mirror")
    assert files_in("mirror") == published


@pytest.mark.parametrize("theirs", [100, slow(600), slow(2000)])
def test_a_fork_is_proved_in_the_middle_of_a_pull(store, monkeypatch, theirs):
    monkeypatch.setattr(limits, "BATCH_MANIFESTS", 200)
    copy = forge.second_copy(store, "copy")
    store.add(map(run, range(1, 1001)))
    copy.add(run(n + 5000) for n in range(theirs))
    store.publish("mirror")
    copy.publish("other")
    shutil.rmtree(Path("mirror", log_folder(store), "pack/003.p"))
    Path("mirror", log_folder(store), "pack/002").write_bytes(b"")
    with pytest.raises(VerificationError):
        kistore.clone("mirror", "clone", keys=store.key())
    with pytest.raises(ForkError) as fork:
        kistore.open("clone").pull("other")
    assert kistore.verify(fork.value.evidence, keys=store.key()).trusted
