"""Compares checkpoints from outside, such as those in a receipt, with the logs that are held."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..errors import DamagedStoreError, ForkError, StoreError, VerificationError
from ..policy.chains import HoldsPrefix
from ..proofs.entries import ShownLog
from ..proofs.misconduct import Fork, format_fork
from ..storage.folder import Folder
from ..storage.logs import Log, node_reader
from ..storage.tables import Tables
from ..tlog.merkle import Frontier, History, TreeHead
from ..tlog.note import VerifierKey
from .snapshot import Snapshot


class Agreement(NamedTuple):
    """How far some checkpoints agree with a store.

    `compared` has the keys of the logs whose every checkpoint is a prefix of what is held.
    `notices` are about those that could not be compared in full.
    """

    fork: Fork | None
    compared: list[VerifierKey]
    notices: list[str]


def holds_prefix(view: Snapshot, key: VerifierKey, head: TreeHead) -> bool:
    """Whether the log of this key, as it is held, begins with the tree of `head`."""
    if not 0 < head.size <= view.sizes.get(key, 0):
        return head.size == 0
    return Frontier.at(head.size, node_reader(view.tables, view.log_of[key].ident)).head() == head


def prefix_of(view: Snapshot, key: VerifierKey, head: TreeHead, size: int) -> TreeHead:
    """Return the head of the first `size` entries of a held tree, checked against that tree's."""
    if not size:
        return Frontier().head()
    return checked_back_to(view.tables, view.log_of[key], History(b"", head), size).start


def checked_back_to(tables: Tables, log: Log, history: History, size: int) -> History:
    """Return a held log's history, led back to `size`. Raises unless the stored hashes prove it."""
    found = history.back_to(size, node_reader(tables, log.ident))
    try:
        found.check()
    except VerificationError:
        raise DamagedStoreError(f"the stored hashes of {log.key.name} are damaged") from None
    return found


def input_prefix_test(view: Snapshot, inputs: Mapping[VerifierKey, TreeHead]) -> HoldsPrefix:
    """Return a function that tells whether one of a seal's inputs begins with a given tree."""

    def holds(key: VerifierKey, head: TreeHead) -> bool | None:
        whole = inputs.get(key, Frontier().head())
        return prefix_of(view, key, whole, head.size) == head if head.size <= whole.size else None

    return holds


def fork_with(view: Snapshot, key: VerifierKey, theirs: History) -> Fork | None:
    """Return the fork, if a history's shortest prefix contradicts the same log as it is held."""
    start = theirs.start
    if start.size > view.sizes.get(key, -1) or holds_prefix(view, key, start):
        return None
    log = view.log_of[key]
    ours = checked_back_to(view.tables, log, log.history(), start.size)
    return None if ours.start == start else Fork(key, (ours, theirs))


def compare_with_store(view: Snapshot, shown: Iterable[ShownLog]) -> Agreement:
    """Compare the checkpoints in a file with the logs that are held."""
    known = {key.name: key for key in view.log_of}
    agreeing: dict[VerifierKey, bool] = {}
    notices: dict[VerifierKey, str] = {}
    for each in sorted(shown, key=lambda each: each.head.size):
        key, size = each.key, each.head.size
        if key not in view.log_of:
            if key.name in known:
                notices[key] = f"{key} is not the key of the log {key.name} that the store holds"
            continue
        held = view.sizes[key]
        if fork := fork_with(view, key, each.history_within(held)):
            return Agreement(fork, [], [])
        agreeing[key] = agreeing.get(key, True) and size <= held
        if size > held:
            notices[key] = (
                f"the file has {key.name} at size {size:,}, and the store only at {held:,}, which "
                "is too little to rule out a fork; pull, and check the file again"
            )
    compared = [key for key, agrees in agreeing.items() if agrees]
    return Agreement(None, compared, list(notices.values()))


def fork_error(folder: Folder, fork: Fork) -> ForkError:
    """Return the error for a fork, after saving its evidence in the store if that is possible."""
    error = ForkError(str(fork))
    try:
        error.evidence = str(folder.keep_evidence("fork", format_fork(fork)))
        error.hint = f"anyone can check it with `kistore verify {error.evidence} --key KEY`"
    except StoreError as failure:
        error.hint = failure.message
    return error
