"""On 5,100 seeded files, valid and mutated, both verifiers give the same verdict."""

import json
import random
from collections import Counter

import pytest

from ..support import build, random_files
from ..support.mutations import changed_text, changed_value, spliced
from ..support.second_verifier import ACCEPTED, BROKEN, SHORT, UNTRUSTED, outcome

MAKERS = [random_files.receipt, random_files.rank_proof, random_files.receipt_of_a_chain]
EXAMPLES = [
    *build.CONTEXT,
    *(build.MODEL, build.TRAFFIC, build.project(), build.serving_run("s", ttft_ms=2)),
    build.run(200, (190, 210), evidence=build.LOGS),
    build.run(None, measurements=[build.measurement(2.5, "gb_s")]),
    build.implementation(projectRevision={"repository": "https://a.test", "commit": "a" * 40}),
    *(
        build.make(kind, "example", spec) | {"apiVersion": "kistore/v1"}
        for kind, spec in {
            "Task": {"name": "sort", "parameters": {"rows": 64, "stable": True}},
            "Candidate": {"name": "quick", "sources": {"a.py": build.j("a")}},
            "SourceTree": {"sources": {"a.py": build.j("a")}, "options": {"a": "b"}},
        }.items()
    ),
]


@pytest.fixture
def agree(verifier):
    """Has both judge `count` files from `make`. Each outcome must be one in twenty at least."""

    def judge(make, count, *outcomes):
        seen, differences = Counter(), []
        for seed in range(count):
            file, options = make(random.Random(seed))
            verdict, found = verifier.compare(file, **options)
            seen[outcome(verdict)] += 1
            differences += [f"seed {seed}: {line}" for line in found]
        assert not differences, "\n".join(differences[:20])
        assert all(seen[each] >= count / 20 for each in outcomes), seen

    return judge


@pytest.fixture(scope="module")
def originals():
    """Files to mutate: random ones, those of the specification, and the released samples."""
    vectors = {"receipt": "receipt", "seal": "proof", "seal-2": "proof", "keys": "receipt"}
    files = [
        json.loads((build.ROOT / f"spec/vectors/{name}.json").read_bytes())[member]
        for name, member in vectors.items()
    ]
    for name in ("receipt", "rank-proof"):
        files.append(json.loads((build.ROOT / f"tests/released/format-1/{name}.json").read_bytes()))
    made = [make(random.Random(seed)) for make in MAKERS for seed in range(10)]
    return made + [(each, {"keys": each["logs"]}) for each in files * 2]


@pytest.mark.parametrize("make", MAKERS)
def test_random_histories(agree, make):
    agree(make, 300, ACCEPTED, SHORT, UNTRUSTED)


def test_provenance(agree):
    agree(random_files.receipt_with_provenance, 400, ACCEPTED, UNTRUSTED, BROKEN)


def test_objects_that_were_changed_and_then_signed(agree):
    agree(
        lambda rng: random_files.receipt_of_changed_objects(rng, EXAMPLES), 2100, ACCEPTED, BROKEN
    )


def test_changed_values(agree, originals):
    def make(rng):
        file, options = rng.choice(originals)
        return changed_value(rng, file), options

    agree(make, 500, BROKEN)


def test_changed_text(agree, originals):
    def make(rng):
        file, options = rng.choice(originals)
        return changed_text(rng, file), options

    agree(make, 700, ACCEPTED, BROKEN)


def test_spliced_entries(agree, originals):
    def make(rng):
        (file, options), (other, _) = rng.sample(originals, 2)
        return spliced(rng, file, other), options

    agree(make, 500, ACCEPTED, BROKEN)
