"""The bytes that `--json` prints."""

import re
from collections.abc import Iterable, Iterator

from ..results import to_json

_UNSAFE_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def json_document(value: object) -> bytes:
    return _encoded(value) + b"\n"


def json_array(rows: Iterable[object]) -> Iterator[bytes]:
    """A piece for each row, as it comes, and one more that ends the array."""
    count = 0
    for count, row in enumerate(rows, 1):
        yield (b"[\n" if count == 1 else b",\n") + _encoded(row)
    yield b"\n]\n" if count else b"[]\n"


def _encoded(value: object) -> bytes:
    return _UNSAFE_IN_JSON.sub(lambda match: rb"\u%04x" % ord(match[0].decode()), to_json(value))
