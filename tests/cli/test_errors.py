"""Unusual failures end in a message and an exit code."""

import sys
import threading

from kistore import Store
from kistore.late import lazy_module
from kistore.storage import chunks


def test_a_query_that_is_not_utf8_is_refused(cli, store):
    assert "UTF-8" in cli("search", "a\udcff", "--json", code=1).json["error"]["message"]


def test_a_library_that_cannot_be_loaded_is_an_error(cli, store, monkeypatch):
    monkeypatch.setitem(sys.modules, "blake3", None)
    monkeypatch.setattr(chunks, "blake3", lazy_module("blake3"))
    assert "ulimit -v" in cli("artifact", "add", "-", stdin=b"x", code=1).stderr


def test_ctrl_c_that_threading_turned_into_another_error(cli, store, monkeypatch):
    def interrupted(*_, **__):
        try:
            raise KeyboardInterrupt
        finally:
            threading.Lock().release()

    monkeypatch.setattr(Store, "key", interrupted)
    assert "interrupted" in cli("key", code=130).stderr
