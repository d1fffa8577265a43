"""Opens a mirror by its address, and keeps the store's list of the mirrors that it pulls from."""

import os
import re
import urllib.parse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from .. import results
from ..errors import InputError, MirrorError, RefError, quoted
from ..input_files import decode_text_file
from ..late import is_installed, lazy_module
from ..manifests.validation import DECODE_ERRORS
from ..phrases import how_to_install
from ..query.logs import last_entry_time
from ..query.sealed import count_false
from ..query.snapshot import Snapshot
from ..storage.files import as_store_error, write_durably
from ..storage.folder import DEFAULT_NAME, SOURCES_FILE, Folder, is_store
from ..storage.logs import own_log
from .folders import FolderMirror
from .layout import INDEX
from .transport import Destination, Mirror

if TYPE_CHECKING:
    from . import archives, http, s3
else:
    archives = lazy_module("kistore.sync.archives")
    http = lazy_module("kistore.sync.http")
    s3 = lazy_module("kistore.sync.s3")


Address = str | os.PathLike[str]


class KnownSource(msgspec.Struct, forbid_unknown_fields=True):
    """A mirror that the store remembers.

    `logs` are the origins that were pulled from it, and `artifacts` says whether to fetch those
    too. `witnesses` is the text of the policy that its checkpoints must meet.
    """

    logs: list[str] = []
    artifacts: bool = True
    witnesses: str | msgspec.UnsetType = msgspec.UNSET


KnownSources = dict[str, KnownSource]


def normal_address(given: Address) -> str:
    """Return a mirror's address in its standard form: an absolute path, or a URL."""
    address = os.fspath(given)
    if not address.strip() or "\x00" in address:
        raise InputError(f"{quoted(address)} is not a folder or a URL")
    address = address.removesuffix(f"/{INDEX}")
    match = re.match(r"\s*([A-Za-z][A-Za-z0-9+.-]+)://(.*?)\s*\Z", address, re.S)
    if re.search("[\ud800-\udfff]", address):
        raise InputError("a mirror's address must be valid UTF-8")
    if match is None and re.match(r"(?i)(?:s3|https?):|[\w.-]+:[0-9]+(?:/|\Z)", address):
        hint = "a URL begins with http://, https:// or s3://; for a folder, put ./ in front"
        raise InputError(f"{quoted(address)} looks like a mistyped URL", hint=hint)
    if match is None:
        return os.path.abspath(os.path.expanduser(address))
    if (scheme := match[1].lower()) == "file":
        return os.path.abspath(urllib.parse.unquote(match[2].removeprefix("localhost")))
    if scheme not in ("http", "https", "s3"):
        hint = "give a folder, or an http://, https:// or s3:// URL"
        raise InputError(f"{scheme}:// is not a known kind of mirror", hint=hint)
    return f"{scheme}://{match[2].rstrip('/')}"


def is_zip_name(address: str) -> bool:
    return address.lower().endswith(".zip")


def is_one_host(addresses: Iterable[Address]) -> bool:
    """Whether those of the mirrors that are on the web all have one host and port."""
    urls = (re.match("https?://[^/]*", _without_password(os.fspath(each))) for each in addresses)
    return len({url[0] for url in urls if url}) <= 1


def open_source(given: Address, timeout: float, *, is_only_host: bool = True) -> Mirror:
    """Open a mirror to pull from."""
    mirror = _open_mirror(given, timeout, is_only_host=is_only_host)
    if isinstance(mirror, FolderMirror) and os.path.isfile(mirror.address):
        return archives.ZipMirror(mirror.address, timeout)
    if isinstance(mirror, FolderMirror) and not mirror.has(INDEX):
        for path in (Path(mirror.address), Path(mirror.address, DEFAULT_NAME)):
            if is_store(path):
                hint = f"publish it first: kistore --store {path} publish FOLDER"
                raise InputError(f"{path} is a store, and not a mirror", hint=hint)
        if not os.path.isdir(mirror.address):
            hint = "a mirror is a folder, a zip file, or a URL with its http://, https:// or s3://"
            what = "file" if is_zip_name(mirror.address) else "folder"
            raise MirrorError(f"there is no {what} {mirror.name}", hint=hint)
    return mirror


