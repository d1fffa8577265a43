"""Checkable benchmark results: canonical manifests, a signed log, and rankings derived from it.

The public API is what `__all__` names. Every submodule is internal, and is imported on first use:
a harness pays nothing for kistore until it records something.
"""

import importlib
from typing import TYPE_CHECKING

from .late import IMPORTING

if TYPE_CHECKING:
    from .author import Author, keygen
    from .canonical import canonicalize
    from .environment import capture_environment
    from .errors import (
        DamagedStoreError,
        FalseSealError,
        ForkError,
        InputError,
        KistoreError,
        MirrorError,
        NotComparableError,
        RefError,
        SigningError,
        StoreError,
        TamperedError,
        VerificationError,
    )
    from .kinds import register
    from .offline import digest, digest_files, verify
    from .progress import Progress
    from .results import (
        AddResult,
        Artifact,
        Comparison,
        Group,
        Issued,
        Key,
        ManifestDossier,
        Receipt,
        Recorded,
        Run,
        RunDossier,
        Seal,
        Statement,
        Synced,
        Verdict,
        Verification,
    )
    from .store import Batch, Store, clone, init, open

__version__ = "0.1.0"

__all__ = [
    "AddResult",
    "Artifact",
    "Author",
    "Batch",
    "Comparison",
    "DamagedStoreError",
    "FalseSealError",
    "ForkError",
    "Group",
    "InputError",
    "Issued",
    "Key",
    "KistoreError",
    "ManifestDossier",
    "MirrorError",
    "NotComparableError",
    "Progress",
    "Receipt",
    "Recorded",
    "RefError",
    "Run",
    "RunDossier",
    "Seal",
    "SigningError",
    "Statement",
    "Store",
    "StoreError",
    "Synced",
    "TamperedError",
    "Verdict",
    "Verification",
    "VerificationError",
    "canonicalize",
    "capture_environment",
    "clone",
    "digest",
    "digest_files",
    "init",
    "keygen",
    "open",
    "register",
    "verify",
]

# Lightest first, since the search imports each in turn.
_HOMES = (
    *("errors", "canonical", "progress", "results", "kinds", "offline"),
    *("environment", "store", "author"),
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            with IMPORTING:
                found = vars(importlib.import_module(f".{home}", __name__))
            if name in found:
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module 'kistore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
