"""The verifier of verify.html, written from the specification, must give kistore's verdicts."""

import base64
import json
from functools import partial

import msgspec
import pytest
import rfc8785

import kistore

from ..support import build
from ..support.build import (
    CONTEXT,
    digest,
    file_digest,
    j,
    run,
    with_one_value_changed,
)
from ..support.forger import FORMATS, Forger, b64, entries_of, logged, rate
from ..support.sealing import opened
from ..support.second_verifier import ACCEPTED, BROKEN, SHORT, UNTRUSTED

LOG = b"it ran\n"
CLAIM = run(200, (190, 210), evidence={"logs": {"uri": "run.log", "digest": file_digest(LOG)}})


@pytest.fixture
def board(store):
    rates = [rate(value) for value in (0.1, 1e21, 2.5e-7, -3, 2.0**60)]
    times = [rate(value, "ms") for value in (1.5, 0.25)]
    runs = [run(100), CLAIM, run(205, (195, 215)), run(210), run(300), run(5, status="timeout")]
    store.add(*CONTEXT, *runs, *rates, *times, build.serving_run("served", goodput=2, ttft_ms=0.5))
    store.artifact_add(LOG, build.SOURCE)
    store.retract("run-300", reason="hack")
    store.rerun("run-200", "run-210")
    store.cancel(store.retract("run-210", reason='"µ" \N{ROCKET}\t').statements[0].digest)
    store.seal()
    store.audit("latest")
    return store


def proved(store, name, rules, **more):
    """A rank proof under those rules, or a receipt if there are none."""
    if rules:
        more["seal"] = store.seal(rules=rules).seal.digest
    file = opened(store.prove(name, **more))
    assert file["format"] == FORMATS[rules]
    return file


def test_whatever_a_store_proves(board, expect):
    class Model(msgspec.Struct):
        uses: dict[str, list[str]]

    kistore.register(Model, "example.org/v1")
    base = board.put(Model({"\N{ROCKET}": [digest(CLAIM)], "ﬁ": [file_digest(LOG)]}), name="base")
    model = board.put(Model({"base": [base, j("absent")]}), name="model")
    again = build.serving_run("served", goodput=3, ttft_ms=0.5)
    board.add(again | {"metadata": {"name": "again"}}, build.MODEL, build.TRAFFIC)
    board.rerun("served", "again")
    board.rerun("run-100", "ms-1.5")
    board.attest("run-205", type="reproduced", note="a", link="https://a.test", value=2, unit="ns")
    board.report("run-205", reason="other", note="odd")
    board.supersede("run-210", "run-205")
    recorded = board.record("sort", "quick", value=0.5, unit="ms")

    runs = list(board.runs())
    ranked = [each.digest for each in runs if each.kind == "BenchmarkRun" and not each.reasons]
    assert recorded.digest in ranked
    receipts = [board.prove(each.digest) for each in runs]
    receipts += [board.prove(model, artifacts=True), board.prove(base, *ranked, artifacts=True)]
    proofs = [board.prove(each, rank=True) for each in ranked]
    proofs += [board.prove(*ranked, rank=True, artifacts=True)]
    proofs += [board.prove("run-210", seal=board.seals()[0].digest)]
    proofs += [board.prove(*ranked, seal=board.seal(rules=1).seal.digest)]
    files = list(map(bytes, receipts + proofs))
    expect(ACCEPTED, files, board.key())
    expect(UNTRUSTED, files[-3:], kistore.init("namesake", origin=board.key().origin).key())


@pytest.mark.parametrize("rules", FORMATS)
def test_no_value_can_change(board, expect, rules):
    file = proved(board, "run-200", rules, artifacts=True)
    expect(ACCEPTED, [file], board.key())
    if rules:  # The other entries are a receipt's.
        audits = [
            each for each in file["entries"] if "audit" in each["subject"].get("predicateType", "")
        ]
        file["entries"] = [file["entries"][0], *entries_of(file, "seal"), *audits]
        file["files"] = {}
        expect(ACCEPTED, [file], board.key())
    expect(BROKEN, with_one_value_changed(file), board.key())


