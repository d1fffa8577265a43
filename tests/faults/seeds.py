"""Valid inputs for each fuzz target. They are the same on every run."""

import gzip
import itertools
import json
import os
from pathlib import Path
from unittest import mock

import yaml

import kistore
from kistore.policy.links import format_offer
from kistore.policy.sealed_policy import Dropped, SealedPolicy, format_policy
from kistore.policy.trust import End
from kistore.sync.layout import with_fence
from kistore.tlog.merkle import Frontier, TreeHead
from kistore.tlog.note import SigningKey

from ..released import samples
from ..support import build, catalog, result_files, run_page
from ..support.build import digest, lines, run
from ..support.more_result_files import MORE_FILES, as_text
from ..support.released import RELEASED

KEY = SigningKey("example.org/fuzz", bytes(32))
KEY_VECTORS = json.loads((build.ROOT / "spec/vectors/keys.json").read_bytes())
_VECTOR_KEYS = [SigningKey.parse(each).verifier for each in KEY_VECTORS["privateKeys"]]
SAMPLE = RELEASED / "format-2"
MANIFESTS = [
    *build.CONTEXT,
    run(10, (9, 11), evidence=build.LOGS),
    run(11),
    run(None, measurements=[build.measurement(2.5, "tflops")]),
    build.project(),
    build.MODEL,
    build.TRAFFIC,
    build.serving_run("served", goodput=2, ttft_ms=3),
    build.make("Task", "sort", {"name": "sort", "parameters": {"n": 3, "order": "up"}}),
    build.make("Candidate", "quick", {"name": "quick", "revision": "v1"}),
    build.make("Candidate", "tuned", {"name": "tuned", "config": {"n": "8", "on": '"gpu"'}}),
]
QUERIES = [
    'scale "two words" B200 bf16 sm_90 n=64 shape:[64] op:scale family:elementwise model:t',
    "since:7d until:2026-07-01T12:00Z status:passed trust:reported license:permissive",
    "source:true installable:false label:a=b revision:abcdef0 cuda:12 framework:torch log:x",
    "gpu:acme arch:g1 dtype:fp32 impl:fast-scale project:a layout:b language:cuda",
    "config:n=8 config:on scenario:server group:0a1b status:retracted",
    *("ttft_ms.p50<=4.5e2", "goodput", "run-10", digest(run(11))[:20]),
]
_TRUST = """{0} log,authority
{1} runner operator="acme" lab
reruns apart
ties off
unfollowed {2}
chained {4}
cap {1} {1} 0 47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=
recovery {1} {3}
"""
_ALIASES = b"""%YAML 1.2
---
apiVersion: kistore/v1
kind: !!str Task
metadata: &m {name: &n 'sort', title: "a\\u00e9"}  # comment
spec:
  name: *n
  parameters:
    ? n
    : 0x10
    text: >-
      folded
...
"""
# One object stands in for the files that a result is read together with.
_CRITERION = (
    b'{"group_id": "a", "full_id": "a/1", "value_str": "1", "iters": [1, 2], "times": [3, 4]}'
)
_ASV = (
    b'{"time_a": {"param_names": ["n"], "unit": "s"}, "commit_hash": "abc", "results": '
    b'{"time_a": {"result": [1], "params": [["1"]], "stats": [{"ci_99": [0, 2], "repeat": 9}]}}}'
)
_RICHER_RESULTS = [
    {
        "context": {"date": "2026-01-02T03:04:05+01:00", "num_cpus": 2, "library_version": "1"},
        "benchmarks": [
            {"name": f"a/1_{each}", "real_time": 300, "repetitions": 3}
            for each in ("mean", "stddev")
        ],
    },
    {"results": [{"command": "a", "median": 1, "mean": 1, "times": list(range(1, 9))}]},
]


def make_seeds(folder):
    """Also leaves the store `store` in `folder`, which the search target asks."""
    clock = itertools.count(1_780_000_000 * 10**9, 10**9)
    with (
        mock.patch.dict(os.environ, KISTORE_KEY=KEY.secret_text()),
        mock.patch("time.time_ns", clock.__next__),
        mock.patch("os.urandom", bytes),
    ):
        return _from_a_store(folder) | _from_files() | _about_keys() | _from_the_sample()


def _from_a_store(folder):
    store, rival = kistore.init(folder / "store"), kistore.init(folder / "rival")
    store.add(MANIFESTS, catalog.ROWS, run_page.PAGE.encode())
    store.artifact_add(build.SOURCE)
    issued = [
        store.attest("run-10", type="reproduced", note="yes", value=1, unit="ms"),
        store.report("run-10", reason="other", note="no"),
        store.rerun("run-10", "run-11"),
        store.supersede("run-900", "run-11"),
        retraction := store.retract("run-11", reason="wrong"),
        store.cancel(retraction.statements[0].digest),
    ]
    rank_proof = store.prove("run-10", rank=True).text
    store.publish(folder / "mirror")
    rival.add(run(1))
    try:
        rival.pull(folder / "mirror")
    except kistore.ForkError as error:
        fork = Path(error.evidence).read_bytes()
    store.export(folder / "export", format="manifests")
    receipt = store.prove("run-10", artifacts=True).text
    (log,) = (path.parent for path in folder.glob("mirror/*/checkpoint"))
    checkpoint = (log / "checkpoint").read_bytes()
    named = (each for entry in store.log() for each in (entry.subject, entry.about) if each)
    pack = next(log.glob("pack/*/*")).read_bytes()
    return {
        "seals": [rank_proof.encode(), _accusation(rank_proof)],
        "objects": list(dict.fromkeys(map(store.cat, named))),
        "receipts": [receipt.encode(), fork, *(lines(each.envelopes) for each in issued)],
        "notes": [
            *(checkpoint, with_fence(checkpoint, Frontier().head())),
            json.loads(receipt)["entries"][0]["proof"].encode(),
            *(str(KEY.verifier).encode(), KEY.secret_text().encode()),
            (folder / "mirror/kistore.json").read_bytes(),
            (store.path / "trust").read_bytes() + b"tolerance 2.5%\n",
            _TRUST.format(KEY.verifier, *_VECTOR_KEYS).encode(),
        ],
        "tiles": [b"x001/234.p/5", *(path.read_bytes() for path in sorted(log.glob("tile/*/*/*")))],
        "packs": [pack, gzip.decompress(pack)],
        "exports": [
            lines(catalog.ROWS),
            run_page.PAGE.encode(),
            (folder / "export").read_bytes(),
            json.dumps({"workloads": [build.WORKLOAD], "runs": [build.bundle(run())]}).encode(),
        ],
    }


