"""Validation and digests, by the fast path and the slow one."""

import copy
import json
import random
import re

import jsonschema
import pytest
import rfc8785
from msgspec import inspect as types

import kistore
from kistore import InputError
from kistore.manifests.fields import Metadata
from kistore.manifests.kinds import KINDS
from kistore.manifests.labels import format_label
from kistore.manifests.manifest import accept_object, manifest_from_value, parse_quickly

from ..support import build
from ..support.marks import slow_except


def digest_or_none(manifest):
    try:
        return kistore.digest(manifest)
    except InputError:
        return None


def test_every_case_of_kernelindex(data):
    cases = build.read_lines(data / "kernelindex/manifest-cases.jsonl")
    assert len(cases) == 2373
    assert [case["name"] for case in cases if digest_or_none(case["text"]) != case["digest"]] == []


def test_examples_of_kernelindex(data):
    rows = list(kistore.digest_files(data / "kernelindex/examples"))
    assert {row.kind for row in rows if row.digest} == set(KINDS) - {
        "Task",
        "Candidate",
        "SourceTree",
    }
    assert ["/invalid/" in row.file for row in rows if row.problem] == [True] * 4


NUMBERS = [1, 1.0, 0.5, 1e-5, 9e-6, 1e-7, 1e15, 1e16, 1e21, 1.5e300, 5e-324, 0.0, -0.0, -2.5]
TEXTS = ["", "a:b", 'q"\\', "é·µ", "\U0001f600", "\ufb33", "\n\x00\x7f", '":1.0,', "{}[]"]
FORMS = ["abc", "a_1", "z9", "0a-b", "c3" * 20, build.j(1), "2024-02-29T23:59Z", "a + 1"]
ODD = [None, True, "", "A", "a\n", "a-b", "7", "2 us", 7, 7.0, 7.5, -1, 2**53, [], {}, "x" * 201]


def sample(info, rng, name=""):
    """A random value that is usually valid."""
    match info:
        case types.Metadata(extra={"form": form}):
            return rng.choice([text for text in FORMS if re.fullmatch(form, text)])
        case types.Metadata():
            return sample(info.type, rng, name)
        case types.StructType():
            chosen = [field for field in info.fields if field.required or rng.random() < 0.6]
            rng.shuffle(chosen)
            return {f.encode_name: sample(f.type, rng, f.encode_name) for f in chosen}
        case types.StrType() if name in ("url", "homepage", "repository"):
            return "https://example.org/a b"
        case types.StrType():
            return rng.choice(TEXTS if rng.random() < 0.3 else TEXTS[:4])
        case types.IntType():
            return rng.choice([1, 7, 2**53 - 1])
        case types.FloatType():
            low = 0 if info.ge is not None or info.gt is not None else -9
            return rng.choice([n for n in NUMBERS if low <= n <= (info.le or 1e308)])
        case types.BoolType():
            return rng.random() < 0.5
        case types.LiteralType():
            return rng.choice(info.values)
        case types.DictType():
            return {sample(info.key_type, rng): sample(info.value_type, rng) for _ in range(3)}
        case types.ListType():
            return [sample(info.item_type, rng) for _ in range(rng.randint(1, 2))]
        case types.TupleType():
            return [sample(item, rng) for item in info.item_types]
    return sample(rng.choice(info.types), rng)


def samples(kind, count):
    rng = random.Random(kind)
    spec, metadata = types.type_info(KINDS[kind]), types.type_info(Metadata)
    for _ in range(count):
        yield build.make(kind, "x", sample(spec, rng)) | {"metadata": sample(metadata, rng)}


def normal_form(manifest):
    manifest = copy.deepcopy(manifest)
    support = manifest["spec"].get("support", {})
    for name, members in support.items():
        support[name] = sorted(set(members), key=lambda text: text.encode("utf-16-be"))
    return manifest


@pytest.mark.parametrize(
    "kind", slow_except(KINDS, "BenchmarkRun", "ImplementationRevision", "ServingRun", "Task")
)
def test_both_paths_equal_rfc8785(kind):
    quick = 0
    for number, manifest in enumerate(samples(kind, 400)):
        text = json.dumps(manifest, ensure_ascii=number % 2, indent=number % 3 or None).encode()
        fast = parse_quickly(text)
        try:
            slow = manifest_from_value(manifest)
        except InputError:
            assert fast is None
            continue
        expected = build.canonical(normal_form(manifest))
        assert slow.manifest.data == expected == accept_object(b"", expected).data
        if fast:
            quick += 1
            assert fast.manifest.data == expected
            assert format_label(fast.label) == rfc8785.dumps({"metadata": manifest["metadata"]})
    assert quick >= 10


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutants(kind, count):
    rng = random.Random(kind)
    for manifest in samples(kind, count):
        parent, key = rng.choice(list(places(manifest)))
        if isinstance(parent, dict) and rng.random() < 0.3:
            parent[rng.choice(["Bad", "a-b", "a\n", ""])] = parent.pop(key)
        else:
            parent[key] = rng.choice(ODD)
        yield manifest


@pytest.mark.parametrize("kind", slow_except(KINDS, "BenchmarkRun", "Task"))
def test_the_fast_path_accepts_nothing_that_the_slow_one_refuses(kind):
    for manifest in mutants(kind, 600):
        assert digest_or_none(json.dumps(manifest, ensure_ascii=False)) == digest_or_none(manifest)


