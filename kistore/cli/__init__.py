"""The command line: arguments, one library call, rendering and an exit code."""

from . import artifacts, checking, mirrors, reading, statements, trust, writing
from .app import main

for _module in (writing, reading, statements, trust, artifacts, checking, mirrors):
    for _command in _module.COMMANDS:
        main.add_command(_command)

__all__ = ["main"]
