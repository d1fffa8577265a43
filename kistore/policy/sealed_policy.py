"""The policy that a seal of rules 2 carries, and what it means to adopt one.

It is the log entry just before the seal, and has keys but no local names. spec/seals.md defines it.
"""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import msgspec

from .. import limits
from ..canonical import canonicalize
from ..errors import InputError
from ..manifests.fields import Natural, Strict
from ..manifests.validation import parse_json, validate
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64
from .chains import Chains, with_chains
from .trust import (
    DEFAULT_SETTINGS,
    LOG,
    MAINTAINER,
    RUNNER,
    Cap,
    Chain,
    End,
    Policy,
    Settings,
    TrustedKey,
    merge_trusted_keys,
    parse_tolerance,
)

T = TypeVar("T")


class Dropped(NamedTuple):
    """The logs and the maintainers that an earlier seal of a log named, and this one does not."""

    logs: frozenset[VerifierKey] = frozenset()
    maintainers: frozenset[VerifierKey] = frozenset()


class SealedPolicy(NamedTuple):
    """All that a seal's standings depend on, besides the entries of its logs.

    `logs` are in order of credit. `runners` has each runner with its operator, if it has one.
    `chains` and `ended` follow from the logs, the `caps` and the `recovery_keys`.
    """

    logs: tuple[VerifierKey, ...]
    maintainers: frozenset[VerifierKey]
    runners: frozenset[tuple[VerifierKey, str | None]] = frozenset()
    settings: Settings = DEFAULT_SETTINGS
    dropped: Dropped = Dropped()
    caps: Mapping[VerifierKey, Cap] = {}
    recovery_keys: Mapping[VerifierKey, VerifierKey] = {}
    chains: frozenset[Chain] = frozenset()
    ended: Mapping[VerifierKey, End] = {}

    def counted_size(self, log: VerifierKey, size: int) -> int:
        """Return how many of the first `size` entries of a log lie within its key's frontier."""
        if log in self.caps:
            size = min(size, self.caps[log][log].size if log in self.caps[log] else 0)
        return min(size, self.ended[log].size) if log in self.ended else size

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
        policy = Policy(keys, self.settings, caps=self.caps, recovery_keys=self.recovery_keys)
        # An audit checks that each part of a cap is a prefix of an input.
        resolved = with_chains(policy, Chains(self.chains, self.ended), lambda key, head: True)
        # The seal has stated every role and the order of credit, whatever its chains would give.
        return resolved._replace(keys=keys)


class _WrittenRunner(Strict):
    key: str
    operator: str


class _WrittenDropped(Strict):
    logs: list[str]
    maintainers: list[str]


class _WrittenHead(Strict):
    key: str
    size: Natural
    root: str


class _WrittenCap(Strict):
    key: str
    frontier: list[_WrittenHead]


class _WrittenPin(Strict):
    key: str
    recovery_key: str


class _WrittenEnd(Strict):
    key: str
    size: Natural
    by_recovery: bool


class _WrittenPolicy(Strict):
    """A policy as it is written in JSON. The last four members are left out if they are empty."""

    logs: list[str]
    maintainers: list[str]
    runners: list[_WrittenRunner]
    tolerance: str
    reruns_apart: bool
    ties_off: bool
    dropped: _WrittenDropped
    caps: list[_WrittenCap] = msgspec.field(default_factory=list)
    recovery_keys: list[_WrittenPin] = msgspec.field(default_factory=list)
    chains: list[list[str]] = msgspec.field(default_factory=list)
    ended: list[_WrittenEnd] = msgspec.field(default_factory=list)


def policy_to_seal(policy: Policy, logs: Iterable[VerifierKey]) -> SealedPolicy:
    """Return what a seal of these logs, in order of credit, states of a trust policy."""
    runners = ((key, policy.keys[key].operator) for key in policy.keys_with_role(RUNNER))
    maintainers = frozenset(policy.keys_with_role(MAINTAINER))
    return SealedPolicy(
        logs=tuple(logs),
        maintainers=maintainers,
        runners=frozenset(runners),
        settings=policy.settings,
        caps=policy.caps,
        recovery_keys=policy.recovery_keys,
        chains=frozenset(policy.chains.values()),
        ended=policy.ended,
    )


