"""A small store with its mirrors, the commands to disturb there, and what must hold afterwards."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

import kistore
from kistore.cli import main

from . import build
from .amounts import LONG
from .build import files_in, lines, run
from .children import in_child
from .released import RELEASED, unpack
from .result_files import hyperfine
from .witnesses import ScriptedWitness, policy_file

_SECRET = b"a secret"
_RUN = "run --no-git --hardware box --observed-at 2026-01-01T00:00:00Z --result -"
COMMANDS = {
    "add": "add input.jsonl --batch-size 4",
    "record": None,
    "run": f"{_RUN} -- cat ../results.json",
    "run and publish": f"{_RUN} --publish mirror -- cat ../results.json",
    "pull": "pull ../upstream",
    "pull a rotation": "pull ../upstream",
    "publish": "publish mirror",
    "publish zip": "publish out.zip",
    "publish witnessed": "publish mirror",
    "seal": "seal",
    "rotate": "rotate --origin example.org/next",
    "recover": "rotate --recover rescue --origin example.org/next",
    "init": "init --store new --origin example.org/new",
    "clone": "clone ../upstream new --accept-keys",
    "artifact add": "artifact add input.jsonl",
    "retract": "retract run-101 --reason wrong",
    "redact": f"redact {build.file_digest(_SECRET)} --reason secret",
    "trust": "trust tolerance 7%",
    "trust cap": "trust cap example.org/upstream --size 5",
    "trust recovery": "trust recovery ../rescue.pub",
    "trust set": "trust set --ties-off --reruns-apart",
    "trust witnesses": "trust witnesses ../witnesses.txt",
    "unfollow": "unfollow example.org/upstream",
    "reindex": "reindex",
    "upgrade": "reindex",
    "backup": "backup new",
    "export": "export -o out/runs.jsonl",
    "prove": "prove run-100 -o out/receipt.json",
    "checkout": "checkout run-100 out/sources",
    "verify": "verify",
    "runs": "runs --json",
    "lineage": "lineage run-100",
    "history": "history",
    "gate": "gate r3 --no-git",
}
# These are variants of others, or write little, so only the long form has time for them.
_VARIANTS = ("run and publish", "pull a rotation", "upgrade", "trust recovery", "trust set")
_VARIANTS += ("trust cap", "trust witnesses", "lineage", "history", "gate")
DISTURBED = [name for name in COMMANDS if LONG or name not in _VARIANTS]
# These refuse to do their work twice, and a fault may come after it was done.
_ALREADY_DONE = {
    "init": "already",
    "backup": "not empty",
    "unfollow": "no log",
    "rotate": "already",
    # A fault can come before the new key has a record, and a second recovery then asks for a size.
    "recover": "already|name the last good checkpoint",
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


class Scene(ExitStack):
    """The setting for the command `name`. All that it may write lies in the working `folder`."""

    def __init__(self, root, monkeypatch, name):
        super().__init__()
        self.name, self.folder, self._saved = name, root / "scene", root / "saved"
        (self.folder / "out").mkdir(parents=True)
        (self.folder / "tmp").mkdir()
        monkeypatch.chdir(self.folder)
        monkeypatch.setenv("KISTORE_KEY_DIR", str(self.folder / "keys"))
        monkeypatch.setenv("TMPDIR", str(self.folder / "tmp"))
        monkeypatch.setattr(tempfile, "tempdir", None)
        if "witness" in name:
            policy_file(self.enter_context(ScriptedWitness("w")), name="../witnesses.txt")
        assert in_child(lambda: _build(name)) == (0, "", "")
        if name == "run and publish":
            # As in a CI job, which signs in a copy of the store until the mirror has accepted it.
            (key_file,) = Path("keys").glob("*.key")
            monkeypatch.setenv("KISTORE_KEY", key_file.read_text().strip())
            shutil.rmtree("keys")
        shutil.copytree(self.folder, self._saved)
        undisturbed = in_child(lambda: perform(name))
        assert undisturbed.code == 0, undisturbed.stderr
        self._expected = _state(name)

    def clear(self):
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def reset(self):
        self.clear()
        shutil.copytree(self._saved, self.folder, dirs_exist_ok=True)

    def check(self, outcome, codes=(1,), *, tidy=True):
        """It succeeded or said why not; the store verifies; and the same command then works.

        With `tidy`, any later write, such as one that sets nothing, clears away what it left.
        """
        name = self.name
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
        state = _state(name)
        if outcome.code != 0:
            again = in_child(lambda: perform(name))
            assert was_done(name, again.code, again.stderr), (outcome, again)
            state = _state(name)
        assert state == self._expected, outcome


def was_done(name, code, message):
    return code == 0 or (code == 1 and re.search(_ALREADY_DONE.get(name, "\0"), message))


def _build(name):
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
        _prepare_for(name, store, other)
    Path("input.jsonl").write_bytes(lines(map(run, range(200, 208))))
    Path("../results.json").write_bytes(hyperfine("sort", {}))


def _prepare_for(name, store, upstream):
    """Add what only this command needs, so that the others' stores stay small."""
    match name:
        case "pull a rotation":
            upstream.rotate()
            upstream.add(run(53))
            upstream.publish("../upstream", seal=True)
        case "publish witnessed":
            store.trust_witnesses("../witnesses.txt")
        case "recover":
            store.trust_recovery(kistore.keygen("rescue"))
        case "trust recovery":
            Path("../rescue.pub").write_text(kistore.keygen("rescue").key)
        case "upgrade":
            store.close()
            shutil.rmtree(".kistore")
            unpack(RELEASED / "format-1", "store")
            os.rename("store", ".kistore")
        case "history" | "gate":
            for revision in ("r1", "r2", "r3"):
                store.record("sort", "quick", revision=revision, branch="main", **RECORDED)