def _accusation(rank_proof):
    entries = json.loads(rank_proof)["entries"]
    (sealed,) = (each for each in entries if each["entry"]["type"] == "seal")
    return json.dumps(
        {"format": "kistore false seal 1", "signer": str(KEY.verifier), "accused": sealed}
    ).encode()


def _about_keys():
    first, second, rescue, last = _VECTOR_KEYS
    plain = SealedPolicy(logs=(first,), maintainers=frozenset([first]))
    full = plain._replace(
        logs=(first, second, last),
        runners=frozenset([(second, "acme")]),
        dropped=Dropped(frozenset([KEY.verifier]), frozenset([KEY.verifier])),
        caps={second: {second: TreeHead(1, bytes(32))}},
        recovery_keys={first: rescue},
        chains=frozenset([(first, second, last)]),
        ended={first: End(2, False), second: End(1, True)},
    )
    witness = KEY_VECTORS["witnesses"].splitlines()[0]
    groups = (
        f"# ours\nlog {first}\n{witness} http://127.0.0.1:1\ngroup a any w\ngroup b 1 a\nquorum b\n"
    )
    return {
        "keys": [*(each.encode() for each in KEY_VECTORS["links"]), format_offer(rescue)],
        "policies": [format_policy(plain), format_policy(full)],
        "witnesses": [KEY_VECTORS["witnesses"].encode(), groups.encode(), _sample("witnesses.txt")],
        "chains": [json.dumps(KEY_VECTORS["receipt"], indent=2).encode()],
    }


def _sample(name):
    return (SAMPLE / name).read_bytes()


def _from_the_sample():
    """Return what needs witnesses, ended keys or the history of a project."""
    proofs = [_sample(f"{name}.json") for name in ("provenance", "rank-proof")]
    notes = (entry["proof"].partition("\n\n")[2] for entry in json.loads(proofs[0])["entries"])
    first, second, third = samples.COMMITS
    parents = {third: [second, first], second: [first], first: []}
    place = {"branch": "main", "committedAt": "2026-03-04T00:00:00Z", "parents": parents}
    return {
        "witnessed": proofs,
        "cosignatures": [note.encode() for note in dict.fromkeys(notes)],
        "zips": [_sample("mirror.zip")],
        "places": [json.dumps(place | {"shallow": True, "repository": "https://a.b/c"}).encode()],
    }


def _from_files():
    texts = [json.dumps(each).encode() for each in MANIFESTS]
    results = [content for content, _ in result_files.FILES.values()] + _RICHER_RESULTS
    sources = [{"path": "k.cu", "content": "kernel"}]
    trace = (result_files.DEFINITION, result_files.SOLUTION | {"sources": sources})
    return {
        "manifests": [*texts, json.dumps(MANIFESTS[:2], indent=1).encode()],
        "stored": texts,
        "yaml": [
            _ALIASES,
            yaml.safe_dump({"runs": [build.bundle(run())]}).encode(),
            *(build.ROOT / "examples/results.yaml").read_bytes().split(b"\n---\n"),
        ],
        "streams": [
            gzip.compress(texts[0], mtime=0),
            build.zstd.compress(gzip.compress(texts[0], mtime=0)),
            *(texts[0].decode().encode(name) for name in ("utf-16", "utf-32-be", "utf-8-sig")),
        ],
        "results": [json.dumps(each).encode() for each in results if isinstance(each, dict)],
        "tables": [
            *(each.encode() for each in results if isinstance(each, str)),
            b"gpu,kernel,n,t,unit,TFLOPS,correct,notes\nA,a,1,2.5,ms/op,1.5,True,x\nB,a,1,9,us,2,no,y\n",
            b'sep=;\nMy results;;\nM;torch [us];b (MB);\n2;"1.536,0";2,5;\n',
            b"kernel_name,kernel_provider,metric_unit,x_name,x_value,y_value_50,timestamp,"
            b'extra_benchmark_config_str\na,b,ms,T,8,1,2026-01-02 03:04,"{""n"": [1]}"\n',
        ],
        "tools": [as_text(content).encode() for content, _ in MORE_FILES.values()],
        "neighbours": [_CRITERION, _ASV],
        "traces": [lines([*trace, result_files.trace()])],
        "search": [query.encode() for query in QUERIES],
    }
