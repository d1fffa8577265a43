"""Check all of a part's text patterns with one regular expression over its canonical form.

msgspec can check patterns itself, but its call per string costs more than the rest of decoding.
Canonical form fixes the order and spelling of everything, so the check of a whole part is regular.
Types, lengths and required fields are msgspec's job: this assumes that it has passed them.
"""

import functools
import re
from collections.abc import Callable

from msgspec import inspect as types

from .fields import Strict

_ANY_STRING = r'"[^"\\]*+(?:"|(?:\\.[^"\\]*+)+")'
_ANY_OTHER_SCALAR = r'[^",\]}]++'
# Canonical JSON holds no NUL. With that third range, `re` uses a bitmap and not two branches.
_HEX_DIGIT = r"[0-9a-f\x00]"


@functools.cache
def pattern_check(part: type[Strict]) -> Callable[[bytes], object]:
    """A function of a part's canonical bytes, whose result is true if every pattern holds."""
    return re.compile(_expression(types.type_info(part)).encode()).fullmatch


def _expression(info: types.Type) -> str:
    match info:
        case types.Metadata(extra={"form": str(form)}):
            # No form admits a character that JSON escapes, so it can match the text as written.
            return '"' + form.replace("[0-9a-f]", _HEX_DIGIT) + '"'
        case types.Metadata():
            return _expression(info.type)
        case types.StructType():
            fields = sorted(info.fields, key=lambda field: field.encode_name)
            return rf"\{{{''.join(map(_member, fields))}\}}"
        case types.DictType():
            return rf"\{{(?:{_expression(info.key_type)}:{_expression(info.value_type)}{_END})*\}}"
        case types.ListType():
            return rf"\[(?:{_expression(info.item_type)}{_END})*\]"
        case types.TupleType():
            return rf"\[{','.join(map(_expression, info.item_types))}\]"
        case types.UnionType():
            return f"(?:{'|'.join(map(_expression, info.types))})"
        case types.StrType() | types.LiteralType():
            return _ANY_STRING
    return _ANY_OTHER_SCALAR


# An optional comma would let 1234 match as 12 and 34, and a mismatch take exponential time.
_END = r"(?:,|(?=[\]}]))"


def _member(field: types.Field) -> str:
    member = f'"{field.encode_name}":{_expression(field.type)},?+'
    return member if field.required else f"(?:{member}|)"
