"""`trust cap`: ends a key's power at a frontier, and says what stops counting."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from .. import results
from ..canonical import format_digest
from ..errors import InputError
from ..manifests.kinds import RUN_KINDS
from ..policy import trust
from ..policy.explanations import StatementExplainer
from ..policy.seals import LoggedSeal
from ..policy.statements import TYPES, Redaction
from ..policy.trust import Cap
from ..proofs.ranks import sealed_logs
from ..query.forks import prefix_of
from ..query.sealed import resolve_seal
from ..query.snapshot import Snapshot, snapshot
from ..storage.files import write_durably
from ..storage.folder import TRUST_FILE, Folder, policy_in_effect
from ..storage.logs import NO_LOG, own_log, read_entry
from ..storage.statements import subjects_of
from ..tlog.entry import MANIFEST, parse_entry
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey
from .trust import edit_trust, find_key, with_lines_moved


def cap(
    folder: Folder, which: str, *, seal: str | None, size: int | None, lift: bool, dry_run: bool
) -> results.Capped:
    """Cap a key and its successors, or with `lift` remove their caps, and return the effect."""
    if lift and (seal, size) != (None, None):
        raise InputError("a cap is lifted whole, so give no seal and no size")
    if dry_run:
        with snapshot(folder) as view:
            return _planned(view, which, seal, size, lift)[1]
    with folder.writing(), snapshot(folder) as view:
        text, result = _planned(view, which, seal, size, lift)
        write_durably(folder.path / TRUST_FILE, text.encode())
    return replace(result, dry_run=False)


def cap_replaced_key(folder: Folder, key: VerifierKey) -> None:
    """Cap the key that a store signed with until now, at the logs as they are held."""

    def change(text: str, policy: trust.Policy) -> str:
        with snapshot(folder) as view:
            return trust.with_cap(text, key, _narrowed(_held_heads(view), policy.caps.get(key)))

    if key != NO_LOG.key:
        edit_trust(folder, change)


def heads_of_seal(view: Snapshot, logged: LoggedSeal) -> dict[VerifierKey, TreeHead]:
    """Return the heads of a seal's inputs, where its own log includes the seal."""
    return {
        **logged.seal.basis.logs,
        logged.key: held_prefix(view, logged.key, logged.position + 1),
    }


def held_prefix(view: Snapshot, key: VerifierKey, size: int) -> TreeHead:
    """Return the head of a log's first `size` entries, or raise if it has fewer."""
    held = view.sizes.get(key, 0)
    if not 0 <= size <= held:
        raise InputError(f"the size must be from 0 to {held:,}, as that much of {key.name} is held")
    whole = view.log_of[key].history().start if size else TreeHead(0, b"")
    return prefix_of(view, key, whole, size)


def _planned(
    view: Snapshot, which: str, seal: str | None, size: int | None, lift: bool
) -> tuple[str, results.Capped]:
    """Return the new text of the trust policy, and the result as a dry run has it."""
    key, text, local = find_key(view, which), view.folder.trust_text(), view.folder.local_policy()
    frontier: Cap = {}
    if lift:
        if key not in local.caps:
            whose = "; the one that it has is the authority's" if key in view.policy.caps else ""
            raise InputError(f"{key.name} has no cap in this store's own policy{whose}")
        uncapped = policy_in_effect(view.tables, local._replace(caps={}))
        keys = [each for each in _with_successors(uncapped, key) if each in local.caps]
    else:
        keys = _with_successors(view.policy, key)
        if own_log(view.tables).key in view.policy.chain_of(key):
            raise InputError(
                f"{key.name} is this store's own key, or an earlier one",
                hint="retire it with `kistore rotate`, or if it is stolen with `rotate --recover`",
            )
        frontier = heads_of_seal(view, resolve_seal(view, seal)) if seal else _held_heads(view)
        if size is not None:
            frontier = _narrowed_in(frontier, key, held_prefix(view, key, size))
    notices = []
    for each in keys:
        narrowed = _narrowed(frontier, view.policy.caps.get(each))
        text = trust.with_cap(text, each, None if lift else narrowed)
        if not lift and each in view.policy.caps:
            notices.append(
                f"{each.name} had a cap already, which this can only narrow; --lift removes it"
            )
    if not lift:
        text = _without_cut_off_keys(view, _without_cut_off_pins(view, text, notices), keys)
    after = _view_under(view, text)
    if not lift:
        notices += _uncapped_neighbours(view.policy, after.policy, key, frontier)
    statements = tuple(lost_statements(view, after))
    if any(each.type == Redaction.__name__.lower() and each.effective for each in statements):
        notices.append(
            "`kistore pull --artifacts` or `kistore artifact add` restores what it redacted"
        )
    if pinned := next(
        filter(None, map(after.policy.recovery_keys.get, view.policy.chain_of(key))), None
    ):
        notices.append(
            f"its recovery key {pinned} stays pinned, and can start a new log in its name"
        )
    return text, results.Capped(
        keys=tuple(map(str, keys)),
        frontier=sealed_logs(after.policy.caps.get(key, {})),
        runs=tuple(_lost_runs(view, after)),
        statements=statements,
        lifted=lift,
        dry_run=True,
        notices=tuple(notices),
    )


