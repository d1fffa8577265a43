"""Stores artifacts as chunks: files beside the database, each named by its BLAKE3 hash."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import limits
from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError
from ..late import lazy_module
from ..manifests.artifacts import CHUNK_BYTES, Chunk, Descriptor
from .files import BusyError, locked, make_folder, sync_file, sync_path

if TYPE_CHECKING:
    import blake3

    from .. import iteration
else:
    blake3 = lazy_module("blake3")
    iteration = lazy_module("kistore.iteration")


CHUNKS_FOLDER = "chunks"
_STAGING_FOLDER = "staging"
_STAGING_LOCK = "staging.lock"
_PENDING_FILE = "pending-chunks"
RE_ADD = "add the artifact again with `kistore artifact add`, or run `kistore pull --repair`"

# A piece is small enough to stay in a core's cache between the read and the hash.
_PIECE_BYTES = 256 * 1024
_MAX_THREADS = 8


class FalseDescriptorError(DamagedStoreError):
    """Every chunk matches its descriptor, but together they lack the artifact's sha256."""


def chunk_name(data: bytes) -> bytes:
    """Return the name of a chunk, which is the BLAKE3 hash of its bytes."""
    name: bytes = _hasher(data).digest()
    return name


def chunk_path(name: bytes) -> str:
    """Return the path of a chunk's file, relative to the store's folder."""
    return f"{CHUNKS_FOLDER}/{name.hex()[:2]}/{name.hex()}"


def describe_chunk(descriptor: Descriptor, number: int) -> str:
    """Return the phrase by which messages identify one chunk of an artifact."""
    artifact, path = format_digest(descriptor.artifact), chunk_path(descriptor.hashes[number])
    return f"chunk {number + 1} of {len(descriptor.hashes)} of artifact {artifact} ({path})"


class Chunks:
    """The chunk files of one store."""

    def __init__(self, store: Path) -> None:
        self._store = store

    def path(self, name: bytes) -> Path:
        return self._store / chunk_path(name)

    def read(self, chunk: Chunk) -> bytes | None:
        """Return a chunk's bytes, or None if its file is missing or does not match its hash."""
        try:
            with open(self.path(chunk.name), "rb") as file:
                data = file.read(chunk.size + 1)
        except (FileNotFoundError, IsADirectoryError):
            return None
        return data if (len(data), chunk_name(data)) == (chunk.size, chunk.name) else None

    def stream(self, descriptor: Descriptor) -> Iterator[bytes]:
        """Yield an artifact's chunks, each checked against its hash.

        The last one is withheld, and an error raised, unless the whole has the artifact's sha256.
        """
        whole, chunks = sha256(), descriptor.chunks()
        for number, chunk in enumerate(chunks):
            if (data := self.read(chunk)) is None:
                problem = self.fault(chunk) or "it changed while it was read"
                raise DamagedStoreError(
                    f"{describe_chunk(descriptor, number)}: {problem}", hint=RE_ADD
                )
            whole.update(data)
            if number == len(chunks) - 1 and whole.digest() != descriptor.artifact:
                break
            yield data
        if whole.digest() != descriptor.artifact:
            raise FalseDescriptorError(
                f"the descriptor of {format_digest(descriptor.artifact)} is false: "
                f"its chunks give {format_digest(whole.digest())}",
                hint=RE_ADD,
            )

    def matches_sha256(self, descriptor: Descriptor) -> bool:
        """Whether a descriptor's chunks are all here, and have the sha256 that it claims."""
        try:
            return sum(map(len, self.stream(descriptor))) == descriptor.size
        except DamagedStoreError:
            return False

    def fault(self, chunk: Chunk) -> str | None:
        """Return what is wrong with a chunk's file, or None if it is intact."""
        hasher, size = _hasher(), 0
        piece = memoryview(bytearray(min(_PIECE_BYTES, chunk.size + 1)))
        try:
            with open(self.path(chunk.name), "rb", buffering=0) as file:
                while size <= chunk.size and (count := file.readinto(piece)):
                    hasher.update(piece[:count])
                    size += count
        except FileNotFoundError:
            return "it is missing"
        except OSError as error:
            return f"it cannot be read: {error.strerror}"
        matches = (size, hasher.digest()) == (chunk.size, chunk.name)
        return None if matches else "its bytes do not match its hash"

    def faults(self, descriptor: Descriptor) -> list[tuple[int, str]]:
        """Return the number and fault of each bad chunk of an artifact.

        It uses several threads, since reading and hashing both release the GIL.
        """
        chunks = descriptor.chunks()
        threads = min(os.cpu_count() or 1, _MAX_THREADS, len(chunks))
        found = iteration.concurrently(self.fault, chunks, threads=threads)
        return [(number, fault) for number, fault in enumerate(found) if fault]

    def write(self, chunks: dict[bytes, bytes]) -> None:
        """Write chunks durably. The caller holds the write lock.

        All are written before any is synced, so that one journal commit covers them. A torn chunk
        harms nothing, because its artifact is only marked as held afterwards.
        """
        self.note_new(chunks)
        paths = {self.path(name): data for name, data in chunks.items()}
        for path, data in paths.items():
            make_folder(path.parent)
            # The file is not truncated first, since an intact copy may be part of another artifact.
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.write(data)
                file.truncate()
        for path in (*paths, *{path.parent for path in paths}):
            sync_path(path)

    def note_new(self, names: Iterable[bytes]) -> None:
        """Note, as pending, those of the chunks that are not on disk yet."""
        self.note_pending(name for name in names if not self.path(name).exists())

    def note_pending(self, names: Iterable[bytes]) -> None:
        """Note chunks that the write under way may leave without an artifact.

        The holder of the write lock erases those that no artifact has when it lets go; if it is
        killed, the next one does.
        """
        if lines := "".join(f"\n{name.hex()}" for name in names):
            with open(self._store / _PENDING_FILE, "a", encoding="ascii") as file:
                file.write(lines)

    def pending(self) -> list[bytes] | None:
        """Return the chunks that were noted, or None if there is no note."""
        try:
            words = (self._store / _PENDING_FILE).read_text("ascii", "replace").split()
        except FileNotFoundError:
            return None
        return _parse_names(words)

    def clear_pending(self) -> None:
        """Delete the note of pending chunks.

        A note that stays does no harm, so errors are ignored and cannot fail a committed write.
        """
        with suppress(OSError):
            (self._store / _PENDING_FILE).unlink()

    def names(self) -> Iterator[bytes]:
        """Yield the name of every chunk on disk."""
        for _, _, files in os.walk(self._store / CHUNKS_FOLDER):
            yield from _parse_names(files)

    def sync_folders(self, names: Iterable[bytes]) -> None:
        """Make sure that chunks which a killed process moved into place outlast a power cut."""
        folders = {self.path(name).parent for name in names}
        if not folders:
            return
        for folder in (*folders, self._store / CHUNKS_FOLDER, self._store):
            sync_path(folder)

    def erase(self, names: Iterable[bytes]) -> int:
        """Delete chunks durably, and return how many of them existed."""
        erased = []
        for path in map(self.path, names):
            with suppress(FileNotFoundError):
                path.unlink()
                erased.append(path)
        for folder in {path.parent for path in erased}:
            sync_path(folder)
        return len(erased)

    def sweep(self) -> None:
        """Remove the staged chunks that killed processes left, unless a process is staging now."""
        root = self._store / _STAGING_FOLDER
        if root.is_dir() and (left := os.listdir(root)):
            with suppress(BusyError), locked(self._store / _STAGING_LOCK, wait=False):
                for name in left:
                    shutil.rmtree(root / name, ignore_errors=True)

    @contextmanager
    def staging(self) -> Iterator["Staging"]:
        """Provide a temporary folder for new chunks, which is removed when the block ends."""
        self.sweep()
        with ExitStack() as stack:
            stack.enter_context(locked(self._store / _STAGING_LOCK, shared=True))
            (self._store / _STAGING_FOLDER).mkdir(exist_ok=True)
            folder = tempfile.TemporaryDirectory(dir=self._store / _STAGING_FOLDER)
            yield Staging(self, Path(stack.enter_context(folder)))


