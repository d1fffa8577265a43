import enum
import itertools
import json
import struct
from hashlib import sha256

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from kistore import InputError, canonicalize
from kistore.manifests.validation import parse_json

doubles = st.floats(allow_nan=False, allow_infinity=False)
scalars = st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | doubles | st.text()
keys = st.text() | st.text("a1\ufb33\uffff\U0001f600\U00010000", max_size=3)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))


def assert_equals_rfc8785(value):
    text = canonicalize(value)
    assert text == rfc8785.dumps(value)
    assert canonicalize(json.loads(text)) == text


@settings(max_examples=50)
@given(values)
def test_a_few_values_equal_rfc8785(value):
    assert_equals_rfc8785(value)


@pytest.mark.slow
@settings(max_examples=500)
@given(values)
def test_equals_rfc8785_and_accepts_its_own_output(value):
    assert_equals_rfc8785(value)


def test_numbers_at_every_power_of_ten():
    for exponent, digits in itertools.product(range(-323, 308), ("1", "-1.5", "9.999999999999999")):
        number = float(f"{digits}e{exponent}")
        assert canonicalize(number) == rfc8785.dumps(number)


def test_published_documents(data):
    inputs = sorted((data / "vectors/jcs/input").iterdir())
    assert len(inputs) == 6
    for path in inputs:
        expected = (data / "vectors/jcs/output" / path.name).read_bytes()
        assert canonicalize(parse_json(path.read_bytes())) == expected


def as_double(bits):
    return struct.unpack("<d", struct.pack("<Q", bits))[0]


@pytest.mark.slow
def test_published_numbers(data):
    folder = data / "vectors/jcs"
    for line in (folder / "number-samples.csv").read_text().split():
        bits, text = line.split(",")
        assert canonicalize(as_double(int(bits, 16))) == text.encode()

    def sequence():
        yield from (int(line, 16) for line in (folder / "number-seeds.txt").read_text().split())
        yield from range(1 << 52, (1 << 52) + 2000)
        block = bytes(32)
        while block := sha256(block).digest():
            for bits in struct.unpack("<4Q", block):
                if bits << 1 & (2**64 - 1) and bits >> 52 & 0x7FF != 0x7FF:
                    yield bits

    rows = [line.split() for line in (folder / "number-checksums.tsv").read_text().splitlines()]
    checksum = sha256()
    for bits in itertools.islice(sequence(), 1_000_000):
        checksum.update(b"%x,%b\n" % (bits, canonicalize(as_double(bits))))
    assert [checksum.hexdigest(), "1000000"] in [row[:2] for row in rows]


def cyclic():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (float("nan"), "NaN"),
        ([float("-inf")], "infinity"),
        (2**53 + 1, "exactly"),
        pytest.param(10**5000, "beyond", id="huge"),
        ("\ud800", "surrogate"),
        ({"\udc00": 1}, "surrogate"),
        ({1: 2}, "must be strings"),
        (b"bytes", "no JSON form"),
        ({1, 2}, "no JSON form"),
        (cyclic(), "nested"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_refuses_what_json_cannot_hold(value, cause):
    with pytest.raises(InputError, match=cause):
        canonicalize(value)


def test_subclasses_count_as_their_values():
    class Word(enum.StrEnum):
        A = "a"

    class Double(float):
        pass

    assert (
        canonicalize({Word.A: (Double(2.0), Word.A, 2**60)}) == b'{"a":[2,"a",1152921504606847000]}'
    )