def test_several_logs_and_demands(board, expect):
    board.publish("mirror")
    hub, ada = kistore.clone("mirror", "hub", keys=board.key()), kistore.keygen("ada")
    hub.add(run(50))
    hub.attest("run-100", type="reproduced", note="too")
    hub.seal()
    (said,) = kistore.Author(ada, store=hub, log=True).audit("latest").statements
    proof = [bytes(hub.prove("run-100", "run-50", rank=True))]
    receipt = [bytes(hub.prove("run-100", "run-50"))]
    first, second = board.key(), hub.key()
    held, own, sealed = board.checkpoint().size, hub.checkpoint().size, hub.seal().seal.index

    expect(UNTRUSTED, proof + receipt, first)
    expect(UNTRUSTED, receipt, second)
    expect(ACCEPTED, proof, second, min_size=sealed, audited_by=[ada])
    expect(SHORT, proof, second, min_size=sealed + 1)
    expect(ACCEPTED, proof + receipt, first, second, min_size={first.origin: held})
    expect(SHORT, proof + receipt, first, second, min_size={first.origin: held + 1})
    expect(SHORT, proof + receipt, first, second, min_size={"absent": 1})
    expect(ACCEPTED, receipt, first, second, min_size=own)
    expect(SHORT, receipt, first, second, min_size=own + 1)
    expect(SHORT, [bytes(hub.prove("run-50"))], second, min_size={first.origin: 1})
    expect(SHORT, proof, second, audited_by=[ada, first])
    expect(SHORT, receipt, first, second, audited_by=[ada])

    # The hub is the seal's maintainer, but not the verifier's.
    hub.cancel(said.digest)
    expect(ACCEPTED, [bytes(hub.prove("run-100", rank=True))], second, audited_by=[ada])
    hub.add(bytes(kistore.Author(ada).cancel(said.digest)))
    expect(SHORT, [bytes(hub.prove("run-100", rank=True))], second, audited_by=[ada])

    # Anyone can use any name, so a given key rules out its namesakes.
    namesake = kistore.init("namesake", origin=first.origin).key()
    both_formats = [*proof, bytes(hub.prove("run-100", seal=hub.seal(rules=1).seal.digest))]
    for verdict, name, keys in (
        (ACCEPTED, first.origin, []),
        (SHORT, first.origin, [namesake]),
        (ACCEPTED, first.origin, [namesake, first]),
        (ACCEPTED, first.key, []),
        (ACCEPTED, first.key, [namesake]),
        (SHORT, namesake.key, []),
    ):
        expect(verdict, both_formats, second, *keys, min_size={name: held})
    expect(ACCEPTED, receipt, first, second, min_size={first.key: held})
    expect(SHORT, receipt, first, second, namesake, min_size={namesake.key: 1})