class Staging:
    """A folder where new chunks wait, so that reading a large artifact needs no write lock."""

    def __init__(self, chunks: Chunks, folder: Path) -> None:
        self._chunks, self._folder = chunks, folder

    def put(self, name: bytes, data: bytes) -> None:
        """Write a chunk durably into the staging folder, unless it is there already."""
        with suppress(FileExistsError), open(self._folder / name.hex(), "xb") as file:
            file.write(data)
            sync_file(file)

    def install(self, names: Iterable[bytes]) -> None:
        """Move chunks into place, durably, over any damaged copy. Safe to repeat."""
        folders = set()
        for name in names:
            staged, target = self._folder / name.hex(), self._chunks.path(name)
            if staged.exists():
                make_folder(target.parent)
                staged.replace(target)
                folders.add(target.parent)
        for folder in folders:
            sync_path(folder)


def describe_stream(
    read: Callable[[int], bytes], media_type: str | None, keep: Callable[[bytes, bytes], object]
) -> Descriptor:
    """Cut a stream into chunks, pass each name and chunk to `keep`, and return the descriptor."""
    whole, size, hashes = sha256(), 0, []
    while data := _read_chunk(read):
        media_type = media_type or _guess_media_type(data)
        whole.update(data)
        if (size := size + len(data)) > limits.ARTIFACT_BYTES:
            raise too_large()
        hashes.append(chunk_name(data))
        keep(hashes[-1], data)
    return Descriptor(whole.digest(), size, media_type or "text/plain", tuple(hashes))


def too_large() -> InputError:
    """Return the error for an artifact that is over the size limit."""
    return InputError(f"an artifact may be at most {limits.ARTIFACT_BYTES >> 40} TiB")


def _hasher(data: bytes = b"") -> Any:
    return blake3.blake3(data)


def _parse_names(words: list[str]) -> list[bytes]:
    return [bytes.fromhex(word) for word in words if re.fullmatch("[0-9a-f]{64}", word)]


def _read_chunk(read: Callable[[int], bytes]) -> bytes:
    """Read a whole chunk, or the rest of the stream. A pipe may need several reads for that."""
    data = read(CHUNK_BYTES)
    if not isinstance(data, bytes):
        raise InputError("the stream gives no bytes", hint='open the file with mode "rb"')
    if not 0 < len(data) < CHUNK_BYTES:
        return data
    gathered = bytearray(data)
    while len(gathered) < CHUNK_BYTES and (more := read(CHUNK_BYTES - len(gathered))):
        gathered += more
    return bytes(gathered)


def _guess_media_type(start: bytes) -> str:
    """Guess a media type from content alone, so that a file's name cannot change its descriptor."""
    try:
        start[:4096].decode()
    except UnicodeDecodeError as error:
        if error.start < 4096 - 3:
            return "application/octet-stream"
    return "application/octet-stream" if b"\x00" in start[:4096] else "text/plain"
