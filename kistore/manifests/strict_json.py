"""The slow, plain way from JSON text to a value. It words every syntax error."""

import json
from typing import Any

import msgspec

from .. import limits
from ..canonical import too_deep
from ..errors import FieldPath, InputError, quoted

# What msgspec raises on text that it cannot decode.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def parse_json(text: bytes) -> Any:
    """Read JSON as JavaScript does, but refuse duplicate keys. Slow, and exact about errors."""
    try:
        # Objects come as tuples of pairs, so that a duplicate can be reported with its path.
        value = json.loads(
            text.decode(), object_pairs_hook=tuple, parse_int=_integer, parse_constant=_Constant
        )
    except UnicodeDecodeError as error:
        raise not_utf8(error) from None
    except json.JSONDecodeError as error:
        reason = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise InputError(reason, hint=_syntax_hint(error), line=error.lineno) from None
    except RecursionError:
        raise too_deep() from None
    return _checked(value, ())


def not_utf8(error: UnicodeDecodeError) -> InputError:
    return InputError(
        f"byte 0x{error.object[error.start]:02x} is not valid UTF-8",
        hint="save the file as UTF-8",
        line=error.object.count(b"\n", 0, error.start) + 1,
    )


def _syntax_hint(error: json.JSONDecodeError) -> str | None:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not after.strip():
        return "the text ends too early: was the file cut short?"
    if (before.endswith(",") and after[0] in "]}") or "trailing comma" in error.msg:
        return "JSON allows no comma after the last item"
    if after[0] in "/#":
        return "JSON has no comments"
    return None


class _Constant(str):
    """NaN or an infinity: words that Python's `json` accepts, though JSON has none of them."""

    __slots__ = ()


def _checked(value: Any, path: FieldPath) -> Any:
    if type(value) is _Constant:
        raise InputError(f"{value} is not a finite number, and not valid JSON", path=path)
    if not isinstance(value, list | tuple):
        return value
    if len(path) >= limits.NESTING:
        raise too_deep()
    if isinstance(value, list):
        return [_checked(item, (*path, index)) for index, item in enumerate(value)]
    members: dict[str, Any] = {}
    for name, item in value:
        if name in members:
            raise InputError(f"duplicate key {quoted(name)}", path=(*path, name))
        members[name] = _checked(item, (*path, name))
    return members


def _integer(text: str) -> int | float:
    double = float(text)
    return int(double) if abs(double) <= limits.MAX_SAFE_INTEGER else double
