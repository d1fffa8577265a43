"""The mirrors that a store remembers, in a file that people may edit."""

from collections.abc import Callable

import msgspec

from .. import results
from ..errors import InputError, RefError, quoted
from ..input_files import decode_saved
from ..manifests.strict_json import DECODE_ERRORS
from ..query.listings import last_at
from ..query.seals import count_false
from ..query.snapshot import Snapshot
from ..storage.files import explained, write_durably
from ..storage.folder import SOURCES_FILE, Folder
from ..storage.logs import own_log
from .addresses import Address, normal_address, without_password


class Source(msgspec.Struct, forbid_unknown_fields=True):
    """`logs` are the origins that were pulled from it."""

    logs: list[str] = []
    artifacts: bool = True


Sources = dict[str, Source]


def read_sources(folder: Folder) -> Sources:
    path = folder.path / SOURCES_FILE
    with explained("read the list of sources"):
        text = decode_saved(path.read_bytes()) if path.exists() else ""
    try:
        return msgspec.json.decode(text.strip() or "{}", type=Sources)
    except DECODE_ERRORS as error:
        hint = "mend it, or delete it and pull from each mirror again"
        raise InputError(str(error), hint=hint).at(file=str(path)) from None


def _edit(folder: Folder, change: Callable[[Sources], object]) -> None:
    with folder.writing():
        change(sources := read_sources(folder))
        if sources != read_sources(folder):
            text = msgspec.json.format(msgspec.json.encode(sources), indent=2) + b"\n"
            has_password = any(without_password(each) != each for each in sources)
            write_durably(folder.path / SOURCES_FILE, text, mode=0o600 if has_password else 0o666)


def remember(folder: Folder, address: str, origin: str, artifacts: bool) -> None:
    def change(sources: Sources) -> None:
        logs = sources[address].logs if address in sources else []
        sources[address] = Source(list(dict.fromkeys([*logs, origin])), artifacts)

    _edit(folder, change)


def forget_log(folder: Folder, origin: str) -> None:
    def change(sources: Sources) -> None:
        for address, source in list(sources.items()):
            source.logs = [each for each in source.logs if each != origin]
            if not source.logs:
                del sources[address]

    _edit(folder, change)


def forget_source(folder: Folder, given: Address) -> None:
    wanted = without_password(normal_address(given))

    def change(sources: Sources) -> None:
        names = {without_password(address): address for address in sources}
        if wanted not in names:
            raise RefError(f"{quoted(wanted)} is not a source of this store", candidates=[*names])
        del sources[names[wanted]]

    _edit(folder, change)


def list_logs(folder: Folder) -> list[results.Log]:
    """In the order in which their labels count."""
    sources, rows = read_sources(folder), []
    # It answers after lost commits too, since it shows where to pull them from.
    with folder.read() as tables:
        view, own = Snapshot(folder, tables), own_log(tables)
        for log in (view.logs[ident] for ident in view.log_order):
            history, origin = log.history(), log.key.name
            mirrors = (address for address, source in sources.items() if origin in source.logs)
            rows.append(
                results.Log(
                    origin=origin,
                    key=str(log.key),
                    own=log.ident == own.ident,
                    size=history.start.size,
                    target=history.head.size if log.unfinished else None,
                    at=last_at(tables, log, history.start.size),
                    sources=tuple(map(without_password, mirrors)),
                    false_seals=count_false(view, log),
                )
            )
    return rows
