"""Reads and edits the trust policy. It is a local file, which only a seal makes known to others."""

import functools
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from .. import results
from ..errors import InputError, RefError, quoted
from ..policy import trust
from ..policy.corrections import live_statements
from ..policy.statements import CORRECTIONS, Cancellation, Redaction
from ..policy.trust import AUTHORITY, LOG, MAINTAINER, RUNNER, Policy, TrustedKey
from ..proofs.ranks import ended_keys
from ..query.snapshot import Snapshot, snapshot
from ..storage.files import write_durably
from ..storage.folder import TRUST_FILE, Folder, policy_in_effect
from ..storage.logs import all_logs, own_log
from ..storage.statements import subjects_of
from ..storage.witnessed import witness_policy
from ..tlog.note import VerifierKey


def list_trust(folder: Folder, notices: Iterable[str] = ()) -> results.Trust:
    """Return the trust policy in effect as a public result, with these notices."""
    local = folder.local_policy()
    with folder.read() as tables:
        view = Snapshot(folder, tables)
        policy = view.policy
        offers = [notice for key in view.linked_logs.offers for notice in unpinned_offer(view, key)]
    witnesses = witness_policy(folder)
    keys = (
        results.TrustedKey(
            key=str(key),
            name=each.name or key.name,
            roles=each.roles,
            operator=each.operator,
            adopted=tuple(role for role in each.roles if not _is_local(local, policy, key, role)),
        )
        for key, each in policy.keys.items()
    )
    return results.Trust(
        keys=tuple(keys),
        tolerance=float(policy.settings.tolerance),
        reruns_apart=policy.settings.reruns_apart,
        ties_off=policy.settings.ties_off,
        notices=(*notices, *offers),
        chains=tuple(sorted(tuple(map(str, chain)) for chain in set(policy.chains.values()))),
        ended=ended_keys(policy.caps, policy.ended),
        recovery_keys={str(log): str(key) for log, key in policy.recovery_keys.items()},
        witnesses=tuple(witnesses.witnesses) if witnesses else (),
    )


def _is_local(local: Policy, in_effect: Policy, key: VerifierKey, role: str) -> bool:
    """Whether a line of the store's own policy gives a role to a key, or to one of its chain."""
    return any(local.has_role(each, role) for each in in_effect.chain_of(key))


def unpinned_offer(view: Snapshot, key: VerifierKey) -> Iterator[str]:
    """Yield a notice if a log has its chain's first offer, and no recovery key is pinned."""
    policy, offer = view.policy, view.linked_logs.offer_for(key)
    is_pinned = any(each in policy.recovery_keys for each in policy.chain_of(key))
    # An authority decides on the recovery keys of the logs that only it names.
    is_chosen = _is_local(view.folder.local_policy(), policy, key, LOG)
    if offer and offer[0] == key and is_chosen and not is_pinned:
        yield (
            f"{key.name} offers a recovery key; if its owner confirms it, pin it with: "
            + shlex.join(["kistore", "trust", "recovery", str(offer[1]), "--for", key.name])
        )


def add_trust(folder: Folder, new: TrustedKey) -> results.Trust:
    """Give a key roles in addition to those it has, and return the new policy."""
    notices = []

    def change(text: str, policy: Policy) -> str:
        for other in policy.keys:
            if other.public == new.key.public and other != new.key:
                raise InputError(f"the policy has this public key already, as {other}")
        if AUTHORITY in new.roles:
            check_new_authority(folder, policy, new.key)
            if policy.authority not in (None, new.key):
                raise InputError(f"{new.key.name} is the authority already, through its chain")
        if {LOG, AUTHORITY}.intersection(new.roles):
            text = trust.with_mark(text, trust.UNFOLLOWED, new.key, False)
        trusted = trust.merge_trusted_keys(policy.keys.get(new.key), new)
        if trusted.operator and RUNNER not in trusted.roles:
            raise InputError("only a runner has an operator")
        if RUNNER in trusted.roles and not trusted.operator:
            notices.append("without --operator, its reruns never count towards `replicated`")
        # A runner whose log is followed later must not take credit from logs that came first.
        if LOG in new.roles and not policy.has_role(new.key, LOG):
            text = trust.with_key(text, new.key, None)
        return trust.with_key(text, new.key, trusted)

    edit_trust(folder, change)
    return list_trust(folder, notices + _new_maintainer_notices(folder, new))


