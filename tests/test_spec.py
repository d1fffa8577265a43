"""The files under spec/ are current, and kistore agrees with the vectors."""

import json
import re

import jsonschema
import pytest

import kistore
from kistore.ingest import sign
from kistore.storage import writer
from kistore.tlog.note import SigningKey
from spec.make_schemas import all_schemas
from spec.make_vectors import all_vectors

from .support import build

SPEC = build.ROOT / "spec"


def vectors(name):
    return json.loads((SPEC / f"vectors/{name}.json").read_text())


def test_generated_files_are_current():
    schemas = {
        path.name.split(".")[0]: json.loads(path.read_text()) for path in SPEC.glob("schemas/*")
    }
    assert schemas == all_schemas(), "run `make spec`"
    for name, content in all_vectors().items():
        assert vectors(name) == json.loads(json.dumps(content)), "run `make spec`"


def test_the_schema_takes_durations_as_text_and_refuses_bad_forms():
    schema = jsonschema.Draft202012Validator(all_schemas()["BenchmarkRun"])
    assert schema.is_valid(build.run("8 us", ("7 us", 9000), name="a"))
    assert not schema.is_valid(build.run("8 weeks", name="a"))
    assert not schema.is_valid(build.run(sourceNative={"source": "a", "metrics": {"Bad": 1}}))


def test_canonical_json():
    for case in vectors("canonical"):
        assert kistore.canonicalize(json.loads(case["input"])).decode() == case["canonical"]


@pytest.mark.parametrize("case", vectors("manifests"), ids=lambda case: case["name"])
def test_manifests(store, case):
    result = store.add(case["input"].encode(), skip_invalid=True)
    assert result.skipped == (case["digest"] is None)
    assert result.skipped or store.cat(case["digest"]).decode() == case["object"]


@pytest.mark.parametrize("case", vectors("groups"))
def test_groups(store, case):
    for manifest in (case["run"], *case["held"]):
        assert [row.comparison_key for row in store.runs()] in ([], [None])
        store.add(manifest)
    (row,) = store.rank(case["comparisonKey"])
    assert (row.group, row.comparison_key) == (case["group"], case["comparisonKey"])


@pytest.mark.parametrize("case", vectors("ranks"), ids=lambda case: case["name"])
def test_ranks(store, case):
    store.add(case["runs"])
    assert [store.show(build.digest(run)).rank for run in case["runs"]] == case["ranks"]


@pytest.fixture
def vector_store(monkeypatch):
    """A store with the vectors' key and clock."""
    log = vectors("log")
    monkeypatch.setenv("KISTORE_KEY", log["privateKey"])
    for module in (writer, sign):
        monkeypatch.setattr(module, "now", lambda *_: log["at"])
    return kistore.init("store")


def test_a_statement_and_a_receipt_value_for_value(vector_store):
    case = vectors("receipt")
    vector_store.add(case["manifests"])
    issued = vector_store.retract("a", reason="a hack")
    assert issued.envelopes == (case["envelope"],)
    assert vector_store.cat(issued.statements[0].digest).decode() == case["statement"]
    assert json.loads(vector_store.prove("a").text) == case["receipt"]


def test_a_seal_and_a_rank_proof_value_for_value(vector_store):
    case = vectors("seal")
    vector_store.add(case["manifests"])
    vector_store.retract("d", reason="a hack")
    assert vector_store.cat(vector_store.seal(rules=1).seal.digest).decode() == case["seal"]
    assert json.loads(vector_store.prove("a", rank=True).text) == case["proof"]


def test_a_policy_a_seal_and_a_rank_proof_of_rules_2_value_for_value(vector_store):
    case, store = vectors("seal-2"), vector_store
    store.add(case["manifests"])
    store.retract("d", reason="a hack")
    store.rerun("a", "c")
    store.trust_add(store.key(), "runner", operator="Lab")
    store.trust_tolerance(2.5)
    store.trust_set(reruns_apart=True, ties_off=True)
    store.seal()
    logged = [store.cat(each.subject).decode() for each in store.log(start=-4)]
    assert logged == [*case["statements"], case["policy"], case["seal"]]
    assert json.loads(store.prove("a", rank=True).text) == case["proof"]


def test_descriptors(store):
    for case in vectors("artifacts"):
        store.artifact_add(case["text"].encode() * case["times"])
        (entry,) = store.log(start=-1)
        assert store.cat(entry.subject).decode() == case["descriptor"]


def test_the_log_byte_for_byte(vector_store):
    log, store = vectors("log"), vector_store
    assert store.key().key == log["verifierKey"]
    for step in log["steps"]:
        store.add(step["manifest"])
        entry = json.loads(step["entry"])
        assert store.cat(entry["subject"]).decode() == step["object"]
        assert store.cat(entry["about"]).decode() == step["label"]
        assert store.checkpoint().note == step["checkpoint"]


def test_a_chain_of_keys_value_for_value(vector_store, tmp_path):
    case, store = vectors("keys"), vector_store
    first, *others = map(SigningKey.parse, case["privateKeys"])
    for key in others:
        store._keyring.save(key)
    store.add(case["manifest"])
    store.trust_recovery(str(others[1].verifier))
    store.rotate()
    store.rotate(recover=others[1].verifier.name, origin="example.org/recovered")
    links = [next(store.log(origin=key.verifier.name)).subject for key in others[::2]]
    assert [store.cat(each).decode() for each in links] == case["links"]
    text = json.dumps(case["receipt"])
    uncosigned = re.sub(r"\\u2014 example.org/witness [^\\]+\\n", "", text)
    assert json.loads(store.prove("a").text) == json.loads(uncosigned)
    (policy := tmp_path / "policy").write_text(case["witnesses"])
    for key in (first, others[2]):
        verdict = kistore.verify(text.encode(), keys=str(key.verifier), witnesses=policy)
        assert verdict.witnessed.at == "2026-01-02T03:04:05Z"
