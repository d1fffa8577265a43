"""Works out which keys form chains, and where each key's power ends. spec/keys.md has the rules.

The result depends only on the entries about keys, the caps and the pinned recovery keys. It does
not depend on any clock, or on the order in which logs arrived.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ..tlog.entry import RECOVERY_KEY, SUCCESSION
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey
from .links import KeyEntry, Link
from .trust import AUTHORITY, LOG, MAINTAINER, ROLES, Cap, Chain, End, Policy, TrustedKey

# Whether a log begins with the tree of a head, or None if too little of it is known to tell.
HoldsPrefix = Callable[[VerifierKey, TreeHead], bool | None]
# A log's key, an entry's index in that log, and the entry.
PlacedKeyEntry = tuple[VerifierKey, int, KeyEntry]


class Chains(NamedTuple):
    """The chains of two or more keys, and the keys whose logs have ended.

    `last_good` has the head of each log that a recovery in effect rests on.
    """

    chains: frozenset[Chain] = frozenset()
    ended: Mapping[VerifierKey, End] = {}
    last_good: Mapping[VerifierKey, TreeHead] = {}


class LinkedLogs:
    """The entries about keys that count in some logs, each by the key of its log.

    `openings` are the links with which logs begin, and `successions` those with which they end.
    `offers` has the index and the key of each log's offer of a recovery key.
    """

    def __init__(
        self, entries: Iterable[PlacedKeyEntry], caps: Mapping[VerifierKey, Cap], holds: HoldsPrefix
    ) -> None:
        self._holds = holds
        self.openings: dict[VerifierKey, Link] = {}
        self.successions: dict[VerifierKey, Link] = {}
        self.offers: dict[VerifierKey, tuple[int, VerifierKey]] = {}
        seen = set()
        for key, index, (entry_type, _, content) in sorted(entries, key=lambda each: each[1]):
            is_capped = key in caps and index >= cap_sizes(key, caps[key], holds).get(key, 0)
            if is_capped or (key, entry_type) in seen:
                continue
            seen.add((key, entry_type))
            if not isinstance(content, Link):
                assert entry_type == RECOVERY_KEY
                self.offers[key] = index, content
            elif entry_type != SUCCESSION:
                if (content.new, index) == (key, 0):
                    self.openings[key] = content
            elif (content.old, content.head.size) == (key, index) and holds(key, content.head):
                self.successions[key] = content

    def successor_of(self, key: VerifierKey) -> VerifierKey | None:
        """Return the key that a log has handed over to, if that key's log begins by saying so."""
        link = self.successions.get(key)
        return link.new if link and self.openings.get(link.new) == link else None

    def links_before(self, key: VerifierKey) -> Iterator[Link]:
        """Yield the link with which a log begins, then that of the log which it names, and so on.

        Each is only the newer log's claim.
        """
        seen = set()
        while key not in seen and (link := self.openings.get(key)):
            seen.add(key)
            yield link
            key = link.old

    def descends(self, key: VerifierKey, ancestor: VerifierKey) -> bool:
        """Whether a key is another, or its log claims that one as an ancestor."""
        return key == ancestor or any(link.old == ancestor for link in self.links_before(key))

    def offer_for(self, key: VerifierKey) -> tuple[VerifierKey, VerifierKey] | None:
        """Return the earliest offer that a key vouches for, as its log's key and the recovery key.

        Only the earliest counts, since a thief could add a later one.
        """
        older = itertools.takewhile(
            lambda link: self._holds(link.old, link.head), self.links_before(key)
        )
        sizes: dict[VerifierKey, float] = {link.old: link.head.size for link in list(older)[::-1]}
        newer: VerifierKey | None = key
        while newer and newer not in sizes:
            sizes[newer] = link.head.size if (link := self.successions.get(newer)) else math.inf
            newer = self.successor_of(newer)
        for log, size in sizes.items():
            if log in self.offers and self.offers[log][0] < size:
                return log, self.offers[log][1]
        return None

    def is_offered(self, key: VerifierKey, recovery_key: VerifierKey) -> bool:
        """Whether a recovery key is the one that a key vouches for."""
        offer = self.offer_for(key)
        return offer is not None and offer[1] == recovery_key

    def resolve(self, recovery_keys: Mapping[VerifierKey, VerifierKey]) -> Chains:
        """Return the chains, given the recovery key that is pinned for each of some logs."""
        ended = {key: End(link.head.size + 1) for key, link in self.successions.items()}
        following = {key: new for key in self.successions if (new := self.successor_of(key))}
        last_good = {}
        for pinned, recovery_key in recovery_keys.items():
            if not (paths := self._winning_recoveries(pinned, recovery_key, recovery_keys)):
                continue
            links, is_frozen = _agreed_links(paths)
            for link in links:
                following[link.old], last_good[link.old] = link.new, link.head
                if self.successions.get(link.old) != link:
                    size = link.head.size if self._holds(link.old, link.head) else 0
                    ended[link.old] = End(size, by_recovery=True)
            if is_frozen:
                del following[links[-1].old]
                ended[links[-1].old] = End(ended[links[-1].old].size, by_recovery=True)
            chain = _chain_from(pinned, following)
            for key in self.openings.keys() - chain:
                if self.descends(key, pinned):
                    ended[key] = End(0, by_recovery=True)
                    following.pop(key, None)
        firsts = following.keys() - following.values()
        return Chains(frozenset(_chain_from(key, following) for key in firsts), ended, last_good)

    def _winning_recoveries(
        self, pinned: VerifierKey, recovery_key: VerifierKey, all_pinned: Iterable[VerifierKey]
    ) -> list[list[Link]]:
        """Return the links from a pinned log to each of its recoveries with the highest number."""
        # Of several pins in one chain the oldest counts. That also rules out a cycle.
        if any(link.old in all_pinned for link in self.links_before(pinned)):
            return []
        paths = []
        for key, recovery in self.openings.items():
            if recovery.recovery_key == recovery_key:
                path = list(self.links_before(key))[::-1]
                starts = [number for number, link in enumerate(path) if link.old == pinned]
                paths += [path[start:] for start in starts]
        highest = max((path[-1].number for path in paths), default=0)
        return [path for path in paths if path[-1].number == highest]


