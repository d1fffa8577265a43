"""Hold a mirror's history of a log against ours."""

from ..errors import DamagedStoreError, ForkError, StoreError, VerificationError
from ..proofs.forks import Fork, format_fork
from ..storage.folder import Folder
from ..storage.logs import Log, node_reader, was_own
from .remote import RemoteLog


def find_fork(folder: Folder, log: Log, remote: RemoteLog) -> Fork | None:
    ours = log.history()
    if not (ours.head.size and remote.head.size):
        return None
    if remote.head.size >= ours.head.size:
        ours = ours._replace(prefixes=())
    else:
        with folder.read() as tables:
            ours = ours.back_to(remote.head.size, node_reader(tables, log.ident))
        try:
            ours.check()
        except VerificationError:
            raise DamagedStoreError(f"the stored hashes of {log.key.name} are damaged") from None
    theirs = remote.history(ours.start.size)
    return None if theirs.start == ours.start else Fork(log.key, (ours, theirs))


def fork_error(folder: Folder, fork: Fork) -> ForkError:
    """Writes the evidence, as far as the store's folder can be written to."""
    with folder.read() as tables:
        is_ours = was_own(tables, fork.key)
    error = ForkError(str(fork))
    try:
        error.evidence = str(folder.keep_evidence("fork", format_fork(fork)))
        error.hint = f"anyone can check it with `kistore verify {error.evidence} --key KEY`"
    except StoreError as failure:
        error.hint = failure.message
    if is_ours:
        error.hint += (
            "; this store is a diverged copy, and `kistore pull MIRROR --rejoin` "
            "moves its own entries to a successor log"
        )
    return error
