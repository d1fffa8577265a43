"""`rotate` and `trust recovery`: hand a log over to a new key, by the old key or a recovery key."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .. import results
from ..errors import InputError, SigningError
from ..policy import trust
from ..policy.chains import LinkedLogs
from ..policy.links import Link, format_offer, recovery_suffix, sign_link
from ..policy.statements import TYPES, Signed
from ..policy.trust import AUTHORITY, LOG, MAINTAINER, Policy, TrustedKey
from ..query.forks import holds_prefix
from ..query.sealed import resolve_seal
from ..query.snapshot import Snapshot, snapshot
from ..storage.accepting import accept_stored
from ..storage.folder import SOURCES_FILE, Folder
from ..storage.keys import Keyring
from ..storage.logs import NO_LOG, log_named, own_log, read_entry, was_own
from ..storage.statements import subjects_of
from ..storage.witnessed import witness_policy
from ..storage.writer import Appender, append, start_linked_log, start_recovered_log
from ..tlog.entry import PREDECESSOR, RECOVERY_KEY, SUCCESSION
from ..tlog.merkle import TreeHead
from ..tlog.note import SigningKey, VerifierKey
from .caps import heads_of_seal, held_prefix
from .trust import edit_trust, find_key, list_trust, pin


class LastGood(NamedTuple):
    """What a user says of the last good checkpoint: a seal, or a size, or neither."""

    seal: str | None
    size: int | Mapping[str, int] | None


def rotate(folder: Folder, keyring: Keyring, origin: str | None) -> results.Rotated:
    """Retire the store's key, and go on in a new log under a new one.

    The new key is saved first, and one commit does the rest. So a crash leaves one key in use.
    """
    with snapshot(folder) as view:
        if own_log(view.tables) is NO_LOG:
            raise InputError("the store signs no log of its own, so it has no key to retire")
    folder.upgrade()

    def fill(appender: Appender) -> tuple[Link, int]:
        view, old = Snapshot(folder, appender.tables), appender.log.key
        key = _new_key(view, keyring, origin or _next_origin(view, old))
        # From now on the key's statements count only in its own log.
        appender.append_statements(statements := list(_statements_elsewhere(view, old)))
        link = Link(old, appender.frontier.head(), key.verifier)
        appender.append_key_entry(SUCCESSION, data := sign_link(link, key))
        start_linked_log(appender.tables, key, PREDECESSOR, data)
        return link, len(statements)

    done: list[tuple[Link, int]] = []
    append(folder, keyring, fill, done.append)
    link, statements = done[0]
    _guard_new_log(folder, keyring, link.new)
    return _result(folder, keyring, link, statements, [])


def recover(
    folder: Folder, keyring: Keyring, which: str, origin: str | None, last_good: LastGood
) -> results.Rotated:
    """End a chain at its last good checkpoint, and go on under a new key, by a recovery key."""
    recovery_key = keyring.find(which)
    folder.upgrade()
    with snapshot(folder) as view:
        pinned = _pinned_log(view, recovery_key.verifier)
        _check_not_anothers_store(view, pinned)
        old, head = _last_good_head(view, keyring, pinned, last_good)
        linked = view.linked_logs
        _check_keeps_offer(linked, pinned, recovery_key.verifier, old, head)
        earlier = (
            link.number
            for key, link in linked.openings.items()
            if link.recovery_key == recovery_key.verifier and linked.descends(key, pinned)
        )
        number = max(earlier, default=0) + 1
        # With the random part, a store can hold two rival recoveries, and so see that they are.
        origin = origin or f"{pinned.name}/recovered-{os.urandom(3).hex()}"
        key = _new_key(view, keyring, origin + recovery_suffix(recovery_key.verifier))
        is_owner = linked.descends(own_log(view.tables).key, pinned)
        left_out = view.sizes[old] - head.size
    link = Link(old, head, key.verifier, recovery_key.verifier, number)
    start_recovered_log(folder, key, sign_link(link, recovery_key))
    if not is_owner:
        _take_over(folder, key.verifier)
    _guard_new_log(folder, keyring, key.verifier)
    notices = (
        [f"later entries of {old.name}, which no longer count: {left_out:,}"] if left_out else []
    )
    return _result(folder, keyring, link, 0, notices)


def pin_recovery_key(
    folder: Folder, keyring: Keyring, recovery_key: VerifierKey, which: str | None, *, remove: bool
) -> results.Trust:
    """Pin a recovery key for a log's chain, or remove the pin. Return the new policy.

    Without `which`, it is for the store's own log, where the key is also offered to followers.
    """
    with snapshot(folder) as view:
        own = own_log(view.tables).key
        log = own if which is None else find_key(view, which)
        chain, offer = view.policy.chain_of(log), view.linked_logs.offer_for(log)
        local = folder.local_policy().recovery_keys
    if log == NO_LOG.key:
        raise InputError("the store signs no log of its own", hint="name a log with --for")
    pinned = [key for key in chain if key in local]
    if remove and recovery_key not in map(local.get, pinned):
        raise InputError(
            f"{recovery_key.name} is not pinned for {log.name} in this store's own policy"
        )
    if recovery_key.public in (key.public for key in chain):
        raise InputError("a log's own key cannot be its recovery key")
    notices = []
    if own in chain and not remove:
        if offer and offer[1] != recovery_key:
            raise InputError(
                f"{offer[0].name} has offered the recovery key {offer[1]} already",
                hint="followers take only the first offer, since a thief could add a second",
            )
        if not offer:
            data = format_offer(recovery_key)
            append(
                folder, keyring, lambda a: a.append_key_entry(RECOVERY_KEY, data), lambda _: None
            )
            notices.append("logged the offer, which `kistore publish` hands on to followers")
        if keyring.has(recovery_key):
            notices.append(
                f"move {keyring.key_file(recovery_key)} off this machine, or a thief gets both keys"
            )

    def unpin(text: str, _: Policy) -> str:
        for key in pinned:
            text = trust.with_recovery_key(text, key, None)
        return text

    if remove or set(pinned) - {chain[0]}:
        edit_trust(folder, unpin)
    if not remove:
        pin(folder, chain[0], recovery_key)
    return list_trust(folder, notices)


def _next_origin(view: Snapshot, old: VerifierKey) -> str:
    """Return the default origin of a successor: "a/2" for "a", and then "a/3"."""
    length = len(view.policy.chain_of(old))
    stem = re.sub(f"/{length}$", "", old.name) if length > 1 else old.name
    return f"{stem}/{length + 1}"


def _new_key(view: Snapshot, keyring: Keyring, origin: str) -> SigningKey:
    """Return a saved key for a new log. One that `keygen` or an interrupted call left is reused."""
    if log_named(view.tables, origin):
        raise InputError(
            f"this store has a log named {origin} already", hint="give another --origin"
        )
    key = keyring.unused(origin) or SigningKey.generate(origin)
    keyring.save(key)
    return key


def _guard_new_log(folder: Folder, keyring: Keyring, key: VerifierKey) -> None:
    """Note beside a key that it has begun a log, so that it is not reused to begin another."""
    with snapshot(folder) as view:
        head = held_prefix(view, key, 1)
    keyring.note_first_head(key, head)


def _statements_elsewhere(view: Snapshot, key: VerifierKey) -> Iterator[Signed]:
    """Yield the statements by a key that count, and that its own log does not hold."""
    for kind in TYPES:
        for subject in subjects_of(view.tables, kind):
            for each in view.statements(kind, subject):
                places = dict(view.counted_entries(each)) if each.author == key else {}
                if places and view.log_of[key].ident not in places:
                    log, index = min(places.items())
                    data = read_entry(view.tables, view.logs[log], index)
                    signed = accept_stored(view.tables, index, data)[0]
                    assert isinstance(signed, Signed)
                    yield signed


def _pinned_log(view: Snapshot, recovery_key: VerifierKey) -> VerifierKey:
    """Return the log that a recovery key is pinned for: the store's own, or else the only one."""
    logs = [log for log, key in view.policy.recovery_keys.items() if key == recovery_key]
    own = own_log(view.tables).key
    logs = [log for log in logs if view.linked_logs.descends(own, log)] or logs
    if not logs:
        raise SigningError(
            f"{recovery_key} is pinned for no log here",
            hint="`kistore trust recovery KEY --for LOG` pins it, which each follower must do too",
        )
    if len({view.policy.chain_of(log) for log in logs}) > 1:
        reason = f"{recovery_key.name} is pinned for {', '.join(log.name for log in logs)}"
        raise SigningError(reason, hint="recover in a clone that has only one of these logs")
    return min(logs, key=lambda log: view.policy.chain_of(log).index(log))


