"""The command line: arguments, one library call, rendering and an exit code."""

import gc

# Importing makes many objects and no garbage, and collections would take a tenth of a question.
gc.disable()
try:
    from .app import main
finally:
    gc.freeze()
    gc.enable()

__all__ = ["main"]