@pytest.mark.parametrize("rules", FORMATS)
def test_changes_of_structure(board, both, expect, rules):
    older, rank = proved(board, "run-200", rules), bool(rules)
    board.add(build.project())
    file, other = (proved(board, n, rules, artifacts=True) for n in ("run-200", "ms-1.5"))
    entries, key, text = file["entries"], board.key(), json.dumps(file)
    claim, *rest = entries

    dropped = {n: file | {"entries": entries[:n] + entries[n + 1 :]} for n in range(len(entries))}
    assert set(both(dropped, [key]).values()) == {ACCEPTED, BROKEN}
    expect(BROKEN, [file | {"entries": [*entries, each]} for each in entries], key)
    expect(BROKEN, [{k: v for k, v in file.items() if k != name} for name in file], key)
    expect(BROKEN, [file | {name: None} for name in file], key)
    changes = {
        "a foreign run": {"entries": [*entries, other["entries"][0]]},
        "a foreign statement": {
            "entries": entries + entries_of(opened(board.prove("run-300")), "statement")
        },
        "a foreign file": {"files": {j("x"): base64.b64encode(b'"x"').decode()}},
        "two checkpoints": {"entries": [older["entries"][0], *rest]},
        "another's path": {"entries": [claim | {"proof": rest[0]["proof"]}, *rest]},
        "another's label": {"entries": [claim | {"about": other["entries"][0]["about"]}, *rest]},
        "a member more in an entry": {"entries": [claim | {"note": ""}, *rest]},
        "a member more": {"note": ""},
        "no claim": {"claims": []},
        "a claim twice": {"claims": file["claims"] * 2},
        "another claim": {"claims": other["claims"]},
        "a claim that is no run": {"claims": [*file["claims"], digest(build.WORKLOAD)]},
        "a key twice": {"logs": file["logs"] * 2},
        "an unused key": {"logs": [*file["logs"], kistore.keygen("eve").key]},
        "a namesake's key": {"logs": [kistore.init("namesake", origin=key.origin).key().key]},
    }
    changes |= {name: {"format": name} for name in FORMATS.values() if name != file["format"]}
    if rules == 2:
        policy, (seal,) = file["policy"], entries_of(file, "seal")
        changes |= {
            "the policy among the entries": {"entries": [*entries, policy]},
            "the seal as policy": {"policy": seal},
            "a member more in the policy's entry": {"policy": policy | {"note": ""}},
        }
    else:
        changes["a policy"] = {"policy": None}
    if rank:
        (paths,) = file["ranks"]
        mine, leader = paths["run"], paths["leader"]
        for name, ranks in {
            "no rank": [],
            "a rank twice": [paths, paths],
            "another's rank": other["ranks"],
            "another's group": [paths | {"group": other["ranks"][0]["group"]}],
            "the leader's row": [paths | {"run": leader}],
            "its own leader": [paths | {"leader": mine}],
            "the leader's path": [paths | {"run": mine | {"path": leader["path"]}}],
            "a longer path": [paths | {"run": mine | {"path": mine["path"] * 2}}],
            "a member more in a row": [paths | {"run": mine | {"note": ""}}],
            "true for 1": [paths | {"leader": leader | {"rank": True}}],
        }.items():
            changes[name] = {"ranks": ranks}
    expect(BROKEN, {name: file | change for name, change in changes.items()}, key)

    def respelled(*pairs):
        assert all(old in text for old, _ in pairs)
        return {new: text.replace(old, new).encode() for old, new in pairs}

    harmless = respelled(
        ('"mean": 200', '"mean": 2.0e2'),
        ('"mean": 200', '"mean": 200.00000000000000000001'),
        ('"claims"', '"\\u0063laims"'),
        *[('"index": 0', '"index": -0.0'), ('"rank": 1', '"rank": 1.0')] * rank,
    )
    harmless["reversed"] = dict(reversed((file | {"entries": entries[::-1]}).items()))
    expect(ACCEPTED, harmless, key)
    harmful = respelled(
        ('"mean": 200', '"mean": 1, "mean": 200'),
        ('"mean": 200', '"mean": 200, "mean": 200'),
        ('"files"', '"files": {}, "\\u0066iles"'),
        ('"mean": 200', '"mean": 1e999'),
        ("\\ude80", ""),
        ("@v1\\nindex ", "@v1\\nindex 0"),
        ("@v1\\n", "@v1\\nextra AAAA\\n"),
        ("aXQgcmFuCg==", "aXQgcmFuCh=="),
    )
    expect(BROKEN, harmful | {"cut": text[:-1].encode(), "twice": text.encode() * 2}, key)


def nested(levels):
    return [nested(levels - 1)] if levels else 0


