"""The verifier of verify.html on the specification's vectors, published ones, and releases."""

import base64
import json
import random
from pathlib import Path

import pytest

from kistore.manifests.fields import format_value

from ..support.build import ROOT, read_lines
from ..support.mutations import ODD_NUMBERS
from ..support.second_verifier import ACCEPTED, UNTRUSTED, RefusedError


def vectors(name):
    return json.loads((ROOT / f"spec/vectors/{name}.json").read_bytes())


@pytest.mark.parametrize(
    ("name", "member"),
    [("receipt", "receipt"), ("seal", "proof"), ("seal-2", "proof"), ("keys", "receipt")],
)
def test_receipts_and_proofs(expect, name, member):
    file = vectors(name)[member]
    for key in file["logs"]:
        expect(ACCEPTED, [file], key)
        expect(ACCEPTED, [file], authority=key)
    expect(UNTRUSTED, [file])


def test_the_cosigned_receipt(expect):
    found = vectors("keys")
    Path("witnesses.txt").write_text(found["witnesses"])
    expect(ACCEPTED, [found["receipt"]], *found["receipt"]["logs"], witnesses="witnesses.txt")


def test_released_samples(expect):
    folders = sorted((ROOT / "tests/released").glob("format-*"))
    assert folders
    for folder in folders:
        keys = json.loads((folder / "answers.json").read_bytes())["keys"]
        files = [(folder / name).read_bytes() for name in ("receipt.json", "rank-proof.json")]
        expect(ACCEPTED, files, *keys)
        expect(ACCEPTED, files, authority=keys[0])
        expect(UNTRUSTED, files)


def test_canonical_forms(verifier):
    for case in vectors("canonical"):
        assert verifier.call("canonicalize", case["input"]) == case["canonical"]


def test_manifests(verifier):
    def check(text):
        subject = verifier.call("parseJson", text)
        about = {"metadata": subject.pop("metadata", {"name": "a"})}
        verifier.call("checkManifest", {"subject": subject, "about": about})
        return verifier.call("digestOfJson", subject)

    for case in vectors("manifests"):
        if case["object"]:
            assert check(case["object"]) == case["digest"]
        else:
            with pytest.raises(RefusedError):
                check(case["input"])


def test_groups_and_eligibility(verifier):
    for case in vectors("groups"):
        assert verifier.call("standingOf", case["run"])["group"] == case["group"]
    for case in vectors("ranks"):
        eligible = [not verifier.call("standingOf", each)["reasons"] for each in case["runs"]]
        assert eligible == [rank is not None for rank in case["ranks"]], case["name"]


def test_checkpoints(verifier):
    log = vectors("log")
    for size, step in enumerate(log["steps"], 1):
        tree = verifier.call("openCheckpoint", step["checkpoint"], log["verifierKey"])
        assert tree["size"] == size


def test_published_canonical_forms(verifier, data):
    inputs = sorted((data / "vectors/jcs/input").iterdir())
    assert len(inputs) == 6
    for path in inputs:
        expected = (data / "vectors/jcs/output" / path.name).read_bytes().decode()
        assert verifier.call("canonicalize", path.read_bytes().decode()) == expected


def test_published_merkle_proofs(verifier, data):
    """A file has only roots and hashes of 32 bytes, and no prefix that is the whole tree."""

    def is_hash(text):
        return len(base64.b64decode(text or "")) == 32

    def holds(case):
        proof = case["proof"] or []
        if "leafIdx" in case:
            size, index = case["treeSize"], case["leafIdx"]
            if index >= size or not all(map(is_hash, [case["leafHash"], *proof])):
                return False
            found = verifier.call("rootOfPath", case["leafHash"], index, size - 1, proof)
            return found == case["root"]
        old, new = ({"size": case[f"size{n}"], "root": case[f"root{n}"]} for n in "12")
        are_hashes = all(map(is_hash, [old["root"], *proof]))
        return are_hashes and verifier.call("isPrefix", old, proof, new)

    folder = data / "vectors/merkle"
    cases = read_lines(folder / "inclusion.jsonl")
    cases += (c for c in read_lines(folder / "consistency.jsonl") if 0 < c["size1"] != c["size2"])
    assert len(cases) > 170
    assert [case["file"] for case in cases if holds(case) == case["wantErr"]] == []


def test_values_are_worded_as_kistore_words_them(verifier):
    rng = random.Random(0)
    values = [round(rng.uniform(-1, 10), rng.randrange(8)) for _ in range(600)]
    values = ODD_NUMBERS + [each * 10.0 ** rng.randint(-8, 19) for each in values]
    # Canonical JSON has no negative zero.
    for value in (each or 0 for each in values):
        for unit in (
            rng.choice(["ns", "us", "ms", "s"]),
            rng.choice(["gib_s", "tops", "a_b", "gb_s_lower"]),
        ):
            assert verifier.call("formatValue", value, unit) == format_value(value, unit), value
