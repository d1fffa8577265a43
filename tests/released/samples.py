"""Make the samples of a new format, once, when it is released.

python -m tests.released.samples tests/released/format-N
"""

import itertools
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import msgspec
import pytest

import kistore
from kistore.storage.tiers import LARGE_GROUP

from ..support import build, sealing
from ..support.build import digest, run
from ..support.keys import lose_keys, offer_recovery_key, steal
from ..support.witnesses import ScriptedWitness, policy_file

LARGE_WORKLOAD = build.workload(8)
COMMITS = [digit * 40 for digit in "abc"]
# The answers leave out the large group, which comes last in its log, and the checkpoints cover it.
_LISTED_ENTRIES = 100


class Note(msgspec.Struct):
    about: str


def answers(store):
    """What must never change. Later versions may add fields, and reword what is for people."""
    origins = sorted(log.origin for log in store.logs())
    runs = [row.to_dict() for row in store.runs() if row.name != "one-of-many"]
    seals = sorted(store.seals(), key=lambda each: each.digest)
    entries = (store.log(origin=origin, limit=_LISTED_ENTRIES) for origin in origins)
    return {
        "runs": runs,
        "statements": [[s.digest for s in store.show(row["digest"]).statements] for row in runs],
        "entries": [each.to_dict() for each in itertools.chain(*entries)],
        "checkpoints": [store.checkpoint(origin=origin).note for origin in origins],
        "artifacts": [[each.digest, each.state] for each in store.artifact_list()],
        "seals": [[each.digest, each.state, *each.audited_by] for each in seals],
    }


def large_group():
    """Return enough runs for stored tiers: 1 and 2 tie by their intervals, 3 and 4, and so on."""
    values = range(1, LARGE_GROUP + 3)
    named = {"name": "one-of-many", "workloadDigest": digest(LARGE_WORKLOAD)}
    return [run(n, (n, n + 1) if n % 2 else (n - 1, n), **named) for n in values]


def new_store(name):
    return kistore.init(name, origin=f"example.org/{name}", key_dir=f"{name}-keys")


def add_results(store):
    """Add runs of each sort, with a user's kind, provenance, attachments and places in history."""
    store.add(build.CONTEXT, run(100, (90, 110), evidence=build.LOGS), run(101), run(5), run(300))
    store.add(build.MODEL, build.TRAFFIC, build.serving_run("served", goodput=2, ttft_ms=3))
    given = {"environment": build.ENVIRONMENT, "git": False}
    store.record("job", "k", samples=range(1, 8), unit="GB/s", **given)
    kistore.register(Note, "example.org/v1")
    note = store.put(Note(digest(run(300))), name="note")
    score = {"value": 0.9, "unit": "f1", "better": "higher"}
    store.record("fit", "net", config={"data": note}, artifacts={"w": b"weights"}, **score, **given)
    # The parents put the commits in the opposite order to their times.
    for number, commit in enumerate(COMMITS):
        spec = {"name": "timed", "commit": commit}
        place = {"parents": {commit: COMMITS[:number][-1:]}, "repository": "https://example.org/r"}
        candidate = build.make("Candidate", "timed", spec) | {"kistoreLabel": {"place": place}}
        named = {"implementationDigest": digest(candidate)}
        named |= {"workloadDigest": digest(build.workload(16))}
        place = {"branch": "main", "committedAt": f"2026-03-0{3 - number}T00:00:00Z"}
        timed = run(40 + number, **named) | {"kistoreLabel": {"place": place}}
        store.add(build.workload(16), candidate, timed)


def add_statements(store):
    _, secret = store.artifact_add(build.SOURCE, b"a secret")
    store.redact(secret.digest, reason="secret")
    store.attest("run-100", type="reproduced", note="as claimed")
    store.cancel(store.report("run-100", reason="other", note="odd").statements[0].digest)
    store.rerun("run-100", "run-101")
    store.retract("run-5", reason="a hack")
    store.supersede("run-300", "run-101")
    store.retract("note", reason="withdrawn")


