"""A small store with its mirrors, the commands to disturb there, and what must hold afterwards."""

import os
import shlex
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import kistore
from kistore.cli import main

from . import build
from .build import files_in, lines, run
from .children import in_child

_SECRET = b"a secret"
COMMANDS = {
    "add": "add input.jsonl --batch-size 4",
    "record": None,
    "pull": "pull ../upstream",
    "publish": "publish mirror",
    "publish zip": "publish out.zip",
    "seal": "seal",
    "rotate": "rotate --origin example.org/next",
    "init": "init --store new",
    "clone": "clone ../upstream new --accept-keys",
    "artifact add": "artifact add input.jsonl",
    "retract": "retract run-101 --reason wrong",
    "redact": f"redact {build.file_digest(_SECRET)} --reason secret",
    "trust": "trust tolerance 7%",
    "unfollow": "unfollow example.org/upstream",
    "reindex": "reindex",
    "backup": "backup new",
    "export": "export -o out/runs.jsonl",
    "prove": "prove run-100 -o out/receipt.json",
    "checkout": "checkout run-100 out/sources",
    "verify": "verify",
    "runs": "runs --json",
}
# These refuse to do their work twice, and a fault may come after it was done.
_ALREADY_DONE = {
    "init": "already",
    "backup": "not empty",
    "unfollow": "no log",
    "rotate": "already",
}

RECORDED = {
    "samples": [1.0, 2.0, 3.0],
    "unit": "ms",
    "log": "it ran",
    "git": False,
    "environment": build.ENVIRONMENT,
    "observed_at": "2026-01-01T00:00:00Z",
}


def perform(name):
    """As a user would, in this process. Returns the exit code."""
    try:
        if COMMANDS[name]:
            main(shlex.split(COMMANDS[name]), "kistore")
        kistore.open(".kistore").record("sort", "quick", sources={"a.c": "code"}, **RECORDED)
    except SystemExit as end:
        return end.code
    except kistore.KistoreError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


class Scene:
    """All that a command may write lies in `folder`, which is the working folder."""

    def __init__(self, root, monkeypatch):
        self.folder, self._saved, self._expected = root / "scene", root / "saved", {}
        (self.folder / "out").mkdir(parents=True)
        (self.folder / "tmp").mkdir()
        monkeypatch.chdir(self.folder)
        monkeypatch.setenv("KISTORE_KEY_DIR", str(self.folder / "keys"))
        monkeypatch.setenv("TMPDIR", str(self.folder / "tmp"))
        monkeypatch.setattr(tempfile, "tempdir", None)
        assert in_child(_build) == (0, "", "")
        shutil.copytree(self.folder, self._saved)

    def clear(self):
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def reset(self):
        self.clear()
        shutil.copytree(self._saved, self.folder, dirs_exist_ok=True)

    def expected(self, name):
        """What the command leaves when nothing disturbs it."""
        if name not in self._expected:
            self.reset()
            done = in_child(lambda: perform(name))
            assert done.code == 0, done.stderr
            self._expected[name] = _state()
        return self._expected[name]

    def prepare(self, name):
        self.expected(name)
        self.reset()

    def check(self, name, outcome, codes=(1,), *, tidy=True):
        """It succeeded or said why not; the store verifies; and the same command then works.

        With `tidy`, any later write, such as one that sets nothing, clears away what it left.
        """
        assert outcome.code in (0, *codes), outcome
        assert "Traceback" not in outcome.stderr, outcome.stderr
        assert outcome.code <= 0 or "error: " in outcome.stderr, outcome
        for draft in Path("out").rglob(".kistore-*") if outcome.code else ():
            draft.unlink()
        if name == "backup" and outcome.code and not os.path.exists("new/format"):
            # It is no store, and each backup wants a new folder.
            shutil.rmtree("new", ignore_errors=True)
        if tidy and outcome.code:
            with kistore.open(".kistore") as store:
                store.base_url("")
                named = len(list(store.artifact_list()))
            assert len(files_in(".kistore/chunks")) <= named, outcome
            assert files_in(".kistore/staging") == {}, outcome
        state = _state()
        if outcome.code != 0:
            again = in_child(lambda: perform(name))
            assert was_done(name, again.code, again.stderr), (outcome, again)
            state = _state()
        assert state == self.expected(name), outcome


def was_done(name, code, message):
    return code == 0 or (code == 1 and _ALREADY_DONE.get(name, "\0") in message)


def _build():
    with kistore.init("../other", origin="example.org/upstream", key_dir="../other-keys") as other:
        other.add(build.CONTEXT, run(50))
        other.publish("../upstream")
        store = kistore.init(".kistore", origin="example.org/scene")
        store.add(build.CONTEXT, run(100), run(101))
        store.artifact_add(build.SOURCE, _SECRET)
        store.pull("../upstream", keys=other.key())
        store.publish("mirror")
        store.add(run(102))
        store.artifact_add(b"not yet published")
        other.add(run(51), run(52))
        other.artifact_add(b"from upstream")
        other.publish("../upstream")
    Path("input.jsonl").write_bytes(lines(map(run, range(200, 208))))


def signs(store):
    """Whether the store's key is there, and would sign its log as it stands."""
    key, checkpoint = store._keyring.find(store.key().key), store.checkpoint()
    last = store._keyring.last_signed(key.verifier)
    return last is None or last.size <= checkpoint.size


def _state():
    state = {"out": {k: len(v) for k, v in files_in("out").items()}}
    for path in (".kistore", "new"):
        if os.path.exists(f"{path}/format"):
            with kistore.open(path) as store:
                assert store.verify().findings == ()
                held = [(each.digest, each.state) for each in store.artifact_list()]
                ranks = [(row.digest, row.rank) for row in store.runs()]
                state[path] = ranks, held, store.trust_list().tolerance, len(store.logs())
                state[path] += ([each.root for each in store.seals()],)
    with kistore.open(".kistore") as store:
        state["key"] = store.key().origin, signs(store)
    state["chunks"] = sorted(files_in(".kistore/chunks"))
    state["mirror"] = files_in("mirror")
    if os.path.exists("out.zip"):
        with zipfile.ZipFile("out.zip") as archive:
            state["zip"] = {name: archive.read(name) for name in archive.namelist()}
    return state
