"""What needs no store works in a Windows build of Python, which Wine runs."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import kistore

from .support.build import ROOT, digest, run
from .support.league import member
from .support.servers import lacking, program

pytestmark = pytest.mark.slow


def windows_path(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    folder = os.environ.get("KISTORE_TEST_WINDOWS_PYTHON") or lacking("KISTORE_TEST_WINDOWS_PYTHON")
    home = tmp_path_factory.mktemp("wine")
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "TERM": "xterm",
        "WINEDEBUG": "-all",
        # Without these, Wine would offer to download two components.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=",
        "WINEPATH": windows_path(Path(folder, "Library/bin")),
        "PYTHONPATH": windows_path(ROOT),
        "PYTHONPYCACHEPREFIX": windows_path(home / "bytecode"),
    }
    quiet = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # One server for all calls saves each the start of Wine's services.
    (home / ".wine").mkdir()
    subprocess.run([program("wineserver"), "--persistent"], check=True, **quiet)
    try:
        subprocess.run([program("wine"), "wineboot", "--init"], check=True, timeout=300, **quiet)
        yield [program("wine"), f"{folder}/python.exe"], environment
    finally:
        subprocess.run([program("wineserver"), "--kill"], check=False, **quiet)


@pytest.fixture
def python(wine):
    def call(*arguments, code=0):
        command, environment = wine
        done = subprocess.run(
            [*command, *map(str, arguments)],
            env=environment,
            input=b"",
            capture_output=True,
            check=False,
        )
        assert done.returncode == code, done.stderr.decode(errors="replace")
        return done.stdout, done.stderr.decode()

    return call


@pytest.fixture
def command(python):
    return lambda *arguments, **options: python("-m", "kistore", *arguments, **options)


@pytest.fixture
def proof(store):
    """Beside a store, as in a folder that WSL shares."""
    store.add(run(1500, name="first"), run(2500))
    store.rotate(origin="bücher.example")
    Path("proof.json").write_bytes(bytes(store.prove("first", rank=True)))
    Path("key.txt").write_text(f"{store.key()}\n", "utf-16", newline="\r\n")
    return kistore.verify("proof.json", keys=store.key())


def test_a_proof_made_here_verifies_there(command, proof):
    text, _ = command("verify", "proof.json", "--key", "key.txt")
    assert text.decode().splitlines()[0] == proof.summary
    Path("saved.json").write_bytes(Path("proof.json").read_bytes().replace(b"\n", b"\r\n"))
    assert (
        json.loads(command("verify", "saved.json", "--key", "key.txt", "--json")[0])
        == proof.to_dict()
    )
    Path("saved.json").write_bytes(Path("proof.json").read_bytes().replace(b"1500", b"1400"))
    command("verify", "saved.json", "--key", "key.txt", code=3)


def test_a_legacy_console_shows_the_verdict_and_no_escape_sequence(wine, proof):
    (command, environment), (ours, theirs) = wine, pty.openpty()
    script = (
        "import os, runpy; os.system('chcp 437 >NUL'); runpy.run_module('kistore', "
        "run_name='__main__')"
    )
    arguments = [*command, "-c", script, "verify", "proof.json", "--key", "key.txt"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(arguments, env=environment, start_new_session=True, **streams) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    # Wine draws its console with sequences of its own. It would pass on ours for bold.
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\s", "", shown.decode())
    assert (process.returncode, "bücher.examplesealed" in text, "1.50µs" in text) == (0, True, True)
    assert b"\x1b[1m" not in shown


def test_the_published_runs_give_their_digests_also_with_crlf(command, data):
    folder, expected = data / "kernelindex/published", {}
    for each in json.loads((folder / "expected.json").read_text()):
        for path in ((folder / each["file"]).with_suffix(suffix) for suffix in (".json", ".txt")):
            for prefix, ending in (("run-lf-", b"\n"), ("run-crlf-", b"\r\n")):
                Path(prefix + path.name).write_bytes(path.read_bytes().replace(b"\n", ending))
                expected[prefix + path.name] = each["digest"]
    rows = json.loads(command("digest", "run-*", "--json")[0])
    assert {row["file"]: row["digest"] for row in rows if row["kind"] == "BenchmarkRun"} == expected


def test_a_statement_signed_there_is_added_here(command, store):
    store.add(run(100))
    Path("key.txt").write_bytes(command("keygen", "jürgen")[0])
    Path("said.json").write_text("to be replaced")
    note = "*.json costs $HOME and %PATH% → µ"
    attest = ["attest", digest(run(100)), "--type", "reproduced", "--note", note]
    command(*attest, "--as", "jürgen", "-o", "said.json")
    command("verify", "said.json", "--key", "key.txt")
    store.add("said.json")
    assert store.show("run-100").statements[0].note == note


def test_the_library(python, proof):
    Path("run.json").write_text(json.dumps(run(7)))
    script = """
import json, sys, kistore
from kistore import *
assert sys.platform == "win32"
assert canonicalize({"b": 1.0, "a": "\\xb5"}) == '{"a":"\\xb5","b":1}'.encode()
assert verify("proof.json", keys=sys.argv[1]).ranks[0].rank == 1
name = digest(json.loads(__builtins__.open("run.json").read()))
key = keygen("lab", key_dir="keys\\\\nested")
said = Author(key, key_dir="keys/nested").retract(name, reason="no")
assert verify(bytes(said), keys=said.statements[0].author).ok
for opening in (lambda: kistore.open(".kistore"), lambda: init("new"), lambda: clone("a", "new")):
    try:
        opening()
    except StoreError as error:
        print(error)
print(name)
"""
    *errors, name = python("-c", script, proof.seal.key)[0].decode().splitlines()
    assert (["WSL" in each for each in errors], name) == ([True] * 3, digest(run(7)))
    assert not os.path.exists("new")


@pytest.mark.parametrize(
    "arguments", ["init", "add run.json", "runs", "verify", "clone a b", "--store ada runs"]
)
def test_a_store_gets_one_sentence(command, arguments):
    member("ada")
    Path("run.json").write_text(json.dumps(run(7)))
    _, said = command(*arguments.split(), code=1)
    assert said.splitlines() == [
        "error: a store cannot be opened on Windows itself: run kistore in WSL for that"
    ]
    assert not os.path.exists(".kistore")


def test_help_loads_every_command(command):
    assert b"rotate" in command("--help")[0]
