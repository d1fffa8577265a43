"""The part of `pull` that follows a chain of keys: to successors, predecessors and recoveries."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from .. import limits
from ..errors import KistoreError
from ..ingest.trust import edit_trust, pin, unpinned_offer
from ..policy import trust
from ..policy.links import Link, accept_key_entry, recovery_suffix
from ..policy.trust import AUTHORITY, CHAINED, LOG, Policy
from ..query.snapshot import Snapshot
from ..storage.folder import Folder
from ..storage.links import has_key_entries
from ..storage.logs import all_logs, log_named
from ..tlog.entry import RECOVERY
from ..tlog.note import VerifierKey
from ..tlog.tiles import tile_at
from .remote import RemoteLog
from .transport import Mirror


class ChainFollower:
    """Finds the logs at one mirror that continue those which are pulled, or that those continue.

    `offered` are the keys in the mirror's index. `notices` are for the user.
    """

    def __init__(self, folder: Folder, mirror: Mirror, offered: list[VerifierKey]) -> None:
        self._folder, self._mirror, self._offered = folder, mirror, offered
        self.notices: list[str] = []
        self._seen: set[VerifierKey] = set()
        with folder.read() as tables:
            self._held_before = {log.key for log in all_logs(tables) if log.checkpoint}

    def with_linked(self, keys: Iterable[VerifierKey]) -> Iterator[VerifierKey]:
        """Yield some keys and those linked to them. Pull each before asking for the next.

        Recoveries come as early as they can, since they say which history of a log to take.
        """
        yield from self._recoveries()
        for key in keys:
            yield from self._chain_of(key)
            if self._pin_offer(key):
                yield from self._recoveries()
        yield from self._recoveries()

    def _chain_of(self, key: VerifierKey) -> Iterator[VerifierKey]:
        pending, count = [key], 0
        while pending:
            if (key := pending.pop()) in self._seen:
                continue
            if (count := count + 1) > limits.CHAIN_LOGS and key not in self._held_before:
                self.notices.append(
                    f"{key.name} is left for the next pull, as its chain is so long"
                )
                return
            self._seen.add(key)
            yield key
            pending += self._neighbours(key)

    def _neighbours(self, key: VerifierKey) -> list[VerifierKey]:
        """Return the keys to pull that a log names as its predecessor and its successor."""
        with self._folder.read() as tables:
            log = log_named(tables, key.name)
            if log is None or not has_key_entries(tables, log):
                return []
            view = Snapshot(self._folder, tables)
            linked, policy, held = view.linked_logs, view.policy, set(view.log_of)
        named = [linked.openings[key].old] if key in linked.openings else []
        # A log that a recovery has ended or excluded has no say in who follows it.
        if (
            key in linked.successions
            and policy.has_role(key, LOG)
            and policy.counted_size(key, 2**63) > linked.successions[key].head.size
        ):
            named.append(linked.successions[key].new)
        return [each for each in named if self._admit(each, key, policy, held)]

    def _admit(
        self, key: VerifierKey, beside: VerifierKey, policy: Policy, held: set[VerifierKey]
    ) -> bool:
        """Whether a linked log can be pulled here. If so, mark it as counting only in a chain."""
        if key in policy.unfollowed or key in self._seen:
            return False
        known = (*held, *self._folder.local_policy().keys_with_role(LOG))
        if other := next((each for each in known if each.name == key.name and each != key), None):
            self.notices.append(
                f"{beside.name} is linked to {key}, but that name is known under the key {other}; "
                "if that one is wrong, `kistore unfollow` it"
            )
            return False
        if self._offered and key not in self._offered:
            if key not in held:
                self.notices.append(
                    f"{beside.name} is linked to {key.name}, which {self._mirror.name} lacks"
                )
            return False
        if key not in held:
            edit_trust(self._folder, lambda text, _: trust.with_mark(text, CHAINED, key, True))
        return True

    def _recoveries(self) -> Iterator[VerifierKey]:
        """Yield the keys of the logs that a pinned recovery key has begun, and of their chains."""
        with self._folder.read() as tables:
            policy, held = self._folder.trust_policy(tables), {log.key for log in all_logs(tables)}
        pins = {recovery_key: log for log, recovery_key in policy.recovery_keys.items()}
        suffixes = tuple(map(recovery_suffix, pins))
        for key in self._offered or policy.chained:
            if key in self._seen or not key.name.endswith(suffixes):
                continue
            signer = self._recovery_key_of(key)
            if signer in pins and self._admit(key, pins[signer], policy, held):
                yield from self._chain_of(key)

    def _recovery_key_of(self, key: VerifierKey) -> VerifierKey | None:
        """Return the key that signed the recovery with which a log at the mirror begins, if any."""
        # Anyone can offer a log of any name, so one that cannot be read must not fail the pull.
        with suppress(KistoreError):
            remote = RemoteLog(self._mirror, key)
            if remote.head.size:
                tile = tile_at(remote.head.size, 0, 0)
                _, _, (first, *_), objects = remote.bundle(tile, remote.tiles.root_of_bundle(tile))
                if first and first.type == RECOVERY and first.about is None:
                    link = accept_key_entry(RECOVERY, objects[first.subject]).content
                    return link.recovery_key if isinstance(link, Link) and link.new == key else None
        return None

    def _pin_offer(self, key: VerifierKey) -> bool:
        """Pin the recovery key that a newly followed log offers, and return whether it did."""
        if key in self._held_before:
            return False
        with self._folder.read() as tables:
            offer = has_key_entries(tables) and Snapshot(
                self._folder, tables
            ).linked_logs.offer_for(key)
        local = self._folder.local_policy()
        is_chosen = local.has_role(key, LOG) or local.has_role(key, AUTHORITY)
        if not (offer and is_chosen) or offer[0] in self._held_before | set(local.recovery_keys):
            return False
        pin(self._folder, *offer)
        self.notices.append(f"pinned the recovery key that {offer[0].name} offers: {offer[1]}")
        return True


def notices_about_keys(
    before: Policy, sizes: dict[VerifierKey, int], view: Snapshot
) -> Iterator[str]:
    """Yield what a pull has changed about keys, given the policy and the logs' sizes before it."""
    policy = view.policy
    for key in sorted(policy.ended, key=lambda each: policy.chain_of(each).index(each)):
        end, chain = policy.ended[key], policy.chain_of(key)
        later = chain[chain.index(key) + 1 :]
        if before.ended.get(key) == end and (not later or later[0] in before.chain_of(key)):
            continue
        if end.by_recovery and later:
            yield (
                f"{key.name} was recovered as {later[0]}; entries from {end.size:,} on no longer "
                "count"
            )
        elif later:
            yield f"{key.name} has retired its key, and goes on as {later[0]}"
        elif end.by_recovery and key in policy.last_good:
            yield (
                f"two recoveries of {key.name} have one number, so nothing after its first "
                f"{end.size:,} entries counts until there is a third"
            )
        elif end.by_recovery:
            yield f"a recovery excludes {key.name}, which stays held and counts for nothing"
        else:
            yield f"{key.name} has retired its key, and no log held here continues it"
    for key in policy.frontiers.keys() & view.sizes.keys():
        counted = policy.counted_size(key, view.sizes[key])
        if view.sizes[key] > max(counted, sizes.get(key, 0)):
            how = "; `kistore trust cap --lift` removes a cap" if key in policy.caps else ""
            yield (
                f"entries of {key.name} beyond its key's power, which count for nothing: "
                f"{view.sizes[key] - counted:,}{how}"
            )
    for key, (index, _) in view.linked_logs.offers.items():
        if index >= sizes.get(key, 0):
            yield from unpinned_offer(view, key)
