"""`seal`: commit to the standings of all groups, unless the last seal does so already."""

from ..errors import StoreError
from ..policy.seals import GOOD, Basis, make_seal
from ..policy.trust import MAINTAINER
from ..progress import OnProgress
from ..query.seals import is_usable, seal_row
from ..query.snapshot import Snapshot
from ..results import Sealed
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.seals import Judgement, remember, seal_at, seals_before
from ..storage.writer import Appender, append
from ..tlog.note import VerifierKey, without_other_signatures
from .auditing import Precedents, conflicting_input
from .board import Board


def present(view: Snapshot, signer: VerifierKey | None) -> Basis:
    """Each log at its checkpoint, which leaves out what an unfinished pull has brought."""
    heads = {log.key: log.head() for log in view.logs.values()}
    logs = {key: head for key, head in heads.items() if head.size or key == signer}
    return Basis(logs, frozenset(view.policy.having(MAINTAINER)))


def seal(folder: Folder, keyring: Keyring, progress: OnProgress, *, force: bool) -> Sealed:
    def fill(appender: Appender) -> tuple[Sealed, Board]:
        tables, log, index = appender.tables, appender.log, appender.frontier.size
        view = Snapshot(folder, tables)
        now, board = present(view, log.key), Board.load(view, log.key)
        recomputed, head = board.move_to(view, now, progress), board.tree.head()
        last = next(seals_before(tables, log), None)
        unchanged = last and last.seal.head == head and is_usable(view, last)
        if last and unchanged and not force and not conflicting_input(view, last.seal):
            return Sealed(seal=seal_row(view, last), appended=False, recomputed=recomputed), board
        if reason := Precedents(view, log.key).shrunken_input(board):
            hint = "pull that log further, or `unfollow` it; or go on with `init --successor`"
            raise StoreError(f"a seal would be false: {reason}", hint=hint)
        notes = {
            key: without_other_signatures(view.log_of[key].checkpoint, key) for key in now.logs
        }
        appender.append_seal(make_seal(notes, now.maintainers, head))
        logged = seal_at(tables, log, index)
        assert logged is not None
        remember(tables, logged, Judgement(GOOD))
        return Sealed(seal=seal_row(view, logged), appended=True, recomputed=recomputed), board

    results: list[tuple[Sealed, Board]] = []
    append(folder, keyring, fill, results.append)
    sealed, board = results[0]
    if sealed.appended or sealed.recomputed:
        board.save(folder, VerifierKey.parse(sealed.seal.key))
    return sealed
