"""Make the samples of a new format, once, when it is released.

python -m tests.released.samples tests/released/format-N
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import msgspec

import kistore

from ..support import build
from ..support.build import run


class Note(msgspec.Struct):
    about: str


def answers(store):
    """What must never change. Later versions may add fields, and reword what is for people."""
    origins = sorted(log.origin for log in store.logs())
    runs = [row.to_dict() for row in store.runs()]
    seals = sorted(store.seals(), key=lambda each: each.digest)
    return {
        "runs": runs,
        "statements": [[s.digest for s in store.show(row["digest"]).statements] for row in runs],
        "entries": [each.to_dict() for origin in origins for each in store.log(origin=origin)],
        "checkpoints": [store.checkpoint(origin=origin).note for origin in origins],
        "artifacts": [[each.digest, each.state] for each in store.artifact_list()],
        "seals": [[each.digest, each.state, *each.audited_by] for each in seals],
    }


def fill(store, lab):
    """Something of every type of entry, in two logs."""
    lab.add(run(90, (85, 95)), run(7, status="timeout"))
    lab.publish("mirror", seal=True)
    store.add(build.CONTEXT, run(100, (90, 110), evidence=build.LOGS), run(101), run(5), run(300))
    store.add(build.MODEL, build.TRAFFIC, build.serving_run("served", goodput=2, ttft_ms=3))
    store.record("job", "k", samples=range(1, 8), unit="GB/s", environment=build.ENVIRONMENT)
    kistore.register(Note, "example.org/v1")
    store.put(Note(build.digest(run(300))))
    _, secret = store.artifact_add(build.SOURCE, b"a secret")
    store.redact(secret.digest, reason="secret")
    store.attest("run-100", type="reproduced", note="as claimed")
    store.cancel(store.report("run-100", reason="other", note="odd").statements[0].digest)
    store.rerun("run-100", "run-101")
    store.retract("run-5", reason="a hack")
    store.supersede("run-300", "run-101")
    store.pull("mirror", keys=lab.key())
    store.publish("mirror", seal=True)
    lab.pull("mirror", keys=store.key())
    lab.audit()
    lab.publish("mirror")
    store.pull()
    store.forget("mirror")


def main(target):
    target.mkdir()
    os.chdir(tempfile.mkdtemp())
    store, lab = (
        kistore.init(n, origin=f"example.org/{n}", key_dir="keys") for n in ("store", "lab")
    )
    fill(store, lab)
    (target / "receipt.json").write_bytes(bytes(store.prove("run-100", artifacts=True)))
    (target / "rank-proof.json").write_bytes(bytes(store.prove("run-101", rank=True)))
    keys = [each.key().key for each in (store, lab)]
    (target / "answers.json").write_text(json.dumps({"keys": keys, **answers(store)}, indent=1))
    shutil.rmtree("store/published", ignore_errors=True)
    with tarfile.open(target / "store-and-mirror.tar.xz", "w:xz") as archive:
        for name in ("store", "mirror"):
            archive.add(
                name, filter=lambda each: each.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
