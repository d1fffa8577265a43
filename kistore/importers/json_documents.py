"""Split a stream of JSON into documents without decoding them.

The text may be JSON Lines, indented objects, arrays or submission bundles. `json_syntax` has the
rules that this shares with the splitter for tools' files, and says why there are two.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from .. import limits
from ..canonical import too_deep
from ..errors import FieldPath, InputError, quoted
from ..manifests.manifest import Labelled, parse_quickly
from ..manifests.validation import DECODE_ERRORS, parse_json
from .items import SECTIONS, Document, enter_section
from .json_syntax import gap_pattern, invalid_json, resume_pattern
from .streams import Text

_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%b)*+(?:([\[{])|[\]}]\s*+(?=([\[{])?))' % _STRING)
_NO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%b)*+' % _STRING)
_SCALAR = re.compile(_STRING + rb"|[^\s,\]}]++")
_KEY = re.compile(rb"(%b)\s*+:" % _STRING)
_SPACE = re.compile(rb"[ \t\r\n]*+")
# JSON documents are also YAML documents, so YAML's separators and comments may stand between them.
_BETWEEN = re.compile(gap_pattern(r" \t\r\n", r"(?:---|\.\.\.)(?=\s)", r"#[^\r\n]*+").encode())
_SUBMISSION_START = re.compile(rb'\{\s*+"(?:%b)"\s*+:' % "|".join(SECTIONS).encode())
_PLAIN_OBJECT = re.compile(rb"(?!%b)\{" % _SUBMISSION_START.pattern)
_QUICK_BYTES = 64 * 1024

_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


def start_of_document(data: bytes) -> int:
    """Return the position after any leading white space, comments and separators."""
    return _end_of(_BETWEEN, data, 0)


def json_documents(text: Text) -> Iterator[Document | Labelled | InputError]:
    """Yield each document of the text, or the error for a bad one.

    A line that is one valid manifest may come as that. Raise if the start of the next document
    cannot be found.
    """
    while first := _skip(text, _BETWEEN):
        if first == b"[":
            yield from _array(text, ())
        elif _SUBMISSION_START.match(text.buffer, text.position):
            yield from _submission(text)
        elif lines := _manifest_lines(text) or _whole_lines(text):
            yield from lines
        else:
            yield _top_level_object(text)
    text.check_complete()


def _end_of(pattern: re.Pattern[bytes], data: bytes, position: int) -> int:
    """Return where a match of `pattern` at `position` ends, or `position` if there is none."""
    match = pattern.match(data, position)
    return match.end() if match else position


def _skip(text: Text, pattern: re.Pattern[bytes] = _SPACE) -> bytes:
    """Skip what `pattern` matches, and return the byte after it, or b"" at the end of the text."""
    while (end := _end_of(pattern, text.buffer, text.position)) > text.position:
        text.advance(end)
    return text.buffer[end : end + 1]


def _manifest_lines(text: Text) -> list[Labelled]:
    """Consume and return the next lines that the fast path accepts as manifests."""
    manifests: list[Labelled] = []
    buffer, position = text.buffer, text.position
    limit = position + _QUICK_BYTES
    while (end := buffer.find(b"\n", position, limit)) > 0:
        if (found := parse_quickly(buffer[position:end])) is None:
            break
        manifests.append(found)
        position = end + 1
    text.advance(position)
    return manifests


def _whole_lines(text: Text) -> list[Document]:
    """Consume and return the next lines that are each one object. This makes JSON Lines fast."""
    documents: list[Document] = []
    buffer, position, line = text.buffer, text.position, text.line
    limit = position + _QUICK_BYTES
    while (end := buffer.find(b"\n", position, limit)) > 0:
        if not _PLAIN_OBJECT.match(buffer, position):
            break
        try:
            documents.append(Document(_check_syntax(buffer[position:end]), line))
        except DECODE_ERRORS:
            break
        position, line = end + 1, line + 1
    text.advance(position)
    return documents


def _top_level_object(text: Text) -> Document | InputError:
    """Consume the next object and return it, or skip what is there and return the error."""
    if not text.buffer.startswith(b"{", text.position):
        error = _unexpected(text, "a JSON object")
        _skip(text, re.compile(rb"[^\r\n]*+"))
        return error
    try:
        return next_value(text, ())
    except InputError as error:
        return _skip_bad_object(text, error)


def _skip_bad_object(text: Text, error: InputError) -> InputError:
    """Move on to the next document, and return the error, which then says what was skipped."""
    buffer, start, first_line = text.buffer, text.position, text.line
    with suppress(InputError):
        end, closed = _value_end(text)
        after = _end_of(_BETWEEN, buffer, end)
        # If an opening brace is missing, the object closes early and no document follows it.
        if closed and buffer[after : after + 1] in (b"{", b"[", b""):
            text.advance(end)
            return error
    # The next document begins a line, and is indented no further than this one.
    before = buffer[max(start - 80, 0) : start]
    indent = len(before) - len(before.rstrip(b" \t"))
    following = re.compile(resume_pattern(rf"[ \t]{{0,{indent}}}[\[{{]").encode())
    resume = following.search(buffer, start)
    if resume is None:
        if not text.ended:
            raise error
        text.check_complete()
    end = resume.start() if resume else len(buffer)
    last_line = first_line + buffer[start:end].rstrip().count(b"\n")
    text.advance(end)
    if (error.line or 0) > last_line:
        error = invalid_json("the object is never closed", first_line)
    if last_line > first_line:
        error.reason += f"; lines {first_line} to {last_line} were not read"
    return error


def next_value(text: Text, path: FieldPath) -> Document:
    """Consume the JSON value at the current position, and return it with its syntax checked."""
    line = text.line
    try:
        end, _ = _value_end(text)
        data = text.buffer[text.position : end]
        try:
            _check_syntax(data)
        except DECODE_ERRORS:
            if text.ended and end >= len(text.buffer):
                text.check_complete()
            _raise_syntax_error(data)
    except InputError as error:
        error.line = line + (error.line or 1) - 1
        raise
    text.advance(end)
    return Document(msgspec.Raw(data), line, path)


def _raise_syntax_error(data: bytes) -> None:
    """Raise the error in the text's syntax, if it has one.

    An error about a field is left to validation, so that the documents after it are still read.
    """
    try:
        parse_json(data.rstrip())
    except InputError as error:
        if not error.path:
            raise


def _value_end(text: Text) -> tuple[int, bool]:
    """Return where the next value ends, and whether it is closed.

    For a value that is not closed, the position is somewhere past its first fault.
    """
    buffer, position, depth = text.buffer, text.position, 0
    limit = position + limits.DOCUMENT_BYTES
    if buffer[position : position + 1] not in (b"{", b"["):
        return _end_of(_SCALAR, buffer, position), True
    while match := _NEXT_BRACKET.match(buffer, position, limit):
        position = match.end()
        depth += 1 if match[1] else -1
        if depth == 0:
            return match.start() + len(match[0].rstrip()), True
        if match[2]:
            # Two values have no comma between them, so the line before this one was cut short.
            return position + 1, False
        if depth > limits.NESTING:
            raise too_deep()
    # Either a string is not closed on its line, or the text has ended, or the value is too long.
    stop = _NO_BRACKET.match(buffer, position, limit)
    line_end = buffer.find(b"\n", stop.end() if stop else position, limit)
    if line_end < 0 and len(buffer) > limit:
        raise too_long()
    return (len(buffer) if line_end < 0 else line_end + 1), False


def too_long() -> InputError:
    """Return the error for a document that is larger than the limit."""
    return InputError(
        f"one document is larger than {limits.in_mib(limits.DOCUMENT_BYTES)}, which is the limit",
        hint=f"a manifest may be at most {limits.in_mib(limits.MANIFEST_BYTES)}",
    )


def _each_item(text: Text, closing: bytes) -> Iterator[int]:
    """Yield each index of the array or object that opens here, with the text at that item."""
    text.advance(text.position + 1)
    index = 0
    while _skip(text) != closing:
        if index:
            if _skip(text) != b",":
                raise _unexpected(text, f"a comma or {closing.decode()}")
            text.advance(text.position + 1)
        if _skip(text) in (closing, b",", b""):
            raise _unexpected(text, "another item")
        yield index
        index += 1
    text.advance(text.position + 1)


def _array(text: Text, path: FieldPath) -> Iterator[Document]:
    for index in _each_item(text, b"]"):
        yield next_value(text, (*path, index))


def _submission(text: Text) -> Iterator[Document]:
    """Yield the items of each section of the submission bundle that opens here."""
    seen: set[str] = set()
    for _ in _each_item(text, b"}"):
        match = _KEY.match(text.buffer, text.position)
        if match is None:
            raise _unexpected(text, "a key in double quotes")
        try:
            section = parse_json(match[1])
            enter_section(section, seen)
        except InputError as error:
            error.line = text.line
            raise
        text.advance(match.end())
        if _skip(text) != b"[":
            raise _unexpected(text, "a list").under(section)
        yield from _array(text, (section,))


def _unexpected(text: Text, expected: str) -> InputError:
    """Return the error "expected ..., found ..." for the current position."""
    rest = text.buffer[text.position : text.position + 40].partition(b"\n")[0].strip()
    if not rest:
        text.check_complete()
    found = quoted(rest.decode(errors="replace")) if rest else "the end of the file"
    return invalid_json(f"expected {expected}, found {found}", text.line)
