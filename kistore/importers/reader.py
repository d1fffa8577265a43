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
from ..manifests.manifest import Labelled
from .document_reader import read_values
from .formats import SCRIPT_START, is_page, read_text
from .items import FORMATS_HINT, Item, Notice, VerifiedStatement
from .streams import ForeignError, Text, unreadable

# Code and prose may quote a manifest. In a folder, such a file is read only if it begins with one.
_QUOTING_SUFFIXES = frozenset(
    (".md", ".rst", ".html", ".ipynb", ".py", ".pyc", ".sh", ".js", ".ts")
)


class Reader:
    """An iterable over the items of all sources. `file` names the file that is being read."""

    def __init__(self, sources: tuple[Source, ...], given: ImportOptions | None = None) -> None:
        self._sources = sources
        self._given = given or {}
        self._text: Text | None = None
        self._is_script_of_results = False
        self._bytes_finished = 0
        self.file: str | None = None

    @property
    def bytes_read(self) -> int:
        """Return how many bytes have been read from all sources, before decompression."""
        return self._bytes_finished + (self._text.bytes_read if self._text else 0)

    def total_bytes(self) -> int | None:
        """Return the size of all sources, or None unless each is a regular file or a folder."""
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
        return self._read_all(self._sources)

    def _read(self, source: Source) -> Iterator[Item]:
        self.file = None
        if isinstance(source, str | os.PathLike):
            path = os.fspath(source)
            if os.path.isdir(path):
                yield from self._read_folder(path)
            else:
                yield from self._read_file(path)
        elif isinstance(source, bytes | bytearray):
            yield from self._read_stream(io.BytesIO(source))
        elif isinstance(source, Readable):
            name = getattr(source, "name", None)
            self.file = name if isinstance(name, str) else None
            yield from self._read_stream(source)
        elif isinstance(source, Iterable):
            yield from self._read_all(source)
        else:
            yield InputError(f"cannot read manifests from a {type(source).__name__} object")

    def _read_all(self, sources: Iterable[Any]) -> Iterator[Item]:
        for are_values, group in itertools.groupby(sources, lambda x: isinstance(x, Mapping)):
            self.file = None
            if are_values:
                yield from read_values(group)
            else:
                for each in group:
                    yield from self._read(each)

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
        """Yield a stream's items. In a folder, an unrelated file gives a notice, not an error."""
        empty = True  # Whether the stream has given nothing but notices so far.
        try:
            self._is_script_of_results = False
            self._text = Text(stream)
            self._is_script_of_results = bool(SCRIPT_START.match(self._text.buffer))
            is_prose = in_folder and self._is_named_as_code_or_prose()
            items = read_text(
                self._text, self.file, self._given, in_folder=in_folder, is_prose=is_prose
            )
            for item in items:
                if isinstance(item, Labelled):
                    pass
                elif isinstance(item, InputError):
                    if empty and in_folder and self._is_code_or_prose(item):
                        raise item
                    item.at(file=self.file)
                elif isinstance(item, VerifiedStatement):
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
            elif empty and in_folder and self._is_code_or_prose(error):
                yield Notice(f"{self.file}: passed over: it is code or prose, by its name and form")
            else:
                yield error.at(file=self.file)
        finally:
            self._bytes_finished = self.bytes_read
            self._text = None

    def _is_code_or_prose(self, first_error: InputError) -> bool:
        """Whether the current file, which begins with this error, merely quotes manifests.

        A page, or a manifest with a bad field, is an error whatever the file's name.
        """
        # Errors inside these fields come only after `apiVersion` and `kind` have passed.
        in_a_manifest = {"spec", "metadata"}.intersection(first_error.path[:-1])
        if in_a_manifest or (self._text and is_page(self._text)):
            return False
        return self._is_named_as_code_or_prose() and not self._is_script_of_results

    def _is_named_as_code_or_prose(self) -> bool:
        return Path(self.file or "").suffix.lower() in _QUOTING_SUFFIXES


def _names_to_read(folder: str) -> set[str]:
    """Return the names in a folder, without hidden ones and those that are no input.

    A store's chunks are artifacts. criterion keeps a benchmark's latest samples in `new/`, and
    beside that its plots, ratios and earlier runs, which are of other code.
    """

    def is_criterion_run(*names: str) -> bool:
        path = Path(folder, *names)
        return all(os.path.isfile(path / name) for name in ("benchmark.json", "sample.json"))

    names = {name for name in os.listdir(folder) if name[0] != "."}
    if holds_store(folder):
        return names.difference(STORE_CONTENTS)
    if "sample.json" in names and is_criterion_run():
        return {"sample.json"}
    if "new" in names and is_criterion_run("new"):
        others = names - {"new", "change", "report"}
        return {"new", *(name for name in others if not is_criterion_run(name))}
    return names


def _walk(folder: str | os.PathLike[str]) -> Iterator[str | InputError]:
    """Yield every file below a folder, in order of name. A linked folder is entered only once."""
    visited = set()
    pending = [os.fspath(folder)]
    while pending:
        path = pending.pop()
        try:
            if os.path.isdir(path):
                if (real := os.path.realpath(path)) not in visited:
                    visited.add(real)
                    names = sorted(_names_to_read(path), reverse=True)
                    pending += (os.path.join(path, name) for name in names)
            elif os.path.isfile(path) or not os.path.exists(path):
                yield path
        except OSError as error:
            yield unreadable(error).at(file=path)
