import base64
import json

import pytest
import rfc8785
from pymerkle import InmemoryTree

from kistore import InputError, VerificationError
from kistore.tlog import merkle
from kistore.tlog.entry import Entry, format_entry, parse_entry
from kistore.tlog.merkle import Frontier, TreeHead, leaf_hash
from kistore.tlog.note import SigningKey, VerifierKey, open_checkpoint, open_note, sign_checkpoint

from ..support.build import read_lines

ENTRIES = [b"entry %d" % number for number in range(70)]


@pytest.fixture(scope="module")
def tree():
    """The heads that pymerkle gives for each size, and a reader of our own nodes."""
    oracle, frontier, nodes = InmemoryTree(algorithm="sha256"), Frontier(), {}
    heads = {0: Frontier().head()}
    for entry in ENTRIES:
        size = oracle.append_entry(entry)
        heads[size] = TreeHead(size, oracle.get_root())
        for height, first, hashes in frontier.extend([leaf_hash(entry)]):
            nodes[height, first] = hashes[0]
    return heads, lambda height, index: nodes[height, index]


def test_any_batching_gives_the_roots_of_pymerkle(tree):
    heads, read = tree
    for old in heads:
        for new in range(old, len(ENTRIES) + 1):
            frontier = Frontier.at(old, read)
            frontier.extend([leaf_hash(entry) for entry in ENTRIES[old:new]])
            assert frontier.head() == heads[new]


def spoiled(proof):
    for position, value in enumerate(proof):
        yield [*proof[:position], bytes([value[0] ^ 1]) + value[1:], *proof[position + 1 :]]
    yield [*proof, bytes(32)]
    if proof:
        yield proof[:-1]


def test_every_small_proof_holds_and_no_spoiled_one(tree):
    heads, read = tree
    for size in range(1, 36):
        for index in range(size):
            inclusion = {"leaf": leaf_hash(ENTRIES[index]), "index": index, "head": heads[size]}
            consistency = {"old": heads[index + 1], "new": heads[size]}
            for check, proof, claim in (
                (
                    merkle.check_inclusion,
                    merkle.prove_inclusion(index=index, size=size, read=read),
                    inclusion,
                ),
                (
                    merkle.check_consistency,
                    merkle.prove_consistency(old_size=index + 1, new_size=size, read=read),
                    consistency,
                ),
            ):
                check(proof, **claim)
                for bad in spoiled(proof):
                    with pytest.raises(VerificationError):
                        check(bad, **claim)


def test_published_roots(data):
    vectors = json.loads((data / "vectors/merkle/roots.json").read_text())
    frontier, roots = Frontier(), []
    for leaf in vectors["leaves_hex"]:
        frontier.extend([leaf_hash(bytes.fromhex(leaf))])
        roots.append(frontier.head().root.hex())
    assert roots == vectors["roots_hex_for_sizes_1_to_8"]


def refuses(case):
    def raw(name):
        return base64.b64decode(case[name] or "")

    proof = [base64.b64decode(each) for each in case["proof"] or ()]
    try:
        if "leafIdx" in case:
            head = TreeHead(case["treeSize"], raw("root"))
            merkle.check_inclusion(proof, leaf=raw("leafHash"), index=case["leafIdx"], head=head)
        else:
            old, new = (TreeHead(case[f"size{n}"], raw(f"root{n}")) for n in "12")
            merkle.check_consistency(proof, old=old, new=new)
    except VerificationError:
        return True
    return False


def test_published_proofs(data):
    folder = data / "vectors/merkle"
    cases = read_lines(folder / "inclusion.jsonl") + read_lines(folder / "consistency.jsonl")
    assert len(cases) == 196
    differing = [case["file"].split("/")[-1] for case in cases if refuses(case) != case["wantErr"]]
    # That case has roots of 12 bytes, and every hash here must have 32.
    assert differing == ["sizes-are-equal-one-and-proof-is-empty.json"]


def test_published_note(data):
    key = VerifierKey.parse((data / "vectors/note/example.vkey").read_text().strip())
    note = (data / "vectors/note/example.note").read_bytes()
    assert open_note(note, [key]) == "This is an example message.\n"


def test_published_checkpoints(data):
    key = VerifierKey.parse((data / "vectors/tessera-log.vkey").read_text().strip())
    leaves = (data / "vectors/tessera-log/tile/0/000.p/15").read_bytes()
    frontier = Frontier()
    for size in range(16):
        note = (data / f"vectors/tessera-log/checkpoint.{size}").read_bytes()
        assert open_checkpoint(note, key) == frontier.head()
        frontier.extend([leaves[32 * size : 32 * size + 32]])


KEY = SigningKey("example.org/log", bytes(32))
HEAD = TreeHead(5, bytes(range(32)))
NOTE = sign_checkpoint(HEAD, KEY)


def test_no_bit_of_a_checkpoint_can_change():
    assert open_checkpoint(NOTE, KEY.verifier) == HEAD
    for bit in range(8 * len(NOTE)):
        changed = bytearray(NOTE)
        changed[bit // 8] ^= 1 << bit % 8
        with pytest.raises(VerificationError):
            open_checkpoint(bytes(changed), KEY.verifier)


def test_lines_of_other_keys_are_ignored_but_a_false_line_of_ours_is_not():
    text, line = NOTE.split(b"\n\n")
    foreign = "\u2014 witness ".encode() + base64.b64encode(bytes(5000)) + b"\n"
    assert open_checkpoint(text + b"\n\n" + foreign * 16 + line, KEY.verifier) == HEAD
    false_line = KEY.sign_note("other\n").split(b"\n\n")[1]
    for note in (NOTE + false_line, text + b"\n\n" + foreign, NOTE + foreign * 100):
        with pytest.raises(VerificationError):
            open_checkpoint(note, KEY.verifier)


@pytest.mark.parametrize(
    "body",
    [
        "other\n5\n{}\n",
        "example.org/log\n05\n{}\n",
        "example.org/log\n0\n{}\n",
        "example.org/log\n5\nAA==\n",
    ],
)
def test_a_signed_note_must_still_be_a_checkpoint_of_that_log(body):
    with pytest.raises(VerificationError):
        open_checkpoint(
            KEY.sign_note(body.format(base64.b64encode(HEAD.root).decode())), KEY.verifier
        )


def test_key_text_round_trips_and_is_checked():
    assert SigningKey.parse(KEY.secret_text()).verifier == VerifierKey.parse(str(KEY.verifier))
    for text in ("", "a+b+c", str(KEY.verifier).replace("log", "dog"), KEY.secret_text()):
        with pytest.raises(InputError) as caught:
            VerifierKey.parse(text)
        assert KEY.secret_text()[-20:] not in str(caught.value)


@pytest.mark.parametrize("about", [None, bytes(range(32))])
def test_entries_are_canonical_json(about):
    entry = Entry("manifest", bytes(32), about, "2026-01-02T03:04:05.678Z")
    expected = {"type": "manifest", "at": entry.at, "subject": "sha256:" + "0" * 64}
    text = rfc8785.dumps(expected | {"about": about and "sha256:" + about.hex()})
    assert format_entry(entry) == text
    assert parse_entry(text) == entry
    assert parse_entry(text.replace(b",", b", ")) is None
