"""`seal`: commits to the standings of all groups."""

from ..errors import DamagedStoreError, InputError, StoreError
from ..policy import RULES_1, RULES_2
from ..policy.sealed_policy import Dropped, SealedPolicy
from ..policy.seals import LoggedSeal, make_seal
from ..policy.trust import Policy
from ..progress import OnProgress
from ..query.sealed import (
    current_basis,
    is_usable,
    seal_row,
)
from ..query.snapshot import Snapshot
from ..results import Sealed
from ..storage.audits import seals_before
from ..storage.folder import Folder
from ..storage.keys import Keyring
from ..storage.writer import Appender, append
from ..tlog.note import VerifierKey, sign_checkpoint, without_other_signatures
from .audit import EarlierSeals, conflicting_input, misstated_keys
from .inventory import REINDEX
from .tree import GroupTree


def seal(
    folder: Folder, keyring: Keyring, progress: OnProgress, *, force: bool, rules: str = RULES_2
) -> Sealed:
    """Append a seal of the current standings to the store's own log, after its policy.

    If the last seal has the same standings and policy and is still usable, return that one, unless
    `force`.
    """

    def fill(appender: Appender) -> tuple[Sealed, GroupTree]:
        tables, log = appender.tables, appender.log
        view = Snapshot(folder, tables)
        basis = current_basis(view, log.key, rules)
        if rules == RULES_1 and (unsupported := beyond_rules_1(view.policy)):
            raise InputError(f"rules 1 cannot express {unsupported}", hint="seal under rules 2")
        if log.key in view.policy.caps:
            raise InputError(
                "this store's own key is capped", hint="`trust cap --lift` undoes that"
            )
        tree = GroupTree.load(view, log.key)
        recomputed = len(tree.move_to(view, basis, progress))
        if reason := misstated_keys(view, tree):
            raise DamagedStoreError(f"a seal would be false: {reason}", hint=REINDEX)
        last = next(seals_before(tables, log), None)
        is_same = last and (last.seal.head, last.seal.rules) == (tree.merkle.head(), rules)
        is_current = last and is_same and has_policy(last, basis.policy) and is_usable(view, last)
        if last and is_current and not force and not conflicting_input(view, last.seal):
            return Sealed(seal=seal_row(view, last), appended=False, recomputed=recomputed), tree
        if reason := EarlierSeals(view, log.key).shrunken_input(tree):
            hint = "pull that log further, or `unfollow` it; or go on with `init --successor`"
            raise StoreError(f"a seal would be false: {reason}", hint=hint)
        notes = {
            key: without_other_signatures(view.log_of[key].checkpoint, key) for key in basis.logs
        }
        if rules != RULES_1:
            dropped = tree.inventory.dropped(log.key, basis.policy)
            appender.append_policy(basis.policy._replace(dropped=dropped))
            notes[log.key] = sign_checkpoint(appender.frontier.head(), appender.key)
        logged = appender.append_seal(make_seal(basis, notes, tree.merkle.head()))
        return Sealed(seal=seal_row(view, logged), appended=True, recomputed=recomputed), tree

    results: list[tuple[Sealed, GroupTree]] = []
    folder.upgrade()
    append(folder, keyring, fill, results.append)
    sealed, tree = results[0]
    if sealed.appended or sealed.recomputed:
        tree.save(folder, VerifierKey.parse(sealed.seal.key))
    return sealed


def beyond_rules_1(policy: Policy) -> str | None:
    """Return something in a policy that a seal of rules 1 cannot express, or None."""
    if switches := policy.settings.switches():
        return f"`{switches[0]}`"
    return next((f"that {key.name} is capped or retired" for key in policy.frontiers), None)


def has_policy(logged: LoggedSeal, policy: SealedPolicy) -> bool:
    """Whether a seal carries this policy, apart from `dropped`, or is of rules 1 and has none."""
    sealed = logged.seal.basis.policy._replace(dropped=Dropped())
    return logged.seal.rules == RULES_1 or sealed == policy
