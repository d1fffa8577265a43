"""A full disk, a read-only folder, and a limit on address space."""

import os
import resource
import shlex
import subprocess
from pathlib import Path

import pytest

from ..support import build, system
from ..support.amounts import amount
from ..support.children import Outcome, in_child
from ..support.marks import slow_except
from ..support.scene import COMMANDS, perform

_ROOMY = {"size": 64 << 20, "files": 10_000}
# With less than 256 pages free, a database that lacks its lock file is refused in one and the same
# way. The odd step tries that stretch both with the file and without.
_SPARE = {"size": (*range(32), *range(32, 250, 31), *range(250, 1000)), "files": range(1000)}
_MAIN = ["add", "record", "pull", "publish", "seal", "init", "verify"]
_READERS = ("verify", "runs", "lineage", "history", "gate", "export", "prove", "publish")


@pytest.mark.parametrize("name", slow_except(amount(quick=_MAIN, long=COMMANDS), "add"))
@pytest.mark.parametrize("short_of", ["size", "files"])
def test_a_full_disk(scene, tally, name, short_of):
    """From no room at all, by pages or by files, up to enough."""
    system.need_mounts(scene.folder)

    def sweep():
        system.mount_disk(scene.folder, _ROOMY["size"])
        has_enough = False
        for spare in amount(quick=(0, 3), long=_SPARE[short_of]):
            if has_enough and spare % 2 == 0:
                continue
            scene.reset()
            if spare % 2:
                # As in a restored backup, where LMDB has yet to make it.
                os.unlink(".kistore/lock.mdb")
            disk = os.statvfs(scene.folder)
            tight = {
                "size": (disk.f_blocks - disk.f_bfree + spare) * disk.f_frsize,
                "files": disk.f_files - disk.f_ffree + spare,
            }
            system.resize_disk(scene.folder, **_ROOMY | {short_of: tight[short_of]})
            outcome = in_child(lambda: perform(name))
            system.resize_disk(scene.folder, **_ROOMY)
            scene.check(outcome)
            assert outcome.code == 0 or "full" in outcome.stderr or "space" in outcome.stderr, (
                outcome
            )
            print(outcome.code)
            has_enough |= outcome.code == 0
            if outcome.code == 0 and spare % 2:
                break

    done = in_child(sweep)
    assert done.code == 0, done.stderr
    tally["commands on a full disk"] += len(done.stdout.split())


@pytest.mark.parametrize("name", slow_except(amount(quick=_MAIN, long=COMMANDS), "add", "verify"))
@pytest.mark.parametrize("means", ["mount", "permissions"])
def test_a_read_only_folder(scene, tally, name, means):
    system.need_mounts(scene.folder) if means == "mount" else system.need_linux()
    for folder in amount(quick=[".kistore", "."], long=[".kistore", "keys", "mirror", "tmp", "."]):
        scene.reset()
        Path(folder).mkdir(exist_ok=True)
        modes = {path: path.stat().st_mode for path in (Path(folder), *Path(folder).rglob("*"))}

        def restricted(folder=folder):
            system.mount_read_only(folder) if means == "mount" else system.drop_capabilities()
            return perform(name)

        for path, mode in modes.items() if means == "permissions" else ():
            path.chmod(mode & ~0o222)
        outcome = in_child(restricted)
        for path, mode in modes.items():
            if path.exists():
                path.chmod(mode)
        scene.check(outcome)
        if folder == ".kistore" and name in _READERS:
            assert outcome.code == 0, outcome.stderr
        tally["commands with a read-only folder"] += 1


def limited(mib, command):
    """In a new interpreter: a fork would have its libraries mapped already."""
    done = subprocess.run(
        [*build.KISTORE, *shlex.split(command)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mib << 20, mib << 20)),
        capture_output=True,
        text=True,
        timeout=300,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


@pytest.mark.parametrize("name", amount(quick=["publish"], long=[*filter(COMMANDS.get, _MAIN)]))
@pytest.mark.slow
def test_a_limit_on_address_space(scene, tally, name):
    """From the least under which Python can load the command line, up to enough."""
    system.need_linux()
    least = next(mib for mib in range(32, 4096, 8) if limited(mib, "--version").code == 0) + 2
    for spare in amount(quick=(0, 16, 32), long=range(0, 64, 2)):
        scene.reset()
        scene.check(limited(least + spare, COMMANDS[name]))
        tally["commands under a limit on address space"] += 1
