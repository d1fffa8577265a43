"""A disk that keeps only what was synced, modelled beside a process that stops at each sync.

A file's content is durable as of its last `fsync`, or as written through `O_DSYNC`. A name is
durable as of the last `fsync` of its folder. Nothing else is promised by POSIX.
"""

import os
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from . import system
from .children import Child
from .servers import program

_CALL = re.compile(r"(?m)^(fsync|fdatasync|pwrite64)\(([0-9]+)(?:, .*, ([0-9]+))?\) += ([0-9]+)$")


class Disk:
    """All that lies below `root` at the start is durable."""

    def __init__(self, root):
        # By inode: a file's bytes, or a folder's names with their inodes.
        self._durable, self._pins = {}, {}
        self._root = self._pin(root)
        for path in (root, *root.rglob("*")):
            self.sync(path)

    def close(self):
        for descriptor in self._pins.values():
            os.close(descriptor)

    def sync(self, path):
        self._durable[self._pin(path)] = self._content(self._pin(path))

    def write_through(self, path, offset, count):
        old, new = self._durable.get(inode := self._pin(path), b""), self._content(inode)
        end = offset + count
        self._durable[inode] = old[:offset].ljust(offset, b"\0") + new[offset:end] + old[end:]

    def after_power_loss(self, survives):
        """The tree, as nested dicts. `survives(is_folder)` lets an inode's unsynced state stay."""

        def tree(inode):
            is_folder = stat.S_ISDIR(os.fstat(self._pins[inode]).st_mode)
            kept = self._durable.get(inode, {} if is_folder else b"")
            content = self._content(inode) if survives(is_folder) else kept
            return {name: tree(each) for name, each in content.items()} if is_folder else content

        return tree(self._root)

    def _pin(self, path):
        """An open descriptor keeps a deleted file readable, and its number from being reused."""
        if (inode := os.stat(path).st_ino) not in self._pins:
            self._pins[inode] = os.open(path, os.O_RDONLY)
        return inode

    def _content(self, inode):
        path = Path(f"/proc/self/fd/{self._pins[inode]}")
        if not path.is_dir():
            return path.read_bytes()
        return {each.name: self._pin(each) for each in path.iterdir()}


def write_tree(folder, tree):
    for name, content in tree.items():
        if isinstance(content, dict):
            (folder / name).mkdir()
            write_tree(folder / name, content)
        else:
            (folder / name).write_bytes(content)


def run_on(disk, work, log, at_each_sync):
    """Run `work` in a child, and call `at_each_sync` just before and just after each sync."""
    child, calls = Child(work, first=system.allow_tracing), "fsync,fdatasync,pwrite64"
    command = [program("strace"), "-o", log, "-e", f"trace={calls}"]
    command += ["-e", f"inject={calls}:signal=STOP", "-p", str(child.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
        if not (said := tracer.stderr.readline()).endswith(b" attached\n"):
            child.wait()
            pytest.skip(f"ptrace is forbidden here: {said.decode().strip()}")
        child.start()
        events, seen = os.WSTOPPED | os.WEXITED | os.WNOWAIT, 0
        while os.waitid(os.P_PID, child.pid, events).si_code == os.CLD_STOPPED:
            made = _CALL.findall(log.read_text())
            assert len(made) == (seen := seen + 1)
            call, descriptor, offset, count = made[-1]
            path = f"/proc/{child.pid}/fd/{descriptor}"
            info = Path(f"/proc/{child.pid}/fdinfo/{descriptor}").read_text()
            if call != "pwrite64" or int(re.search(r"flags:\s*(\d+)", info)[1], 8) & os.O_DSYNC:
                at_each_sync()
                if call == "pwrite64":
                    disk.write_through(path, int(offset), int(count))
                else:
                    disk.sync(path)
                at_each_sync()
            os.kill(child.pid, signal.SIGCONT)
        return child.wait()
