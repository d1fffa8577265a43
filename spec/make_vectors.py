"""Write vectors/ from the text of the specification. Run with `make spec`.

Nothing here imports kistore. Canonical JSON comes from `rfc8785`, trees from `pymerkle`, and the
rest is spelled out, so the tests that compare kistore with these files compare two implementations.
"""

import base64
import json
from hashlib import sha256
from pathlib import Path

import rfc8785
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pymerkle import InmemoryTree

API = "kernelindex.dev/v1alpha1"
ORIGIN = "example.org/vectors"
SEED = bytes(range(32))
AT = "2026-01-02T03:04:05.678Z"


def canonical(value):
    return rfc8785.dumps(value).decode()


def j(value):
    return "sha256:" + sha256(rfc8785.dumps(value)).hexdigest()


def b64(data):
    return base64.b64encode(data).decode()


def stored(manifest):
    return {key: manifest[key] for key in ("apiVersion", "kind", "spec")}


def make(kind, name, /, **spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def placeholder(word):
    return "sha256:" + sha256(word.encode()).hexdigest()


WORKLOAD = make(
    "WorkloadCase",
    "rows-64",
    operationSpecDigest=placeholder("operation"),
    axes={"rows": 64},
    tensors={"x": {"shape": [64, 8], "dtype": "fp32"}},
    correctness={"comparator": "close", "maxAbsoluteError": 1e-7},
)
MODEL = make("ModelRevision", "tiny", model="Tiny", tokenizer={"name": "bytes"})
TRAFFIC = make("ServingWorkload", "chat", streaming=True, loadGeneration="open_loop")
SERVING_RUN = make(
    "ServingRun",
    "tiny-chat",
    modelDigest=j(stored(MODEL)),
    configurationDigest=placeholder("configuration"),
    workloadDigest=j(stored(TRAFFIC)),
    topology={"acceleratorModel": "X1", "acceleratorsPerNode": 4, "nodeCount": 2},
    harness={"name": "load", "version": "2"},
    qualityPolicy="exact",
    status="valid",
    measurements=[
        {"metric": "ttft_ms", "unit": "ms", "statistic": "p99", "value": 41.5},
        {"metric": "goodput", "unit": "rps", "statistic": "mean", "value": 12},
    ],
    observedAt="2026-01-01T00:00Z",
)


def run(name, median, **latency):
    return make(
        "BenchmarkRun",
        name,
        implementationDigest=placeholder(name),
        workloadDigest=j(stored(WORKLOAD)),
        protocolDigest=placeholder("protocol"),
        environmentDigest=placeholder("environment"),
        status="passed",
        observedAt="2026-01-01T00:00:00Z",
        timing={"primaryStatistic": "median", "latencyNs": {"median": median, **latency}},
    )


def canonical_vectors():
    texts = [
        '{"b": [1.0, -0.0, 1e21, 1e-7, 0.000001, 1e20, 2.5e-5], "a": null}',
        '{"\\ufb01": 1, "\\ud83d\\ude80": 2, "9": 3, "10": 4, "": 5}',
        '"tab\\t quote\\" slash\\/ bell\\u0007 del\\u007f \\u00b5"',
    ]
    return [{"input": text, "canonical": canonical(json.loads(text))} for text in texts]


def manifest_vectors():
    def implementation(dtypes):
        return make(
            "ImplementationRevision",
            "kernel",
            projectRevision={},
            operation={"specDigest": placeholder("operation")},
            callable={"language": "cuda"},
            support={"hardwareArchitectures": [], "dtypes": dtypes},
            licensing={},
        )

    def project(**spec):
        return make("SoftwareProject", "project", **spec)

    # Each input beside its normal form, which is written out rather than computed.
    accepted = {
        "a duration as text": (run("a", "2.01 us"), run("a", 2010)),
        "an integer with a fraction of zero": (run("a", 7.0), run("a", 7)),
        "a support list is a set": (
            implementation(["fp8", "bf16", "fp8"]),
            implementation(["bf16", "fp8"]),
        ),
        "200 UTF-16 units": (project(name="\U0001f680" * 100),) * 2,
        "a small number": (WORKLOAD, WORKLOAD),
    }
    refused = {
        "a fraction of a nanosecond": json.dumps(run("a", "1.0005 us")),
        "202 UTF-16 units": json.dumps(project(name="\U0001f680" * 101)),
        "null": json.dumps(project(name="p", homepage=None)),
        "an unknown field": json.dumps(project(name="p", stars=1)),
        "a URL without https": json.dumps(project(name="p", homepage="http://example.org")),
        "a duplicate key": json.dumps(project(name="p")).replace('"p"', '"p", "name": "p"'),
        "an offset": json.dumps(run("a", 1)).replace("00Z", "00+00:00"),
    }
    return [
        {
            "name": name,
            "input": json.dumps(given),
            "object": canonical(stored(normal)),
            "digest": j(stored(normal)),
        }
        for name, (given, normal) in accepted.items()
    ] + [
        {"name": name, "input": text, "object": None, "digest": None}
        for name, text in refused.items()
    ]


def group_vectors():
    benchmark = {
        "workload": j(stored(WORKLOAD)),
        "protocol": placeholder("protocol"),
        "environment": placeholder("environment"),
        "metric": "latency:median:ns",
    }
    from_workload = {
        "operation": placeholder("operation"),
        "correctness": j({"correctness": WORKLOAD["spec"]["correctness"]}),
    }
    serving = {
        "modelDigest": j(stored(MODEL)),
        "workloadDigest": j(stored(TRAFFIC)),
        "topologyKey": "unknown/X1/4x2/unspecified",
        "qualityPolicy": "exact",
        "metricSetKey": "goodput·mean,ttft_ms·p99",
    }
    protocol_key = "load/2/unspecified/streaming/open_loop"
    return [
        {
            "run": run("a", 100),
            "held": [WORKLOAD],
            "group": j({"kind": "BenchmarkRun", **benchmark}),
            "comparisonKey": j({"v": 1, **benchmark, **from_workload}),
        },
        {
            "run": SERVING_RUN,
            "held": [MODEL, TRAFFIC],
            "group": j({"kind": "ServingRun", "harnessKey": "load/2/unspecified", **serving}),
            "comparisonKey": j({"tokenizer": "bytes", "protocolKey": protocol_key, **serving}),
        },
    ]


def rank_vectors():
    # (median, interval, rank), with the ranks worked out from rules.md.
    cases = {
        "ties do not chain": [(50, (48, 52), 1), (53, (51, 55), 1), (56, (54, 58), 2)],
        "touching ends overlap": [(50, (48, 52), 1), (54, (52, 56), 1)],
        "a run without an interval separates": [
            (50, (45, 55), 1),
            (51, None, 2),
            (52, (45, 55), 3),
        ],
        "equal values move together": [(50, (48, 52), 1), (55, (51, 59), 2), (55, (54, 56), 2)],
        "an interval below half its value is ignored": [(50, (48, 52), 1), (110, (50, 111), 2)],
        "an interval without its value is ignored": [(50, (48, 52), 1), (60, (50, 55), 2)],
        "a time of zero does not rank": [(0, None, None), (50, None, 1)],
    }
    return [
        {
            "name": name,
            "runs": [
                run(f"r{n}", median, **({"confidence95": interval} if interval else {}))
                for n, (median, interval, _) in enumerate(rows)
            ],
            "ranks": [rank for _, _, rank in rows],
        }
        for name, rows in cases.items()
    ]


KEY = Ed25519PrivateKey.from_private_bytes(SEED)
PUBLIC = b"\x01" + KEY.public_key().public_bytes_raw()
KEY_ID = sha256(ORIGIN.encode() + b"\n" + PUBLIC).digest()[:4]
VERIFIER_KEY = f"{ORIGIN}+{KEY_ID.hex()}+{b64(PUBLIC)}"


def checkpoint(size, root):
    text = f"{ORIGIN}\n{size}\n{b64(root)}\n"
    return f"{text}\n\u2014 {ORIGIN} {b64(KEY_ID + KEY.sign(text.encode()))}\n"


def log_vector():
    tree, steps = InmemoryTree(algorithm="sha256"), []
    for manifest in (WORKLOAD, run("a", 100), run("b", 90), MODEL, TRAFFIC, SERVING_RUN):
        label = {"metadata": manifest["metadata"]}
        entry = canonical(
            {"about": j(label), "at": AT, "subject": j(stored(manifest)), "type": "manifest"}
        )
        size = tree.append_entry(entry.encode())
        steps.append(
            {
                "manifest": manifest,
                "object": canonical(stored(manifest)),
                "label": canonical(label),
                "entry": entry,
                "checkpoint": checkpoint(size, tree.get_root()),
            }
        )
    private = b64(b"\x01" + SEED)
    return {
        "privateKey": f"PRIVATE+KEY+{ORIGIN}+{KEY_ID.hex()}+{private}",
        "verifierKey": VERIFIER_KEY,
        "at": AT,
        "steps": steps,
    }


def root_of(leaves):
    tree = InmemoryTree(algorithm="sha256")
    for leaf in leaves:
        tree.append_entry(leaf)
    return tree.get_root()


def path_to(index, leaves):
    if len(leaves) == 1:
        return []
    half = 1 << (len(leaves) - 1).bit_length() - 1
    if index < half:
        return [*path_to(index, leaves[:half]), root_of(leaves[half:])]
    return [*path_to(index - half, leaves[half:]), root_of(leaves[:half])]


def signed(kind, subject, **said):
    """A statement, its signature object, and its envelope."""
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"digest": {"sha256": subject[7:]}}],
        "predicateType": f"urn:kistore:{kind}:v1",
        "predicate": {"author": VERIFIER_KEY, "at": AT, **said},
    }
    payload, payload_type = rfc8785.dumps(statement), "application/vnd.in-toto+json"
    sig = b64(KEY.sign(b"DSSEv1 28 %b %d %b" % (payload_type.encode(), len(payload), payload)))
    signatures = [{"keyid": VERIFIER_KEY, "sig": sig}]
    envelope = {"payload": b64(payload), "payloadType": payload_type, "signatures": signatures}
    return statement, {"sig": sig}, envelope


