"""The power fails at each sync, and what was never synced is gone, in whole or in part."""

import os
import random
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import kistore
from kistore import iteration

from ..support import power, system
from ..support.amounts import amount
from ..support.build import files_in
from ..support.children import Outcome, in_child
from ..support.scene import perform
from ..support.tracing import inline_thread

_MAIN = ["add", "record", "pull", "seal", "publish"]
_MORE = ["rotate", "publish zip", "artifact add", "retract", "redact", "init", "clone", "trust"]
_MORE += ["run", "pull a rotation", "publish witnessed", "recover", "upgrade"]
_MORE += ["trust cap", "trust recovery", "trust witnesses"]


def run_with_progress(name):
    """`add` acknowledges each batch, and not only its end."""
    if name != "add":
        return perform(name)
    with open("../acknowledged", "w", buffering=1) as file:
        kistore.open(".kistore").add(
            "input.jsonl", batch_size=4, progress=lambda step: print(step.stored, file=file)
        )
    return 0


def acknowledged():
    return max(map(int, Path("../acknowledged").read_text().split()), default=0)


def check_mirror_and_runs(least):
    shutil.rmtree("../reader", ignore_errors=True)
    reader = kistore.clone("mirror", "../reader", accept_keys=True)
    assert "absent" not in {each.state for each in reader.artifact_list()}
    assert sum(row.value in range(200, 208) for row in kistore.open(".kistore").runs()) >= least


@pytest.mark.slow
@pytest.mark.parametrize("name", amount(quick=_MAIN, long=_MAIN + _MORE))
def test_nothing_acknowledged_is_lost(scene, tmp_path, monkeypatch, tally, name):
    system.need_linux()
    monkeypatch.setattr(iteration, "threading", SimpleNamespace(Thread=inline_thread))
    rng, images = random.Random(name), []
    # Nothing unsynced; names without their contents, as on a journalling disk; and any mixture.
    survivals = [lambda _: False, lambda is_folder: is_folder, lambda _: rng.random() < 0.5]

    def lose_power(is_done=False):
        for survives in survivals if is_done else amount(quick=survivals[:1], long=survivals):
            image = disk.after_power_loss(survives), acknowledged(), is_done
            if image not in images:
                images.append(image)

    scene.reset()
    Path("../acknowledged").touch()
    with closing(power.Disk(scene.folder)) as disk:
        outcome = power.run_on(disk, lambda: run_with_progress(name), tmp_path / "log", lose_power)
        assert outcome.code == 0, outcome.stderr
        lose_power(is_done=True)
    # Replacing one file gives three: before, after, and acknowledged.
    assert len(images) >= (3 if name == "trust witnesses" else 4)
    for tree, least, is_done in images:
        scene.clear()
        power.write_tree(scene.folder, tree)
        checked = in_child(lambda least=least: check_mirror_and_runs(least))
        assert checked.code == 0, checked.stderr
        # The key's record is never ahead of the log, or running it again would be refused.
        scene.check(Outcome(0 if is_done else -9, "", ""), [-9], tidy=False)
        tally["disks after a power loss"] += 1


@pytest.mark.slow
def test_the_model_loses_what_was_not_synced(tmp_path):
    def careless():
        Path("disk/old").write_text("changed")
        with open("disk/new", "w") as file:
            file.write("synced, but its name is not")
            file.flush()
            os.fsync(file.fileno())

    system.need_linux()
    Path("disk").mkdir()
    Path("disk/old").write_text("kept")
    with closing(power.Disk(tmp_path / "disk")) as disk:
        power.run_on(disk, careless, tmp_path / "log", lambda: None)
        assert disk.after_power_loss(lambda _: False) == {"old": b"kept"}
        assert disk.after_power_loss(lambda is_folder: is_folder)["new"].startswith(b"synced")
        assert disk.after_power_loss(lambda _: True) == files_in("disk")
