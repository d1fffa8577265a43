"""All that programs may rely on, one fact a line.

    python -m tests.released.interface

adds today's facts to `interface.txt`. No line may ever leave that file.
"""

import inspect
import re
from pathlib import Path

import msgspec

import kistore
from kistore import results
from kistore.importers.tools.given import Given
from kistore.ingest.drafting import Fields
from kistore.web.routes import _SERVED, _STATIC

from ..conftest import all_commands

PINNED = Path(__file__).with_name("interface.txt")


def _parameters(name, function):
    yield name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, each in enumerate(parameters):
        if each.kind is not each.VAR_KEYWORD:
            stars = "*" * (each.kind is each.VAR_POSITIONAL)
            default = "" if each.default is each.empty else f"={each.default!r}"
            where = "" if each.kind is each.KEYWORD_ONLY else f" at {place}"
            yield f"{name}({stars}{each.name}{default}){where}"


def _library():
    for name in kistore.__all__:
        value = getattr(kistore, name)
        if inspect.isfunction(value):
            yield from _parameters(name, value)
        elif issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-2])
        else:
            yield name
    yield from _parameters("Author", kistore.Author)
    for kind in (kistore.Store, kistore.Author, kistore.Batch):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_"):
                yield from _parameters(f"{kind.__name__}.{name}", method)
    yield from (f"Store.add({name})" for name in Given.__annotations__)
    yield from (f"Store.record({name})" for name in Fields.__annotations__)
    for kind in (getattr(results, name) for name in results.__all__):
        if isinstance(kind, type):
            yield from (
                f"JSON {kind.__name__}.{f.encode_name}" for f in msgspec.structs.fields(kind)
            )


def facts():
    flags = (
        f"kistore {name} {flag}"
        for name, command in all_commands()
        for each in command.params
        for flag in (*each.opts, *each.secondary_opts)
        if flag.startswith("-")
    )
    routes = (re.sub(r"\(\?P<(\w+)>[^)]*\)", r"<\1>", each) for each in _SERVED | _STATIC)
    return {*_library(), *flags, *(f"GET /{each}" for each in routes)}


if __name__ == "__main__":
    pinned = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*pinned, *facts()})))