def _view_under(view: Snapshot, text: str) -> Snapshot:
    """Return a view of the same logs under another text of the trust policy."""
    other = Snapshot(view.folder, view.tables)
    other.policy = policy_in_effect(view.tables, trust.parse_policy(text))
    return other


def _without_cut_off_pins(view: Snapshot, text: str, notices: list[str]) -> str:
    """Return a policy's text without the pins whose offers its caps take back, with notices.

    A thief may have made such an offer, and could then recover the log out of its cap.
    """
    capped = _view_under(view, text).linked_logs
    for log, pinned in view.folder.local_policy().recovery_keys.items():
        offer = view.linked_logs.offer_for(log)
        first = view.policy.chain_of(log)[0]
        if offer and offer[1] == pinned and capped.offer_for(first) != offer:
            text = trust.with_recovery_key(text, log, None)
            again = ["kistore", "trust", "recovery", str(pinned), "--for", str(first)]
            notices.append(
                f"the cap takes back the offer of the recovery key {pinned.name}, and so its pin; "
                f"if the owner confirms that key, pin it again with: {shlex.join(again)}"
            )
    return text


def _without_cut_off_keys(view: Snapshot, text: str, keys: list[VerifierKey]) -> str:
    """Return a policy's text in which nothing counts of the successors that a cap cuts off.

    Their lines move to the chain's first key, so that what was logged before keeps its roles.
    """
    chain = view.policy.chain_of(keys[0])
    kept = _view_under(view, text).policy.chain_of(chain[0])
    cut_off = [key for key in chain if key not in kept]
    for key in keys:
        if key in cut_off:
            text = trust.with_cap(text, key, {})
    return with_lines_moved(text, cut_off, to=chain[0])


def _uncapped_neighbours(
    before: trust.Policy, after: trust.Policy, key: VerifierKey, frontier: Cap
) -> Iterator[str]:
    """Yield a notice for each key next to the capped ones that the user may have meant too."""
    chain = before.chain_of(key)
    if key != chain[0]:
        earlier = chain[chain.index(key) - 1]
        covered = frontier[earlier].size if earlier in frontier else 0
        if earlier not in after.caps and covered < before.ended[earlier].size:
            yield (
                f"{earlier.name} handed over to {key.name} only later, and is not capped; "
                "if a thief did that, cap it too"
            )
    chain = after.chain_of(key)
    if later := [each for each in chain[chain.index(key) :] if each not in after.caps]:
        yield f"{later[0].name} continues it by a recovery, and is not capped"


def _with_successors(policy: trust.Policy, key: VerifierKey) -> list[VerifierKey]:
    """Return a key and those that it has handed over to, since a thief may have done that."""
    chain = policy.chain_of(key)
    keys = [key]
    for later in chain[chain.index(key) + 1 :]:
        if policy.ended[keys[-1]].by_recovery:
            break
        keys.append(later)
    return keys


def _held_heads(view: Snapshot) -> dict[VerifierKey, TreeHead]:
    return {key: log.history().start for key, log in view.log_of.items()}


def _narrowed_in(frontier: Cap, key: VerifierKey, head: TreeHead) -> Cap:
    if head.size > (covered := frontier[key].size if key in frontier else 0):
        raise InputError(f"the seal covers only {covered:,} entries of {key.name}")
    return {**frontier, key: head}


def _narrowed(frontier: Cap, earlier: Cap | None) -> Cap:
    """Return a frontier without its empty logs, and within an earlier one.

    Capping a key for a second time must not take in what its thief has logged since.
    """
    if earlier is not None:
        frontier = {
            log: min(head, earlier[log]) for log, head in frontier.items() if log in earlier
        }
    return {log: head for log, head in frontier.items() if head.size}


def _lost_runs(before: Snapshot, after: Snapshot) -> Iterator[results.Subject]:
    """Yield the runs that are held in one view and not in another."""
    seen = set()
    for ident, size in (after.counted_sizes or {}).items():
        log = after.logs[ident]
        for index in range(min(size, after.sizes[log.key]), after.sizes[log.key]):
            entry = parse_entry(read_entry(after.tables, log, index))
            if entry is None or entry.type != MANIFEST or entry.subject in seen:
                continue
            seen.add(entry.subject)
            held = before.find(digest := format_digest(entry.subject))
            if held and isinstance(held.manifest.spec, RUN_KINDS) and not after.find(digest):
                yield results.Subject(digest=digest, name=held.label.title)


def lost_statements(before: Snapshot, after: Snapshot) -> Iterator[results.Statement]:
    """Yield the statements that count only in the first view, with their effect there."""
    explainer = StatementExplainer(before)
    for kind in TYPES:
        for subject in subjects_of(before.tables, kind):
            kept = {each.digest for each in after.statements(kind, subject)}
            for each in before.statements(kind, subject):
                if each.digest not in kept:
                    yield explainer.explain(each, target=before.statement(subject))
