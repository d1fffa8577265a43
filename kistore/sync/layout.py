"""The files of a mirror: their paths and HTTP headers, the index, packs, and fences.

A fence is how a publisher claims a log's files before it replaces any. It is an extra last line on
the published checkpoint, which readers ignore as an unknown signature. Writing it makes the
conditional write of every publisher that began earlier fail. It names the tree head that its owner
is writing, so that later publishers know whether to wait.
"""

import os
import re
import zlib
from collections.abc import Callable, Iterable
from hashlib import sha256

import msgspec

from .. import limits
from ..canonical import format_digest
from ..errors import InputError, MirrorError, VerificationError
from ..input_files import decode_text_file
from ..manifests.validation import DECODE_ERRORS
from ..tlog.entry import Entry
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64
from ..tlog.tiles import Tile

INDEX = "kistore.json"
FORMAT = "kistore mirror 1"
CHECKPOINT, BUNDLES, PACKS = "checkpoint", "tile/entries", "pack"

# Returns the next piece of a file, of any length, and b"" at its end.
Read = Callable[[], bytes]

_GZIP = zlib.MAX_WBITS | 16

_FENCE_PREFIX = "\u2014 kistore-fence ".encode()
_FENCE = re.compile(rb"(?m)^%b([A-Za-z0-9+/]{64})\n" % _FENCE_PREFIX)


class NewerFormatError(MirrorError):
    """The mirror's layout is one that this version does not know."""


class _Index(msgspec.Struct):
    format: str
    logs: list[str] = []


def log_folder(origin: str) -> str:
    """Return the name of a log's folder in a mirror."""
    return sha256(origin.encode()).hexdigest()


def checkpoint_path(key: VerifierKey) -> str:
    return f"{log_folder(key.name)}/{CHECKPOINT}"


def tile_path(key: VerifierKey, tile: Tile, kind: str | None = None) -> str:
    """Return the path of a tile's hashes, or with `kind` that of its bundle or its pack."""
    return f"{log_folder(key.name)}/{kind or f'tile/{tile.level}'}/{tile.name}"


def headers_for(path: str) -> dict[str, str]:
    """Return the HTTP headers that a mirror's file should be served with."""
    if path == INDEX or path.endswith(CHECKPOINT):
        kind = "application/json" if path == INDEX else "text/plain; charset=utf-8"
        return {"Content-Type": kind, "Cache-Control": "no-cache"}
    # A chunk never changes either, but may be redacted.
    caching = "max-age=3600" if path.startswith("chunks/") else "max-age=31536000, immutable"
    return {"Content-Type": "application/octet-stream", "Cache-Control": f"public, {caching}"}


def format_index(keys: Iterable[VerifierKey]) -> bytes:
    """Return the mirror's index file, which lists the keys of its logs."""
    index = _Index(FORMAT, list(map(str, keys)))
    return msgspec.json.format(msgspec.json.encode(index), indent=2) + b"\n"


def parse_index(data: bytes) -> list[VerifierKey]:
    """Return the keys that a mirror's index lists. They are only a hint, and are not trusted."""
    try:
        index = msgspec.json.decode(decode_text_file(data), type=_Index)
        if index.format != FORMAT and index.format.startswith("kistore mirror "):
            reason = f"the mirror has the format {index.format[:30]!r}, and not {FORMAT!r}"
            raise NewerFormatError(reason, hint="upgrade kistore")
        return list(dict.fromkeys(map(VerifierKey.parse, index.logs)))
    except (*DECODE_ERRORS, InputError) as error:
        raise MirrorError(f"{INDEX} is not a mirror's index: {error}") from None


def named_objects(entries: Iterable[Entry | None]) -> list[bytes]:
    """Return the digests of the objects that the entries name, in the order of their pack."""
    return [each for entry in entries if entry for each in (entry.subject, entry.about) if each]


def format_pack(objects: Iterable[bytes]) -> bytes:
    """Return a pack: the objects, each after its length in four bytes, compressed with gzip."""
    packer = zlib.compressobj(wbits=_GZIP)
    plain = b"".join([part for data in objects for part in (len(data).to_bytes(4), data)])
    return packer.compress(plain) + packer.flush()


def read_pack(read: Read, digests: list[bytes], *, whole: bool) -> list[bytes]:
    """Read the objects with these digests from a pack, and raise if one does not match.

    Reading stops at the first wrong object, so only what was signed can fill memory. Unless `whole`
    is set, more objects may follow, and are left unread.
    """
    stream, objects = _Unpacker(read), []
    plain, end = b"", 0
    for digest in digests:
        if end + 4 > len(plain):
            plain, end = stream.refill(plain[end:], 4), 0
        start = end + 4
        end = start + int.from_bytes(plain[end:start])
        if end > len(plain):
            if end - start > limits.OBJECT_BYTES:
                limit = limits.in_mib(limits.OBJECT_BYTES)
                raise VerificationError(f"object {format_digest(digest)} is larger than {limit}")
            plain, start, end = stream.refill(plain[start:], end - start), 0, end - start
        data = plain[start:end]
        objects.append(data)
        if sha256(data).digest() != digest:
            raise VerificationError(f"object {format_digest(digest)} is altered or missing")
    if whole and not (end == len(plain) and stream.at_end()):
        raise VerificationError("it holds more than its entries name")
    return objects


class _Unpacker:
    """Decompresses a pack a piece at a time."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._inflater = zlib.decompressobj(_GZIP)
        self._pending = b""
        while len(self._pending) < 2 and (piece := read()):
            self._pending += piece
        # Some servers pass a gzip file off as their own encoding, which the client then undoes.
        self._is_gzip = self._pending.startswith(b"\x1f\x8b")

    def refill(self, rest: bytes, count: int) -> bytes:
        """Return `rest` and the bytes that follow it, at least `count` in all."""
        gathered = bytearray(rest)
        while len(gathered) < count:
            if not (more := self._more()):
                raise VerificationError("it is cut short")
            gathered += more
        return bytes(gathered)

    def at_end(self) -> bool:
        return not (self._more() or self._inflater.unused_data or self._read())

    def _more(self) -> bytes:
        while not self._inflater.eof:
            piece, self._pending = self._pending or self._read(), b""
            if not self._is_gzip:
                return piece
            try:
                plain = self._inflater.decompress(piece, limits.MIB)
            except zlib.error as error:
                raise VerificationError(f"its compression is damaged: {error}") from None
            self._pending = self._inflater.unconsumed_tail
            if plain:
                return plain
            if not piece:
                raise VerificationError("it is cut short")
        return b""


def with_fence(note: bytes, head: TreeHead) -> bytes:
    """Return the checkpoint with a fence that claims `head`, in place of any earlier fence.

    Each fence has random bytes, so that writing one always changes the file's ETag.
    """
    claim = os.urandom(8) + head.size.to_bytes(8) + head.root
    return split_fence(note)[0] + _FENCE_PREFIX + encode_base64(claim).encode() + b"\n"


def split_fence(note: bytes) -> tuple[bytes, TreeHead | None]:
    """Return the checkpoint without fences, and the tree head that the last fence claims.

    The checkpoint is empty until the log's first one is published. Every fence is removed, since
    otherwise a mirror could make a store that relays the log publish one.
    """
    claims = (decode_base64(text.decode()) or b"" for text in _FENCE.findall(note))
    heads = [TreeHead(int.from_bytes(claim[8:16]), claim[16:]) for claim in claims]
    return _FENCE.sub(b"", note), heads[-1] if heads else None
