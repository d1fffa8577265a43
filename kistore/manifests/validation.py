"""Validate plain values against the manifests' Structs, and say exactly what is wrong.

`parse_json` and `validate` are the slow path, which decides every unusual case. `pattern_check`
gives the fast path the same patterns as one regular expression.
"""

import functools
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect as types

from .. import limits
from ..canonical import format_number, too_deep
from ..errors import FieldPath, InputError, quoted
from ..phrases import did_you_mean
from .fields import INSTANT_FORM, RuleError, Strict, instant_hint, parse_duration

# What msgspec raises on text that it cannot decode.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

T = TypeVar("T")

_ANY_STRING = r'"[^"\\]*+(?:"|(?:\\.[^"\\]*+)+")'

_ANY_OTHER_SCALAR = r'[^",\]}]++'

# Adding NUL makes `re` use a bitmap instead of two branches. Canonical JSON never holds a NUL.
_HEX_DIGIT = r"[0-9a-f\x00]"

# A merely optional comma would let 1234 match as 12 and 34, and a mismatch take exponential time.
_ITEM_END = r"(?:,|(?=[\]}]))"


class _Constant(str):
    """NaN or an infinity, which Python's `json` accepts although JSON does not."""

    __slots__ = ()


class YamlNumber(float):
    """A number that remembers its spelling, in case the author meant text: `1.10` is not `1.1`."""

    __slots__ = ("text",)
    text: str


def parse_json(text: bytes) -> Any:
    """Decode JSON as JavaScript does, but refuse duplicate keys. It is slow, with exact errors."""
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
    return _build_json(value, ())


def not_utf8(error: UnicodeDecodeError) -> InputError:
    """Return the error for text that is not UTF-8, with the line of the bad byte."""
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


def _build_json(value: Any, path: FieldPath) -> Any:
    """Turn tuples of pairs into dicts. Refuse duplicate keys, NaN, infinity and deep nesting."""
    if type(value) is _Constant:
        raise InputError(f"{value} is not a finite number, and not valid JSON", path=path)
    if not isinstance(value, list | tuple):
        return value
    if len(path) >= limits.NESTING:
        raise too_deep()
    if isinstance(value, list):
        return [_build_json(item, (*path, index)) for index, item in enumerate(value)]
    members: dict[str, Any] = {}
    for name, item in value:
        if name in members:
            raise InputError(f"duplicate key {quoted(name)}", path=(*path, name))
        members[name] = _build_json(item, (*path, name))
    return members


def _integer(text: str) -> int | float:
    """Parse an integer as JavaScript does: a large one becomes the nearest double."""
    double = float(text)
    return int(double) if abs(double) <= limits.MAX_SAFE_INTEGER else double


def validate(value: object, kind: type[T]) -> T:
    """Build a `kind` from dicts and lists, or raise an error that names the bad field."""
    built: T = _build(value, _type_info(cast(type, kind)))
    return built


