"""Findings about what commands write for the user."""

import os
import signal
from pathlib import Path

import pytest

from kistore.storage.chunks import Chunks

from ..support import build
from ..support.children import in_child


def test_a_file_name_that_is_not_utf8_is_escaped_in_json(cli):
    (row,) = cli("digest", "absent\udcff", "--json", code=1).json
    assert row["file"] == "absent\\udcff"


@pytest.mark.parametrize("has_links", [True, False])
def test_a_killed_checkout_leaves_no_part_of_a_file(store, monkeypatch, has_links):
    def killed():
        Chunks.read = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        store.checkout("fast-scale", "out")

    def refuse(*_, **__):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    store.add(build.CONTEXT)
    store.artifact_add(build.SOURCE)
    assert in_child(killed).code == -signal.SIGKILL
    assert list(Path("out").glob("[!.]*")) == []
    store.checkout("fast-scale", "out")
    assert [path.read_bytes() for path in Path("out").glob("[!.]*")] == [build.SOURCE]
