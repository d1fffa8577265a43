"""The command line: its list of commands, and running one on a terminal."""

import contextlib
import os
import pty
import subprocess

from kistore.cli import main

from .build import KISTORE


def all_commands(group=main, prefix=""):
    group.list_commands(None)
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from all_commands(command, f"{name} ")
        else:
            yield prefix + name, command


def on_a_terminal(*arguments, typed="", **variables):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    environment = os.environ | {"COLUMNS": "100", "TERM": "xterm"} | variables
    with subprocess.Popen(
        [*KISTORE, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode()
