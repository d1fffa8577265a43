"""Merkle trees and their proofs, against `pymerkle` and published vectors."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymerkle import InmemoryTree

from kistore import (
    VerificationError,
)
from kistore.tlog import merkle
from kistore.tlog.merkle import Frontier, Tree, TreeHead, check_inclusion, leaf_hash

from ..support import sealing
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


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 40), st.integers(0, 20)), max_size=6))
def test_a_tree_that_changes_is_the_tree_of_its_leaves(steps):
    tree, leaves = Tree(), []
    for step, (in_place, at, count) in enumerate(steps):
        at = min(at, len(leaves))
        new = [1000 * step + n for n in range(min(count, len(leaves) - at) if in_place else count)]
        hashes = [leaf_hash(b"%d" % each) for each in new]
        leaves[at : at + len(new) if in_place else None] = new
        tree.replace(enumerate(hashes, at)) if in_place else tree.replace_from(at, b"".join(hashes))
        tree = Tree.restored(len(leaves), memoryview(b"".join(tree.levels)))
        assert tree.head() == (len(leaves), sealing.root(leaves))
    for index, leaf in enumerate(leaves):
        check_inclusion(
            tree.path(index), leaf=leaf_hash(b"%d" % leaf), index=index, head=tree.head()
        )