def describe(value: object) -> str:
    """Return a phrase for the value in an error, such as "the number 3" or "a list"."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    if isinstance(value, YamlNumber):
        return f"the number {value.text[:80]}"
    if isinstance(value, int | float):
        double = _double(value)
        return f"the number {format_number(double) if math.isfinite(double) else double}"
    if isinstance(value, Mapping):
        return "an object"
    return "a list" if isinstance(value, list | tuple) else f"a {type(value).__name__} object"


def check_keys(value: Mapping[Any, Any], known: Iterable[str], required: Iterable[str]) -> None:
    """Raise unless every key is `known` and every `required` one is present."""
    for key in value:
        if key not in known:
            hint = "YAML 1.2 has no merge keys" if key == "<<" else did_you_mean(str(key), known)
            raise InputError("unknown field", hint=hint, path=(str(key),))
    for key in required:
        if key not in value:
            hint_for = {"metadata": "add `metadata: {name: ...}`; it is no part of the digest"}
            raise InputError(f"the required field `{key}` is missing", hint=hint_for.get(key))


@functools.cache
def _type_info(kind: type) -> types.Type:
    return types.type_info(kind)


def _build(value: object, info: types.Type) -> Any:
    """Validate a value against one type, and return it as that type."""
    match info:
        case types.Metadata(extra={"duration": True}) if isinstance(value, str):
            return parse_duration(value)
        case types.Metadata(extra={"duration": True}) if isinstance(value, float) and value % 1 > 0:
            raise _mismatch("whole nanoseconds", value, "for another unit, write it: 0.25 ms")
        case types.Metadata(extra={"form": form}, extra_json_schema={"description": expected}):
            return _text_of_form(value, cast(types.StrType, info.type), form, expected)
        case types.Metadata():
            return _build(value, info.type)
        case types.StructType():
            return _struct(value, info)
        case types.StrType():
            return _text(value, info, "text")
        case types.IntType() | types.FloatType():
            return _number(value, info)
        case types.BoolType():
            if not isinstance(value, bool):
                raise _mismatch("true or false", value)
            return value
        case types.LiteralType():
            return _choice(value, [str(choice) for choice in info.values])
        case types.DictType():
            return _mapping(value, info)
        case types.ListType():
            items = _items(value, info.min_length or 0, info.max_length)
            return [_build_child(item, info.item_type, index) for index, item in enumerate(items)]
        case types.TupleType():
            items = _items(value, len(info.item_types), len(info.item_types))
            return tuple(map(_build_child, items, info.item_types, range(len(items))))
        case types.UnionType(types=(other, types.NoneType())):
            return None if value is None else _build(value, other)
        case types.UnionType():
            # Every other union has one type of number, one type of text, and perhaps booleans.
            others = [each for each in info.types if not isinstance(each, types.BoolType)]
            if isinstance(value, bool) and len(others) < len(info.types):
                return value
            number, string = sorted(others, key=_is_text)
            return _build(value, string if isinstance(value, str) else number)
    raise TypeError(f"no rule for {info}")


def _is_text(info: types.Type) -> bool:
    return isinstance(info.type if isinstance(info, types.Metadata) else info, types.StrType)


def _build_child(value: object, info: types.Type, step: str | int) -> Any:
    """Call `_build` for a member or item, and add its `step` to the path of any error."""
    try:
        return _build(value, info)
    except InputError as error:
        raise error.under(step) from None


def _mismatch(expected: str, value: object, hint: str | None = None) -> InputError:
    """Return the error "expected ..., found ..."."""
    if value is None:
        hint = "give a value, or leave the field out if it is optional"
    return InputError(f"expected {expected}, found {describe(value)}", hint=hint)


def _struct(value: object, info: types.StructType) -> object:
    if not isinstance(value, Mapping):
        raise _mismatch("an object", value)
    fields = {field.encode_name: field for field in info.fields}
    check_keys(value, fields, (name for name, field in fields.items() if field.required))
    arguments = {fields[key].name: _build_child(value[key], fields[key].type, key) for key in value}
    try:
        return info.cls(**arguments)
    except RuleError as error:
        if error.field is None:
            raise InputError(str(error)) from None
        reason = f"{error}, found {describe(value[error.field])}"
        raise InputError(reason, path=(error.field,)) from None


def _mapping(value: object, info: types.DictType) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise _mismatch("an object", value)
    built = {}
    for key, item in value.items():
        try:
            name = _build(key, info.key_type)
        except InputError as error:
            raise InputError(
                f"bad key: {error.reason}", hint=error.hint, path=(str(key),)
            ) from None
        built[name] = _build_child(item, info.value_type, name)
    return built


def _items(value: object, least: int, most: int | None) -> list[Any] | tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise _mismatch("a list", value)
    if len(value) < least or (most is not None and len(value) > most):
        bound = f"at least {least}" if len(value) < least else f"at most {most}"
        wanted = f"exactly {least}" if least == most else bound
        raise InputError(f"the list has {len(value)} items, but must have {wanted}")
    return value


def _choice(value: object, choices: list[str]) -> str:
    if value not in choices:
        hint = did_you_mean(value if isinstance(value, str) else "", choices)
        raise _mismatch("one of the accepted words", value, hint)
    return choices[choices.index(value)]


def _text(value: object, info: types.StrType, expected: str) -> str:
    if not isinstance(value, str):
        hint = None
        if isinstance(value, YamlNumber):
            hint = f'YAML reads that as a number; quote it: "{value.text[:80]}"'
        elif isinstance(value, int | float):
            hint = "put it in quotes"
        raise _mismatch(expected, value, hint)
    try:
        length = len(value.encode("utf-16-le")) // 2
    except UnicodeEncodeError:
        raise InputError("the text holds an unpaired surrogate, which is no character") from None
    if info.max_length is not None and length > info.max_length:
        raise InputError(f"the text is {length} UTF-16 units long; the limit is {info.max_length}")
    return str.__str__(value)


def _text_of_form(value: object, info: types.StrType, form: str, expected: str) -> str:
    text = _text(value, info, expected)
    if not re.fullmatch(form, text):
        raise _mismatch(expected, text, _spelling_hint(text, form))
    return text


def _spelling_hint(text: str, pattern: str) -> str | None:
    """Return a hint on how to rewrite the text so that it matches the pattern, if there is one."""
    if pattern == INSTANT_FORM:
        return instant_hint(text)
    plain = text[:200].strip().lower()
    joined = (re.sub("[^a-z0-9]+", glue, plain).strip(glue) for glue in "-_")
    for guess in (plain, f"sha256:{plain}", *joined):
        if re.fullmatch(pattern, guess):
            return f"write {guess}"
    return "`kistore digest FILE` prints digests" if pattern.startswith("sha256:") else None


def _double(number: int | float) -> float:
    """Return the number as a float, which is infinite if it is too large."""
    try:
        return float(number)
    except OverflowError:
        return math.inf


def _number(value: object, info: types.IntType | types.FloatType) -> float:
    whole = isinstance(info, types.IntType)
    expected = "an integer" if whole else "a number"
    if isinstance(value, bool) or not isinstance(value, int | float):
        numeric = isinstance(value, str) and re.fullmatch(r"-?[0-9][0-9_.eE+-]*", value)
        raise _mismatch(expected, value, "write plain digits, without quotes" if numeric else None)
    double = _double(value)
    if not math.isfinite(double):
        raise _mismatch("a finite number", value)
    if whole and not double.is_integer():
        raise _mismatch(expected, value)
    if info.ge is not None and double < info.ge:
        raise _mismatch(f"at least {info.ge}", value)
    if info.gt is not None and double <= info.gt:
        raise _mismatch(f"more than {info.gt}", value)
    if info.le is not None and double > info.le:
        raise _mismatch(f"at most {info.le}", value)
    return int(double) if whole else double


@functools.cache
def pattern_check(part: type[Strict]) -> Callable[[bytes], object]:
    """Return a function that tests whether all patterns hold in a part's canonical bytes.

    msgspec can check patterns itself, but its call per string costs more than the rest of decoding.
    Canonical form fixes the order and spelling of everything, so one regular expression can check a
    whole part. It assumes that msgspec has checked types, lengths and required fields.
    """
    return re.compile(_regex(types.type_info(part)).encode()).fullmatch


def _regex(info: types.Type) -> str:
    """Return a regular expression for the canonical JSON of a value of this type."""
    match info:
        case types.Metadata(extra={"form": str(form)}):
            # No form admits a character that JSON escapes, so it can match the text as written.
            return '"' + form.replace("[0-9a-f]", _HEX_DIGIT) + '"'
        case types.Metadata():
            return _regex(info.type)
        case types.StructType():
            fields = sorted(info.fields, key=lambda field: field.encode_name)
            return rf"\{{{''.join(map(_member_regex, fields))}\}}"
        case types.DictType():
            return rf"\{{(?:{_regex(info.key_type)}:{_regex(info.value_type)}{_ITEM_END})*\}}"
        case types.ListType():
            return rf"\[(?:{_regex(info.item_type)}{_ITEM_END})*\]"
        case types.TupleType():
            return rf"\[{','.join(map(_regex, info.item_types))}\]"
        case types.UnionType():
            return f"(?:{'|'.join(map(_regex, info.types))})"
        case types.StrType() | types.LiteralType():
            return _ANY_STRING
    return _ANY_OTHER_SCALAR


def _member_regex(field: types.Field) -> str:
    member = f'"{field.encode_name}":{_regex(field.type)},?+'
    return member if field.required else f"(?:{member}|)"