def entries_of(logged):
    return [
        {"about": about and j(about), "at": AT, "subject": j(subject), "type": kind}
        for kind, subject, about in logged
    ]


def receipt_of(logged, claims, shown):
    """`logged` has each entry's type, subject and about; `shown` the indexes to prove."""
    entries = entries_of(logged)
    leaves = list(map(rfc8785.dumps, entries))

    def proof(index):
        path = "".join(b64(node) + "\n" for node in path_to(index, leaves))
        signed_head = checkpoint(len(leaves), root_of(leaves))
        return f"c2sp.org/tlog-proof@v1\nindex {index}\n{path}\n{signed_head}"

    return {
        "format": "kistore receipt 1",
        "claims": [j(stored(each)) for each in claims],
        "logs": [VERIFIER_KEY],
        "entries": [
            {"subject": logged[n][1], "about": logged[n][2], "entry": entries[n], "proof": proof(n)}
            for n in shown
        ],
        "files": {},
    }


def as_logged(manifest):
    return "manifest", stored(manifest), {"metadata": manifest["metadata"]}


def receipt_vector():
    manifests = [WORKLOAD, run("a", 100), run("b", 90)]
    statement, signature, envelope = signed("retraction", j(stored(manifests[1])), reason="a hack")
    logged = [*map(as_logged, manifests), ("statement", statement, signature)]
    return {
        "manifests": manifests,
        "statement": canonical(statement),
        "envelope": envelope,
        "receipt": receipt_of(logged, [manifests[1]], [1, 0, 3]),
    }