def follow_ended_keys(store):
    """Follow a log that was recovered after run-2, and one that is capped before run-3."""
    lost, stolen = new_store("lost"), new_store("stolen")
    for other in (lost, stolen):
        other.add(build.project(other.path.name))
    recovery_key = offer_recovery_key(lost)
    lost.add(run(2))
    stolen.add(run(3))
    for other in (lost, stolen):
        other.publish("mirror")
        store.pull("mirror", keys=other.key())
    store.trust_cap(stolen.key(), size=1)
    lose_keys(lost)
    lost.rotate(recover=recovery_key, size=2)
    lost.add(LARGE_WORKLOAD, runs := large_group())
    lost.retract(digest(runs[0]), digest(runs[1]), reason="a hack")
    lost.publish("mirror")


def fill(store, lab, witnesses):
    """Log something of every type of entry. The store rotates its key, and the lab audits it."""
    lab.add(run(90, (85, 95)), run(7, status="timeout"))
    lab.seal(rules=1)
    for destination in ("mirror", "mirror.zip"):
        lab.publish(destination)
    store.pull("mirror", keys=lab.key())
    follow_ended_keys(store)
    store.pull()
    store.trust_witnesses(policy_file(*witnesses))
    store.trust_add(lab.key(), "runner", operator="lab")
    store.trust_set(reruns_apart=True)
    add_results(store)
    store.publish("mirror")
    add_statements(store)
    store.rotate()
    store.publish("mirror", seal=True)
    lab.pull("mirror", authority=store.key())
    lab.audit()
    lab.publish("mirror")
    store.pull()
    store.forget("mirror")


def evidence():
    """Return a key, and by name the files that prove that it forked and signed a false seal."""
    liar = new_store("liar")
    twin = steal(liar)
    liar.add(run(1))
    twin.add(run(2))
    sealing.log_policy(liar)
    sealing.log_seal(liar, sealing.seal_object(liar, groups=[]))
    liar.publish("lies")
    with pytest.raises(kistore.ForkError) as fork:
        twin.pull("lies")
    with pytest.raises(kistore.FalseSealError) as false_seal:
        kistore.clone("lies", "reader", keys=liar.key(), key_dir="reader-keys")
    return liar.key(), {"fork": fork.value.evidence, "false-seal": false_seal.value.evidence}


def main(target):
    target.mkdir()
    os.chdir(tempfile.mkdtemp())
    store, lab = new_store("store"), new_store("lab")
    keys = [each.key().key for each in (store, lab)]
    with ScriptedWitness("w1") as first, ScriptedWitness("w2", post_quantum=True) as second:
        fill(store, lab, (first, second))
        (fitted,) = store.runs("op:fit")
        proofs = {
            "receipt": store.prove("run-100", artifacts=True),
            "provenance": store.prove(fitted.digest, artifacts=True),
            "rank-proof": store.prove("run-101", rank=True),
        }
    for name, proof in proofs.items():
        (target / f"{name}.json").write_bytes(bytes(proof))
    # Without addresses, so that no test asks whatever has those ports later.
    policy = re.sub(r" http://\S+", "", Path("witnesses.txt").read_text())
    (target / "witnesses.txt").write_text(policy)
    store.trust_witnesses(target / "witnesses.txt")
    accused, files = evidence()
    (target / "accused.pub").write_text(f"{accused}\n")
    for name, file in files.items():
        shutil.copyfile(file, target / f"{name}.json")
    shutil.copyfile("mirror.zip", target / "mirror.zip")
    (target / "answers.json").write_text(json.dumps({"keys": keys, **answers(store)}, indent=1))
    shutil.rmtree("store/published", ignore_errors=True)
    with tarfile.open(target / "store-and-mirror.tar.xz", "w:xz") as archive:
        for name in ("store", "mirror"):
            archive.add(
                name, filter=lambda each: each.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
