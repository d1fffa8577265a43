"""Checkable benchmark results: canonical manifests, a signed log, and rankings derived from it.

The public API is what `__all__` names. Every submodule is internal, and is imported on first use:
a harness pays nothing for kistore until it records something.
"""

from typing import TYPE_CHECKING

from .late import lazy_module

if TYPE_CHECKING:
    from .author import Author, keygen
    from .canonical import canonicalize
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
        WitnessError,
    )
    from .history.results import Change, Gate, GateRow, Point, Series
    from .importers.environment import capture_environment
    from .kinds import register
    from .offline import digest, digest_files, verify
    from .progress import Progress
    from .results import (
        AddResult,
        Artifact,
        Backup,
        Capped,
        CheckedOut,
        Checkpoint,
        Citation,
        Comparison,
        Difference,
        Disclosed,
        EndedKey,
        Exported,
        FileDigest,
        Finding,
        Group,
        ImplementationRank,
        Issued,
        Key,
        Log,
        LogEntry,
        Logged,
        LogResult,
        ManifestDossier,
        Measurement,
        Mismatch,
        NearMatch,
        Overall,
        OverallRank,
        Pair,
        Problem,
        ProvedRank,
        ProvedRun,
        Receipt,
        Record,
        Recorded,
        Reference,
        Reindexed,
        Related,
        Repeats,
        Result,
        Rotated,
        Run,
        RunDossier,
        Samples,
        Seal,
        Sealed,
        SealedLog,
        SealPolicy,
        Search,
        Side,
        Signer,
        Site,
        Statement,
        Status,
        Subject,
        Synced,
        SyncedLog,
        Trust,
        TrustedKey,
        Unfollowed,
        Verdict,
        Verification,
        VoidedRecord,
        Witnessed,
    )
    from .running import run
    from .store import Batch, Store, clone, init, open
    from .web.server import Server

__version__ = "0.2.0"

__all__ = [
    "AddResult",
    "Artifact",
    "Author",
    "Backup",
    "Batch",
    "Capped",
    "Change",
    "CheckedOut",
    "Checkpoint",
    "Citation",
    "Comparison",
    "DamagedStoreError",
    "Difference",
    "Disclosed",
    "EndedKey",
    "Exported",
    "FalseSealError",
    "FileDigest",
    "Finding",
    "ForkError",
    "Gate",
    "GateRow",
    "Group",
    "ImplementationRank",
    "InputError",
    "Issued",
    "Key",
    "KistoreError",
    "Log",
    "LogEntry",
    "LogResult",
    "Logged",
    "ManifestDossier",
    "Measurement",
    "MirrorError",
    "Mismatch",
    "NearMatch",
    "NotComparableError",
    "Overall",
    "OverallRank",
    "Pair",
    "Point",
    "Problem",
    "Progress",
    "ProvedRank",
    "ProvedRun",
    "Receipt",
    "Record",
    "Recorded",
    "RefError",
    "Reference",
    "Reindexed",
    "Related",
    "Repeats",
    "Result",
    "Rotated",
    "Run",
    "RunDossier",
    "Samples",
    "Seal",
    "SealPolicy",
    "Sealed",
    "SealedLog",
    "Search",
    "Series",
    "Server",
    "Side",
    "Signer",
    "SigningError",
    "Site",
    "Statement",
    "Status",
    "Store",
    "StoreError",
    "Subject",
    "Synced",
    "SyncedLog",
    "TamperedError",
    "Trust",
    "TrustedKey",
    "Unfollowed",
    "Verdict",
    "Verification",
    "VerificationError",
    "VoidedRecord",
    "WitnessError",
    "Witnessed",
    "canonicalize",
    "capture_environment",
    "clone",
    "digest",
    "digest_files",
    "init",
    "keygen",
    "open",
    "register",
    "run",
    "verify",
]

# The modules that define those names. The lightest come first, since a lookup imports each in turn.
_MODULES = (
    "errors",
    "canonical",
    "progress",
    "results",
    "history.results",
    "kinds",
    "offline",
    "importers.environment",
    "store",
    "author",
    "running",
    "web.server",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(lazy_module(f"kistore.{module}"), name, None):
                    return globals().setdefault(name, found)
        raise AttributeError(f"module 'kistore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
