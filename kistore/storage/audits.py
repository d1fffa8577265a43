"""The `seals` table, which indexes seals, and `audits`, which has this copy's findings on them."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

import msgspec

from ..errors import DamagedStoreError, InputError
from ..policy import RULES_2
from ..policy.sealed_policy import SealedPolicy, accept_policy
from ..policy.seals import LoggedSeal, load_seal
from ..policy.trust import Policy
from ..tlog.entry import POLICY, SEAL, parse_entry
from .logs import ENTRY_KEY, LOG_ID, Log, read_entry
from .objects import read_by_digest, read_object
from .table import Row
from .tables import NUMBER, Tables

_END = 2**64 - 1


class Judgement(msgspec.Struct, frozen=True):
    """The result of auditing a seal: good, false or not audited, and why.

    `evidence` names a file in the store that proves the seal false, or one of its logs forked.
    """

    state: str
    reason: str | None = None
    evidence: str | None = None


def seals_of(tables: Tables, log: Log) -> Iterator[LoggedSeal]:
    """Yield the seals that a log's checkpoint covers, oldest first."""
    end = log.head().size if log.unfinished else _END
    for row in tables.seals.scan(LOG_ID.pack(log.ident)):
        if ENTRY_KEY.unpack(row[0])[1] < end:
            yield _read_seal(tables, log, row)


def seals_before(tables: Tables, log: Log, index: int = _END) -> Iterator[LoggedSeal]:
    """Yield the seals before entry `index` that a log's checkpoint covers, latest first."""
    end = ENTRY_KEY.pack(log.ident, min(index, log.head().size) if log.unfinished else index)
    rows = tables.seals.scan_back(LOG_ID.pack(log.ident), before=end)
    return (_read_seal(tables, log, row) for row in rows)


def seal_entries(tables: Tables, number: int) -> list[tuple[int, int]]:
    """Return the log number and index of each entry that logs this object as a seal."""
    packed = NUMBER.pack(number)
    return [ENTRY_KEY.unpack(key) for key, value in tables.seals.scan() if value == packed]


def seal_at(tables: Tables, log: Log, index: int) -> LoggedSeal | None:
    """Return the seal at an index of a log, or None if that entry is no seal."""
    key = ENTRY_KEY.pack(log.ident, index)
    value = tables.seals.get(key)
    return _read_seal(tables, log, (key, value)) if value else None


def with_logged_policy(tables: Tables, log: Log, logged: LoggedSeal) -> LoggedSeal:
    """Return a seal with the policy that a log has just before the seal's position, if any."""
    if logged.seal.rules != RULES_2 or not logged.position:
        return logged
    entry = parse_entry(read_entry(tables, log, logged.position - 1))
    if entry is None or entry.type != POLICY or entry.about:
        return logged
    try:
        policy = accept_policy(read_by_digest(tables, entry.subject)[1])
    except InputError:
        return logged
    return logged._replace(seal=logged.seal.with_policy(policy))


def counted_seals(
    tables: Tables, policy: Policy, logs: Iterable[Log], before: int = _END
) -> Iterator[LoggedSeal]:
    """Yield the seals of a chain's logs that lie within their keys' frontiers, latest first.

    `logs` are given oldest first, and `before` is an entry of the last of them.
    """
    for log in reversed(list(logs)):
        yield from seals_before(tables, log, policy.counted_size(log.key, before))
        before = _END


def latest_policy(seals: Iterable[LoggedSeal]) -> SealedPolicy | None:
    """Return the policy of the first of some seals that has one."""
    return next((each.seal.basis.policy for each in seals if each.seal.has_policy), None)


def remembered(tables: Tables, logged: LoggedSeal) -> Judgement | None:
    """Return the stored judgement of a seal, or None if there is none.

    A damaged row counts as none, and so does a row about another seal that was once at this index.
    """
    key = _audit_key(logged)
    row = tables.audits.get(key) or b""
    if row[:32] != sha256(key + logged.seal.digest + row[32:]).digest():
        return None
    return msgspec.json.decode(row[32:], type=Judgement)


def remember(tables: Tables, logged: LoggedSeal, judgement: Judgement) -> None:
    """Store a seal's judgement, with a checksum that ties it to that seal."""
    key = _audit_key(logged)
    text = msgspec.json.encode(judgement)
    tables.audits.put(key, sha256(key + logged.seal.digest + text).digest() + text)


def _audit_key(logged: LoggedSeal) -> bytes:
    return sha256(str(logged.key).encode()).digest() + NUMBER.pack(logged.position)


def _read_seal(tables: Tables, log: Log, row: Row) -> LoggedSeal:
    """Return the seal that a row of `seals` refers to, after checking it against the log entry."""
    index = ENTRY_KEY.unpack(row[0])[1]
    entry = parse_entry(read_entry(tables, log, index))
    digest, data = read_object(tables, NUMBER.unpack(row[1])[0])
    try:
        if entry and (entry.type, entry.subject) == (SEAL, digest):
            logged = LoggedSeal(log.key, index, entry.at, load_seal(data))
            return with_logged_policy(tables, log, logged)
    except InputError:
        pass
    raise DamagedStoreError(f"the index of seals is wrong about entry {index} of {log.key.name}")