def _check_not_anothers_store(view: Snapshot, pinned: VerifierKey) -> None:
    """Raise if the store signs a log that has nothing to do with the one to recover."""
    own = own_log(view.tables)
    signed = (key for key in view.log_of if was_own(view.tables, key))
    if own is not NO_LOG and not any(view.linked_logs.descends(key, pinned) for key in signed):
        raise InputError(
            f"this store signs {own.key.name}, and would give that up to recover {pinned.name}",
            hint=f"recover in the store of {pinned.name}, or in a new clone of its mirror",
        )


def _check_keeps_offer(
    linked: LinkedLogs,
    pinned: VerifierKey,
    recovery_key: VerifierKey,
    old: VerifierKey,
    head: TreeHead,
) -> None:
    """Raise if a recovery of `old` at `head` leaves out the offer by which followers take it."""
    offer = linked.offer_for(pinned)
    if offer is None or offer[1] != recovery_key:
        return
    log = offer[0]
    if not linked.descends(old, log) or (old == log and head.size <= linked.offers[log][0]):
        raise InputError(f"that would cut off the entry of {log.name} that offers the recovery key")


def _last_good_head(
    view: Snapshot, keyring: Keyring, pinned: VerifierKey, last_good: LastGood
) -> tuple[VerifierKey, TreeHead]:
    """Return the last good log of a chain, and its last good head."""
    seal, size = last_good
    family = [key for key in view.log_of if view.linked_logs.descends(key, pinned)]
    own = own_log(view.tables).key
    if seal and size is not None:
        raise InputError("give a seal or a size, but not both")
    if seal:
        logged = resolve_seal(view, seal)
        heads, sealed = heads_of_seal(view, logged), logged.seal.basis.policy.as_policy()
        covered = [key for key in sealed.chain_of(pinned) if key in heads and key in family]
        if not covered or not holds_prefix(view, covered[-1], heads[covered[-1]]):
            raise InputError(f"the seal does not cover {pinned.name} as this store holds it")
        return covered[-1], heads[covered[-1]]
    if isinstance(size, int) and (own in family or len(family) == 1):
        key = own if own in family else family[0]
        return key, held_prefix(view, key, size)
    if isinstance(size, Mapping) and len(size) == 1:
        named = next((each for each in family if each.name in size), None)
        if named:
            return named, held_prefix(view, named, size[named.name])
    if size is None and own in family:
        # What the key signed on this machine is good, whatever was pulled since.
        if (signed := keyring.last_signed(own)) and holds_prefix(view, own, signed):
            return own, signed
        if signed is None and not (view.folder.path / SOURCES_FILE).exists():
            return own, view.log_of[own].head()
    held = ", ".join(f"{key.name}={view.sizes[key]}" for key in family)
    raise InputError(
        "this store cannot tell the owner's entries from a thief's",
        hint=f"name the last good checkpoint with --seal SEAL or --size ORIGIN=N; it holds {held}",
    )