@pytest.mark.parametrize(
    "kind", slow_except([kind for kind in KINDS if kind not in build.OWN_KINDS], "BenchmarkRun")
)
def test_whatever_is_accepted_fits_the_schema_of_kernelindex_and_ours(kind, data):
    name = re.sub("(?<=.)([A-Z])", r"-\1", kind).lower()
    paths = (
        data / f"kernelindex/schemas/{name}.v1alpha1.schema.json",
        build.ROOT / f"spec/schemas/{kind}.schema.json",
    )
    theirs, ours = (jsonschema.Draft202012Validator(json.loads(p.read_text())) for p in paths)
    for manifest in mutants(kind, 150):
        if digest_or_none(manifest):
            assert theirs.is_valid(manifest)
            assert ours.is_valid(manifest)
        elif not theirs.is_valid(manifest):
            assert not ours.is_valid(manifest)


@pytest.mark.parametrize(
    "duplicate",
    [
        '"name":"a","name":"a"',
        '"name":"a:b","n\\u0061me":"\\u003a\\u003a"',
        '"name":"a","name":"\\u003A"',
    ],
)
def test_duplicate_keys_cannot_hide(duplicate):
    text = json.dumps(build.make("SoftwareProject", "p", {"x": 0})).replace('"x": 0', duplicate)
    with pytest.raises(InputError, match=r"spec\.name: duplicate key"):
        kistore.digest(text)


def test_a_late_mismatch_does_not_backtrack():
    manifest = build.workload()
    manifest["spec"]["tensors"] = {
        "a": {"shape": [1234567] * 5000, "dtype": "a"},
        "z": {"shape": [1], "dtype": "BAD"},
    }
    with pytest.raises(InputError, match=r"tensors\.z\.dtype"):
        kistore.digest(json.dumps(manifest))


@pytest.mark.parametrize(
    ("manifest", "field", "advice"),
    [
        (
            build.run(observedAt="2026-03-04T05:06:07+00:00"),
            "spec.observedAt",
            "2026-03-04T05:06:07Z",
        ),
        (build.run(observedAt="2026-03-04 06:06:07.50+01:00"), "spec.observedAt", "T05:06:07.50Z"),
        (build.run(observedAt="2026-02-29T05:06:07Z"), "spec.observedAt", "a date that exists"),
        (build.run(status="Passed"), "spec.status", "did you mean passed?"),
        (build.run(observed_at="x"), "spec.observed_at", "did you mean observedAt?"),
        (build.run(evidence=None), "spec.evidence", "leave the field out"),
        (build.run("0.5 ns", name="a"), "spec.timing.latencyNs.mean", "whole number"),
        (build.run(1, (1, 2, 3)), "spec.timing.latencyNs.confidence95", "exactly 2"),
        (build.run(workloadDigest="AB" * 32), "spec.workloadDigest", "write sha256:abab"),
        (
            build.run(measurements=[build.measurement(True, "s")]),
            "spec.measurements[0].value",
            "boolean",
        ),
        (
            build.run(measurements=[build.measurement(float("nan"), "s")]),
            "spec.measurements[0].value",
            "finite",
        ),
        (build.project("My Kernel"), "metadata.name", "write my-kernel"),
        (build.project() | {"kind": "SoftwareProjekt"}, "kind", "did you mean SoftwareProject?"),
        (build.project() | {"apiVersion": "kernelindex.dev/v1"}, "apiVersion", "v1alpha1"),
        (
            build.project(sourceRefs=[{"url": "https://a:70000"}]),
            "metadata.sourceRefs[0].url",
            "port",
        ),
    ],
)
def test_errors_name_the_field_and_the_right_spelling(manifest, field, advice):
    for given in (manifest, json.dumps(manifest)):
        with pytest.raises(InputError) as caught:
            kistore.digest(given)
        assert caught.value.field == field
        assert advice in str(caught.value)


@pytest.mark.parametrize(
    ("text", "nanoseconds"),
    [("2.01 us", 2010), ("8μs", 8000), ("1.5\u00a0s", 1_500_000_000), ("0" * 5000 + "7 ns", 7)],
    ids=range(4),
)
def test_durations_are_exact(text, nanoseconds):
    assert kistore.digest(build.run(text, name="a")) == build.digest(build.run(nanoseconds))


@pytest.mark.parametrize(
    ("url", "valid"),
    [
        (" HTTPS://u@[::1]:443/a b ", True),
        ("https://[:::]/", False),
        ("https://[1]", False),
        ("https:///a", False),
    ],
)
def test_hosts(url, valid):
    assert bool(digest_or_none(build.project(sourceRefs=[{"url": url}]))) == valid


def test_a_manifest_is_at_most_one_mebibyte():
    def with_packages(count):
        packages = [{"ecosystem": "pip", "name": "x" * 170}] * count
        return build.make("SoftwareProject", "p", {"name": "p", "packages": packages})

    assert kistore.digest(json.dumps(with_packages(5000))) == build.digest(with_packages(5000))
    for given in (with_packages(5400), json.dumps(with_packages(5400))):
        with pytest.raises(InputError, match="at most 1 MiB"):
            kistore.digest(given)
