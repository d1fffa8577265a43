"""All that programs may rely on, one fact a line.

    python -m tests.released.interface

adds today's facts to `interface.txt`. No line may ever leave that file.
"""

import inspect
import re
import tempfile
from pathlib import Path

import msgspec

import kistore
from kistore import results
from kistore.arguments import ImportOptions, RunFields, RunSetting
from kistore.cli import command as exit_codes
from kistore.history import results as history_results
from kistore.web.routes import _SERVED, _STATIC

from ..support.commands import all_commands

PINNED = Path(__file__).with_name("interface.txt")
_PROTOCOLS = ("__enter__", "__exit__", "__contains__")
# How the library builds its errors. The manual does not offer these.
_INTERNAL = re.compile(r"\w+Error\.(?:reason|path|at|under)")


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
        elif inspect.isclass(value) and issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-2])
        else:
            yield name
    yield from _parameters("Author", kistore.Author)
    for kind in (kistore.Store, kistore.Author, kistore.Batch):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_"):
                yield from _parameters(f"{kind.__name__}.{name}", method)
    yield from (f"Store.add({name})" for name in ImportOptions.__annotations__)
    for call, keywords in (
        ("Store.record", RunFields),
        ("Batch.record", RunFields),
        ("Store.tried", RunSetting),
    ):
        yield from (f"{call}({name})" for name in keywords.__annotations__)
    yield from (f"Progress.{name}" for name in kistore.Progress.__struct_fields__)
    for kind in (vars(results) | vars(history_results)).values():
        if isinstance(kind, type) and issubclass(kind, results.Result):
            yield from (
                f"JSON {kind.__name__}.{f.encode_name}" for f in msgspec.structs.fields(kind)
            )


def _members():
    """The attributes of objects that only exist while a program runs, and their protocols."""
    with tempfile.TemporaryDirectory() as folder:
        store = kistore.init(f"{folder}/store", key_dir=f"{folder}/keys")
        author = kistore.Author(store=store)
        with store.serve() as server:
            objects = {"Store": store, "Batch": store.batch(), "Author": author, "Server": server}
            kinds = (getattr(kistore, name) for name in kistore.__all__)
            errors = (k for k in kinds if isinstance(k, type) and issubclass(k, Exception))
            objects |= {kind.__name__: kind("a reason") for kind in errors}
            for name, each in objects.items():
                members = set(dir(each)) - set(dir(Exception))
                public = (m for m in members if m in _PROTOCOLS or not m.startswith("_"))
                yield from (f"{name}.{m}" for m in public if not _INTERNAL.fullmatch(f"{name}.{m}"))


def _exit_codes_and_variables():
    names = ("FAILED", "USAGE", "NOT_VERIFIED", "FORKED", "REGRESSED", "NOT_COMPARABLE")
    for name in (*names, "INTERRUPTED", "PIPE_CLOSED"):
        yield f"exit {getattr(exit_codes, name)}: {name.lower()}"
    sources = "".join(path.read_text() for path in Path(kistore.__file__).parent.rglob("*.py"))
    variables = r'"((?:KISTORE|AWS|XDG)_[A-Z_0-9]+|[A-Z]+_CA_BUNDLE|NO_COLOR)"'
    yield from (f"${name}" for name in re.findall(variables, sources))


def facts():
    flags = (
        f"kistore {name} {flag}"
        for name, command in all_commands()
        for each in command.params
        for flag in (*each.opts, *each.secondary_opts)
        if flag.startswith("-")
    )
    routes = (re.sub(r"\(\?P<(\w+)>[^)]*\)", r"<\1>", each) for each in _SERVED | _STATIC)
    return {
        *_library(),
        *_members(),
        *_exit_codes_and_variables(),
        *flags,
        *(f"GET /{each}" for each in routes),
    }


if __name__ == "__main__":
    pinned = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*pinned, *facts()})))
