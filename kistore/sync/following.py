"""The part of `pull` that follows a chain of keys: to successors, predecessors and recoveries."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from .. import limits
from ..errors import KistoreError
from ..ingest.caps import lost_statements
from ..ingest.trust import add_trust, edit_trust, pin, unpinned_offer, with_lines_moved
from ..integrity.verify import reindex_store
from ..policy import trust
from ..policy.links import Link, recovery_suffix
from ..policy.trust import AUTHORITY, CHAINED, LOG, Policy, TrustedKey
from ..policy.witnesses import WitnessPolicy
from ..progress import OnProgress
from ..query.snapshot import Snapshot
from ..storage.folder import Folder
from ..storage.links import has_key_entries
from ..storage.logs import all_logs, log_named, was_own
from ..storage.repair import drop_log
from ..storage.tables import Tables
from ..tlog.entry import RECOVERY
from ..tlog.note import VerifierKey
from .remote import RemoteLog, link_at
from .transport import Mirror


class ChainFollower:
    """Finds the logs at one mirror that continue those which are pulled, or that those continue.

    `offered` are the keys in the mirror's index, and `witnesses` is the demand on that mirror.
    `notices` are for the user.
    """

    def __init__(
        self,
        folder: Folder,
        mirror: Mirror,
        offered: list[VerifierKey],
        witnesses: WitnessPolicy | None,
        progress: OnProgress,
    ) -> None:
        self._folder, self._mirror, self._offered = folder, mirror, offered
        self._witnesses, self._progress = witnesses, progress
        # The new logs that a link has brought, and those of them that are in no chain after all.
        self._brought: set[VerifierKey] = set()
        self._unlinked: set[VerifierKey] = set()
        # For each log on the path of a recovery that outranks the held ones, the pinned logs.
        self._recovering: dict[VerifierKey, list[VerifierKey]] = {}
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
            if key in self._unlinked:
                add_trust(self._folder, TrustedKey(key, (LOG,), key.name))
            yield from self._chain_of(key)
            if self._pin_offer(key):
                yield from self._recoveries()
            yield from self._check_brought(key)
        yield from self._recoveries()

    def _check_brought(self, chosen: VerifierKey) -> Iterator[VerifierKey]:
        """Undo what a false link did to the logs that a chosen key's chain has just brought.

        Any log can name any other as its predecessor. That must neither keep the other from being
        followed in its own right, nor get it past the witnesses. One that did get past them and
        counts is yielded, so that the pull fails on it as it should have.
        """
        brought, self._brought = self._brought, set()
        if not (brought or self._unlinked):
            return
        with self._folder.read() as tables:
            view = Snapshot(self._folder, tables)
            policy, log_of = view.policy, view.log_of
        brought &= log_of.keys()
        self._unlinked = policy.uncounted(self._unlinked | brought)
        self._seen -= self._unlinked & brought
        witnesses, local = self._witnesses, self._folder.local_policy()
        for key in sorted(brought):
            if witnesses is None or witnesses.has_quorum(log_of[key].checkpoint):
                continue
            if key in self._unlinked and witnesses.applies_to(chosen, local, policy):
                self._drop(key)
                self._unlinked.remove(key)
                self._mark(key, False)
            elif key not in self._unlinked and witnesses.applies_to(key, local, policy):
                self._drop(key)
                yield key

    def _mark(self, key: VerifierKey, is_chained: bool) -> None:
        edit_trust(self._folder, lambda text, _: trust.with_mark(text, CHAINED, key, is_chained))

    def _drop(self, *keys: VerifierKey) -> None:
        """Remove logs from the store, and leave the trust policy as it is."""

        def drop(tables: Tables) -> None:
            for log in [each for each in all_logs(tables) if each.key in keys]:
                drop_log(tables, log)

        reindex_store(self._folder, self._progress, drop)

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
        if named and key in self._recovering:
            self._recovering[named[0]] = self._recovering[key]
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
        other = next((each for each in known if each.name == key.name and each != key), None)
        is_offered = not self._offered or key in self._offered
        if other and not (is_offered and self._drop_excluded(other, key)):
            self.notices.append(
                f"{beside.name} is linked to {key}, but that name is known under the key {other}; "
                "if that one is wrong, `kistore unfollow` it"
            )
            return False
        if not is_offered:
            if key not in held:
                self.notices.append(
                    f"{beside.name} is linked to {key.name}, which {self._mirror.name} lacks"
                )
            return False
        if key not in held:
            self._mark(key, True)
            self._brought.add(key)
        return True

    def _drop_excluded(self, other: VerifierKey, key: VerifierKey) -> bool:
        """Drop a thief's log that has the name of one on a recovery's path. Return whether it did.

        A thief and an owner who both rotate get one name by default, and a store holds only one.
        """
        if key not in self._recovering:
            return False
        with self._folder.read() as tables:
            view = Snapshot(self._folder, tables)
            linked = view.linked_logs
            forebears = [old for old, link in linked.successions.items() if link.new == other]
            later = [each for each in view.log_of if linked.descends(each, other)]
            is_own = any(was_own(tables, each) for each in later)
        pinned = [
            log
            for log in self._recovering[key]
            if any(linked.descends(each, log) for each in (other, *forebears))
        ]
        is_recovery = other in linked.openings and linked.openings[other].recovery_key
        if is_own or is_recovery or not (pinned and later) or other in pinned:
            return False
        edit_trust(self._folder, lambda text, _: with_lines_moved(text, later, to=pinned[0]))
        self._drop(*later)
        self.notices.append(
            f"dropped {other} and any later logs, since a recovery gives that name to another key"
        )
        return True

    def _recoveries(self) -> Iterator[VerifierKey]:
        """Yield the keys of the logs that a pinned recovery key has begun, and of their chains."""
        with self._folder.read() as tables:
            policy, held = self._folder.trust_policy(tables), {log.key for log in all_logs(tables)}
        pins = policy.recovery_keys
        suffixes = tuple(map(recovery_suffix, pins.values()))
        for key in self._offered or policy.chained:
            if key in self._seen or not key.name.endswith(suffixes):
                continue
            link = self._recovery_at_mirror(key)
            pinned = [log for log, pin in pins.items() if link and pin == link.recovery_key]
            if not (link and pinned):
                continue
            if self._outranks_the_held(link):
                self._recovering[key] = pinned
            if self._admit(key, pinned[0], policy, held):
                yield from self._chain_of(key)

    def _recovery_at_mirror(self, key: VerifierKey) -> Link | None:
        """Return the recovery with which a log at the mirror begins, if any."""
        # Anyone can offer a log of any name, so one that cannot be read must not fail the pull.
        with suppress(KistoreError):
            link = link_at(RemoteLog(self._mirror, key), 0, RECOVERY)
            return link if link and link.new == key else None
        return None

    def _outranks_the_held(self, recovery: Link) -> bool:
        """Whether a recovery has a higher number than every other by its key that is held."""
        with self._folder.read() as tables:
            openings = Snapshot(self._folder, tables).linked_logs.openings.values()
        others = (e for e in openings if e.recovery_key == recovery.recovery_key and e != recovery)
        return all(each.number < recovery.number for each in others)

    def _pin_offer(self, key: VerifierKey) -> bool:
        """Pin the recovery key that a newly followed log offers, and return whether it did."""
        with self._folder.read() as tables:
            log = log_named(tables, key.name)
            if log is None or not has_key_entries(tables, log):
                return False
            linked = Snapshot(self._folder, tables).linked_logs
            offer = linked.offer_for(key)
        local = self._folder.local_policy()
        if not (local.has_role(key, LOG) or local.has_role(key, AUTHORITY)):
            return False
        if offer is None or offer[0] in self._held_before or offer[0] in local.recovery_keys:
            return False
        # A log's first entry fixes its ancestors' offers, so a resumed clone can still take one.
        if key in self._held_before and not linked.descends(key, offer[0]):
            return False
        pin(self._folder, *offer)
        self.notices.append(f"pinned the recovery key that {offer[0].name} offers: {offer[1]}")
        return True


def needs_quorum(folder: Folder, key: VerifierKey, witnesses: WitnessPolicy) -> bool:
    """Whether a log's checkpoint must be cosigned before it is pulled."""
    local = folder.local_policy()
    with folder.read() as tables:
        view = Snapshot(folder, tables)
        policy, linked = view.policy, view.linked_logs
    is_placed = policy.has_role(key, LOG) or key in policy.chains or key in policy.ended
    if is_placed or key not in local.chained:
        return witnesses.applies_to(key, local, policy)
    # The log is in no chain until it is held, so it takes after the log that led to it.
    later = [link for link in linked.openings.values() if link.old == key]
    earlier = [old for old, link in linked.successions.items() if link.new == key]
    if later and not earlier:
        return any(not e.recovery_key and witnesses.applies_to(e.new, local, policy) for e in later)
    pinned = [
        log for log, pin in policy.recovery_keys.items() if key.name.endswith(recovery_suffix(pin))
    ]
    return any(
        witnesses.applies_to(policy.chain_of(log)[-1], local, policy._replace(ended={}))
        for log in earlier or pinned
    )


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
    yield from _left_behind(before, view, policy.ended.keys() & sizes.keys() - before.ended.keys())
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


def _left_behind(before: Policy, view: Snapshot, ended: Collection[VerifierKey]) -> Iterator[str]:
    """Yield a notice for each newly ended key whose statements in other logs stop counting."""
    if not ended:
        return
    earlier = Snapshot(view.folder, view.tables)
    earlier.policy = before
    authors = Counter(each.author for each in lost_statements(earlier, view) if each.effective)
    for key in sorted(ended):
        if (count := authors[str(key)]) and not view.policy.ended[key].by_recovery:
            yield (
                f"statements by {key.name} that its log lacks, and that no longer count: "
                f"{count:,}; its new key can make them again"
            )
