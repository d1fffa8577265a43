"""The most anonymous memory that each long command takes, its second process included."""

import os
import shutil

from .timing import KISTORE, peak_mib


def bench_memory(loaded):
    """Leaves the store published in `mirror`, and cloned in `clone` for the job on seals."""
    folder, store, runs = loaded.folder, loaded.store, loaded.runs
    environment = os.environ | {"KISTORE_KEY_DIR": str(folder / "keys")}
    key, fresh, peaks = store.key().key, folder / "fresh", []
    peak_mib(*KISTORE, "--store", fresh, "init", env=environment)
    for where, *command in (
        (fresh, "add", folder / "runs.jsonl"),
        (fresh, "seal"),
        (fresh, "verify"),
        (fresh, "reindex"),
        (fresh, "export", "-o", os.devnull),
        (store.path, "publish", folder / "mirror"),
        (store.path, "clone", folder / "mirror", folder / "clone", "--key", key),
    ):
        peak = peak_mib(*KISTORE, "--store", where, *command, env=environment)
        peaks.append(f"`{command[0]}` {peak:,.0f}")
    shutil.rmtree(fresh)
    return f"Peak memory at {runs:,} runs, in MiB: {', '.join(peaks)}."
