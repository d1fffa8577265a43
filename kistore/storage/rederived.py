"""The indexes as the logs and objects imply them, in a scratch database beside the store's."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..progress import OnProgress
from .database import scratch_database
from .files import explained
from .replay import derive_indexes
from .tables import ALL_TABLES, INDEXES, Tables


@contextmanager
def rederived(
    tables: Tables, origins: dict[int, str], progress: OnProgress
) -> Iterator[tuple[Tables, list[str]]]:
    """Gives the tables, and what was left out of them."""

    def derive(scratch: Tables) -> list[str]:
        chosen = {name: (scratch if name in INDEXES else tables)[name] for name in ALL_TABLES}
        return derive_indexes(Tables(chosen), origins, progress)

    with explained("make a temporary database"), scratch_database() as database:
        unindexed = database.write(derive)
        with database.read() as derived:
            yield derived, unindexed