def place(leaves, index):
    path = path_to(index, list(map(rfc8785.dumps, leaves)))
    return leaves[index] | {"index": index, "path": list(map(b64, path))}


def root(leaves):
    return root_of(list(map(rfc8785.dumps, leaves)))


def group_of(manifest):
    named = ("workload", "protocol", "environment")
    parts = {key: manifest["spec"][f"{key}Digest"] for key in named}
    return j({"kind": "BenchmarkRun", "metric": "latency:median:ns", **parts})


def seal_vector():
    runs = [run("a", 100), run("b", 90), run("c", 100), run("d", 80)]
    alone = run("e", 70)
    alone["spec"] = alone["spec"] | {"protocolDigest": j("another protocol")}
    manifests = [WORKLOAD, *runs, alone]
    statement, signature, _ = signed("retraction", j(stored(runs[3])), reason="a hack")
    logged = [*map(as_logged, manifests), ("statement", statement, signature)]

    def rows(*ranked):
        found = sorted((rank, value, j(stored(each))) for rank, value, each in ranked)
        return [{"digest": digest, "rank": rank, "value": value} for rank, value, digest in found]

    group = group_of(runs[0])
    groups = {
        group: rows((1, 90, runs[1]), (2, 100, runs[0]), (2, 100, runs[2])),
        group_of(alone): rows((1, 70, alone)),
    }
    top = [
        {"group": name, "removed": int(name == group), "root": b64(root(each)), "runs": len(each)}
        for name, each in sorted(groups.items())
    ]
    before = checkpoint(len(logged), root(entries_of(logged)))
    seal = {
        "groups": len(top),
        "logs": [{"checkpoint": before, "key": VERIFIER_KEY}],
        "maintainers": [VERIFIER_KEY],
        "root": b64(root(top)),
        "rules": "kistore-rules/1",
    }
    own = [row["digest"] for row in groups[group]].index(j(stored(runs[0])))
    paths = {
        "group": place(top, sorted(groups).index(group)),
        "run": place(groups[group], own),
        "leader": place(groups[group], 0),
    }
    proof = receipt_of([*logged, ("seal", seal, None)], [runs[0]], [1, len(logged), 0])
    return {
        "manifests": manifests,
        "statement": canonical(statement),
        "leaves": {**groups, "top": top},
        "seal": canonical(seal),
        "proof": proof | {"format": "kistore rank proof 1", "ranks": [paths]},
    }


