"""`audit`: decides whether an author may vouch for seals, and what they must be told first.

A seal can follow from its inputs and still mislead, since its signer chooses the inputs and the
policy. So an auditor must also accept each change to those.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ..canonical import format_digest
from ..errors import RefError, VerificationError
from ..manifests.kinds import RUN_KINDS
from ..manifests.labels import hides_credit
from ..policy import RULES_1, RULES_2
from ..policy.ranks import benchmark_tiers
from ..policy.sealed_policy import SealedPolicy
from ..policy.seals import Basis, LoggedSeal
from ..policy.statements import Audit, Cancellation, held_sizes
from ..policy.trust import switch_line
from ..progress import ignore_progress
from ..query.members import GroupMembers
from ..query.sealed import (
    current_basis,
    describe_logged_seal,
    latest_seals,
    require_good,
    resolve_seal,
)
from ..query.snapshot import Snapshot, SnapshotAt
from ..storage.audits import counted_seals, latest_policy
from ..storage.objects import read_object
from ..tlog.note import VerifierKey
from .audit import Auditor, audit_error
from .inventory import signers_up_to
from .tree import GroupTree

_LISTED = 10


class Vouched(NamedTuple):
    """The seals that an author may vouch for, and what to tell the author.

    `held` has each seal's digest, with the size of each input of which the store holds more.
    """

    held: dict[bytes, dict[VerifierKey, int]]
    notices: list[str]


class _Precedent(NamedTuple):
    """What an auditor has reason to expect of a seal.

    `seal` is the one that they last audited, or else the log's first. `logs` and `maintainers` are
    all that seals have named since then. `sizes` are those that the auditor held before the seal.
    `policy` is that of `seal`, or if it has none that of the latest seal before it with one.
    """

    seal: LoggedSeal
    policy: SealedPolicy | None
    logs: dict[VerifierKey, None]
    maintainers: set[VerifierKey]
    sizes: dict[VerifierKey, int]


def audit_for_signing(
    view: Snapshot, refs: Iterable[str], author: VerifierKey, *, accept_changes: bool
) -> Vouched:
    """Recompute seals for `author` to vouch for, and raise unless all are good.

    Without `refs`, it takes the latest seal of each other log that counts. Without
    `accept_changes`, it also raises if a seal departs from its `_Precedent`.
    """
    seals = [resolve_seal(view, ref) for ref in refs]
    passed_over = {*view.policy.chain_of(author), *view.policy.uncounted(view.log_of)}
    seals = seals or [each for each in latest_seals(view) if each.key not in passed_over]
    if not seals:
        raise RefError("the store holds no seal of another log", hint="`kistore seals` lists all")
    vouched = Vouched({}, [])
    for logged in seals:
        auditor = Auditor(view, ignore_progress, from_scratch=True)
        judgement, fork = auditor.judge(logged)
        judgement = auditor.with_evidence(logged, judgement, fork)
        if fork:
            raise audit_error(view, logged, judgement)
        require_good(view, logged, judgement)
        basis, which = logged.seal.basis, describe_logged_seal(logged)
        precedent = _precedent(view, logged, author)
        changes = list(_changes(precedent, basis)) if precedent else []
        if precedent and basis.rules != RULES_1:
            changes += _moved_credit(view, precedent.seal.seal.basis, basis, auditor.tree.shared)
        if precedent and changes:
            moved = _ranks_moved_since(view, auditor.tree, precedent, basis)
            report = (
                f"{which} departs from {describe_logged_seal(precedent.seal)}: "
                f"{_listed(changes)}. Ranks that this moved: {moved}"
            )
            if not accept_changes:
                hint = "if you agree with that, pass --accept-changes"
                raise VerificationError(report, hint=hint)
            vouched.notices.append(report)
        elif moved := _moved_ranks(view, auditor.tree, _with_all_that_is_held(view, logged), basis):
            vouched.notices.append(
                f"{which} follows from its own logs and policy, but this store has others, or more "
                f"of them. Ranks here, and in the seal: {moved}"
            )
        held = ((key, view.sizes.get(key, 0), head.size) for key, head in basis.logs.items())
        vouched.held[logged.seal.digest] = {key: n for key, n, covered in held if n > covered}
    return vouched


def _precedent(view: Snapshot, logged: LoggedSeal, author: VerifierKey) -> _Precedent | None:
    """Return the precedent for a seal, or None if it is the first, or the author has audited it."""
    authors = view.policy.chain_of(author)

    def audits_of(seal: LoggedSeal) -> list[dict[VerifierKey, int]]:
        # A maintainer's cancellation is passed over, or the signer could wipe the auditor's memory.
        return [
            held_sizes(each)
            for each in view.statements(Audit, seal.seal.digest)
            if each.author in authors
            and all(
                said.author not in authors for said in view.statements(Cancellation, each.digest)
            )
        ]

    if audits_of(logged):
        return None
    logs: dict[VerifierKey, None] = {}
    maintainers: set[VerifierKey] = set()
    sizes: dict[VerifierKey, int] = {}
    earlier = None
    signers = dict.fromkeys(signers_up_to(logged.key, logged.seal.basis.policy.as_policy())[:-1])
    signers |= dict.fromkeys(signers_up_to(logged.key, view.policy))
    held = [view.log_of[key] for key in signers if key in view.log_of]
    seals = counted_seals(view.tables, view.policy, held, logged.position)
    for earlier in seals:
        logs = dict.fromkeys(earlier.seal.basis.policy.logs) | logs
        maintainers |= earlier.seal.basis.policy.maintainers
        if audits := audits_of(earlier):
            # If the auditor already held this seal then, its signer could not know those sizes.
            before = (each for each in audits if each.get(logged.key, 0) <= logged.position)
            sizes = dict(sorted(item for each in before for item in each.items()))
            break
    if earlier is None:
        return None
    policy = latest_policy(itertools.chain([earlier], seals))
    return _Precedent(earlier, policy, logs, maintainers, sizes)


def _changes(precedent: _Precedent, basis: Basis) -> Iterator[str]:
    """Yield, in words, each way in which a basis departs from a precedent."""
    old, new = precedent.seal.seal.basis.policy, basis.policy
    yield from (f"the log {key} is dropped" for key in precedent.logs if key not in basis.logs)
    for key in sorted(precedent.maintainers - new.maintainers):
        yield f"the maintainer {key} is dropped"
    # A successor has the roles and the place of its chain, so a rotation alone changes nothing.
    chains = new.as_policy()
    for key in sorted(new.maintainers - chains.with_chains_of(old.maintainers)):
        yield f"{key} is now a maintainer"
    for key in sorted(old.caps.keys() | new.caps.keys()):
        if old.caps.get(key) != new.caps.get(key):
            yield f"the cap of {key} is new, is lifted or has moved"
    for key in sorted(old.ended.keys() | new.ended.keys()):
        was, now = old.ended.get(key), new.ended.get(key)
        if now and now.by_recovery and now != was:
            yield f"a recovery ends the log of {key} at {now.size:,} entries"
        elif was and not now and key in basis.logs:
            yield f"{key} is no longer retired"
    for key, head in precedent.seal.seal.basis.logs.items():
        if key in basis.logs and basis.logs[key].size < head.size and not chains.is_recovered(key):
            yield f"it covers fewer entries of {key.name}"
    for key, size in precedent.sizes.items():
        if key in basis.logs and (covered := basis.logs[key].size) < size:
            yield f"it covers {covered:,} entries of {key.name}, though you already held {size:,}"
    for name in ("reruns_apart", "ties_off"):
        if getattr(old.settings, name) != (is_on := getattr(new.settings, name)):
            yield f"it sets `{switch_line(name, is_on)}`"
    # Rules 1 commit to no credit and no level, so nothing else matters under them.
    if basis.rules == RULES_1:
        return
    old = precedent.policy or old
    kept, order = (
        list(dict.fromkeys(chains.chain_of(key)[0] for key in logs if key in basis.logs))
        for logs in (old.logs, new.logs)
    )
    if precedent.policy and order[: len(kept)] != kept:
        yield "the order of credit among its logs has changed"
    expected = {(each, who) for key, who in old.runners for each in chains.chain_of(key)}
    for key in sorted({key for key, _ in expected ^ new.runners}):
        yield f"the runner {key} is new, is dropped or has another operator"
    if old.settings.tolerance != new.settings.tolerance:
        yield f"the tolerance is now {new.settings.tolerance}%"


def _moved_credit(view: Snapshot, old: Basis, new: Basis, shared: set[bytes]) -> Iterator[str]:
    """Yield, in words, each manifest whose credit a log has taken from another that still holds it.

    Workloads and implementations are often held by several logs, so for them only a name or author
    that gets hidden counts.
    """
    before, after = SnapshotAt(view, old), SnapshotAt(view, new)
    for digest in map(format_digest, sorted(shared)):
        was, now = before.find(digest), after.find(digest)
        if not (was and now):
            continue
        loser, winner = (view.logs[each.holdings[0].log].key for each in (was, now))
        matters = isinstance(now.manifest.spec, RUN_KINDS) or hides_credit(was.label, now.label)
        if matters and not after.policy.is_same_party(loser, winner):
            name = f"{was.label.metadata.name} ({digest[7:19]})"
            yield f"the credit for {name} has moved from {loser.name} to {winner.name}"


def _ranks_moved_since(view: Snapshot, tree: GroupTree, precedent: _Precedent, basis: Basis) -> str:
    """Describe the ranks that a basis's changes have moved, as far as the store can tell."""
    moved = _moved_ranks(view, tree, _without_changes(view, precedent, basis), basis)
    if absent := [k for k in precedent.logs if k not in view.log_of and k not in basis.logs]:
        unknown = f"this store cannot tell them all until it pulls with --key {absent[0]}"
        return f"{moved}; {unknown}" if moved else unknown
    return moved or "none"


