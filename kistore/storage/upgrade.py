"""Brings the tables of a store from format 1 to format 2."""

from ..errors import DamagedStoreError
from ..iteration import batches
from ..progress import ignore_progress
from ..tlog.merkle import Frontier, leaf_hash
from .deriving import derive_indexes
from .logs import LOG_ID, Log, all_logs
from .tables import INDEXES, Tables


def upgrade_tables(tables: Tables) -> None:
    """Derive all indexes again, as format 2 has them, or raise if an entry or object is damaged.

    No row of the old indexes is kept. It might be damaged, and would then get a good checksum.
    """
    logs = all_logs(tables)
    for log in logs:
        _check_entries(tables, log)
    marks = dict(tables.checked.scan())
    upgraded = tables.start_format_2()
    for name in (*INDEXES, "checked"):
        upgraded[name].clear()
    upgraded.checked.put_all(marks)
    origins = {log.ident: log.key.name for log in logs}
    derive_indexes(upgraded, origins, ignore_progress, skip_damaged=False)


def _check_entries(tables: Tables, log: Log) -> None:
    """Raise unless the entries give the signed root. A damaged one would pass for malformed."""
    frontier = Frontier()
    for batch in batches(entry for _, entry in tables.entries.scan(LOG_ID.pack(log.ident))):
        frontier.extend(list(map(leaf_hash, batch)))
    if frontier.head() != log.history().start:
        raise DamagedStoreError(f"the entries of {log.key.name} do not match its checkpoint")