def _agreed_links(paths: list[list[Link]]) -> tuple[list[Link], bool]:
    """Return the links of a recovery's path, and whether rival recoveries have frozen the chain.

    Of rivals it returns the links that all share, and then the one that keeps least of its log.
    """
    if len(paths) == 1:
        return paths[0], False
    steps = zip(*(path[:-1] for path in paths), strict=False)
    shared = [each[0] for each in itertools.takewhile(lambda step: len(set(step)) == 1, steps)]
    return [*shared, min((path[len(shared)] for path in paths), key=lambda link: link.head)], True


def _chain_from(key: VerifierKey, following: Mapping[VerifierKey, VerifierKey]) -> Chain:
    chain = [key]
    while chain[-1] in following:
        chain.append(following[chain[-1]])
    return tuple(chain)


def cap_sizes(key: VerifierKey, cap: Cap, holds: HoldsPrefix) -> dict[VerifierKey, int]:
    """Return how many entries of each log lie within a key's cap.

    Of the key's own log, nothing does until the root is seen to match. Otherwise a thief could
    offer a shorter log of their own making.
    """
    wanted = ((log, head.size, holds(log, head)) for log, head in cap.items())
    return {log: size for log, size, held in wanted if held or (held is None and log != key)}


def resolve_keys(policy: Policy, entries: Iterable[PlacedKeyEntry], holds: HoldsPrefix) -> Policy:
    """Return a policy with the chains and frontiers that its caps and some logs' entries give."""
    linked, pins = LinkedLogs(entries, policy.caps, holds), policy.recovery_keys
    vouched = {
        log: pin
        for log, pin in pins.items()
        if log not in policy.adopted_pins or linked.is_offered(log, pin)
    }
    if vouched != pins:
        policy = policy._replace(vouched_chains=_by_key(linked.resolve(vouched).chains))
    return with_chains(policy, linked.resolve(pins), holds)


def _by_key(chains: Iterable[Chain]) -> dict[VerifierKey, Chain]:
    return {key: chain for chain in chains for key in chain}


def with_chains(policy: Policy, chains: Chains, holds: HoldsPrefix) -> Policy:
    """Return a policy in which each chain shares its keys' roles, and ended keys have frontiers."""
    frontiers = {key: cap_sizes(key, cap, holds) for key, cap in policy.caps.items()}
    for key, end in chains.ended.items():
        capped = frontiers[key].get(key, 0) if key in frontiers else end.size
        frontiers[key] = {key: min(capped, end.size)}
    policy = policy._replace(
        chains=_by_key(chains.chains),
        ended=chains.ended,
        last_good=chains.last_good,
        frontiers=frontiers,
    )
    keys: dict[VerifierKey, TrustedKey] = {}
    for key in policy.keys:
        if key not in keys:
            keys |= (
                _with_shared_roles(policy, key) if key in policy.chains else {key: policy.keys[key]}
            )
    local_maintainers = set(policy.keys_with_role(MAINTAINER)) - policy.adopted_maintainers
    return policy._replace(
        keys=keys,
        adopted_maintainers=policy.with_chains_of(policy.adopted_maintainers | local_maintainers)
        - policy.with_vouched_chains_of(local_maintainers),
        own_logs=policy.with_chains_of(policy.own_logs),
    )


def _with_shared_roles(policy: Policy, key: VerifierKey) -> dict[VerifierKey, TrustedKey]:
    """Return an entry for each key of a chain, newest first, so that the newest label is shown."""
    chain = policy.chains[key]
    listed = [policy.keys[each] for each in chain if each in policy.keys]
    shared = {role for each in listed for role in each.roles} - {AUTHORITY}
    operator = next((each.operator for each in listed if each.operator), None)
    found = {}
    for member in reversed(chain):
        # A successor chooses its own origin, so it goes by the name of a key that the reader chose.
        line = policy.keys.get(member) or TrustedKey(
            member, (), listed[0].name or listed[0].key.name
        )
        roles = {*line.roles, *(shared - {LOG} if member in policy.unfollowed else shared)}
        found[member] = TrustedKey(
            member, tuple(r for r in ROLES if r in roles), line.name, operator
        )
    return found