def _without_changes(view: Snapshot, precedent: _Precedent, basis: Basis) -> Basis:
    """Return a basis as it would be without its changes, as far as the store holds the logs.

    A log that it has dropped, or covers too little of, counts with all that is held of it.
    """
    logs = dict(basis.logs)
    for key in (*precedent.logs, *precedent.sizes):
        is_short = key not in logs or logs[key].size < precedent.sizes.get(key, 0)
        if is_short and key in view.log_of:
            logs[key] = view.log_of[key].head()
    old = precedent.seal.seal.basis.policy
    order = tuple(key for key in dict.fromkeys((*old.logs, *logs)) if key in logs)
    retired = {key: end for key, end in basis.policy.ended.items() if not end.by_recovery}
    maintainers = basis.policy.as_policy().with_chains_of(precedent.maintainers)
    policy = old._replace(
        logs=order,
        maintainers=maintainers,
        chains=basis.policy.chains,
        ended={**retired, **old.ended},
    )
    return Basis(RULES_2, logs, policy)


def _with_all_that_is_held(view: Snapshot, logged: LoggedSeal) -> Basis:
    """Return a seal's basis with this store's maintainers, and all that it holds of other logs."""
    basis, here = logged.seal.basis, current_basis(view, logged.key, RULES_2)
    logs = {key: basis.logs[key] for key in basis.policy.logs}
    logs |= {key: head for key, head in here.logs.items() if key != logged.key}
    policy = basis.policy._replace(logs=tuple(logs), maintainers=here.policy.maintainers)
    return Basis(basis.rules, logs, policy)


