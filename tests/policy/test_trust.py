"""The trust policy's file."""

from pathlib import Path

import pytest

import kistore

from ..support import build
from ..support.statements import CLAIM, SECOND, THIRD


@pytest.fixture
def store(store):
    store.add(build.CONTEXT, CLAIM, SECOND, THIRD)
    return store


def test_the_policy_is_a_file_that_keeps_its_comments(store, cli):
    file = store.path / "trust"
    file.write_text(file.read_text() + "# ask the lab before changing this\n")
    Path("ada.key").write_text(kistore.keygen("ada").key + "\r\n", encoding="utf-16")
    cli("trust", "add", "ada.key", "--role", "runner", "--operator", "The Lab", "--name", "Rig 1")
    cli("attest", "run-1000", "--type", "reproduced", "--note", "yes", "--as", "ada")
    assert store.show("run-1000").statements[0].author_name == "Rig 1"
    assert cli("trust", "list", "--json").json["keys"][1]["operator"] == "The Lab"
    assert "keeps the role" in cli("trust", "remove", store.key(), "--role", "log", code=1).stderr
    cli("trust", "remove", "ada.key")
    assert len(store.trust_list().keys) == 1
    assert "ask the lab" in file.read_text()


def test_zeros_that_begin_in_a_comment_do_not_hide_the_rest_of_a_policy(store):
    store.trust_set(ties_off=True)
    path = store.path / "trust"
    text = path.read_bytes()
    path.write_bytes(text[:100].ljust(len(text), b"\0"))
    with pytest.raises(kistore.InputError, match=r"trust:2: the file is damaged"):
        store.seal()
    Path("witnesses").write_bytes(b"# a comment\0\0\0\nquorum none\n")
    with pytest.raises(kistore.InputError, match=r"witnesses:1: the file is damaged"):
        store.verify(witnesses="witnesses")
