"""Decides whether witnesses have seen what a receipt proves, and by when."""

from collections.abc import Iterator
from contextlib import suppress

from ..errors import VerificationError
from ..policy.witnesses import Quorum, WitnessPolicy
from ..results import Witnessed
from ..tlog.entry import RECOVERY_KEY
from ..tlog.note import VerifierKey
from .receipts import OpenedReceipt


def describe_quorum(policy: WitnessPolicy, quorum: Quorum) -> Witnessed:
    """Return the public result for a quorum."""
    return Witnessed(at=quorum.at, witnesses=quorum.witnesses, listed=len(policy.witnesses))


class Dating:
    """Dates the entries of a receipt by the cosignatures on its checkpoints.

    Making one raises if a cosignature in a witness's name is false.
    """

    def __init__(self, receipt: OpenedReceipt, policy: WitnessPolicy) -> None:
        self._receipt, self._policy = receipt, policy
        for each in receipt.checkpoints:
            policy.cosigned(each.checkpoint)

    def of_seal(self) -> Quorum:
        """Return the quorum that dates a rank proof's seal, or raise if it has none."""
        sealed = self._receipt.sealed
        assert sealed is not None
        return self._of_entry(sealed.key, sealed.position)

    def of_claim(self, claim: bytes) -> Quorum:
        """Return the earliest quorum that dates a claim, or raise if none does."""
        receipt = self._receipt
        found = [self.of_seal()] if receipt.sealed else []
        failure = VerificationError("no log that you trust holds the claim")
        for key in receipt.trusted_holders(claim):
            try:
                found.append(self._of_entry(key, receipt.entries[claim][key].position))
            except VerificationError as error:
                failure = error
        if not found:
            raise failure
        return min(found, key=lambda each: each.time)

    def _of_entry(self, key: VerifierKey, position: int) -> Quorum:
        """Return the quorum that dates an entry. Raise unless each log of its chain has one too."""
        receipt, policy = self._receipt, self._receipt.policy
        # A log that is recovered needs no quorum, since its thief may have used up the witnesses'
        # word. The log after it fixes its history, and only its offer of the key must be witnessed.
        recovered = {each for each, end in policy.ended.items() if end.by_recovery}
        chain = policy.chain_of(key)
        for log, index, entry in receipt.key_entries:
            if log in chain and (log not in recovered or entry.type == RECOVERY_KEY):
                self._earliest(log, index)
        if key in recovered:
            with suppress(VerificationError):
                return self._earliest(key, position)
            later = next((each for each in chain[chain.index(key) :] if each not in recovered), key)
            return self._earliest(later, position if later == key else 0)
        return self._earliest(key, position)

    def _earliest(self, key: VerifierKey, position: int) -> Quorum:
        """Return the earliest quorum on a checkpoint that covers an entry, or raise."""
        latest, *earlier = self._covering(key, position)
        found = [note for note in (latest, *earlier) if self._policy.has_quorum(note)] or [latest]
        return min(map(self._policy.quorum_on, found), key=lambda each: each.time)

    def _covering(self, key: VerifierKey, position: int) -> Iterator[bytes]:
        shown = self._receipt.checkpoints
        return (each.checkpoint for each in shown if each.key == key and position < each.head.size)
