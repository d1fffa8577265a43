"""Read a binary stream as UTF-8 text, telling its compression and encoding from its content."""

import codecs
import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, BinaryIO, cast

from .. import limits
from ..arguments import Readable
from ..errors import InputError
from ..late import lazy_module

if TYPE_CHECKING:
    import gzip
    import zlib

    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
else:
    gzip = lazy_module("gzip")
    zlib = lazy_module("zlib")
    zstd = lazy_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


_CHUNK = 256 * 1024

# A zstd file may begin with a skippable frame, as pzstd's do.
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_UNSUPPORTED = {b"PK\x03\x04": "zip", b"\xfd7zXZ\x00": "xz", b"BZh91AY&": "bzip2"}


class _CutShortError(InputError):
    """The stream ends early. Unlike with other damage, the text before that point is good."""


class ForeignError(InputError):
    """The stream is of some other format, or about something else."""


class _Peekable:
    """A stream that shows its first bytes as `head`, and counts what has been read from it."""

    def __init__(self, stream: Readable, max_bytes: Callable[[], int] | None = None) -> None:
        """Wrap a stream. For a decompressed one, `max_bytes` returns its current size limit."""
        self._read = getattr(stream, "read1", stream.read)
        self._max_bytes = max_bytes
        self.head = b""
        while len(self.head) < 8 and (more := self._read(8 - len(self.head))):
            if isinstance(more, str):
                raise InputError("the stream is in text mode", hint='open the file with mode "rb"')
            self.head += more
        self._unread = self.head
        self.count = 0

    def read(self, size: int = -1, /) -> bytes:
        size = _CHUNK if size < 0 else size
        data: bytes = self._unread[:size] if self._unread else self._read(size)
        self._unread = self._unread[size:]
        self.count += len(data)
        if self._max_bytes and self.count > self._max_bytes():
            raise InputError(
                f"expands past the limit: {limits.DECOMPRESSION_RATIO}-fold, in one layer only",
                hint="if the file is what it seems, decompress it first",
            )
        return data

    def restrict(self, max_bytes: Callable[[], int]) -> None:
        """Replace the limit of a decompressed stream. The original stream stays without one."""
        if self._max_bytes:
            self._max_bytes = max_bytes

    def seek(self, _: int, /) -> int:
        raise OSError("the stream cannot seek")


class Text:
    """A sliding window on UTF-8 text, which always reaches past the largest allowed document.

    Readers can therefore search `buffer` from `position` on without ever resuming a search.
    """

    def __init__(self, stream: Readable) -> None:
        self._source: _Peekable | None = None
        self._chunks = self._read(stream)
        self._cut_short: _CutShortError | None = None
        self.ended = False
        self.buffer = b""
        self.position = 0
        self.line = 1
        self.advance(0)

    @property
    def bytes_read(self) -> int:
        """Return how many bytes have been read from the stream, before decompression."""
        return self._source.count if self._source else 0

    def advance(self, position: int) -> None:
        """Move on to `position`. This may replace the buffer, which voids all positions in it."""
        self.line += self.buffer.count(b"\n", self.position, position)
        self.position = position
        if not self.ended and len(self.buffer) - position <= limits.DOCUMENT_BYTES:
            self._refill()

    def rest(self, limit: int, what: str) -> bytes:
        """Consume and return the remaining text. Raise an error about `what` if over `limit`."""
        parts, size = [], 0
        while self.position < len(self.buffer):
            parts.append(self.buffer[self.position :])
            size += len(parts[-1])
            if size > limit:
                raise InputError(f"{what} may be at most {limits.in_mib(limit)}")
            self.advance(len(self.buffer))
        self.check_complete()
        return b"".join(parts)

    def check_complete(self) -> None:
        """Raise if the stream was cut short. Call this on reaching the end of the text."""
        if self._cut_short:
            raise self._cut_short

    def _refill(self) -> None:
        parts = [self.buffer[self.position :]]
        size = len(parts[0])
        try:
            while size < 2 * limits.DOCUMENT_BYTES:
                parts.append(next(self._chunks))
                size += len(parts[-1])
        except StopIteration:
            self.ended = True
        except _CutShortError as error:
            self.ended = True
            self._cut_short = error
        self.buffer = b"".join(parts)
        self.position = 0

    def _max_text_bytes(self) -> int:
        return max(self.bytes_read * limits.DECOMPRESSION_RATIO, limits.DECOMPRESSION_FREE_BYTES)

    def _read(self, stream: Readable) -> Iterator[bytes]:
        """Yield the stream in chunks of UTF-8, undoing each layer of compression."""
        damage: tuple[type[Exception], ...] = ()
        try:
            self._source = plain = _Peekable(stream)
            layers = 0
            while opened := _decompress(plain):
                if layers == limits.COMPRESSION_LAYERS:
                    raise InputError(f"compressed more than {layers} times, which is the limit")
                decompressed, errors = opened
                damage += errors
                # Compressed data does not shrink again, so only the last layer may expand.
                plain.restrict(lambda: 2 * self.bytes_read + _CHUNK)
                plain = _Peekable(decompressed, self._max_text_bytes)
                layers += 1
            yield from _as_utf8(plain)
        except EOFError:
            raise _CutShortError(
                "the compressed data is cut short", hint="fetch it again"
            ) from None
        except damage as error:
            raise InputError(f"the compressed data is damaged: {error}") from None
        except OSError as error:
            raise unreadable(error) from None
        except ValueError as error:
            raise InputError(f"cannot be read: {error}") from None


def unreadable(error: OSError) -> InputError:
    """Return the error for input that the operating system cannot read."""
    return InputError(f"cannot be read: {error.strerror or error}")


def _decompress(stream: _Peekable) -> tuple[Readable, tuple[type[Exception], ...]] | None:
    """Return the decompressed stream and the errors that mean damage, or None if not compressed."""
    if stream.head.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stream, mode="rb"), (gzip.BadGzipFile, zlib.error)
    if _ZSTD.match(stream.head):
        return zstd.ZstdFile(cast(BinaryIO, stream)), (zstd.ZstdError,)
    for magic, name in _UNSUPPORTED.items():
        if stream.head.startswith(magic):
            raise ForeignError(f"this is a {name} file", hint="unpack it; gzip and zstd are read")
    return None


def _as_utf8(stream: _Peekable) -> Iterator[bytes]:
    """Yield the stream in chunks, converted to UTF-8 and without leading byte-order marks."""
    encoding = json.detect_encoding(stream.head)
    chunks = iter(lambda: stream.read(_CHUNK), b"")
    if not encoding.startswith("utf-8"):
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding))
    try:
        first = next(chunks, b"")
        while first.startswith(codecs.BOM_UTF8):
            first = first[3:]
        yield first
        yield from chunks
    except UnicodeDecodeError as error:
        reason = f"begins like {error.encoding.upper()} text, but is not: {error.reason}"
        # Many binary formats begin with a zero byte, but none with a byte-order mark.
        marked = b"\xff\xfe" in stream.head[:4] or b"\xfe\xff" in stream.head[:4]
        raise (InputError if marked else ForeignError)(reason) from None