def _take_over(folder: Folder, key: VerifierKey) -> None:
    """Make a clone the owner's store: give the new key its roles, and keep an adopted policy."""

    def change(text: str, local: Policy) -> str:
        with folder.read() as tables:
            policy = folder.trust_policy(tables)
        if policy.is_same_party(key, local.authority):
            text = _as_local_lines(text, policy)
        return trust.with_key(text, key, TrustedKey(key, (LOG, MAINTAINER), key.name))

    edit_trust(folder, change)


def _as_local_lines(text: str, policy: Policy) -> str:
    """Return a policy's text with a line for all that it adopts, and with no authority."""
    for key, trusted in policy.keys.items():
        text = trust.with_key(text, key, None)
        roles = tuple(role for role in trusted.roles if role != AUTHORITY)
        if roles and key == policy.chain_of(key)[0]:
            text = trust.with_key(text, key, trusted._replace(roles=roles))
    for key, cap in policy.caps.items():
        text = trust.with_cap(text, key, cap)
    for key, recovery_key in policy.recovery_keys.items():
        text = trust.with_recovery_key(text, key, recovery_key)
    for name in ("reruns_apart", "ties_off"):
        text = trust.with_switch(text, name, getattr(policy.settings, name) or None)
    return trust.with_tolerance(text, policy.settings.tolerance)


def _result(
    folder: Folder, keyring: Keyring, link: Link, statements: int, notices: list[str]
) -> results.Rotated:
    key_file = str(keyring.key_file(link.new))
    if keyring.supplied():
        notices.append(
            f"KISTORE_KEY no longer signs this store; put the content of {key_file} there"
        )
    if witness_policy(folder):
        notices.append("each witness must be told the new key before you can publish")
    return results.Rotated(
        key=results.Key(key=str(link.new), origin=link.new.name, key_file=key_file, warnings=()),
        previous=str(link.old),
        size=link.head.size,
        statements=statements,
        recovery=link.number or None,
        notices=tuple(notices),
    )
