"""Output to terminals and pipes."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from ..support import build
from ..support.build import KISTORE, lines, run
from ..support.commands import on_a_terminal


def test_stored_text_cannot_drive_the_terminal(cli, store):
    hostile = "a\x1b[2J\x9b\u202e\r\nrank 1"
    store.add(run() | {"metadata": {"name": "x", "title": hostile}}, build.project(title=hostile))
    for command in (
        ["runs"],
        ["groups"],
        ["rank", "x"],
        ["show", "x"],
        ["show", "acme"],
        ["runs", "--json"],
    ):
        assert not set(cli(*command).stdout) & set("\x1b\x9b\u202e\r")
    assert cli("runs", "--json").json[0]["title"] == hostile
    assert "\x1b" not in cli("digest", "-", stdin=json.dumps(run(**{hostile: 1})), code=1).stderr


@pytest.mark.slow
def test_a_terminal_gets_a_bar_colour_and_tables_that_fit():
    titled = (run(n) | {"metadata": {"name": "x", "title": "t" * 200}} for n in range(1, 30_000))
    Path("input").write_bytes(lines(titled))
    assert "adding [#" in on_a_terminal("add", "input")
    assert "\x1b[1m" in on_a_terminal("runs")
    *table, hint = on_a_terminal("runs", NO_COLOR="1").splitlines()
    assert (len(table), hint[:28]) == (51, "hint: these are the first 50")
    assert max(map(len, table)) <= 100


def test_a_short_table_gets_colour_and_fits(store):
    store.add(run() | {"metadata": {"name": "x", "title": "t" * 200}})
    assert "\x1b[1m" in on_a_terminal("runs")
    table = on_a_terminal("runs", NO_COLOR="1").splitlines()
    assert (len(table), max(map(len, table)) <= 100) == (2, True)


def test_a_closed_pipe_or_a_narrow_encoding_is_no_crash(store):
    store.add(map(run, range(1000, 4000)))
    with subprocess.Popen(
        [*KISTORE, "runs"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert process.stderr.read() == b""
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"1.00 \\xb5s" in subprocess.check_output([*KISTORE, "show", "run-1000"], env=narrow)
