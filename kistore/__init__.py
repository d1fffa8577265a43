"""Checkable benchmark results: canonical manifests, a signed log, and rankings derived from it.

The public API is what `__all__` names. Every submodule is internal.
"""

from .author import Author, keygen
from .canonical import canonicalize
from .errors import (
    DamagedStoreError,
    ForkError,
    InputError,
    KistoreError,
    MirrorError,
    RefError,
    SigningError,
    StoreError,
    TamperedError,
    VerificationError,
)
from .offline import digest, digest_files, verify
from .progress import Progress
from .results import (
    AddResult,
    Artifact,
    Backup,
    CheckedOut,
    Checkpoint,
    FileDigest,
    Group,
    Issued,
    Key,
    Log,
    LogEntry,
    ManifestDossier,
    Receipt,
    Reindexed,
    Run,
    RunDossier,
    Statement,
    Synced,
    Trust,
    Unfollowed,
    Verdict,
    Verification,
)
from .store import Store, clone, init, open

__version__ = "0.1.0"

__all__ = [
    "AddResult",
    "Artifact",
    "Author",
    "Backup",
    "CheckedOut",
    "Checkpoint",
    "DamagedStoreError",
    "FileDigest",
    "ForkError",
    "Group",
    "InputError",
    "Issued",
    "Key",
    "KistoreError",
    "Log",
    "LogEntry",
    "ManifestDossier",
    "MirrorError",
    "Progress",
    "Receipt",
    "RefError",
    "Reindexed",
    "Run",
    "RunDossier",
    "SigningError",
    "Statement",
    "Store",
    "StoreError",
    "Synced",
    "TamperedError",
    "Trust",
    "Unfollowed",
    "Verdict",
    "Verification",
    "VerificationError",
    "canonicalize",
    "clone",
    "digest",
    "digest_files",
    "init",
    "keygen",
    "open",
    "verify",
]
