"""Checks a large store's logs and objects in a second process, while this one checks its pages.

A file whose pages are unchecked could crash whoever maps it, so only the helper may. Its answer
counts only if the pages prove sound, it found nothing, and it saw the same commit.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import KistoreError
from ..progress import OnProgress, ignore_progress
from ..read_ahead import read_ahead
from ..storage.commits import commit_count
from ..storage.database import DATA_FILE
from ..storage.folder import Folder
from ..storage.logs import Log
from ..storage.tables import Tables
from .logs import LogCheck
from .objects import check_objects
from .report import DamageReport

# A smaller store is checked before a helper would have started.
HELPER_BYTES = 32 * 1024 * 1024


class CheckedLogs(NamedTuple):
    """The logs whose checkpoints are good, and the name of every log by its number."""

    signed: list[Log]
    origins: dict[int, str]


def check_logs_and_objects(
    tables: Tables, report: DamageReport, progress: OnProgress
) -> CheckedLogs:
    """Report the damage to logs and objects, in this process."""
    logs = LogCheck(tables, report, progress)
    logs.run()
    check_objects(tables.unchecked(), logs, report, progress)
    return CheckedLogs(logs.signed, logs.origins)


@contextmanager
def checking_beside(folder: Folder) -> Iterator[Callable[[Tables], CheckedLogs | None]]:
    """Start the helper, and provide a function that waits for it to find these tables intact.

    That returns None in every other case, and the caller must then check them itself.
    """
    size = 0
    with suppress(OSError):
        size = (folder.path / DATA_FILE).stat().st_size
    if size < HELPER_BYTES:
        yield lambda _: None
        return
    with closing(read_ahead(functools.partial(_intact_logs, folder.path), 2)) as answers:
        with suppress(KistoreError):
            next(answers)

        def intact(tables: Tables) -> CheckedLogs | None:
            with suppress(KistoreError):
                for commit, logs in answers:
                    return logs if commit == commit_count(tables) else None
            return None

        yield intact


def _intact_logs(path: Path) -> Iterator[tuple[int, CheckedLogs | None]]:
    """Yield once at the start, and then the count of commits and the logs if all is intact."""
    # Where there is no helper, the rest runs in the caller, but only once it asks for the answer.
    yield -1, None
    report = DamageReport()
    with Folder(path).read() as tables:
        logs = check_logs_and_objects(tables, report, ignore_progress)
        commit = commit_count(tables)
    yield commit, None if report.findings or report.warnings else logs
