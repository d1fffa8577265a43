"""A store's policy on witnesses, and the cosigned checkpoints that it keeps of its own logs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..errors import InputError, VerificationError
from ..input_files import decode_text_file
from ..policy.trust import End, Policy
from ..policy.witnesses import WitnessPolicy, parse_witness_policy
from ..tlog.cosignatures import merge_signatures
from ..tlog.note import Signature, VerifierKey, open_checkpoint, split_note
from .files import as_store_error, sync_path, write_durably
from .folder import WITNESSES_FILE, Folder
from .links import prefix_test
from .logs import Log, log_named, save_log, was_own
from .table import Row
from .tables import NUMBER, Tables

# In `meta`, this is followed by a log's public key and a size.
_COSIGNED = b"cosigned "


def witness_policy(folder: Folder) -> WitnessPolicy | None:
    """Return the policy that the store's own checkpoints must meet, if it has one."""
    path = folder.path / WITNESSES_FILE
    if not path.exists():
        return None
    try:
        with as_store_error("read the policy on witnesses"):
            return parse_witness_policy(decode_text_file(path.read_bytes()))
    except InputError as error:
        raise error.at(file=str(path)) from None


def set_witness_policy(folder: Folder, policy: WitnessPolicy | None) -> None:
    """Save the store's policy on witnesses, or for None remove it."""
    with folder.writing():
        if policy:
            write_durably(folder.path / WITNESSES_FILE, policy.text.encode())
        else:
            (folder.path / WITNESSES_FILE).unlink(missing_ok=True)
            sync_path(folder.path)


def witnessed_keys(policy: Policy, own: VerifierKey) -> list[VerifierKey]:
    """Return the keys of the store's own chain whose checkpoints need a quorum.

    A thief may have shown the witnesses another history of a log that is now recovered.
    """
    return [key for key in policy.chain_of(own) if not policy.ended.get(key, End(0)).by_recovery]


def with_signatures(
    log: Log, offered: Iterable[Signature], policies: Iterable[WitnessPolicy | None]
) -> Log:
    """Return a log whose checkpoint has more signature lines, the verified ones first."""
    text, known = split_note(log.checkpoint)[0], list(filter(None, policies))

    def is_verified(line: Signature) -> bool:
        return any(policy.verifies(text, line) for policy in known)

    return log._replace(checkpoint=merge_signatures(log.checkpoint, log.key, offered, is_verified))


def save_signatures(folder: Folder, log: Log) -> None:
    """Store a checkpoint that has gained signatures, as its log's latest if it still is that.

    One of an own log that has a quorum is also kept for good, to date the entries that it covers.
    """
    policy = witness_policy(folder)

    def save(tables: Tables) -> None:
        held = log_named(tables, log.key.name)
        if held and held.key == log.key and held.checkpoint and held.head() == log.head():
            save_log(tables, held._replace(checkpoint=log.checkpoint))
        if policy and was_own(tables, log.key) and policy.has_quorum(log.checkpoint):
            tables.meta.put(_prefix(log) + NUMBER.pack(log.head().size), log.checkpoint)

    with folder.writing() as lock:
        lock.commit(save)


def cosigned_since(tables: Tables, log: Log, size: int) -> Iterator[Log]:
    """Yield a log as of each kept checkpoint of at least this size, earliest first."""
    return _as_of(
        tables, log, tables.meta.scan(_prefix(log), start=_prefix(log) + NUMBER.pack(size))
    )


def last_cosigned(tables: Tables, log: Log) -> Log | None:
    """Return a log as of the latest checkpoint that was kept, if any was."""
    rows = tables.meta.scan_back(_prefix(log), before=_prefix(log) + b"\xff" * NUMBER.size)
    return next(_as_of(tables, log, rows), None)


def _as_of(tables: Tables, log: Log, rows: Iterable[Row]) -> Iterator[Log]:
    """Yield a log as of each row's checkpoint that it still begins with."""
    holds = prefix_test(tables, [log])
    for _, note in rows:
        with suppress(VerificationError):
            if holds(log.key, open_checkpoint(note, log.key)):
                yield Log(log.ident, log.key, note)


def _prefix(log: Log) -> bytes:
    return _COSIGNED + log.key.public