def open_destination(given: Address, timeout: float) -> Destination:
    """Open a mirror to publish to."""
    mirror = _open_mirror(given, timeout)
    if not isinstance(mirror, Destination):
        hint = "publish to the folder or bucket that the server serves"
        raise InputError(f"{mirror.name} can only be read", hint=hint)
    if isinstance(mirror, FolderMirror) and is_store(Path(mirror.address)):
        raise InputError(f"{mirror.name} is a store", hint="publish to a folder of its own")
    is_local = isinstance(mirror, FolderMirror)
    if is_local and is_zip_name(mirror.address) and not os.path.isdir(mirror.address):
        return archives.ZipDestination(mirror.address, timeout)
    return mirror


def read_sources(folder: Folder) -> KnownSources:
    """Return the mirrors that the store remembers, by address."""
    path = folder.path / SOURCES_FILE
    with as_store_error("read the list of sources"):
        text = decode_text_file(path.read_bytes()) if path.exists() else ""
    try:
        return msgspec.json.decode(text.strip() or "{}", type=KnownSources)
    except DECODE_ERRORS as error:
        hint = "mend it, or delete it and pull from each mirror again"
        raise InputError(str(error), hint=hint).at(file=str(path)) from None


def remember(folder: Folder, address: str, source: KnownSource) -> None:
    """Note that some more logs are pulled from a mirror, and with which settings."""

    def change(sources: KnownSources) -> None:
        logs = sources[address].logs if address in sources else []
        sources[address] = replace(source, logs=list(dict.fromkeys([*logs, *source.logs])))

    _edit(folder, change)


def forget_log(folder: Folder, origin: str) -> None:
    """Remove a log from every remembered mirror, and forget the mirrors that are left with none."""

    def change(sources: KnownSources) -> None:
        for address, source in list(sources.items()):
            source.logs = [each for each in source.logs if each != origin]
            if not source.logs:
                del sources[address]

    _edit(folder, change)


def forget_source(folder: Folder, given: Address) -> None:
    """Forget one mirror. Its address may be given without its password."""
    wanted = _without_password(normal_address(given))

    def change(sources: KnownSources) -> None:
        names = {address: _without_password(address) for address in sources}
        if wanted not in names.values():
            reason = f"{quoted(wanted)} is not a source of this store"
            raise RefError(reason, candidates=list(dict.fromkeys(names.values())))
        for address, name in names.items():
            if name == wanted:
                del sources[address]

    _edit(folder, change)


def list_logs(folder: Folder) -> list[results.Log]:
    """Return a row for each log, in the order in which their labels take precedence."""
    sources = read_sources(folder)
    rows = []
    # This must work after lost commits too, since it shows where to pull them from.
    with folder.read() as tables:
        view = Snapshot(folder, tables)
        own = own_log(tables)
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
                    at=last_entry_time(tables, log, history.start.size),
                    sources=tuple(map(_without_password, mirrors)),
                    false_seals=count_false(view, log),
                    counts=log in view.counted_logs and view.policy.counted_size(log.key, 1) > 0,
                )
            )
    return rows


def _open_mirror(given: Address, timeout: float, *, is_only_host: bool = True) -> Mirror:
    """Open a folder or a URL.

    Zip files are left to the callers, since reading one and writing one take different classes.
    """
    if not 0 < timeout <= 86400:
        raise InputError("the time-out must be above 0 seconds, and at most a day")
    address = normal_address(given)
    if address.startswith("s3://"):
        if not is_installed("obstore"):
            raise MirrorError("s3:// needs kistore's extra `s3`", hint=how_to_install("s3"))
        return s3.S3Mirror(address, timeout)
    if not address.startswith("/"):
        return http.HttpMirror(address, timeout, is_only_host=is_only_host)
    return FolderMirror(address, timeout)


def _without_password(address: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", address)


def _edit(folder: Folder, change: Callable[[KnownSources], object]) -> None:
    """Let `change` edit the remembered mirrors under the write lock, and save any difference."""
    with folder.writing():
        sources = read_sources(folder)
        change(sources)
        if sources != read_sources(folder):
            text = msgspec.json.format(msgspec.json.encode(sources), indent=2) + b"\n"
            has_password = any(_without_password(each) != each for each in sources)
            write_durably(folder.path / SOURCES_FILE, text, mode=0o600 if has_password else 0o666)
