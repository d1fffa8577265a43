"""Checkable benchmark results: canonical manifests, a signed log, and rankings derived from it.

The public API is what `__all__` names. Every submodule is internal.
"""

from .canonical import canonicalize
from .errors import (
    DamagedStoreError,
    InputError,
    KistoreError,
    RefError,
    SigningError,
    StoreError,
    VerificationError,
)
from .progress import Progress
from .results import (
    AddResult,
    Checkpoint,
    FileDigest,
    Group,
    Key,
    LogEntry,
    ManifestDossier,
    Reindexed,
    Run,
    RunDossier,
    Verification,
)
from .store import Store, digest, digest_files, init, open

__version__ = "0.1.0"

__all__ = [
    "AddResult",
    "Checkpoint",
    "DamagedStoreError",
    "FileDigest",
    "Group",
    "InputError",
    "Key",
    "KistoreError",
    "LogEntry",
    "ManifestDossier",
    "Progress",
    "RefError",
    "Reindexed",
    "Run",
    "RunDossier",
    "SigningError",
    "Store",
    "StoreError",
    "Verification",
    "VerificationError",
    "canonicalize",
    "digest",
    "digest_files",
    "init",
    "open",
]
