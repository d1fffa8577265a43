"""What all results share."""

from typing import Any

import msgspec

from ..errors import InputError, KistoreError


class Result(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    def to_dict(self) -> dict[str, Any]:
        """The JSON form, as dicts and lists with camelCase keys."""
        plain: dict[str, Any] = msgspec.json.decode(to_json(self))
        return plain


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=float)
    except UnicodeEncodeError:
        return msgspec.json.encode(_escaped(msgspec.to_builtins(value, enc_hook=float)))


def _escaped(value: object) -> object:
    """A file name or an argument that is not UTF-8 holds surrogates, which JSON cannot."""
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escaped, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


class Problem(Result, frozen=True, kw_only=True):
    """A piece of input that was refused."""

    message: str
    hint: str | None
    file: str | None = None
    line: int | None = None
    field: str | None = None


def as_problem(error: KistoreError) -> Problem:
    if not isinstance(error, InputError):
        return Problem(message=error.message, hint=error.hint)
    return Problem(
        message=error.message, hint=error.hint, file=error.file, line=error.line, field=error.field
    )


class Subject(Result, frozen=True, kw_only=True):
    digest: str
    name: str | None
