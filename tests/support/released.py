"""The samples of released formats, and comparing today's answers with those that a release gave."""

import json
import tarfile
from pathlib import Path

from .build import ROOT

RELEASED = ROOT / "tests/released"


def unpack(sample, only=""):
    """Unpack a sample's store and mirror here, and return its keys and its answers."""
    with tarfile.open(sample / "store-and-mirror.tar.xz") as archive:
        for member in archive:
            if member.isfile() and member.name.startswith(only):
                Path(member.name).parent.mkdir(parents=True, exist_ok=True)
                Path(member.name).write_bytes(archive.extractfile(member).read())
    expected = json.loads((sample / "answers.json").read_text())
    return expected.pop("keys"), expected


def as_far_as(old, new):
    """`new`, without the fields that `old` did not have."""
    if isinstance(old, dict):
        return {name: as_far_as(value, new.get(name)) for name, value in old.items()}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new