def test_what_is_signed_must_still_be_valid(both, expect):
    eve, claim, subject = Forger(), logged(run(7)), digest(run(7))
    retraction = eve.says("retraction", subject)
    cancellation = eve.says("cancellation", j(retraction[1]))
    seen = {"type": "reproduced", "note": ""}

    def users(spec, kind="Model", version="example.org/v1"):
        return [logged(build.make(kind, "model", spec) | {"apiVersion": version})]

    def saying(kind, *spell, **predicate):
        return [claim, eve.says(kind, subject, *spell, **predicate)]

    def built(**fields):
        kernel = build.implementation(**fields)
        return [logged(run(7, implementationDigest=digest(kernel))), logged(kernel)]

    support = build.IMPLEMENTATION["spec"]["support"]
    large = users({"text": "x" * (2**20 - 65)})
    assert len(rfc8785.dumps(large[0][1])) == 2**20
    valid = {
        "a cancellation": [claim, retraction, cancellation],
        "an empty note": saying("attestation", **seen),
        "unknown members": saying("retraction", mood=[None]),
        "an unknown fact": [logged(run(7), mood=1, id=None)],
        "another spelling": saying("retraction", lambda said: json.dumps(said).encode()),
        "a long fraction": saying("retraction", at="2026-01-01T00:00:00.0123456789Z"),
        "an implementation": built(),
        "61 levels": users({"deep": nested(59), "nothing": None}),
        "a label of 61 levels": [logged(run(7), deep=nested(60))],
        "the largest object": large,
        "DEL in a name": [claim, Forger("a\x7fb").says("retraction", subject)],
    }
    invalid = {
        "a duration as text": [logged(run("7 ns", name="text"))],
        "a day that never was": [logged(run(7, observedAt="2026-02-29T00:00Z"))],
        "an unknown field": [logged(run(7, mood=1))],
        "an unknown status": [logged(run(7, status="fine"))],
        "a bad name": [logged(run(7, name="No Name"))],
        "a bad fact": [logged(run(7), tags="one")],
        "no label": [(*claim[:2], None)],
        "an unsorted set": built(support=support | {"dtypes": ["fp8", "fp32"]}),
        "no https": built(projectRevision={"repository": "http://a.test"}),
        "the wrong kind": [logged(run(7, protocolDigest=digest(CLAIM))), logged(CLAIM)],
        "62 levels": users({"deep": nested(60)}),
        "a label of 62 levels": [logged(run(7), deep=nested(61))],
        "too large an object": users({"text": large[0][1]["spec"]["text"] + "x"}),
        "a built-in name": users({}, kind="Task"),
        "a reserved version": users({}, version="kistore/v2"),
        "a descriptor": [claim, ("artifact", {}, None)],
        "an unknown type": saying("praise"),
        "a cancellation of a run": saying("cancellation"),
        "an audit of a run": saying("audit"),
        "a redaction of a run": saying("redaction"),
        "a cancellation cancelled": [
            *valid["a cancellation"],
            eve.says("cancellation", j(cancellation[1])),
        ],
        "a needless spelling": saying("retraction", lambda said: rfc8785.dumps(said)),
        "another's signature": [claim, (*retraction[:2], cancellation[2])],
        "its own rerun": saying("rerun", run=subject),
        "a rerun in another group": [*saying("rerun", run=digest(rate(1))), logged(rate(1))],
        "a value without a unit": saying("attestation", **seen, value=1),
        "a bad unit": saying("attestation", **seen, value=1, unit="GB/s"),
        "a long reason": saying("retraction", reason="\N{ROCKET}" * 1001),
        "a null reason": saying("retraction", reason=None),
        "an hour that never was": saying("retraction", at="2026-01-01T25:00Z"),
        "a statement on no day": saying("retraction", at="2026-02-30T00:00Z"),
        "a long author": [claim, Forger("a" * 447).says("retraction", subject)],
        "a space in a name": [claim, Forger("a\xa0b").says("retraction", subject)],
    }
    files = {name: eve.receipt(*items) for name, items in (valid | invalid).items()}
    assert both(files, [eve.key]) == dict.fromkeys(valid, ACCEPTED) | dict.fromkeys(invalid, BROKEN)
    expect(ACCEPTED, [eve.receipt(claim, more="extension\n")], eve.key)
    expect(BROKEN, [eve.receipt(claim, more="\nextension\n")], eve.key)


@pytest.mark.parametrize("version", [1, 2])
def test_a_seal_must_fit_its_place_and_its_claim(expect, version):
    eve, bob, claim, rows = Forger(), Forger("bob"), rate(2), [(1, 3), (2, 2)]
    failed = run(None, status="timeout", measurements=[])
    failed["spec"]["measurements"] = claim["spec"]["measurements"]
    keys = [bob.key, eve.key]

    def prove(*args, logs=None, **changes):
        """The policy agrees with the seal, so that only the seal is at fault."""
        policy = {"maintainers": changes.get("maintainers", [])}
        if logs:
            policy["logs"] = list({each["key"]: 0 for each in logs(eve.input())})
        return eve.rank_proof(
            *args, version=version, edits={"policy": policy}, inputs=logs, **changes
        )

    fitting = [
        prove(claim, rows),
        prove(claim, [(1, 2)], at=0),
        prove(claim, rows, logs=lambda own: [bob.input(), own], maintainers=keys),
    ]
    expect(ACCEPTED, fitting, eve.key)
    unfit = {
        "another value": prove(claim, [(1, 3), (2, 2.5)]),
        "a worse leader": prove(claim, [(1, 1), (2, 2)]),
        "a slower leader": prove(rate(2, "ms"), rows),
        "a leader of rank 2": prove(claim, [(2, 3), (2, 2)]),
        "rank 0": prove(claim, [(1, 3), (0, 2)]),
        "a rank beyond its index": prove(claim, [(1, 3), (3, 2)]),
        "another group": prove(claim, rows, group=j("group")),
        "a failed run": prove(failed, rows),
        "no direction": prove(rate(2, "points"), rows),
        "no time at all": prove(rate(0, "ms"), [(1, 0)], at=0),
        "unknown rules": prove(claim, rows, rules="kistore-rules/3"),
        "the other rules": prove(claim, rows, rules=f"kistore-rules/{3 - version}"),
        "a stale size": prove(claim, rows, logs=lambda _: [eve.input()]),
        "not its own log": prove(claim, rows, logs=lambda _: [bob.input(logged(claim))]),
        "unsorted inputs": prove(claim, rows, logs=lambda own: [own, bob.input()]),
        "an input twice": prove(claim, rows, logs=lambda own: [own, own]),
        "an unsigned input": prove(claim, rows, logs=lambda own: [own | {"key": bob.key}, own]),
        "unsorted maintainers": prove(claim, rows, maintainers=[eve.key, bob.key]),
        "a maintainer twice": prove(claim, rows, maintainers=[eve.key] * 2),
        "a member more": prove(claim, rows, note=""),
    }
    stranger, proof = bob.receipt(logged(claim)), fitting[0]
    entries = stranger["entries"] + entries_of(proof, "seal")
    unfit["a claim from no input"] = proof | {"logs": [bob.key, eve.key], "entries": entries}
    expect(BROKEN, unfit, eve.key)


