"""Published logs, as outside tools see them, and outside logs as we do."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import kistore
from kistore import VerificationError
from kistore.tlog.note import VerifierKey, open_checkpoint
from kistore.tlog.tiles import Tile, TileReader, check_entries, parse_bundle, parse_tile_name

from ..support import build, servers
from ..support.build import lines, log_folder, run


@pytest.mark.parametrize(
    ("number", "width", "name"),
    [(5, 256, "005"), (1000, 1, "x001/000.p/1"), (1234067, 255, "x001/x234/067.p/255")],
)
def test_names(number, width, name):
    assert Tile(0, number, width).name == name
    assert parse_tile_name(0, name) == (0, number, width)


@pytest.mark.parametrize("name", ["5", "x000/005", "005.p/0", "005.p/256", "005.p/01", "../005"])
def test_other_spellings_name_nothing(name):
    assert parse_tile_name(0, name) is None


def test_we_read_the_tessera_log(data):
    folder = data / "vectors/tessera-log"
    key = VerifierKey.parse((data / "vectors/tessera-log.vkey").read_text().strip())
    for size in range(1, 16):
        head, bundle = (
            open_checkpoint((folder / f"checkpoint.{size}").read_bytes(), key),
            Tile(0, 0, size),
        )
        reader = TileReader(head, lambda t: (folder / f"tile/{t.level}/{t.name}").read_bytes())
        entries = parse_bundle((folder / "tile/entries" / bundle.name).read_bytes(), size)
        check_entries(entries, reader.root_of_bundle(bundle))
        with pytest.raises(VerificationError):
            check_entries([*entries[:-1], b"other"], reader.root_of_bundle(bundle))


@pytest.mark.slow
def test_go_and_tlog_scales_accept_what_we_publish(store, tmp_path):
    checker = servers.build_go(build.ROOT / "tests/outside/checker", tmp_path / "checker")
    folder, held = Path("mirror", log_folder(store)), 0
    command = [checker, folder, store.key().key]
    for size in (1, 255, 256, 257, 70_000):
        store.add(lines(map(run, range(held + 1, size + 1))))
        store.publish("mirror")
        held = size
        assert subprocess.check_output(command) == b"%d\n" % size
    assert not (folder / "tile/0/000.p").exists()
    assert kistore.clone("mirror", "clone", keys=store.key()).checkpoint() == store.checkpoint()
    (folder / "tile/1/000").write_bytes(bytes(8192))
    assert subprocess.run(command, capture_output=True).returncode == 1
    with pytest.raises(VerificationError, match="tile/1/000"):
        kistore.clone("mirror", "other", keys=store.key())


@pytest.mark.slow
def test_tlog_scales_writes_the_same_proofs(store):
    store.add(map(run, range(1, 701)))
    store.publish("mirror")
    for index in (0, 255, 256, 511, 699):
        (entry,) = json.loads(store.prove(f"run-{index + 1}").text)["entries"]
        command = [
            Path(sys.executable).parent / "tlog-tiles",
            "gen-proof",
            Path("mirror", log_folder(store)).absolute(),
            str(index),
        ]
        assert subprocess.check_output(command).decode() == entry["proof"]
