"""Renders the templates, and defines what they may call. All that they print is escaped."""

import functools
import re
import shlex
from collections.abc import Iterable
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from .. import wording
from ..canonical import canonicalize
from ..manifests.fields import format_value
from . import charts, paths

# The Content-Security-Policy. Each page carries it too, since a static host sends no such header.
POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)

_HTTPS = re.compile(r"https://[^\s/\\@]+(?:[/?#]\S*)?")


def render(template: str, values: dict[str, Any]) -> bytes:
    """Render the template of this name, without its .html, as UTF-8."""
    return _environment().get_template(f"{template}.html").render(values).encode()


def _printable(value: object) -> object:
    """Return a value as a template should print it, with control characters escaped.

    HTML escaping leaves those in, and some of them reorder the text around them.
    """
    if isinstance(value, Markup):
        return value
    if isinstance(value, str) and not value.isprintable():
        return "\n".join(map(wording.safe, value.split("\n")))
    return "" if value is None else value


def _is_https(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(_HTTPS.fullmatch(value))


def _command(*words: object, authority: object = None, keys: Iterable[object] = ()) -> str:
    """Return a `kistore` command line for the reader to paste into a shell.

    It is quoted, because it may hold a log's name, which the log's owner chooses.
    """
    return shlex.join(["kistore", *map(str, words), *wording.key_options(authority, keys)])


def _indented(manifest: dict[str, Any]) -> str:
    return msgspec.json.format(canonicalize(manifest)).decode()


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.tests["https"] = _is_https
    environment.filters |= {"amount": format_value, "indented": _indented}
    environment.filters |= {
        "short": wording.short,
        "day": wording.day_of,
        "counted": wording.counted,
    }
    environment.globals |= {"wording": wording, "charts": charts, "paths": paths}
    environment.globals |= {"command": _command, "policy": POLICY}
    return environment
