"""Asks the machine about itself, where a missing program or file is simply no answer."""

import subprocess
from contextlib import suppress
from pathlib import Path


def output_of(*command: str) -> str:
    """Return a command's standard output, or "" if it fails."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        return done.stdout.decode(errors="replace") if done.returncode == 0 else ""
    return ""


def text_of(path: Path) -> str:
    """Return a file's text, or "" if it cannot be read."""
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
