"""The command line: arguments, one library call, rendering and an exit code."""

from . import checking, reading, writing
from .app import main

for _module in (writing, reading, checking):
    for _command in _module.COMMANDS:
        main.add_command(_command)

__all__ = ["main"]