def _moved_ranks(view: Snapshot, tree: GroupTree, other: Basis, sealed: Basis) -> str:
    """Describe the runs whose rank differs between two bases, or return empty text if none does.

    `tree` must be at the basis `sealed`, and is left at `other`.
    """
    groups = tree.move_to(view, other, ignore_progress)
    return _listed(_rank_changes(SnapshotAt(view, other), SnapshotAt(view, sealed), groups))


def _rank_changes(old: Snapshot, new: Snapshot, groups: Collection[bytes]) -> Iterator[str]:
    def ranks_in(view: Snapshot, group: bytes) -> dict[int, int | None]:
        tiers = benchmark_tiers(GroupMembers(view, group).contenders())
        return {each.ident: tier.rank for tier in tiers for each in tier.members}

    for group in sorted(groups):
        before, after = ranks_in(old, group), ranks_in(new, group)
        for number in before | after:
            if before.get(number) != after.get(number):
                name = (old if number in before else new).held(number).label.metadata.name
                digest = format_digest(read_object(old.tables, number)[0])[7:19]
                was, now = (each.get(number, "unranked") for each in (before, after))
                yield f"{name} ({digest}) {was} → {now}"


def _listed(items: Iterable[str]) -> str:
    """Join the first few items, and count the rest."""
    rest = iter(items)
    first = "; ".join(itertools.islice(rest, _LISTED))
    more = sum(1 for _ in rest)
    return f"{first}; and {more:,} more" if more else first
