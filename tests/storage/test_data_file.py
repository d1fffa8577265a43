"""Damage to LMDB's own structure in the data file."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import kistore
from kistore import DamagedStoreError

from ..support.build import KISTORE, run
from ..support.damage import flipped


def test_a_refused_write_never_shortens_a_damaged_data_file():
    with kistore.init(".kistore") as store:
        store.add(map(run, range(1, 500)))
    data = bytearray(Path(".kistore/data.mdb").read_bytes())
    for meta in (0, 4096):
        # The highest bit of the number of the last page.
        last = int.from_bytes(data[meta + 136 : meta + 144], "little")
        data[meta + 136 : meta + 144] = (last ^ 1 << last.bit_length() - 1).to_bytes(8, "little")
    Path(".kistore/data.mdb").write_bytes(data)
    for command in (["reindex"], ["retract", "deadbeef", "--reason", "wrong"]):
        assert subprocess.run([*KISTORE, *command], capture_output=True).returncode
        assert Path(".kistore/data.mdb").read_bytes() == data


@pytest.mark.parametrize("table", ["logs", "objects", "groups"])
def test_a_table_that_would_keep_duplicates_is_damage(table):
    with kistore.init("store") as store:
        store.add(run(1))
    data = Path("store/data.mdb").read_bytes()
    record = b"\x02\x00%c\x00%b" % (len(table), table.encode())
    for found in re.finditer(re.escape(record), data):
        data = flipped(data, found.end() + 4, 1 << 2)
    Path("store/data.mdb").write_bytes(data)
    assert "has flags" in kistore.open("store").verify().findings[0].problem
    with pytest.raises(DamagedStoreError):
        kistore.open("store").add(run(2))


@pytest.mark.parametrize("page", [0, 1])
def test_a_flag_of_the_free_list_on_which_a_write_would_abort_is_damage(page):
    kistore.init("store").close()
    data = Path("store/data.mdb").read_bytes()
    page_bytes = int.from_bytes(data[40:44], sys.byteorder)
    Path("store/data.mdb").write_bytes(flipped(data, page * page_bytes + 44, 1 << 2))
    assert not kistore.open("store").verify().ok
