"""The form of a log's entries."""

import pytest
import rfc8785

from kistore.tlog.entry import Entry, format_entry, parse_entry


@pytest.mark.parametrize("about", [None, bytes(range(32))])
def test_entries_are_canonical_json(about):
    entry = Entry("manifest", bytes(32), about, "2026-01-02T03:04:05.678Z")
    expected = {"type": "manifest", "at": entry.at, "subject": "sha256:" + "0" * 64}
    text = rfc8785.dumps(expected | {"about": about and "sha256:" + about.hex()})
    assert format_entry(entry) == text
    assert parse_entry(text) == entry
    assert parse_entry(text.replace(b",", b", ")) is None
