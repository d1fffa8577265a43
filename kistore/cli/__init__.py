"""The command line: arguments, one library call, rendering and an exit code."""

from . import (
    artifacts,
    checking,
    comparing,
    completion,
    mirrors,
    pages,
    reading,
    seals,
    searching,
    statements,
    trust,
    writing,
)
from .app import main

for _module in (
    *(writing, reading, searching, comparing, statements),
    *(trust, artifacts, checking, seals, mirrors, pages, completion),
):
    for _command in _module.COMMANDS:
        main.add_command(_command)
completion.complete_names(main)

__all__ = ["main"]
