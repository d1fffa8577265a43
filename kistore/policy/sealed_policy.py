"""The policy that a seal of rules 2 carries, and what it means to adopt one.

It is the log entry just before the seal, and has keys but no local names. spec/seals.md defines it.
"""

import functools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from .. import limits
from ..canonical import canonicalize
from ..errors import InputError
from ..manifests.fields import Strict
from ..manifests.validation import parse_json, validate
from ..tlog.note import VerifierKey
from .trust import (
    DEFAULT_SETTINGS,
    LOG,
    MAINTAINER,
    RUNNER,
    Policy,
    Settings,
    TrustedKey,
    merge_trusted_keys,
    parse_tolerance,
)


class Dropped(NamedTuple):
    """The logs and the maintainers that an earlier seal of a log named, and this one does not."""

    logs: frozenset[VerifierKey] = frozenset()
    maintainers: frozenset[VerifierKey] = frozenset()


class SealedPolicy(NamedTuple):
    """All that a seal's standings depend on, besides the entries of its logs.

    `logs` are in order of credit. `runners` has each runner with its operator, if it has one.
    """

    logs: tuple[VerifierKey, ...]
    maintainers: frozenset[VerifierKey]
    runners: frozenset[tuple[VerifierKey, str | None]] = frozenset()
    settings: Settings = DEFAULT_SETTINGS
    dropped: Dropped = Dropped()

    def trusted_keys(self) -> Iterator[TrustedKey]:
        """Yield an entry for each role of each key, beginning with the logs in order."""
        yield from (TrustedKey(key, (LOG,), "") for key in self.logs)
        yield from (TrustedKey(key, (MAINTAINER,), "") for key in sorted(self.maintainers))
        for key, operator in sorted(self.runners, key=lambda each: each[0]):
            yield TrustedKey(key, (RUNNER,), "", operator)

    def as_policy(self, names: Policy | None = None) -> Policy:
        """Return this as a trust policy, in which keys are called what `names` calls them."""
        keys = _merged(self.trusted_keys())
        for key, local in names.keys.items() if names else ():
            keys[key] = keys.get(key, TrustedKey(key, (), ""))._replace(name=local.name)
        return Policy(keys, self.settings)


class _WrittenRunner(Strict):
    key: str
    operator: str


class _WrittenDropped(Strict):
    logs: list[str]
    maintainers: list[str]


class _WrittenPolicy(Strict):
    """A policy as it is written in JSON."""

    logs: list[str]
    maintainers: list[str]
    runners: list[_WrittenRunner]
    tolerance: str
    reruns_apart: bool
    ties_off: bool
    dropped: _WrittenDropped


def policy_to_seal(policy: Policy, logs: Iterable[VerifierKey]) -> SealedPolicy:
    """Return what a seal of these logs, in order of credit, states of a trust policy."""
    runners = ((key, policy.keys[key].operator) for key in policy.keys_with_role(RUNNER))
    maintainers = frozenset(policy.keys_with_role(MAINTAINER))
    return SealedPolicy(tuple(logs), maintainers, frozenset(runners), policy.settings)


def format_policy(policy: SealedPolicy) -> bytes:
    """Return the object of a policy's entry."""
    settings, dropped = policy.settings, policy.dropped
    runners = sorted((str(key), operator or "") for key, operator in policy.runners)
    return canonicalize(
        {
            "logs": list(map(str, policy.logs)),
            "maintainers": sorted(map(str, policy.maintainers)),
            "runners": [{"key": key, "operator": operator} for key, operator in runners],
            "tolerance": f"{settings.tolerance.normalize():f}%",
            "rerunsApart": settings.reruns_apart,
            "tiesOff": settings.ties_off,
            "dropped": {
                "logs": sorted(map(str, dropped.logs)),
                "maintainers": sorted(map(str, dropped.maintainers)),
            },
        }
    )


@functools.lru_cache(maxsize=8)
def accept_policy(data: bytes) -> SealedPolicy:
    """Parse an untrusted policy, and raise unless it is valid and has the one allowed spelling."""
    if len(data) > limits.SEAL_BYTES:
        raise InputError(f"a policy may be at most {limits.in_mib(limits.SEAL_BYTES)}")
    written = validate(parse_json(data), _WrittenPolicy)
    runners = {VerifierKey.parse(each.key): each.operator or None for each in written.runners}
    policy = SealedPolicy(
        logs=tuple(dict.fromkeys(map(VerifierKey.parse, written.logs))),
        maintainers=_keys(written.maintainers),
        runners=frozenset(runners.items()),
        settings=Settings(
            parse_tolerance(written.tolerance), written.reruns_apart, written.ties_off
        ),
        dropped=Dropped(_keys(written.dropped.logs), _keys(written.dropped.maintainers)),
    )
    if format_policy(policy) != data:
        raise InputError("the policy is not in canonical form, with each key once and in order")
    return policy


def _keys(texts: Iterable[str]) -> frozenset[VerifierKey]:
    return frozenset(map(VerifierKey.parse, texts))


def adopt(
    local: Policy,
    sealed: SealedPolicy | None,
    held: Collection[VerifierKey] = (),
    own: Collection[VerifierKey] = (),
) -> Policy:
    """Return the policy in effect, given a local one with an authority and what that has sealed.

    The authority is a log, and until it seals a policy also a maintainer. Its logs come first, in
    its order. Local lines add to its roles and replace its settings. `held` are the keys of the
    store's logs, none of which an adopted key of the same name replaces. `own` are those that the
    store signs or once signed.
    """
    authority = local.authority
    assert authority is not None
    sealed = sealed or SealedPolicy((authority,), frozenset({authority}))
    known = {key.name: key for key in (*local.keys_with_role(LOG), *held, authority)}
    refused = local.unfollowed | {key for key in sealed.logs if known.get(key.name, key) != key}
    adopted = [
        each for each in sealed.trusted_keys() if LOG not in each.roles or each.key not in refused
    ]
    adopted.append(TrustedKey(authority, (LOG,), ""))
    first = [local.keys[key] for key in local.keys if key in own and key not in sealed.logs]
    keys = _merged([*first, *adopted, *local.keys.values()])
    overrides = {name: getattr(local.settings, name) for name in local.stated}
    return local._replace(
        keys=keys,
        settings=sealed.settings._replace(**overrides),
        adopted_maintainers=sealed.maintainers.difference(local.keys_with_role(MAINTAINER)),
        own_logs=frozenset(own),
    )


def _merged(entries: Iterable[TrustedKey]) -> dict[VerifierKey, TrustedKey]:
    keys: dict[VerifierKey, TrustedKey] = {}
    for each in entries:
        keys[each.key] = merge_trusted_keys(keys.get(each.key), each)
    return keys
