"""Split YAML into documents, following YAML 1.2 and its core schema.

PyYAML's own loaders follow YAML 1.1, where `no` is false and `012` is ten, which would change
digests. So only its parser is used, which does not recurse, and values are built from its events.
"""

import codecs
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from .. import limits
from ..canonical import format_number, too_deep
from ..errors import FieldPath, InputError, quoted
from ..manifests.manifest import MANIFEST_FIELDS, too_large
from ..manifests.validation import YamlNumber, not_utf8
from .items import SECTIONS, Document, MappingWithLines, enter_section
from .json_documents import too_long
from .streams import Text

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_TAG_PREFIX = "tag:yaml.org,2002:"
_KEYWORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
    r"|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_TAG_TYPES = {"null": type(None), "bool": bool, "int": YamlNumber, "float": YamlNumber}
# What each node counts, in bytes and beside its text, towards the limits on expanding aliases.
_NODE_COST = 16


def yaml_documents(text: Text) -> Iterator[Document | InputError]:
    """Yield each document of the text, or the error for one that has a bad value.

    A syntax error is raised instead, since nothing after it can be trusted.
    """
    try:
        yield from _Composer(text).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at column {mark.column + 1}" if mark else ""
        problem = " ".join(filter(None, (error.problem, error.context)))
        if "nesting depth" in problem:
            raise too_deep().at(line=mark.line + 1 if mark else None) from None
        hint = None
        if "tab" in problem or "cannot start any token" in problem:
            hint = "indent with spaces, and quote text that begins with @, % or `"
        elif "mapping values" in problem:
            hint = "check the indentation, and quote text that contains a colon"
        reason = f"not valid YAML{place}: {problem}"
        raise InputError(reason, hint=hint, line=mark.line + 1 if mark else None) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None


class _Feed:
    """The stream that libyaml reads. It refuses what libyaml would misread or buffer forever."""

    # YAML 1.1 reads the last three as line breaks; YAML 1.2 does not.
    _FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029]")

    def __init__(self, text: Text) -> None:
        self._text = text
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self.total = self.since_document = 0
        self._last = ""

    def read(self, size: int = 16384, /) -> bytes:
        text = self._text
        chunk = text.buffer[text.position : text.position + size]
        if not chunk:
            text.check_complete()
        try:
            decoded = self._decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            failure = not_utf8(error)
            failure.line = text.line + (failure.line or 1) - 1
            raise failure from None
        if match := self._FORBIDDEN.search(decoded):
            raise InputError(
                f"the character U+{ord(match[0]):04X} may not stand raw in YAML",
                hint=f"write it as \\u{ord(match[0]):04x} inside double quotes",
                line=text.line + decoded.count("\n", 0, match.start()),
            )
        self.since_document += len(chunk)
        if self.since_document > limits.DOCUMENT_BYTES:
            raise too_long().at(line=text.line)
        self.total += len(chunk)
        text.advance(text.position + len(chunk))
        # Files joined with `cat` leave byte-order marks, which libyaml takes for text.
        clean = re.sub("([\r\n])\ufeff", r"\1", self._last + decoded)[len(self._last) :]
        self._last = decoded[-1:] or self._last
        return clean.encode() if clean or not chunk else self.read(size)


