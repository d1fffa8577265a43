"""Find the line of a field, so that an error can point at it and not at its document."""

import re
from typing import Any

import msgspec

from ..errors import FieldPath
from ..manifests.strict_json import DECODE_ERRORS
from .items import Document


class LinedMapping(dict[str, Any]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


def line_of(document: Document, path: FieldPath) -> int | None:
    """The line of the last step of `path` that can be found."""
    node, line = document.node, document.line
    if isinstance(node, msgspec.Raw):
        return line and line + _lines_before(bytes(node), path)
    for step in path:
        if isinstance(node, LinedMapping) and isinstance(step, str) and step in node:
            node, line = node[step], node.lines[step]
        elif isinstance(node, list) and isinstance(step, int):
            node = node[step]
            if isinstance(node, LinedMapping):
                line = min(node.lines.values(), default=line)
        else:
            break
    return line


def _lines_before(text: bytes, path: FieldPath) -> int:
    if not path or b"\n" not in text:
        return 0
    try:
        if isinstance(path[0], int):
            children = dict(enumerate(msgspec.json.decode(text, type=list[msgspec.Raw])))
        else:
            children = msgspec.json.decode(text, type=dict[Any, msgspec.Raw])
    except DECODE_ERRORS:
        return 0
    # Each child is a verbatim part of the text, and they come in order.
    position = 0
    for step, child in children.items():
        if isinstance(step, str):
            position = _after_key(text, position)
        position = text.find(bytes(child), position)
        if position < 0:
            break
        if step == path[0]:
            return text.count(b"\n", 0, position) + _lines_before(bytes(child), path[1:])
        position += len(child)
    return 0


def _after_key(text: bytes, position: int) -> int:
    key = re.compile(rb'"(?:[^"\\]++|\\.)*+"').search(text, position)
    return key.end() if key else position