def signs(store):
    """Whether the store's key is there, and would sign its log as it stands."""
    key, checkpoint = store._keyring.find(store.key().key), store.checkpoint()
    last = store._keyring.last_signed(key.verifier)
    return last is None or last.size <= checkpoint.size


def _policy(store):
    """Return the trust policy, with names in place of keys, since a new key is random."""
    trust = store.trust_list()
    roles = [(each.name, each.roles) for each in trust.keys]
    counts = list(map(len, trust.chains)), len(trust.ended), len(trust.recovery_keys)
    return roles, counts, trust.tolerance, trust.ties_off, trust.reruns_apart, trust.witnesses


def _state(name):
    state = {"out": {k: len(v) for k, v in files_in("out").items()}}
    for path in (".kistore", "new"):
        if os.path.exists(f"{path}/format"):
            with kistore.open(path) as store:
                assert store.verify().findings == ()
                held = [(each.digest, each.state) for each in store.artifact_list()]
                ranks = [(row.digest, row.rank) for row in store.runs()]
                state[path] = ranks, held, _policy(store), len(store.logs())
                state[path] += ([each.root for each in store.seals()],)
    with kistore.open(".kistore") as store:
        state["key"] = store.key().origin, name == "upgrade" or signs(store)
    state["format"] = Path(".kistore/format").read_text()
    state["chunks"] = sorted(files_in(".kistore/chunks"))
    # New entries have the time in them, so a mirror that gets any is compared by what it gives.
    state["mirror"] = _published_runs() if name == "run and publish" else files_in("mirror")
    if os.path.exists("out.zip"):
        with zipfile.ZipFile("out.zip") as archive:
            state["zip"] = {name: archive.read(name) for name in archive.namelist()}
    return state


def _published_runs():
    shutil.rmtree("../reader", ignore_errors=True)
    with kistore.clone("mirror", "../reader", accept_keys=True) as reader:
        return [row.digest for row in reader.runs()]
