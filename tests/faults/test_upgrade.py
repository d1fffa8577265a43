"""The first write to a store of format 1, killed at each system call."""

import json
import re
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import pytest

import kistore

from ..released import samples
from ..support import system
from ..support.amounts import amount
from ..support.build import ROOT, run
from ..support.children import in_child
from ..support.released import as_far_as
from ..support.tracing import traced

RELEASED = ROOT / "tests/released/format-1"


def unpack():
    shutil.rmtree("store", ignore_errors=True)
    with tarfile.open(RELEASED / "store-and-mirror.tar.xz") as archive:
        for member in archive:
            if member.isfile() and member.name.startswith("store/"):
                Path(member.name).parent.mkdir(parents=True, exist_ok=True)
                Path(member.name).write_bytes(archive.extractfile(member).read())


def upgrade():
    kistore.open("store").reindex()


def check_whole():
    expected = json.loads((RELEASED / "answers.json").read_text())
    keys, store = expected.pop("keys"), kistore.open("store")
    assert as_far_as(expected, samples.answers(store)) == expected
    assert store.verify(keys=keys).findings == ()


def test_reading_changes_nothing_and_the_first_write_upgrades():
    unpack()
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


@pytest.mark.slow
def test_a_kill_leaves_one_format_or_the_other_whole(tmp_path, tally):
    system.need_linux()
    unpack()
    _, trace = traced(upgrade, tmp_path / "trace")
    counts = Counter(re.findall(r"(?m)^(\w+)\(", "\n".join(trace)))
    cases = [(call, number + 1) for call, count in counts.items() for number in range(count)]
    formats = set()
    for call, number in amount(
        quick=[("rename", 1), ("fdatasync", counts["fdatasync"])], long=cases
    ):
        unpack()
        traced(upgrade, tmp_path / "trace", "-e", f"inject=?{call}:signal=KILL:when={number}")
        formats.add(Path("store/format").read_text())
        for step in (check_whole, upgrade, check_whole):
            done = in_child(step)
            assert done.code == 0, (call, number, done.stderr)
        tally["kills during an upgrade"] += 1
    assert "kistore store 2\n" in formats