def format_policy(policy: SealedPolicy) -> bytes:
    """Return the object of a policy's entry."""
    settings, dropped = policy.settings, policy.dropped
    runners = sorted((str(key), operator or "") for key, operator in policy.runners)
    about_keys = {
        "caps": [{"key": key, "frontier": _format_cap(cap)} for key, cap in _by_text(policy.caps)],
        "recoveryKeys": [
            {"key": key, "recoveryKey": str(pinned)}
            for key, pinned in _by_text(policy.recovery_keys)
        ],
        "chains": sorted(list(map(str, chain)) for chain in policy.chains),
        "ended": [
            {"key": key, "size": end.size, "byRecovery": end.by_recovery}
            for key, end in _by_text(policy.ended)
        ],
    }
    return canonicalize(
        {
            **{name: listed for name, listed in about_keys.items() if listed},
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


def _format_cap(cap: Cap) -> list[dict[str, object]]:
    heads = _by_text(cap)
    return [{"key": key, "size": size, "root": encode_base64(root)} for key, (size, root) in heads]


def _by_text(values: Mapping[VerifierKey, T]) -> list[tuple[str, T]]:
    return [(str(key), values[key]) for key in sorted(values, key=str)]


@functools.lru_cache(maxsize=8)
def accept_policy(data: bytes) -> SealedPolicy:
    """Parse an untrusted policy, and raise unless it is valid and has the one allowed spelling."""
    if len(data) > limits.SEAL_BYTES:
        raise InputError(f"a policy may be at most {limits.in_mib(limits.SEAL_BYTES)}")
    written = validate(parse_json(data), _WrittenPolicy)
    parse = VerifierKey.parse
    runners = {parse(each.key): each.operator or None for each in written.runners}
    policy = SealedPolicy(
        logs=tuple(dict.fromkeys(map(VerifierKey.parse, written.logs))),
        maintainers=_keys(written.maintainers),
        runners=frozenset(runners.items()),
        settings=Settings(
            parse_tolerance(written.tolerance), written.reruns_apart, written.ties_off
        ),
        dropped=Dropped(_keys(written.dropped.logs), _keys(written.dropped.maintainers)),
        caps={parse(each.key): _parse_cap(each.frontier) for each in written.caps},
        recovery_keys={parse(each.key): parse(each.recovery_key) for each in written.recovery_keys},
        chains=frozenset(tuple(map(parse, chain)) for chain in written.chains),
        ended={parse(each.key): End(each.size, each.by_recovery) for each in written.ended},
    )
    chained = [key for chain in written.chains for key in chain]
    if len(set(chained)) < len(chained) or any(len(chain) < 2 for chain in written.chains):
        raise InputError("expected two keys or more in each, and no key twice", path=("chains",))
    if format_policy(policy) != data:
        raise InputError("the policy is not in canonical form, with each key once and in order")
    return policy


def _parse_cap(heads: list[_WrittenHead]) -> Cap:
    cap = {VerifierKey.parse(e.key): TreeHead(e.size, decode_base64(e.root) or b"") for e in heads}
    if any(len(root) != 32 or not size for size, root in cap.values()):
        raise InputError("expected a size above 0, and 32 bytes in base64", path=("caps",))
    return cap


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
    store signs or once signed, which no adopted line caps or recovers.

    A sealed chain's roles go to its first key. The others get them only if the store's own caps and
    pins lead to them too.
    """
    authority = local.authority
    assert authority is not None
    sealed = sealed or SealedPolicy((authority,), frozenset({authority}))
    known = {key.name: key for key in (*local.keys_with_role(LOG), *held, authority)}
    refused = local.unfollowed | {key for key in sealed.logs if known.get(key.name, key) != key}
    first_of = {key: chain[0] for chain in sealed.chains for key in chain[1:]}
    lines = (each._replace(key=first_of.get(each.key, each.key)) for each in sealed.trusted_keys())
    adopted = [each for each in lines if LOG not in each.roles or each.key not in refused]
    adopted.append(TrustedKey(authority, (LOG,), ""))
    first = [local.keys[key] for key in local.keys if key in own and key not in sealed.logs]
    keys = _merged([*first, *adopted, *local.keys.values()])
    overrides = {name: getattr(local.settings, name) for name in local.stated}
    return local._replace(
        keys=keys,
        settings=sealed.settings._replace(**overrides),
        chained=local.chained.union(first_of),
        caps={**{k: cap for k, cap in sealed.caps.items() if k not in own}, **local.caps},
        recovery_keys={
            **{k: pin for k, pin in sealed.recovery_keys.items() if k not in own},
            **local.recovery_keys,
        },
        adopted_maintainers=sealed.maintainers.difference(local.keys_with_role(MAINTAINER)),
        adopted_pins=frozenset(sealed.recovery_keys).difference(own, local.recovery_keys),
        own_logs=frozenset(own),
    )


def _merged(entries: Iterable[TrustedKey]) -> dict[VerifierKey, TrustedKey]:
    keys: dict[VerifierKey, TrustedKey] = {}
    for each in entries:
        keys[each.key] = merge_trusted_keys(keys.get(each.key), each)
    return keys