def check_new_authority(folder: Folder, local: Policy, key: VerifierKey) -> None:
    """Raise unless a store with this local policy can take a key as its authority."""
    with folder.read() as tables:
        policy, own = folder.trust_policy(tables), own_log(tables).key
    if local.authority and not policy.is_same_party(key, local.authority):
        raise InputError(
            f"the store has an authority already, {local.authority}",
            hint="a store has at most one; `kistore trust remove KEY --role authority` frees it",
        )
    if policy.is_same_party(own, key):
        raise InputError("a store cannot be its own authority")


def remove_trust(folder: Folder, which: str, roles: Sequence[str]) -> results.Trust:
    """Take roles from a key, by default all of them, and return the new policy.

    A key keeps the role `log` for as long as the store holds its log.
    """
    notices = []

    def change(text: str, policy: Policy) -> str:
        with folder.read() as tables:
            in_effect = policy_in_effect(tables, policy)
            held, own = [log.key for log in all_logs(tables)], own_log(tables).key
        found = _find(in_effect, which)
        # The keys of a chain share their roles, so their lines are joined into the first of them.
        lines = [policy.keys[key] for key in policy.keys if in_effect.is_same_party(found.key, key)]
        name, trusted = found.name or found.key.name, lines[0] if lines else None
        for line in lines[1:]:
            assert trusted is not None
            trusted = trust.merge_trusted_keys(line, trusted)
            text = trust.with_key(trust.with_key(text, line.key, None), trusted.key, trusted)
        wanted = roles or (trusted or found).roles
        removed = set(trust.trusted_key(found.key, wanted, None, None).roles)
        if absent := removed.difference(found.roles):
            raise InputError(f"{name} does not have the role {min(absent)}")
        if trusted is None or not removed.issubset(trusted.roles):
            hint = "`kistore unfollow` drops a log; other roles go only with the authority"
            raise InputError(f"{name} has that role from the store's authority", hint=hint)
        if AUTHORITY in removed:
            text = _without_authority(text, in_effect, held)
            trusted = trust.parse_policy(text).keys[trusted.key]
            notices.append(
                "the logs that it named are still followed, but its other roles are gone"
            )
        # With an authority, it is the authority that says whether a log without a line counts.
        is_needed = (
            policy.authority is None
            or AUTHORITY in removed
            or in_effect.is_same_party(trusted.key, own)
        )
        if trusted.key in held and LOG in removed and is_needed:
            reason = f"{name} keeps the role `log`, since the store holds its log"
            if roles or removed == {LOG}:
                raise InputError(reason)
            removed.remove(LOG)
            notices.append(reason)
        left = tuple(role for role in trusted.roles if role not in removed)
        rest = trusted._replace(roles=left, operator=trusted.operator if RUNNER in left else None)
        return trust.with_key(text, trusted.key, rest if left else None)

    edit_trust(folder, change)
    return list_trust(folder, notices)


def _without_authority(text: str, in_effect: Policy, held: Sequence[VerifierKey]) -> str:
    """Return a policy's text with the lines that make the same logs count without its authority."""
    local = trust.parse_policy(text)
    for key in in_effect.uncounted(held):
        text = trust.with_mark(text, trust.UNFOLLOWED, key, True)
    for key in in_effect.keys_with_role(LOG):
        is_first = key == in_effect.chain_of(key)[0]
        if key in held and is_first and not _is_local(local, in_effect, key, LOG):
            line = trust.merge_trusted_keys(local.keys.get(key), TrustedKey(key, (LOG,), ""))
            text = trust.with_key(text, key, line)
    return text


def pin(folder: Folder, log: VerifierKey, recovery_key: VerifierKey) -> None:
    """Pin a recovery key for a log, and move the lines of that log's later keys to it.

    A recovery may exclude those keys, and the chain would then be left without its roles.
    """

    def change(text: str, local: Policy) -> str:
        text = trust.with_recovery_key(text, log, recovery_key)
        with folder.read() as tables:
            chain = policy_in_effect(tables, trust.parse_policy(text)).chain_of(log)
            unpinned = policy_in_effect(tables, local).chain_of(log)
        later = {key for each in (chain, unpinned) for key in each[each.index(log) :]}
        return with_lines_moved(text, later, to=log)

    edit_trust(folder, change)