class _Composer:
    """Builds plain values from the parser's events, within the limits on size and aliases."""

    def __init__(self, text: Text) -> None:
        self._feed = _Feed(text)
        self._parser: Any = _Parser(self._feed)
        # Each anchor's value, and what it would cost to walk it with every alias expanded.
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._cost = self._alias_cost = self._all_alias_cost = 0
        # The position at which the current document, if it is a manifest, becomes too large.
        self._last_index = math.inf
        self._first_error: InputError | None = None

    def documents(self) -> Iterator[Document | InputError]:
        self._parser.get_event()
        while isinstance(self._parser.get_event(), yaml.DocumentStartEvent):
            self._anchors.clear()
            start = self._parser.get_event()
            if isinstance(start, yaml.SequenceStartEvent):
                yield from self._items(start, ())
            elif isinstance(start, yaml.MappingStartEvent) and self._next_text() in SECTIONS:
                yield from self._submission()
            elif not (isinstance(start, yaml.ScalarEvent) and start.value == ""):
                yield self._document(start, ())
            self._parser.get_event()

    def _next_text(self) -> str | None:
        """Return the text of the next event, if it is a scalar, without consuming it."""
        return getattr(self._parser.peek_event(), "value", None)

    def _items(self, start: Any, path: FieldPath) -> Iterator[Document | InputError]:
        """Yield each item of the sequence that `start` opens as a document."""
        if start.anchor and isinstance(self._parser.peek_event(), yaml.SequenceEndEvent):
            self._anchors[start.anchor] = [], _NODE_COST
        for index, event in enumerate(self._until(yaml.SequenceEndEvent)):
            yield self._document(event, (*path, index))

    def _until(self, end: type) -> Iterator[Any]:
        """Yield events up to the next one of type `end`, which is consumed."""
        while not isinstance(event := self._parser.get_event(), end):
            yield event

    def _submission(self) -> Iterator[Document | InputError]:
        """Yield the items of each section of a submission bundle."""
        seen: set[str] = set()
        for key in self._until(yaml.MappingEndEvent):
            section = str(getattr(key, "value", ""))
            try:
                enter_section(section, seen)
                start = self._parser.get_event()
                # A dumper that is given one empty list for two sections writes an alias.
                is_empty = isinstance(start, yaml.AliasEvent) and self._alias(start) == []
                if not (is_empty or isinstance(start, yaml.SequenceStartEvent)):
                    raise InputError("expected a list", hint="write [] for none", path=(section,))
            except InputError as error:
                raise error.at(line=_line(key)) from None
            if not is_empty:
                yield from self._items(start, (section,))

    def _document(self, start: Any, path: FieldPath) -> Document | InputError:
        self._first_error = None
        self._alias_cost = 0
        is_manifest = (
            isinstance(start, yaml.MappingStartEvent) and self._next_text() in MANIFEST_FIELDS
        )
        self._last_index = (
            start.start_mark.index + limits.MANIFEST_BYTES if is_manifest else math.inf
        )
        value = self._node(start, 0)
        self._feed.since_document = 0
        return self._first_error or Document(value, _line(start), path)

    def _note_error(self, event: Any, reason: str, hint: str | None = None) -> None:
        """Keep the document's first error. Composing goes on, to find where the document ends."""
        self._first_error = self._first_error or InputError(reason, hint=hint, line=_line(event))

    def _node(self, event: Any, depth: int) -> Any:
        """Return the value that begins with this event."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.end_mark.index > self._last_index:
            raise too_large().at(line=_line(event))
        cost_before = self._cost
        self._cost += _NODE_COST
        if isinstance(event, yaml.ScalarEvent):
            self._cost += len(event.value)
            value = self._scalar(event)
        elif depth >= limits.NESTING:
            raise too_deep().at(line=_line(event))
        elif isinstance(event, yaml.SequenceStartEvent):
            self._check_tag(event, "seq")
            value = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            self._check_tag(event, "map")
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._cost - cost_before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            self._note_error(event, f"the alias *{event.anchor} names no earlier, whole value")
            return None
        value, cost = self._anchors[event.anchor]
        self._cost += cost
        self._alias_cost += cost
        self._all_alias_cost += cost
        allowed = limits.YAML_ALIAS_COST + limits.YAML_ALIAS_RATIO * self._feed.total
        if self._alias_cost > limits.YAML_ALIAS_COST or self._all_alias_cost > allowed:
            reason = (
                f"aliases expand past the limit: {limits.in_mib(limits.YAML_ALIAS_COST)} in one "
                f"manifest or bundle, and {limits.YAML_ALIAS_RATIO}-fold in a whole file"
            )
            raise InputError(reason, line=_line(event))
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping = MappingWithLines()
        for event in self._until(yaml.MappingEndEvent):
            key = self._key(event, self._node(event, depth))
            if key in mapping:
                self._note_error(event, f"duplicate key {quoted(key)}")
            mapping.lines[key] = _line(event)
            mapping[key] = self._node(self._parser.get_event(), depth)
        return mapping

    def _key(self, event: Any, key: Any) -> str:
        """Return a mapping's key as text.

        JavaScript turns any key into text. That is accepted only where it keeps the spelling.
        """
        if isinstance(key, str):
            return key
        written = str(getattr(event, "value", ""))
        same_number = isinstance(key, float) and abs(key) < 1e21 and format_number(key) == written
        if not (same_number or written in ("true", "false")):
            self._note_error(event, "a key must be text", "put it in quotes")
        return written

    def _check_tag(self, event: Any, expected: str) -> None:
        if event.tag not in (None, "!", _TAG_PREFIX + expected):
            self._note_error(event, f"the tag {quoted(event.tag)} does not apply here")

    def _scalar(self, event: Any) -> Any:
        # YAML 1.2 reads `&a:b c` as the anchor `a:b`; libyaml as `a`, followed by the text `:b c`.
        if event.anchor and event.value and not event.style:
            length = event.end_mark.index - event.start_mark.index
            if length == 1 + len(event.anchor) + len(event.value):
                self._note_error(event, "an anchor's name may have only letters, digits, - and _")
        if event.tag is None:
            return event.value if event.style else _resolve(event.value)
        tag = event.tag.removeprefix(_TAG_PREFIX)
        if tag in _TAG_TYPES:
            value = _resolve(event.value)
            if isinstance(value, _TAG_TYPES[tag]):
                return value
        self._check_tag(event, "str")
        return event.value


def _resolve(plain: str) -> Any:
    """Return the value of an unquoted scalar under the core schema (YAML 1.2 §10.3.2)."""
    if plain in _KEYWORDS:
        return _KEYWORDS[plain]
    match = _NUMBER.fullmatch(plain)
    if match is None:
        return plain
    if match["based"]:
        whole = int(plain, 0)
        number = YamlNumber(whole if whole.bit_length() < 1024 else "inf")
    else:
        number = YamlNumber(plain.replace(".", "") if match["special"] else plain)
    number.text = plain
    return number


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