def test_a_policy_and_leaves_must_be_well_formed(both, expect):
    eve, bob, claim = Forger(), Forger("bob"), rate(2)
    prove, keys = partial(eve.rank_proof, claim, [(1, 3), (2, 2)]), [bob.key, eve.key]
    credit, foreign = (
        {"label": j(logged(claim)[2]), "log": eve.key},
        {"label": j(0), "log": bob.key},
    )
    runners = [{"key": key, "operator": ""} for key in keys]
    nothing = {"logs": [], "maintainers": []}
    bad_keys = [keys[::-1], [bob.key] * 2, ["bob"], None]
    bad_credits = [
        {},
        "bob",
        credit | {"note": ""},
        credit | {"label": "x"},
        credit | {"log": "bob"},
    ]
    levels = ["reproducible", "verified", "replicated"]
    # For each member, values that fit and values that do not. None may be left out.
    values = {
        "policy.logs": ([], [[], keys, [bob.key], [eve.key] * 2, None]),
        "policy.maintainers": ([], [[eve.key], None]),
        "policy.runners": (
            [runners, *([runners[0] | {"operator": text}] for text in ('"\n', " a ", "x" * 3000))],
            [runners[::-1], [runners[0], runners[0] | {"operator": "a"}], [{"key": bob.key}]]
            + [[runners[0] | each] for each in ({"operator": None}, {"key": "bob"}, {"note": ""})],
        ),
        "policy.tolerance": (
            ["0%", "10%", "0.000001%", "99.999999%"],
            [
                5,
                "5",
                "100%",
                "05%",
                "5.0%",
                "5.%",
                ".5%",
                "-1%",
                "0.0000001%",
                "1e-06%",
                "5%\n",
                "\u0665%",
            ],
        ),
        "policy.rerunsApart": ([True], [1, None]),
        "policy.tiesOff": ([True], [0, "true"]),
        "policy.dropped": (
            [dict.fromkeys(nothing, keys)],
            [{"logs": []}, nothing | {"note": []}]
            + [nothing | {name: each} for name in nothing for each in bad_keys],
        ),
        "run.evidence": (levels, ["proven", "", None, 1]),
        "run.credit": (
            [],
            [None, credit | {"label": j(0)}, credit | {"log": bob.key}, *bad_credits],
        ),
        "run.implementationCredit": ([credit, foreign], bad_credits),
        "leader.evidence": (levels, ["proven", None]),
        "leader.credit": ([foreign], [None, *bad_credits]),
        "leader.implementationCredit": ([foreign], bad_credits),
        "top.reruns": ([2**53 - 1], [-1, 0.5, 2.0**53, True, None]),
        "top.workloadCredit": ([credit, foreign], bad_credits),
    }
    files, verdicts = {}, {}
    for name, (good, bad) in values.items():
        part, member = name.split(".")
        for verdict, cases in ((ACCEPTED, good), (BROKEN, [*bad, ...])):
            for value in cases:
                case = f"{name} = {value!r}"
                files[case], verdicts[case] = prove(edits={part: {member: value}}), verdict
    assert both(files, [eve.key]) == verdicts
    expect(
        BROKEN, [prove(edits={part: {"note": ""}}) for part in ("policy", "run", "top")], eve.key
    )


