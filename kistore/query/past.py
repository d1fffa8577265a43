"""A store as it would be with only some logs, each cut at a size, and with other maintainers."""

import functools

from ..policy.seals import Basis
from ..policy.statements import Predicate, Statement
from ..policy.trust import MAINTAINER, Policy, TrustedKey, merged
from ..storage.holdings import HOLDING_KEY
from ..storage.objects import find_object, read_by_digest
from ..storage.statements import entries_of
from ..storage.tables import NUMBER
from ..tlog.note import VerifierKey
from .snapshot import Snapshot


class Past(Snapshot):
    """The basis decides which runs and statements count. Labels are still today's."""

    def __init__(self, view: Snapshot, basis: Basis) -> None:
        super().__init__(view.folder, view.tables)
        self.basis, self.logs = basis, view.logs
        self._sizes = {ident: basis.size_of(log.key) or 0 for ident, log in self.logs.items()}
        self.covers = self._covers

    @functools.cached_property
    def policy(self) -> Policy:
        today = self.folder.trust_policy()
        keys = {
            key: trusted._replace(roles=tuple(r for r in trusted.roles if r != MAINTAINER))
            for key, trusted in today.keys.items()
        }
        for key in self.basis.maintainers:
            keys[key] = merged(keys.get(key), TrustedKey(key, (MAINTAINER,), ""))
        return today._replace(keys=keys)

    def statements(self, kind: type[Predicate], subject: bytes) -> list[Statement]:
        return list(filter(self._was_logged, super().statements(kind, subject)))

    def holders(self, manifest: bytes) -> list[VerifierKey]:
        number = find_object(self.tables, manifest)
        rows = () if number is None else self.tables.holdings.scan(NUMBER.pack(number))
        places = (HOLDING_KEY.unpack(key)[1:] for key, _ in rows)
        return self.keys_of({log for log, index in places if index < self._sizes[log]})

    def _covers(self, number: int) -> bool:
        for key, _ in self.tables.holdings.scan(NUMBER.pack(number)):
            _, log, index = HOLDING_KEY.unpack(key)
            if index < self._sizes[log]:
                return True
        return False

    def _was_logged(self, statement: Statement) -> bool:
        number = read_by_digest(self.tables, statement.digest)[0]
        places = entries_of(self.tables, statement, number)
        return any(index < self._sizes[log] for log, index in places)
