"""A trace's definition and solution: finding their files, and a solution's manifests."""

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
from ...manifests.drafts import checked, clipped, manifest, present, token
from ...manifests.manifest import Labelled
from ..items import Enclosed
from ..runs import called, digest_of, reference_to
from ..streams import Text
from .documents import json_values
from .result_file import parse

_LEVELS_ABOVE = 5


class Found(NamedTuple):
    value: dict[str, Any]
    folder: Path | None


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
    return value.keys() >= {"name", "axes", "inputs", "outputs"}


def is_solution(value: dict[str, Any]) -> bool:
    return value.keys() >= {"name", "definition", "spec", "sources"}


class Library:
    """The JSON files beside a trace and above it, and in `definitions/` and `solutions/` there."""

    def __init__(self, trace: Path | None, named: str | os.PathLike[str] | None) -> None:
        above = list(Path(os.path.abspath(trace)).parents)[: _LEVELS_ABOVE + 1] if trace else []
        self._folders = [Path(named).absolute(), *above] if named else above
        self._index = functools.cache(_index)

    def find(self, definition: str, solution: str | None = None) -> Found | None:
        """The nearest. Two different ones at one distance are an error."""
        for folder in self._folders:
            if found := self._index(folder).get((definition, solution)):
                if any(each.value != found[0].value for each in found):
                    raise InputError(
                        f"{folder} has different files for {quoted(solution or definition)}"
                    )
                return found[0]
        return None

    def only_definition(self) -> str | None:
        names = (
            [name for name, solution in self._index(self._folders[0]) if solution is None]
            if self._folders
            else []
        )
        return names[0] if len(names) == 1 else None


_Index = dict[tuple[str, str | None], list[Found]]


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
                    index.setdefault(key, []).append(Found(value, file.parent))
    return index


@functools.lru_cache(maxsize=4096)
def _contents(file: Path, *_times: int) -> list[tuple[tuple[str, str | None], dict[str, Any]]]:
    """Kept while the file is unchanged, since a folder of traces shares one library."""
    found: list[tuple[tuple[str, str | None], dict[str, Any]]] = []
    with suppress(InputError, UnicodeDecodeError), open_input(file) as stream:
        text = Text(stream).buffer
        for value, _ in (
            json_values(text.decode()) if b'"outputs"' in text or b'"sources"' in text else ()
        ):
            if isinstance(value, dict) and is_definition(value):
                found.append(((str(value["name"]), None), value))
            elif isinstance(value, dict) and is_solution(value):
                found.append(((str(value["definition"]), str(value["name"])), value))
    return found


def implementation_of(
    found: Found, operation: Labelled, revision: str | None
) -> list[Enclosed | Labelled]:
    """Its sources, their tree, and last the implementation. It says only what the file does."""
    solution = parse(found.value, _Solution)
    sources = {each.path: _content(each, found.folder) for each in solution.sources}
    if len(sources) < len(solution.sources):
        raise InputError(f"the solution {quoted(solution.name)} has two sources of one path")
    digests = {path: reference_to(data)["digest"] for path, data in sources.items()}
    options = {name: canonicalize(value).decode() for name, value in solution.spec.items()}
    tree = checked(
        manifest(
            "SourceTree",
            f"sources of {solution.name}",
            {"sources": digests, **present(options=options)},
        )
    )
    path, _, symbol = str(solution.spec.get("entry_point") or "").partition("::")
    languages = solution.spec.get("languages") or solution.spec.get("language") or "unknown"
    entry = path if path in digests else next(iter(digests), None)
    spec = {
        "projectRevision": present(treeDigest=digest_of(tree), version=revision),
        "operation": {"specDigest": digest_of(operation)},
        "callable": present(
            language=language_of(str(languages[0] if isinstance(languages, list) else languages)),
            path=path,
            symbol=symbol,
        ),
        "support": {"hardwareArchitectures": [], "dtypes": []},
        "licensing": {},
        **present(
            source=entry and {"contentDigest": digests[entry], "fileName": clipped(entry, 200)}
        ),
    }
    metadata = {
        "authors": solution.author and [{"name": clipped(solution.author, 200)}],
        "description": clipped(solution.description or "", 2000),
    }
    implementation = checked(manifest("ImplementationRevision", solution.name, spec, **metadata))
    return [*map(Enclosed, sources.values()), tree, called(implementation, solution.name)]


def language_of(name: str) -> str:
    return "cuda" if name.lower() == "cuda_cpp" else token(name)


def _content(source: _Source, folder: Path | None) -> bytes:
    """A solution may leave it to a file beside itself, but to none outside its folder."""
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