def seal_2_vector():
    """The intervals of `a` and `b` overlap, `c` is a rerun of `a`, and `d` is retracted."""
    a, b = run("a", 100, confidence95=[90, 110]), run("b", 95, confidence95=[90, 110])
    c, d = run("c", 80), run("d", 70)
    c["spec"]["implementationDigest"] = a["spec"]["implementationDigest"]
    manifests = [WORKLOAD, a, b, c, d]
    said = [
        signed("retraction", j(stored(d)), reason="a hack"),
        signed("rerun", j(stored(a)), run=j(stored(c))),
    ]
    policy = {
        "logs": [VERIFIER_KEY],
        "maintainers": [VERIFIER_KEY],
        "runners": [{"key": VERIFIER_KEY, "operator": "Lab"}],
        "tolerance": "2.5%",
        "rerunsApart": True,
        "tiesOff": True,
        "dropped": {"logs": [], "maintainers": []},
    }
    logged = [*map(as_logged, manifests), *(("statement", *each[:2]) for each in said)]
    logged.append(("policy", policy, None))

    def credit(manifest):
        return {"label": j({"metadata": manifest["metadata"]}), "log": VERIFIER_KEY}

    rows = [
        {"digest": j(stored(each)), "rank": rank, "value": value, "evidence": evidence}
        | {"credit": credit(each), "implementationCredit": None}
        for each, rank, value, evidence in ((b, 1, 95, "reported"), (a, 2, 100, "verified"))
    ]
    top = {"group": group_of(a), "removed": 1, "reruns": 1, "root": b64(root(rows)), "runs": 2}
    top["workloadCredit"] = credit(WORKLOAD)
    before = checkpoint(len(logged), root(entries_of(logged)))
    seal = {
        "groups": 1,
        "logs": [{"checkpoint": before, "key": VERIFIER_KEY}],
        "maintainers": [VERIFIER_KEY],
        "root": b64(root([top])),
        "rules": "kistore-rules/2",
    }
    paths = {"group": place([top], 0), "run": place(rows, 1), "leader": place(rows, 0)}
    (proved_policy,) = receipt_of(logged, [], [len(logged) - 1])["entries"]
    proof = receipt_of([*logged, ("seal", seal, None)], [a], [1, 3, len(logged), 0, 6])
    return {
        "manifests": manifests,
        "statements": [canonical(each[0]) for each in said],
        "policy": canonical(policy),
        "leaves": {group_of(a): rows, "top": [top]},
        "seal": canonical(seal),
        "proof": proof
        | {"format": "kistore rank proof 2", "ranks": [paths], "policy": proved_policy},
    }


