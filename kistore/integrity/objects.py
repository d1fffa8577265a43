"""Rehash every object, and check that the entries and the objects account for each other."""

import struct
from contextlib import suppress
from hashlib import sha256

from ..canonical import format_digest
from ..errors import KistoreError
from ..iteration import batches
from ..manifests.labels import parse_label
from ..progress import OnProgress, Progress
from ..storage.database import RESTORE
from ..storage.objects import read_by_digest, split_object
from ..storage.tables import NUMBER, Tables
from ..tlog.entry import MANIFEST, Entry, parse_entry
from .logs import LogCheck
from .report import RE_ADD, REINDEX, REPAIR, DamageReport

_ROWS_AT_ONCE = 2000


def check_objects(
    tables: Tables, logs: LogCheck, report: DamageReport, progress: OnProgress
) -> None:
    """Report objects that are damaged, missing, or named by no entry.

    The `digests` index is only a shortcut: an object that it fails to find is searched for.
    """
    total = len(tables.objects)
    confirmed = bytearray(total)
    # Maps each digest that the index did not lead to, to a description for the report.
    wanted: dict[bytes, str] = {}
    done = 0
    for rows in batches(tables.entries.scan(), _ROWS_AT_ONCE):
        entries = [
            (key, parse_entry(data)) for key, data in rows if key not in logs.damaged_entries
        ]
        named = [each for _, e in entries if e for each in (e.subject, e.about) if each]
        if rest := _confirm_by_scan(tables, named, confirmed):
            for key, entry in entries:
                if entry is None:
                    continue
                for digest in rest.intersection((entry.subject, entry.about)):
                    if not _confirm(tables, digest, confirmed):
                        wanted[digest] = _describe(tables, entry, digest, logs.name(key))
        done += len(rows)
        progress(Progress("rehashing objects", done, len(tables.entries)))

    last = tables.objects.last_key()
    if wanted or 0 in confirmed or (total and last != NUMBER.pack(total - 1)):
        _report_unconfirmed(tables, report, confirmed, wanted)


def _confirm_by_scan(tables: Tables, named: list[bytes], confirmed: bytearray) -> set[bytes]:
    """Rehash the named objects in one scan, and return the digests that it did not confirm.

    Objects are stored in the order of the entries that first name them, so the scan finds most.
    """
    rest = set(named)
    keys = tables.digests.get_all(named)
    numbers = map(int.from_bytes, filter(None, map(keys.get, named)))
    first = next((n for n in numbers if n < len(confirmed) and not confirmed[n]), None)
    if first is None:
        return rest
    for key, row in tables.objects.scan(start=NUMBER.pack(first)):
        digest, number = row[:32], int.from_bytes(key)
        if keys.get(digest) != key or number >= len(confirmed) or len(key) != NUMBER.size:
            break
        if sha256(row[32:]).digest() == digest:
            rest.discard(digest)
            confirmed[number] = 1
    return rest


def _describe(tables: Tables, entry: Entry, digest: bytes, place: str) -> str:
    """Describe an object for a finding, with enough detail to tell which file it came from."""
    if entry.type == MANIFEST and digest != entry.subject:
        return f"label {format_digest(digest)} ({place}) of {format_digest(entry.subject)}"
    name = ""
    with suppress(KistoreError, struct.error):
        if entry.type == MANIFEST and entry.about:
            name = f" named {parse_label(read_by_digest(tables, entry.about)[1]).metadata.name}"
    return f"object {format_digest(digest)} ({place}){name}"


def _confirm(tables: Tables, digest: bytes, confirmed: bytearray) -> bool:
    """Look up and rehash one object. Returns whether it is intact, and notes so in `confirmed`."""
    key = tables.digests.get(digest)
    if not key or len(key) != NUMBER.size or (number := int.from_bytes(key)) >= len(confirmed):
        return False
    stored_digest, data = split_object(tables.objects.get(key) or b"")
    if stored_digest != digest or not (confirmed[number] or sha256(data).digest() == digest):
        return False
    confirmed[number] = 1
    return True


def _is_duplicate(tables: Tables, digest: bytes, confirmed: bytearray) -> bool:
    """Whether the index leads to an intact, confirmed copy of this object.

    Adding a manifest while `digests` had lost it stores it a second time, which does no harm.
    """
    key = tables.digests.get(digest)
    number = int.from_bytes(key) if key else len(confirmed)
    return (
        number < len(confirmed) and bool(confirmed[number]) and _confirm(tables, digest, confirmed)
    )


def _report_unconfirmed(
    tables: Tables, report: DamageReport, confirmed: bytearray, wanted: dict[bytes, str]
) -> None:
    """Report what is wrong with each unconfirmed object, and the `wanted` ones that are missing."""
    # A damaged entry leaves its objects unnamed, which is not reported as a second fault.
    entries_are_whole = not report.beyond_reindex()
    for key, row in tables.objects.scan():
        number = int.from_bytes(key)
        in_sequence = len(key) == NUMBER.size and number < len(confirmed)
        if in_sequence and confirmed[number]:
            continue
        stored_digest, data = split_object(row)
        actual = sha256(data).digest()
        named = wanted.pop(stored_digest, None) or wanted.pop(actual, None)
        where = named or f"object {format_digest(stored_digest)}"
        if actual != stored_digest:
            report.damage("object", where, "its bytes do not match its digest", RE_ADD)
        elif not in_sequence:
            report.damage("object", where, "its number is out of sequence", RESTORE)
        elif named:
            report.damage("index", where, "the index `digests` does not lead to it", REINDEX)
        elif entries_are_whole and not _is_duplicate(tables, actual, confirmed):
            report.damage("object", where, "no entry names it", RESTORE)
    for where in wanted.values():
        report.damage("object", where, "it is missing", REPAIR)
