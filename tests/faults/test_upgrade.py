"""The first write to a store of format 1, killed at each system call."""

import errno
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

import kistore
from kistore.storage import folder

from ..released import samples
from ..support import system
from ..support.amounts import amount
from ..support.build import run
from ..support.children import in_child
from ..support.released import RELEASED, as_far_as, unpack
from ..support.tracing import traced


def format_1():
    """Unpack the sample's store afresh, and return a function that checks it."""
    shutil.rmtree("store", ignore_errors=True)
    keys, expected = unpack(RELEASED / "format-1", "store")

    def check_whole():
        store = kistore.open("store")
        assert as_far_as(expected, samples.answers(store)) == expected
        assert store.verify(keys=keys).findings == ()

    return check_whole


def upgrade():
    kistore.open("store").reindex()


def test_reading_changes_nothing_and_the_first_write_upgrades():
    check_whole = format_1()
    before = Path("store/data.mdb").read_bytes()
    check_whole()
    with pytest.raises(kistore.SigningError):
        kistore.open("store").add(run(1))
    assert Path("store/format").read_text() == "kistore store 1\n"
    assert Path("store/data.mdb").read_bytes() == before
    store = kistore.init("store", successor=True)
    assert (Path("store/format").read_text(), store.verify().findings) == ("kistore store 2\n", ())
    with store._folder.read() as tables:
        assert tables.is_format_2


def test_reindex_says_so_if_it_could_not_upgrade(monkeypatch):
    def fail(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    check_whole = format_1()
    monkeypatch.setattr(folder, "write_format", fail)
    with pytest.raises(kistore.StoreError, match="No space left"):
        upgrade()
    check_whole()


@pytest.mark.slow
def test_a_kill_leaves_one_format_or_the_other_whole(tmp_path, tally):
    system.need_linux()
    format_1()
    _, trace = traced(upgrade, tmp_path / "trace")
    counts = Counter(re.findall(r"(?m)^(\w+)\(", "\n".join(trace)))
    cases = [(call, number + 1) for call, count in counts.items() for number in range(count)]
    formats = set()
    # The file `format` is replaced by the first rename, and the last sync ends the commit.
    (rename,) = (call for call in counts if call.startswith("rename"))
    for call, number in amount(quick=[(rename, 1), ("fdatasync", counts["fdatasync"])], long=cases):
        check_whole = format_1()
        inject = f"inject={call}:signal=KILL:when={number}"
        killed, _ = traced(upgrade, tmp_path / "trace", "-e", inject)
        assert killed.code == -signal.SIGKILL, inject
        formats.add(Path("store/format").read_text())
        for step in (check_whole, upgrade, check_whole):
            done = in_child(step)
            assert done.code == 0, (call, number, done.stderr)
        tally["kills during an upgrade"] += 1
    assert formats == {"kistore store 1\n", "kistore store 2\n"}
