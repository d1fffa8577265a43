"""Checkable benchmark results: canonical manifests, a signed log, and rankings derived from it.

The public API is what `__all__` names. Every submodule is internal.
"""

from .author import Author, keygen
from .canonical import canonicalize
from .errors import (
    DamagedStoreError,
    InputError,
    KistoreError,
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
    CheckedOut,
    Checkpoint,
    FileDigest,
    Group,
    Issued,
    Key,
    LogEntry,
    ManifestDossier,
    Receipt,
    Reindexed,
    Run,
    RunDossier,
    Statement,
    Trust,
    Verdict,
    Verification,
)
from .store import Store, init, open

__version__ = "0.1.0"

__all__ = [
    "AddResult",
    "Artifact",
    "Author",
    "CheckedOut",
    "Checkpoint",
    "DamagedStoreError",
    "FileDigest",
    "Group",
    "InputError",
    "Issued",
    "Key",
    "KistoreError",
    "LogEntry",
    "ManifestDossier",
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
    "TamperedError",
    "Trust",
    "Verdict",
    "Verification",
    "VerificationError",
    "canonicalize",
    "digest",
    "digest_files",
    "init",
    "keygen",
    "open",
    "verify",
]
