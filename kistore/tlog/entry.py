"""The format of log entries. All types share it, so a reader can relay types it does not know."""

import re
from binascii import hexlify, unhexlify

import msgspec

MANIFEST, STATEMENT, ARTIFACT = "manifest", "statement", "artifact"
SEAL, POLICY = "seal", "policy"
# The entries about keys. Their order is part of the store's format.
KEY_TYPES = ("succession", "predecessor", "recovery", "recovery-key")
SUCCESSION, PREDECESSOR, RECOVERY, RECOVERY_KEY = KEY_TYPES
# An entry of these types names only one object.
WITHOUT_ABOUT = (SEAL, POLICY, *KEY_TYPES)

# No field can hold a character that JSON escapes, so matching this proves the canonical form.
# The NUL in the hex classes is for speed: with a third range, `re` uses a bitmap and not two
# branches. `parse_entry` refuses a NUL separately.
_ENTRY = re.compile(
    rb'\{"about":(?:null|"sha256:([0-9a-f\0]{64})"),'
    rb'"at":"([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?Z)",'
    rb'"subject":"sha256:([0-9a-f\0]{64})","type":"([a-z][a-z0-9_./-]{0,63})"\}'
)


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One entry of a log, which names one or two objects by digest.

    `about` is a manifest's label, or a statement's signature. `at` is the time that the log's
    operator claims, which nothing verifies.
    """

    type: str
    subject: bytes
    about: bytes | None
    at: str


def format_entry(entry: Entry) -> bytes:
    """Return an entry as canonical JSON, which is what the log stores and hashes."""
    about = b"null" if entry.about is None else b'"sha256:%b"' % hexlify(entry.about)
    fields = (about, entry.at.encode(), hexlify(entry.subject), entry.type.encode())
    return b'{"about":%b,"at":"%b","subject":"sha256:%b","type":"%b"}' % fields


def parse_entry(data: bytes) -> Entry | None:
    """Decode an entry, or return None if it is malformed.

    A malformed entry keeps its place in the log, but names no objects.
    """
    match = _ENTRY.fullmatch(data)
    if match is None or 0 in data:
        return None
    about, at, subject, entry_type = match.groups()
    return Entry(entry_type.decode(), unhexlify(subject), about and unhexlify(about), at.decode())
