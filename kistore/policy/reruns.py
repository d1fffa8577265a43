"""Decides which runs take no place of their own when a policy sets reruns apart."""

from collections.abc import Iterable

from ..canonical import format_digest
from ..manifests.kinds import RUN_KINDS
from .corrections import LogView, live_statements
from .groups import standing_of
from .levels import is_repeat_of
from .statements import Rerun
from .trust import RUNNER

# The reason that such a run is given, if it has no other.
RERUN = "RERUN"


def reruns_set_apart(view: LogView, claims: Iterable[bytes]) -> set[bytes]:
    """Return the runs that runners have named as reruns, given the digests of one group's runs.

    A claim that is itself a rerun sets nothing apart. Otherwise two runs that name each other would
    both lose their places.
    """
    if not view.policy.settings.reruns_apart:
        return set()
    claims_of: dict[bytes, set[bytes]] = {}
    for digest in claims:
        for each in live_statements(view, [Rerun], digest):
            assert each.other_run is not None
            if view.policy.has_role(each.author, RUNNER) and _repeats(view, each.other_run, digest):
                claims_of.setdefault(each.other_run, set()).add(digest)
    return {rerun for rerun, named_for in claims_of.items() if not named_for <= claims_of.keys()}


def _repeats(view: LogView, rerun: bytes, claim: bytes) -> bool:
    """Whether both runs are held and eligible in themselves, and one repeats the other."""
    theirs, ours = (view.find_spec(format_digest(each)) for each in (rerun, claim))
    if not (isinstance(theirs, RUN_KINDS) and isinstance(ours, RUN_KINDS)):
        return False
    is_eligible = not (standing_of(ours).reasons or standing_of(theirs).reasons)
    return is_eligible and is_repeat_of(theirs, ours)
