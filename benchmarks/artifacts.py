"""One large artifact: memory on the way in and out, and the speed of a recheck."""

import filecmp
import hashlib
import os

import kistore

from .timing import KISTORE, peak_mib, race


def bench_artifact(folder, mib, rounds):
    source, copy = folder / "artifact", folder / "artifact.out"
    with open(source, "wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(mib))
    store = kistore.init(folder / "artifacts", key_dir=folder / "keys")
    command = [*KISTORE, "--store", store.path, "artifact"]
    environment = os.environ | {"KISTORE_KEY_DIR": str(folder / "keys")}
    adding = peak_mib(*command, "add", source, env=environment)
    (artifact,) = store.artifact_list()
    getting = peak_mib(*command, "get", artifact.digest, "-o", copy)
    assert filecmp.cmp(source, copy, shallow=False)
    copy.unlink()

    def peer():
        with open(source, "rb") as file:
            assert hashlib.file_digest(file, "sha256").hexdigest() == artifact.digest[7:]

    def ours():
        store.artifact_check(artifact.digest)

    race(f"recheck a {mib:,} MiB artifact", "hashlib.sha256", ours, peer, rounds=rounds, unit="ms")
    source.unlink()
    return f"Peak memory for that artifact: {adding:.0f} MiB in, {getting:.0f} MiB out."