class Signer:
    """A key of a log, or with `kind` 4 of a witness. Its seed follows from its name."""

    def __init__(self, name, kind=1):
        self.name, self._seed = name, SEED if name == ORIGIN else sha256(name.encode()).digest()
        self.sign = Ed25519PrivateKey.from_private_bytes(self._seed).sign
        public = Ed25519PrivateKey.from_private_bytes(self._seed).public_key().public_bytes_raw()
        self.id = sha256(b"%b\n%c%b" % (name.encode(), kind, public)).digest()[:4]
        self.key = f"{name}+{self.id.hex()}+{b64(bytes([kind]) + public)}"
        self.private = f"PRIVATE+KEY+{name}+{self.id.hex()}+{b64(bytes([kind]) + self._seed)}"


def keys_vector():
    """A log offers a recovery key and hands over. Its successor is then recovered."""
    first, second, rescue = map(Signer, (ORIGIN, f"{ORIGIN}/2", "example.org/rescue"))
    third = Signer(f"example.org/recovered.{rescue.id.hex()}")
    witness, time, claim = Signer("example.org/witness", 4), 1767323045, run("a", 100)
    logs = {first: [as_logged(claim), ("recovery-key", {"recoveryKey": rescue.key}, None)]}

    def link(old, new, signer, **more):
        said = {"old": old.key, "new": new.key, "size": len(logs[old]), **more}
        said["root"] = b64(root(entries_of(logs[old])))
        return said | {"sig": b64(signer.sign(b"kistore link 1\n" + rfc8785.dumps(said)))}

    succession = link(first, second, second)
    logs[first].append(("succession", succession, None))
    logs[second] = [("predecessor", succession, None)]
    recovery = link(second, third, rescue, recoveryKey=rescue.key, number=1)
    logs[third] = [("recovery", recovery, None)]

    def proved(log, index):
        entries = entries_of(logs[log])
        text = f"{log.name}\n{len(entries)}\n{b64(root(entries))}\n"
        note = f"{text}\n\u2014 {log.name} {b64(log.id + log.sign(text.encode()))}\n"
        if log is not second:
            signature = witness.sign(f"cosignature/v1\ntime {time}\n{text}".encode())
            note += f"\u2014 {witness.name} {b64(witness.id + time.to_bytes(8) + signature)}\n"
        path = "".join(f"{node}\n" for node in place(entries, index)["path"])
        _, subject, about = logs[log][index]
        proof = f"c2sp.org/tlog-proof@v1\nindex {index}\n{path}\n{note}"
        return {"subject": subject, "about": about, "entry": entries[index], "proof": proof}

    # From size 2 to size 3, the consistency proof is the third leaf's hash.
    prefix = {"key": first.key, "size": 2, "root": succession["root"]}
    prefix["proof"] = [b64(root(entries_of(logs[first])[2:]))]
    shown = [(first, 0), (second, 0), (first, 2), (third, 0), (first, 1)]
    return {
        "privateKeys": [each.private for each in (first, second, rescue, third)],
        "manifest": claim,
        "links": [canonical(succession), canonical(recovery)],
        "witnesses": f"witness w {witness.key}\nquorum w\n",
        "receipt": {
            "format": "kistore receipt 2",
            "claims": [j(stored(claim))],
            "logs": [third.key, second.key, first.key],
            "prefixes": [prefix],
            "entries": [proved(*each) for each in shown],
            "files": {},
        },
    }


def artifact_vectors():
    def case(text, times):
        data, size = text.encode() * times, 8 << 20
        descriptor = {
            "chunkSize": size,
            "chunks": [blake3(data[n : n + size]).hexdigest() for n in range(0, len(data), size)],
            "digest": "sha256:" + sha256(data).hexdigest(),
            "mediaType": "text/plain",
            "size": len(data),
        }
        return {"text": text, "times": times, "descriptor": canonical(descriptor)}

    return [case("", 0), case("a log\n", 1), case("abc", 3_000_000)]


def all_vectors():
    return {
        "canonical": canonical_vectors(),
        "manifests": manifest_vectors(),
        "groups": group_vectors(),
        "ranks": rank_vectors(),
        "log": log_vector(),
        "receipt": receipt_vector(),
        "seal": seal_vector(),
        "seal-2": seal_2_vector(),
        "keys": keys_vector(),
        "artifacts": artifact_vectors(),
    }


if __name__ == "__main__":
    for name, vectors in all_vectors().items():
        path = Path(__file__).parent / "vectors" / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(vectors, indent=1) + "\n")