def test_a_policy_and_a_credit_must_be_in_their_place(expect):
    eve, bob, claim, rows = Forger(), Forger("bob"), rate(2), [(1, 3), (2, 2)]
    prove, other = partial(eve.rank_proof, claim, rows), ("note", {}, None)
    theirs = bob.receipt(logged(claim))["entries"]

    def with_bob(*held, credited=bob, entries=theirs):
        credit = {"label": j(logged(claim)[2]), "log": credited.key}
        edits = {"policy": {"logs": [eve.key, bob.key]}, "run": {"credit": credit}}
        file = prove(edits=edits, inputs=lambda own: [bob.input(*held), own])
        return file | {
            "logs": [eve.key, *[bob.key] * len(entries)],
            "entries": file["entries"] + entries,
        }

    late = prove(version=1, lay=lambda run, policy: ([policy], [run]))
    expect(ACCEPTED, [with_bob(logged(claim)), with_bob(credited=eve), late], eve.key)
    file = prove()
    policy, (seal,) = file["policy"], entries_of(file, "seal")
    later = eve.receipt(
        logged(claim), ("policy", policy["subject"], None), ("seal", seal["subject"], None)
    )
    cosigned = policy["proof"] + f"— bob {b64(bytes(68))}\n"
    unfit = {
        "no entry of the credited log": with_bob(logged(claim), entries=[]),
        "an earlier policy": prove(lay=lambda run, policy: ([run, policy, other], [])),
        "another type": prove(lay=lambda run, policy: ([run, ("note", *policy[1:])], [])),
        "a policy about something": prove(
            lay=lambda run, policy: ([run, (*policy[:2], {"a": 1})], [])
        ),
        "the seal's checkpoint": file | {"policy": later["entries"][1]},
        "a signature more": file | {"policy": policy | {"proof": cosigned}},
        "another's policy": file | {"policy": prove(edits={"policy": {"tiesOff": True}})["policy"]},
        "a policy that lacks an input": prove(inputs=lambda own: [bob.input(), own]),
        "a policy that lacks a maintainer": prove(maintainers=[eve.key]),
        "new leaves under rules 1": prove(version=1, edits={"top": {"reruns": 0}}),
    }
    expect(BROKEN, unfit, eve.key)


def test_a_credited_entry_must_lie_within_its_input(expect):
    eve = Forger()
    late = eve.rank_proof(rate(2), [(1, 3), (2, 2)], lay=lambda run, policy: ([policy], [run]))
    expect(BROKEN, [late], eve.key)


def test_a_stated_direction_ranks_only_under_rules_2(expect):
    eve = Forger()
    for unit, best, worse in (("accuracy_higher", 3, 1), ("loss_lower", -1, 3)):
        prove = partial(eve.rank_proof, rate(2, unit))
        expect(ACCEPTED, [prove([(1, best), (2, 2)])], eve.key)
        expect(
            BROKEN, [prove([(1, worse), (2, 2)]), prove([(1, best), (2, 2)], version=1)], eve.key
        )


def test_a_config_and_provenance_need_format_2(store, expect):
    class Dataset(msgspec.Struct):
        rows: int

    kistore.register(Dataset, "example.org/v1")
    data = store.put(Dataset(3), name="data")
    by_config = store.record("sort", "a", value=1, unit="ms", config={"data": data}).digest
    by_task = store.record("sort", "b", value=1, unit="ms", parameters={"data": data}).digest
    files = [opened(store.prove(by_config))]
    store.retract(data, reason="no consent")
    files += [opened(store.prove(each)) for each in (by_config, by_task, data)]
    expect(ACCEPTED, [*files, bytes(store.prove(by_config, by_task, rank=True))], store.key())
    expect(BROKEN, [file | {"format": "kistore receipt 1"} for file in files], store.key())


def test_the_real_catalog(catalog, expect):
    runs = list(catalog.runs())[::150]
    ranked = [each.digest for each in runs if each.kind == "BenchmarkRun" and not each.reasons]
    files = [catalog.prove("submission-19107", rank=True), catalog.prove(*ranked, rank=True)]
    files += [catalog.prove(*(each.digest for each in runs))]
    assert len(ranked) > 30
    expect(ACCEPTED, map(bytes, files), catalog.key())
