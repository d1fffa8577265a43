"""Linux's means of making things fail. Each acts on the calling process alone."""

import ctypes
import os
import sys

import pytest

from .children import in_child

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 1 << 12, 1 << 14, 1 << 18
_SET_PTRACER, _CAPABILITIES_3 = 0x59616D61, 0x20080522


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def need_linux():
    if sys.platform != "linux":
        pytest.skip("this fault is made with Linux's own calls")


def need_mounts(folder):
    need_linux()
    if (tried := in_child(lambda: mount_disk(folder, 1 << 20))).code:
        pytest.skip(f"mounting is forbidden here: {tried.stderr.splitlines()[-1]}")


def _own_mounts():
    """No other process sees them, and they end with this one."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USERS if user else 0))
    maps = {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}
    for name, text in maps.items() if user else ():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount("none", "/", "", _RECURSIVE | _PRIVATE)


def _mount(source, target, kind, flags, options=""):
    texts = map(os.fsencode, (source, target, kind))
    _call("mount", *texts, ctypes.c_ulong(flags), options.encode())
    os.chdir(os.getcwd())


def mount_disk(folder, size):
    _own_mounts()
    _mount("tmpfs", folder, "tmpfs", 0, f"size={size},nr_inodes=10000")


def resize_disk(folder, *, size, files):
    _mount("tmpfs", folder, "tmpfs", _REMOUNT, f"size={size},nr_inodes={files}")


def mount_read_only(folder):
    _own_mounts()
    _mount(folder, folder, "", _BIND)
    kept = os.statvfs(folder).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    _mount("none", folder, "", _REMOUNT | _BIND | _READ_ONLY | kept)


def drop_capabilities():
    """Permission bits then bind root too."""
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITIES_3, 0), (ctypes.c_uint32 * 6)())


def allow_tracing():
    """Yama lets only ancestors trace a process, unless it consents. Without Yama this fails."""
    ctypes.CDLL(None).prctl(_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
