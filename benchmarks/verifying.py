"""`verify --quick` beside git's check of the same objects."""

import functools
import subprocess
from hashlib import sha256

from .timing import race


@functools.cache
def git_repository(loaded):
    """Return the path of a repository that has the same objects and entries, packed."""
    git, peer = ["git", "-C", loaded.folder / "git"], loaded.peer
    subprocess.run(
        ["git", "init", "-q", "--bare", "--object-format=sha256", "-b", "master", git[2]],
        check=True,
    )
    with subprocess.Popen([*git, "fast-import", "--quiet"], stdin=subprocess.PIPE) as importer:
        importer.stdin.write(b"commit refs/heads/master\ncommitter a <a@b> 0 +0000\ndata 0\n")
        for query in ("SELECT data FROM objects", "SELECT entry FROM leaf"):
            for (data,) in peer.connection.execute(query):
                name = sha256(data).hexdigest().encode()
                path = b"M 644 inline %b/%b/%b\n" % (name[:2], name[2:3], name[3:])
                importer.stdin.write(path + b"data %d\n%b\n" % (len(data), data))
    return git[2]


def bench_verify(loaded, rounds):
    store = loaded.store
    fsck = ["git", "-C", git_repository(loaded), "fsck", "--full", "--no-dangling"]

    def ours():
        assert store.verify(quick=True).ok

    def theirs():
        subprocess.run(fsck, check=True, capture_output=True)

    race("`verify --quick`", "git fsck --full", ours, theirs, rounds=rounds, unit="s")
