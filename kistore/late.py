"""Importing late, but never across a fork.

A child forked while another thread imports a module inherits that module's lock, held by a thread
that it does not have, and hangs when it needs the module. So every import inside a function stands
under `with IMPORTING`, and a fork waits for it.
"""

import codecs
import os
import threading

IMPORTING = threading.RLock()

# Hooks run before a fork in reverse order of registration. So this one runs after the database's,
# which waits for transactions that may themselves have something to import.
os.register_at_fork(
    before=IMPORTING.acquire, after_in_parent=IMPORTING.release, after_in_child=IMPORTING.release
)

# Python imports a codec on first use.
for _encoding in ("utf-8-sig", "utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le"):
    codecs.lookup(_encoding)
