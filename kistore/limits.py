"""Every bound on input and on waiting. docs/files.md explains them to users."""

MIB = 1 << 20

MAX_SAFE_INTEGER = 2**53 - 1

MANIFEST_BYTES = MIB
LABEL_BYTES = 2 * MIB
# A run bundle holds three manifests. Arrays and submission bundles are streamed, so this bounds
# each of their items and not the whole.
DOCUMENT_BYTES = 4 * MIB
NESTING = 64
# How much expanding aliases may add to one manifest or bundle, at 16 per node and 1 per character.
YAML_ALIAS_COST = 4 * MIB
# How much more they may add to a whole file, per byte of that file.
YAML_ALIAS_RATIO = 20

# The real catalog compresses 16-fold. A file may always expand to the free bytes.
DECOMPRESSION_RATIO = 500
DECOMPRESSION_FREE_BYTES = 32 * MIB
COMPRESSION_LAYERS = 2

STATEMENT_BYTES = 64 * 1024
# This leaves room for about 10,000 logs.
SEAL_BYTES = 4 * MIB
# At this size a descriptor has 9 MB.
ARTIFACT_BYTES = 1 << 40
# A receipt is read whole, and carries its artifacts in base64.
RECEIPT_BYTES = 128 * MIB
RECEIPT_ARTIFACT_BYTES = 64 * MIB

# A tool's result file is read whole.
RESULT_FILE_BYTES = 256 * MIB
# Every row costs as much as the header is wide, however short it is itself.
TABLE_COLUMNS = 1000
COMMAND_PARAMETERS = 100

NOTE_BYTES = MIB
NOTE_SIGNATURES = 100
ORIGIN_BYTES = 255
KEY_ENTRY_BYTES = 8192
# How many logs of one chain a pull follows from a key.
CHAIN_LOGS = 256
# How many signature lines a store keeps on a checkpoint, besides those that it has verified.
UNVERIFIED_SIGNATURES = 16
POLICY_FILE_BYTES = 64 * MIB
# With these, the unverified lines and the log's own, a note stays within `NOTE_SIGNATURES`.
WITNESSES = 64
WITNESS_ANSWER_BYTES = 64 * 1024

# These bound a mirror's files. The largest valid object is a descriptor, and a pack may hold 256
# manifests.
OBJECT_BYTES = 16 * MIB
PACK_BYTES = 1024 * MIB
INDEX_BYTES = 4 * MIB
# A fetch may take this long, plus a second for each `FETCH_BYTES_PER_SECOND` that have arrived.
FETCH_SECONDS = 30.0
FETCH_BYTES_PER_SECOND = 16 * 1024
FETCH_ATTEMPTS = 5
FETCH_BACKOFF_SECONDS = 0.25
# How long `publish` waits while another publisher's claim on a log stays unchanged.
FENCE_SECONDS = 60.0
TRANSFERS_AT_ONCE = 8
REDIRECTS = 10
# On a server without conditional writes, how long another publisher's write may take to show.
SETTLE_SECONDS = 2.0

# How many times one search in `serve` may test a run against a filter. That is about two seconds.
SERVED_SEARCH_STEPS = 50_000

# How much of the other artifacts `redact` reads in search of copies.
COPY_SEARCH_BYTES = 1024 * MIB

BATCH_MANIFESTS = 10_000
BATCH_BYTES = 64 * MIB
LOCK_SECONDS = 600.0
FINDINGS_PER_PART = 1000


def in_mib(size: int) -> str:
    """Return a limit as text for a message, such as `4 MiB`."""
    return f"{size // MIB} MiB"
