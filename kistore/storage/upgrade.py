"""Brings a store of format 1 to format 2, in which the rows of indexes have checksums."""

import itertools

from .. import limits
from .database import Database
from .tables import CHECKSUMMED, Tables


def add_checksums(database: Database, tables: Tables) -> None:
    """Rewrite the indexes in this transaction, which must not have changed them yet.

    The rows come from a snapshot of the last commit, so that the new pages are filled in order.
    """
    upgraded = tables.start_checksums()
    with database.read() as old:
        for name in CHECKSUMMED:
            upgraded[name].clear()
            rows = old[name].scan()
            while batch := dict(itertools.islice(rows, limits.BATCH_MANIFESTS)):
                upgraded[name].put_all(batch)
