"""Gathers what a receipt shows of its logs' pasts: chains, caps and cosigned checkpoints."""

from collections.abc import Iterable, Mapping

from ..policy.seals import LoggedSeal
from ..proofs.prefixes import WrittenPrefix, format_prefix
from ..storage.logs import node_reader
from ..storage.witnessed import cosigned_since, witness_policy
from ..tlog.cosignatures import with_cosignatures_only
from ..tlog.merkle import History
from ..tlog.note import VerifierKey
from .forks import holds_prefix
from .snapshot import Snapshot

# A log's number, and an entry's index in it.
Place = tuple[int, int]
# A log's key, and the size of an earlier tree of that log.
Size = tuple[VerifierKey, int]


def chain_entries(view: Snapshot, keys: Iterable[VerifierKey]) -> tuple[list[Place], list[Size]]:
    """Return the entries that link the chains of some keys, and the trees that the links name."""
    places, sizes = [], []
    for chain in dict.fromkeys(filter(None, map(view.policy.chains.get, keys))):
        linked = view.linked_logs
        links = [linked.openings[key] for key in chain[1:]]
        # A store may lack the history that a recovery names. It can then show only what follows.
        if unheld := [n for n, link in enumerate(links) if not holds_prefix(view, *link[:2])]:
            links = links[unheld[-1] + 1 :]
        for link in links:
            places.append((view.log_of[link.new].ident, 0))
            sizes.append((link.old, link.head.size))
            if linked.successions.get(link.old) == link:
                places.append((view.log_of[link.old].ident, link.head.size))
        if any(link.recovery_key for link in links) and (offer := linked.offer_for(links[0].old)):
            places.append((view.log_of[offer[0]].ident, linked.offers[offer[0]][0]))
    return places, sizes


def own_caps(logged: LoggedSeal) -> list[Size]:
    """Return the trees at which a seal's policy caps keys in their own logs."""
    caps = logged.seal.basis.policy.caps
    return [(key, cap[key].size) for key, cap in caps.items() if key in cap]


def earliest_cosigned(view: Snapshot, *groups: Iterable[Place]) -> dict[Size, bytes]:
    """Return each log's earliest cosigned checkpoint that covers each group of entries."""
    policy = witness_policy(view.folder)
    found = {}
    for places in groups:
        for ident, index in dict(sorted(places)).items():
            kept = cosigned_since(view.tables, view.logs[ident], index + 1)
            if log := next(
                (e for e in kept if not policy or policy.has_quorum(e.checkpoint)), None
            ):
                found[log.key, log.head().size] = with_cosignatures_only(log.checkpoint, log.key)
    return found


def prove_prefixes(
    view: Snapshot, wanted: Mapping[Size, bytes | None], logs: list[VerifierKey]
) -> list[WrittenPrefix]:
    """Return the proof of each earlier tree of these logs, with its checkpoint if it has one."""
    proved = []
    for (key, size), note in wanted.items():
        if key in logs and 0 < size < (head := view.log_of[key].head()).size:
            read = node_reader(view.tables, view.log_of[key].ident)
            proved.append(
                format_prefix(key, History(b"", head).back_to(size, read).prefixes[0], note)
            )
    return proved
