"""Read what a caller names: files, folders, open streams, text in memory and Python values."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..arguments import ImportOptions, Readable, Source
from ..errors import InputError
from ..input_files import STORE_CONTENTS, holds_store, open_input
from .document_reader import read_values
from .formats import is_page, read_text
from .items import FORMATS_HINT, Item, Notice, Offer
from .streams import ForeignError, Text, unreadable

# Code and prose that may quote a manifest. In a folder, they count only if they begin with one.
_QUOTING_SUFFIXES = frozenset(
    (".md", ".rst", ".html", ".ipynb", ".py", ".pyc", ".sh", ".js", ".ts")
)


class Reader:
    """Iterates over the items of all sources, knowing its file and how far it has got."""

    def __init__(self, sources: tuple[Source, ...], given: ImportOptions | None = None) -> None:
        self._sources, self._given = sources, given or {}
        self._text: Text | None = None
        self._bytes_finished = 0
        self.file: str | None = None

    @property
    def bytes_read(self) -> int:
        return self._bytes_finished + (self._text.bytes_read if self._text else 0)

    def total_bytes(self) -> int | None:
        """None unless every source is a regular file or a folder."""
        total = 0
        for source in self._sources:
            if not isinstance(source, str | os.PathLike):
                return None
            for path in _walk(source) if os.path.isdir(source) else [source]:
                if isinstance(path, InputError) or not os.path.isfile(path):
                    return None
                total += os.path.getsize(path)
        return total

    def __iter__(self) -> Iterator[Item]:
        return self._read(self._sources)

    def _read(self, source: Source) -> Iterator[Item]:
        self.file = None
        if isinstance(source, str | os.PathLike):
            path = os.fspath(source)
            yield from self._read_folder(path) if os.path.isdir(path) else self._read_file(path)
        elif isinstance(source, bytes | bytearray):
            yield from self._read_stream(io.BytesIO(source))
        elif isinstance(source, Mapping):
            yield from read_values([source])
        elif isinstance(source, Readable):
            name = getattr(source, "name", None)
            self.file = name if isinstance(name, str) else None
            yield from self._read_stream(source)
        elif isinstance(source, Iterable):
            parts: Iterable[Any] = source
            for are_values, stretch in itertools.groupby(parts, lambda x: isinstance(x, Mapping)):
                self.file = None
                if are_values:
                    yield from read_values(stretch)
                else:
                    for each in stretch:
                        yield from self._read(each)
        else:
            yield InputError(f"cannot read manifests from a {type(source).__name__} object")

    def _read_folder(self, folder: str) -> Iterator[Item]:
        found = False
        for path in _walk(folder):
            items = (
                [path] if isinstance(path, InputError) else self._read_file(path, in_folder=True)
            )
            for item in items:
                found = found or not isinstance(item, Notice)
                yield item
        if not found:
            yield InputError("the folder holds no manifests", hint=FORMATS_HINT).at(file=folder)

    def _read_file(self, path: str, *, in_folder: bool = False) -> Iterator[Item]:
        self.file = path
        try:
            stream = open_input(path)
        except OSError as error:
            yield unreadable(error).at(file=path[:300])
        except ValueError:
            yield InputError("a str must be a path", hint="pass the text of a manifest as bytes")
        else:
            with stream:
                yield from self._read_stream(stream, in_folder=in_folder)

    def _read_stream(self, stream: Readable, *, in_folder: bool = False) -> Iterator[Item]:
        empty = True
        try:
            self._text = Text(stream)
            for item in read_text(self._text, self.file, self._given, in_folder=in_folder):
                if isinstance(item, InputError):
                    if empty and in_folder and self._only_quotes(item):
                        raise item
                    item.at(file=self.file)
                elif isinstance(item, Offer):
                    item = item._replace(file=self.file)
                elif isinstance(item, Notice) and self.file:
                    item = Notice(f"{self.file}: {item.text}")
                empty = empty and isinstance(item, Notice)
                yield item
            if empty:
                raise InputError("holds no manifests", hint=FORMATS_HINT)
        except InputError as error:
            if empty and in_folder and isinstance(error, ForeignError):
                yield Notice(f"{self.file}: passed over: {error}")
            elif empty and in_folder and self._only_quotes(error):
                yield Notice(f"{self.file}: passed over: it is code or prose, by its name and form")
            else:
                yield error.at(file=self.file)
        finally:
            self._bytes_finished = self.bytes_read
            self._text = None

    def _only_quotes(self, first_error: InputError) -> bool:
        """A page, or a manifest with a bad field, is an error under any name."""
        # Errors inside these fields come only after `apiVersion` and `kind` have passed.
        in_a_manifest = {"spec", "metadata"}.intersection(first_error.path[:-1])
        if in_a_manifest or (self._text and is_page(self._text)):
            return False
        return Path(self.file or "").suffix.lower() in _QUOTING_SUFFIXES


def _walk(folder: str | os.PathLike[str]) -> Iterator[str | InputError]:
    """Every file below a folder, in order of name. Follows a link once.

    Skips hidden files, and a store's own: its chunks are artifacts, which are not to be imported.
    """
    visited = set()
    pending = [os.fspath(folder)]
    while pending:
        path = pending.pop()
        try:
            if os.path.isdir(path):
                if (real := os.path.realpath(path)) not in visited:
                    visited.add(real)
                    skipped = STORE_CONTENTS if holds_store(path) else ()
                    names = sorted(set(os.listdir(path)).difference(skipped), reverse=True)
                    pending += (os.path.join(path, name) for name in names if name[0] != ".")
            elif os.path.isfile(path) or not os.path.exists(path):
                yield path
        except OSError as error:
            yield unreadable(error).at(file=path)
