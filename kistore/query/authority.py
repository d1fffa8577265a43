"""Tells where a store and its clones would rank differently, and what closes the gap."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ..canonical import format_digest
from ..manifests.kinds import RUN_KINDS
from ..phrases import first_few
from ..policy.chains import Chains, with_chains
from ..policy.corrections import corrected_standing
from ..policy.groups import standing_of
from ..policy.levels import evidence_level
from ..policy.sealed_policy import adopt, policy_to_seal
from ..policy.seals import LoggedSeal
from ..policy.statements import CORRECTIONS, Cancellation, Redaction, Rerun
from ..policy.trust import (
    AUTHORITY,
    LOG,
    MAINTAINER,
    RUNNER,
    Policy,
    TrustedKey,
    merge_trusted_keys,
)
from ..storage.audits import latest_policy
from ..storage.folder import policy_in_effect
from ..storage.logs import own_log, was_own
from ..storage.statements import subjects_of
from ..tlog.note import VerifierKey
from .artifacts import status_of
from .sealed import latest_seals, ranking_key, why_not_recomputable
from .snapshot import Snapshot


class CloneRecipe(NamedTuple):
    """The authority and the further keys with which to clone a store.

    `is_exact` says that such a clone has the store's policy. Otherwise the store must seal first.
    """

    authority: VerifierKey | None
    keys: list[VerifierKey]
    is_exact: bool


def clone_recipe(view: Snapshot) -> CloneRecipe:
    """Return what a clone must be given to rank as this store does."""
    authority, logs = ranking_key(view), [log.key for log in view.counted_logs]
    sealed = latest_policy(view.seals_by(authority)) if authority else None
    # A clone finds the other keys of a chain by itself.
    named = view.policy.with_chains_of(filter(None, (authority, *(sealed.logs if sealed else ()))))
    keys = [key for key in logs if key not in named and key not in view.policy.ended]
    lines = {key: TrustedKey(key, (LOG,), "") for key in keys}
    cloned = (
        Policy(lines)
        if authority is None
        else adopt(_with_authority(Policy(lines), authority), sealed)
    )
    chains = Chains(frozenset(view.policy.chains.values()), view.policy.ended)
    cloned = with_chains(cloned, chains, lambda key, head: True)
    theirs = policy_to_seal(cloned, cloned.keys_with_role(LOG))
    return CloneRecipe(authority, keys, theirs == policy_to_seal(view.policy, logs))


def unsealed_policy_notices(view: Snapshot) -> list[str]:
    """Return a notice if the store has a policy that its clones cannot learn."""
    recipe = clone_recipe(view)
    if recipe.is_exact or recipe.authority != own_log(view.tables).key:
        return []
    return ["clones will rank otherwise until the policy is sealed; `publish --seal` does that"]


def notices_about_policies(view: Snapshot) -> Iterator[str]:
    """Yield what keeps a store from ranking as its authority does.

    Without an authority, yield a notice for each seal whose policy would give other standings.
    """
    if authority := view.policy.authority:
        yield from _authority_notices(view, authority)
        return
    comparer = _PolicyComparer(view)
    for logged in latest_seals(view):
        if not was_own(view.tables, logged.key) and (found := comparer.difference(logged)):
            yield (
                f"{logged.key.name} ranks by a policy that this store does not have: {found}; "
                f"to rank as it does, pull with --authority {logged.key}"
            )


def _authority_notices(view: Snapshot, authority: VerifierKey) -> Iterator[str]:
    if (sealed := latest_policy(view.seals_by(authority))) is None:
        yield (
            f"{authority.name} has sealed no policy yet, so it counts only as a log and a "
            "maintainer; `kistore publish --seal` there hands on its logs and roles"
        )
        return
    if refused := [str(key) for key in sealed.logs if not view.policy.has_role(key, LOG)]:
        yield (
            f"logs of {authority.name} that do not count here, since you unfollowed or capped "
            "them, or know "
            f"another key of their name: {first_few(refused)}"
        )
    elif reason := why_not_recomputable(view, next(view.seals_by(authority))):
        yield f"ranks here may differ from those that {authority.name} last sealed: {reason}"
    extra = [
        log.key.name
        for log in view.counted_logs
        if log.key
        not in {*view.policy.with_chains_of(sealed.logs), *view.policy.own_logs, *view.policy.ended}
    ]
    if extra:
        yield (
            f"logs that count here, but not for {authority.name}: {first_few(extra)}; "
            "`kistore trust remove NAME --role log` leaves that to the authority"
        )
    if left := sorted(key.name for key in view.policy.uncounted(view.log_of) - set(sealed.logs)):
        yield f"logs that left the policy of {authority.name}, and do not count: {first_few(left)}"


class _PolicyComparer:
    """Finds what would change in a store if it took a seal's signer as its authority."""

    def __init__(self, view: Snapshot) -> None:
        self._view = view

    def difference(self, logged: LoggedSeal) -> str | None:
        """Describe the first difference that is found, or return None if there is none."""
        view, ours = self._view, self._view.policy
        theirs = policy_in_effect(
            view.tables, _with_authority(view.folder.local_policy(), logged.key)
        )
        covered = logged.seal.basis.logs
        lacking = [
            key.name
            for key in theirs.keys_with_role(LOG)
            if key not in view.log_of and key in covered and covered[key].size
        ]
        if lacking:
            return f"it has the logs {first_few(lacking)}"
        if switches := set(theirs.settings.switches()).difference(ours.settings.switches()):
            return f"it sets `{min(switches)}`"
        if capped := [key.name for key in theirs.caps if key not in ours.caps]:
            return f"it caps {first_few(capped)}"
        promoted = [
            key
            for key, trusted in theirs.keys.items()
            if trusted.operator != getattr(ours.keys.get(key), "operator", None)
            or any(theirs.has_role(key, r) != ours.has_role(key, r) for r in (MAINTAINER, RUNNER))
        ]
        if theirs.settings != ours.settings:
            promoted += theirs.keys_with_role(RUNNER)
        adopted = Snapshot(view.folder, view.tables)
        adopted.policy = theirs
        for subject in {each for key in promoted for each in self._subjects_by_author.get(key, ())}:
            if (before := _state(view, subject)) != (after := _state(adopted, subject)):
                return f"{format_digest(subject)[:19]} is {after} there, and {before} here"
        return None

    @functools.cached_property
    def _subjects_by_author(self) -> dict[VerifierKey, set[bytes]]:
        """The runs and artifacts on which each key's statements could have an effect."""
        found: dict[VerifierKey, set[bytes]] = {}
        for kind in (*CORRECTIONS, Redaction, Rerun):
            for subject in subjects_of(self._view.tables, kind):
                for each in self._view.statements(kind, subject):
                    for said in (each, *self._view.statements(Cancellation, each.digest)):
                        found.setdefault(said.author, set()).add(subject)
        return found


def _with_authority(policy: Policy, key: VerifierKey) -> Policy:
    trusted = merge_trusted_keys(policy.keys.get(key), TrustedKey(key, (AUTHORITY,), ""))
    return policy._replace(keys=policy.keys | {key: trusted})


def _state(view: Snapshot, subject: bytes) -> str:
    """Return, in a word or two, what the statements about a run or an artifact make of it."""
    run = view.find_spec(format_digest(subject))
    if not isinstance(run, RUN_KINDS):
        return "redacted" if status_of(view, subject).redaction else "not redacted"
    corrections = corrected_standing(view, subject, run).reasons[len(standing_of(run).reasons) :]
    return (
        corrections[0].lower() if corrections else f"live and {evidence_level(view, subject, run)}"
    )
