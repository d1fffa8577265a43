"""`checkout`: an implementation's sources as plain files."""

import os
from pathlib import Path

import pytest

from kistore import InputError

from ..support import build
from ..support.build import file_digest


def with_source(store, name):
    source = {"contentDigest": file_digest(b"print(1)"), "fileName": name}
    store.add(build.implementation("kernel", source=source))
    store.artifact_add(b"print(1)")


def test_checkout_writes_plain_files_and_replaces_nothing(store, cli):
    with_source(store, "src/kernel.py")
    for _ in range(2):
        cli("checkout", "kernel", "out")
    file = Path("out/src/kernel.py")
    assert (file.read_bytes(), os.access(file, os.X_OK)) == (b"print(1)", False)
    file.write_bytes(b"my edits")
    cli("checkout", "kernel", "out", code=1)
    assert file.read_bytes() == b"my edits"


@pytest.mark.parametrize(
    "name", ["../x", "a/../../x", "/x", ".git/config", "a\\..\\x", "link/x", "file-link"]
)
def test_checkout_never_leaves_its_folder(store, name):
    for folder in ("top/out", "top/outside"):
        Path(folder).mkdir(parents=True)
    Path("top/out/link").symlink_to("../outside")
    Path("top/out/file-link").symlink_to("../outside/x")
    with_source(store, name)
    before = set(Path("top").rglob("*"))
    with pytest.raises(InputError):
        store.checkout("kernel", "top/out")
    assert set(Path("top").rglob("*")) == before
