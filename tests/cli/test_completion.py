"""Completion in the shell."""

import subprocess

from ..support import build
from ..support.build import run


def test_bash_completes_commands_names_and_filters(store, cli):
    store.add(run(7), run(8) | {"kistoreLabel": {"aliases": ["run-$(reboot)"]}})
    program = " ".join(build.KISTORE)
    assert "_KISTORE_COMPLETE" in cli("completion", "bash").stdout
    for typed, expected in (("sho", "show"), ("show run-", "run-7 run-8"), ("runs dt", "dtype:")):
        script = f"_KISTORE_COMPLETE=bash_complete COMP_WORDS='kistore {typed}' "
        script += f"COMP_CWORD={len(typed.split())} {program}"
        found = subprocess.check_output(["bash", "-c", script], text=True)
        assert found.replace("plain,", "").split() == expected.split()
