"""The command line: each command parses arguments, calls the library, and prints the result."""

import gc

# Importing makes many objects and no garbage. Collecting meanwhile would take a tenth of the time
# of a quick command.
gc.disable()
try:
    from .app import main
finally:
    gc.freeze()
    gc.enable()

__all__ = ["main"]
