"""Works out the policy under which a reader judges one receipt, given the keys that they trust."""

from ..policy.chains import LinkedLogs, resolve_keys
from ..policy.sealed_policy import adopt
from ..policy.trust import Policy, TrustedKey
from .receipts import OpenedReceipt


def policy_for(receipt: OpenedReceipt, given: Policy) -> Policy:
    """Return the reader's policy with the file's chains, and with what an authority has sealed.

    The seal's logs get no role: their entries in the file may lie beyond what it covers.
    """
    given = _with_offered_pins(receipt, given)
    alone = _resolved(receipt, adopt(given, None) if given.authority else given)
    sealed = receipt.sealed
    if not (sealed and sealed.seal.has_policy and is_by_authority(receipt, alone)):
        return alone
    theirs = sealed.seal.basis.policy
    # The seal has given each key its roles, and the file need not show the chains behind them.
    roles = theirs._replace(logs=(sealed.key,), chains=frozenset())
    policy = _resolved(receipt, adopt(given, roles))
    known = {key: TrustedKey(key, (), "") for key in theirs.logs if key not in policy.keys}
    ends = {key: {key: end.size} for key, end in theirs.ended.items()}
    return policy._replace(keys=policy.keys | known, frontiers={**ends, **policy.frontiers})


def is_by_authority(receipt: OpenedReceipt, policy: Policy) -> bool:
    """Whether a file has a seal by a policy's authority, or by another key of its chain."""
    sealed = receipt.sealed
    return (
        sealed is not None
        and policy.is_same_party(sealed.key, policy.authority)
        and policy.is_within_frontier(sealed.key, sealed.key, sealed.position)
    )


def _with_offered_pins(receipt: OpenedReceipt, given: Policy) -> Policy:
    """Return a policy that pins the recovery keys that its keys vouch for, as a clone would."""
    linked = LinkedLogs(receipt.key_entries, given.caps, receipt.holds_prefix)
    if any(key in given.recovery_keys for key in receipt.heads):
        return given
    offers = filter(None, map(linked.offer_for, given.keys))
    return given._replace(recovery_keys={**dict(offers), **given.recovery_keys})


def _resolved(receipt: OpenedReceipt, policy: Policy) -> Policy:
    return resolve_keys(policy, receipt.key_entries, receipt.holds_prefix)