def with_lines_moved(text: str, keys: Collection[VerifierKey], *, to: VerifierKey) -> str:
    """Return a policy's text in which some keys have their roles only through another's chain."""
    local = trust.parse_policy(text)
    moved = [key for key in local.keys if key != to and key in keys]
    if moved:
        first, *others = (key for key in local.keys if key in (to, *moved))
        lines = (local.keys[key]._replace(key=to) for key in (*others, first))
        for key in others:
            text = trust.with_key(text, key, None)
        # The first line keeps its place, which is the chain's in the order of credit.
        text = trust.with_key(text, first, functools.reduce(trust.merge_trusted_keys, lines))
    for key in moved:
        text = trust.with_mark(text, trust.CHAINED, key, True)
    return text


def keep_unfollowed(folder: Folder, key: VerifierKey, *, is_linked: bool) -> None:
    """Note that a log is unfollowed, if an authority or a link could bring it back."""

    def change(text: str, policy: Policy) -> str:
        text = trust.with_mark(text, trust.CHAINED, key, False)
        text = trust.with_recovery_key(text, key, None)
        return trust.with_mark(text, trust.UNFOLLOWED, key, is_linked or bool(policy.authority))

    edit_trust(folder, change)


def set_switches(folder: Folder, switches: Mapping[str, bool | None]) -> results.Trust:
    """Turn the switches of `Settings` on or off, except for None, and return the new policy."""

    def change(text: str, policy: Policy) -> str:
        for name, is_on in switches.items():
            if is_on is not None:
                # A line that says "off" is needed only to overrule an authority.
                text = trust.with_switch(text, name, is_on if is_on or policy.authority else None)
        return text

    edit_trust(folder, change)
    return list_trust(folder)


def set_tolerance(folder: Folder, text: str) -> results.Trust:
    """Set the tolerance for reruns from text such as "3%", and return the new policy."""
    tolerance = trust.parse_tolerance(text)
    edit_trust(folder, lambda old, _: trust.with_tolerance(old, tolerance))
    return list_trust(folder)


def _new_maintainer_notices(folder: Folder, new: TrustedKey) -> list[str]:
    """Return notices that count the statements by a new maintainer that are now in effect.

    Redacted bytes are not erased yet, so that a role given by mistake can be taken back.
    """
    if MAINTAINER not in new.roles:
        return []
    with snapshot(folder) as view:
        kinds = (*CORRECTIONS, Cancellation, Redaction)
        counts = Counter(
            statement.type
            for kind in kinds
            for subject in subjects_of(view.tables, kind)
            for statement in live_statements(view, [kind], subject)
            if statement.author == new.key
        )
    notices = [f"{kind}s by this key that are in effect: {n:,}" for kind, n in counts.items()]
    if counts["redaction"]:
        notices.append(
            "`kistore reindex` erases what it redacted, as does the next pull or redaction"
        )
    return notices


def edit_trust(folder: Folder, change: Callable[[str, Policy], str]) -> None:
    """Rewrite the policy's file under the write lock. `change` returns its new text."""
    with folder.writing():
        text = change(folder.trust_text(), folder.local_policy())
        write_durably(folder.path / TRUST_FILE, text.encode())


def find_key(view: Snapshot, which: str) -> VerifierKey:
    """Return the key that `which` is, or names among those in the policy and the held logs.

    Of a chain, it is the key that has this name itself, and not only through the chain.
    """
    with suppress(InputError):
        return VerifierKey.parse(which)
    policy = view.policy
    others = {key: TrustedKey(key, (), "") for key in (*view.log_of, *policy.caps)}
    found = _find(policy._replace(keys=others | policy.keys), which).key
    lines = view.folder.local_policy().keys
    chain = policy.chain_of(found)
    named = [k for k in chain if which == k.name or (k in lines and which == lines[k].name)]
    if len(named) > 1:
        raise RefError(
            f"{quoted(which)} names several keys of one chain",
            hint="give the whole verifier key",
            candidates=list(map(str, named)),
        )
    return named[0] if named else found


def _find(policy: Policy, which: str) -> TrustedKey:
    """Return the one trusted key that `which` names, by its verifier key or any of its names."""

    def names(key: VerifierKey) -> tuple[str, ...]:
        return str(key), key.name, f"{key.name}+{key.key_id.hex()}", policy.keys[key].name

    found = [trusted for key, trusted in policy.keys.items() if which and which in names(key)]
    # Later keys of a chain go by its name too.
    if len({policy.chain_of(each.key) for each in found}) == 1:
        return min(found, key=lambda each: policy.chain_of(each.key).index(each.key))
    problem = "several keys" if found else "no key"
    raise RefError(
        f"{quoted(which)} matches {problem} in the trust policy",
        hint="give the whole verifier key",
        candidates=list(map(str, found or policy.keys.values())),
    )
