"""What only a dishonest or careless signer would do."""

import shutil
from hashlib import sha256

import kistore
from kistore.storage.logs import append_entries
from kistore.storage.objects import put_objects
from kistore.storage.writer import append
from kistore.tlog.entry import Entry, format_entry


def log_raw(store, *entries):
    """Each is an entry's bytes, or its type, subject and about. Nothing is checked or indexed."""

    def fill(appender):
        texts = []
        for entry in entries:
            if isinstance(entry, tuple):
                digests = [None if data is None else sha256(data).digest() for data in entry[1:]]
                put_objects(
                    appender.tables, {d: v for d, v in zip(digests, entry[1:], strict=True) if d}
                )
                entry = format_entry(Entry(entry[0], *digests, "2026-01-01T00:00Z"))
            texts.append(entry)
        append_entries(appender.tables, appender.log.ident, appender.frontier, texts)

    append(store._folder, store._keyring, fill, lambda _: None)


def second_copy(store, name):
    """With a copy of the key and its record, as on another machine."""
    store.backup(name)
    shutil.copytree(store._keyring.folder, f"{name}-keys")
    return kistore.open(name, key_dir=f"{name}-keys")
