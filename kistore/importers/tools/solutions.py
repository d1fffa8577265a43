"""Find the definition and solution that a trace names, and convert a solution to manifests."""

import functools
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ... import limits
from ...canonical import canonicalize
from ...errors import InputError, quoted
from ...input_files import open_input
from ...manifests.drafts import (
    as_token,
    make_manifest,
    non_empty,
    shortened,
)
from ...manifests.manifest import Labelled
from ..items import EnclosedArtifact
from ..runs import artifact_reference, digest_text, with_alias
from ..streams import Text
from .documents import json_values
from .values import parse

_LEVELS_ABOVE = 5


class FoundObject(NamedTuple):
    """A definition or solution as decoded JSON, and the folder of its file."""

    value: dict[str, Any]
    folder: Path | None


# The objects in a folder by (definition, solution) name. For a definition, the second is None.
_Index = dict[tuple[str, str | None], list[FoundObject]]


class _Source(msgspec.Struct):
    path: str
    content: str | None = None


class _Solution(msgspec.Struct):
    name: str
    spec: dict[str, Any]
    sources: list[_Source]
    author: str | None = None
    description: str | None = None


def is_definition(value: dict[str, Any]) -> bool:
    """Whether the object describes an operation."""
    return value.keys() >= {"name", "axes", "inputs", "outputs"}


def is_solution(value: dict[str, Any]) -> bool:
    """Whether the object describes an implementation of a definition."""
    return value.keys() >= {"name", "definition", "spec", "sources"}


class Library:
    """The definitions and solutions that a trace can refer to.

    They are in the JSON files of the `named` folder, the trace's folder and the folders above it,
    and under `definitions/` and `solutions/` in each of those.
    """

    def __init__(self, trace: Path | None, named: str | os.PathLike[str] | None) -> None:
        above = list(Path(os.path.abspath(trace)).parents)[: _LEVELS_ABOVE + 1] if trace else []
        self._folders = [Path(named).absolute(), *above] if named else above
        self._index = functools.cache(_index)

    def find(self, definition: str, solution: str | None = None) -> FoundObject | None:
        """Return the nearest definition of this name, or its `solution` if one is named.

        Raise if the nearest folder has two that differ.
        """
        for folder in self._folders:
            if found := self._index(folder).get((definition, solution)):
                if any(each.value != found[0].value for each in found):
                    raise InputError(
                        f"{folder} has different files for {quoted(solution or definition)}"
                    )
                return found[0]
        return None

    def only_definition(self) -> str | None:
        """Return the name of the nearest folder's definition, if it has exactly one."""
        if not self._folders:
            return None
        names = [name for name, solution in self._index(self._folders[0]) if solution is None]
        return names[0] if len(names) == 1 else None


def _index(folder: Path) -> _Index:
    files = [
        *folder.glob("*.json"),
        *folder.glob("definitions/**/*.json"),
        *folder.glob("solutions/**/*.json"),
    ]
    index: _Index = {}
    for file in sorted(files):
        with suppress(OSError):
            status = file.stat()
            if file.is_file() and status.st_size <= limits.DOCUMENT_BYTES:
                for key, value in _contents(file, status.st_mtime_ns, status.st_ctime_ns):
                    index.setdefault(key, []).append(FoundObject(value, file.parent))
    return index


@functools.lru_cache(maxsize=4096)
def _contents(file: Path, *_times: int) -> list[tuple[tuple[str, str | None], dict[str, Any]]]:
    """Return the definitions and solutions in a file, each with its key in an index.

    A folder of traces shares one library, so the result is cached until the file's `_times` change.
    """
    found: list[tuple[tuple[str, str | None], dict[str, Any]]] = []
    with suppress(InputError, UnicodeDecodeError), open_input(file) as stream:
        text = Text(stream).buffer
        if b'"outputs"' not in text and b'"sources"' not in text:
            return found
        for value, _ in json_values(text.decode()):
            if isinstance(value, dict) and is_definition(value):
                found.append(((str(value["name"]), None), value))
            elif isinstance(value, dict) and is_solution(value):
                found.append(((str(value["definition"]), str(value["name"])), value))
    return found


def implementation_of(
    found: FoundObject, operation: Labelled, revision: str | None
) -> list[EnclosedArtifact | Labelled]:
    """Return a solution's source files, its SourceTree, and last its ImplementationRevision.

    The manifests say only what the solution's file does.
    """
    solution = parse(found.value, _Solution)
    sources = {each.path: _content(each, found.folder) for each in solution.sources}
    if len(sources) < len(solution.sources):
        raise InputError(f"the solution {quoted(solution.name)} has two sources of one path")
    digests = {path: artifact_reference(data)["digest"] for path, data in sources.items()}
    options = {name: canonicalize(value).decode() for name, value in solution.spec.items()}
    tree = make_manifest(
        "SourceTree",
        f"sources of {solution.name}",
        {"sources": digests, **non_empty(options=options)},
    )
    path, _, symbol = str(solution.spec.get("entry_point") or "").partition("::")
    languages = solution.spec.get("languages") or solution.spec.get("language") or "unknown"
    entry = path if path in digests else next(iter(digests), None)
    spec = {
        "projectRevision": non_empty(treeDigest=digest_text(tree), version=revision),
        "operation": {"specDigest": digest_text(operation)},
        "callable": non_empty(
            language=language_of(str(languages[0] if isinstance(languages, list) else languages)),
            path=path,
            symbol=symbol,
        ),
        "support": {"hardwareArchitectures": [], "dtypes": []},
        "licensing": {},
        **non_empty(
            source=entry and {"contentDigest": digests[entry], "fileName": shortened(entry, 200)}
        ),
    }
    metadata = {
        "authors": solution.author and [{"name": shortened(solution.author, 200)}],
        "description": shortened(solution.description or "", 2000),
    }
    implementation = make_manifest("ImplementationRevision", solution.name, spec, **metadata)
    return [
        *map(EnclosedArtifact, sources.values()),
        tree,
        with_alias(implementation, solution.name),
    ]


def language_of(name: str) -> str:
    """Return the token that manifests use for a language or a library."""
    return "cuda" if name.lower() == "cuda_cpp" else as_token(name)


def _content(source: _Source, folder: Path | None) -> bytes:
    """Return a source's bytes, from the solution itself or from a file within its folder."""
    if source.content is not None:
        return source.content.encode(errors="surrogatepass")
    with suppress(OSError, ValueError, RuntimeError):
        file = folder and (folder / source.path).resolve()
        is_inside = file and folder and file.is_relative_to(folder.resolve())
        if file and is_inside and file.is_file() and file.stat().st_size <= limits.BATCH_BYTES:
            with open_input(file) as stream:
                return stream.read()
    raise InputError(
        f"the source {quoted(source.path)} is not in the solution, nor a file beside it"
    )
