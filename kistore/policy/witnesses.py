"""Parses a C2SP tlog-policy, and tells whether a checkpoint has the quorum that it demands."""

import functools
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from .. import limits
from ..errors import InputError, VerificationError, quoted
from ..tlog.cosignatures import WitnessKey
from ..tlog.note import Signature, VerifierKey, split_note
from .trust import LOG, Policy, check_no_zeros

_NONE = "none"
_FORMS = {
    "log": "log KEY [URL]",
    "witness": "witness NAME KEY [URL]",
    "group": "group NAME any|all|NUMBER MEMBER...",
    "quorum": "quorum NAME|none",
}
_END_OF_9999 = 253402300799


class Witness(NamedTuple):
    """A witness, with the address at which it takes checkpoints if the policy gives one."""

    name: str
    key: WitnessKey
    url: str | None


class Quorum(NamedTuple):
    """The witnesses that have cosigned a checkpoint, and the time by which enough of them had."""

    witnesses: tuple[str, ...]
    time: int

    @property
    def at(self) -> str | None:
        """The time as text, or None if the policy demands no witness."""
        moment = datetime.fromtimestamp(min(self.time, _END_OF_9999), UTC)
        return moment.strftime("%Y-%m-%dT%H:%M:%SZ") if self.time else None


class WitnessPolicy(NamedTuple):
    """Which witnesses must have cosigned a checkpoint. `text` is the file that says so.

    `groups` has each group's threshold and members, and only names what comes before it.
    """

    text: str
    logs: tuple[VerifierKey, ...]
    witnesses: Mapping[str, Witness]
    groups: Mapping[str, tuple[int, list[str]]]
    quorum: str

    def applies_to(self, key: VerifierKey, local: Policy, in_effect: Policy) -> bool:
        """Whether a store's log needs the quorum, given the store's trust policy.

        One that only an authority brought does not, unless this policy lists it: the authority's
        seal fixes its history. So does a recovery for the logs that it ends.
        """
        if key in in_effect.ended and in_effect.ended[key].by_recovery:
            return False
        chain = in_effect.chain_of(key)
        is_chosen = any(
            each in self.logs or local.has_role(each, LOG) or each == local.authority
            for each in chain
        )
        return is_chosen or not local.authority

    def is_met(self, witnesses: Collection[str]) -> bool:
        """Whether the cosignatures of the witnesses with these names make a quorum."""
        met = {_NONE, *witnesses}
        for name, (threshold, members) in self.groups.items():
            if len(met.intersection(members)) >= threshold:
                met.add(name)
        return self.quorum in met

    def cosigned(self, note: bytes) -> dict[str, int]:
        """Return the time of each witness's cosignature on a checkpoint. Raises if one is false."""
        text, lines = split_note(note)
        times: dict[str, int] = {}
        for name, key, _ in self.witnesses.values():
            if found := [key.time_of(text, line) for line in lines if key.has_line(line)]:
                times[name] = min(found)
        return times

    def verifies(self, text: str, line: Signature) -> bool:
        """Whether a signature line is a true cosignature by one of the witnesses."""
        try:
            keys = (each.key for each in self.witnesses.values())
            return any(key.has_line(line) and key.time_of(text, line) for key in keys)
        except VerificationError:
            return False

    def quorum_on(self, note: bytes) -> Quorum:
        """Return the quorum that has cosigned a checkpoint, or raise if there is none."""
        times = self.cosigned(note)
        for moment in sorted({0, *times.values()}):
            if self.is_met([name for name, time in times.items() if time <= moment]):
                return Quorum(tuple(times), moment)
        origin, size = note.decode().split("\n")[:2]
        absent = ", ".join(name for name in self.witnesses if name not in times)
        raise VerificationError(
            f"no quorum of witnesses has cosigned {origin} at size {size}: it lacks {absent}"
        )

    def has_quorum(self, note: bytes) -> bool:
        """Whether a checkpoint has a quorum, and no false cosignature."""
        try:
            return self.is_met(self.cosigned(note))
        except VerificationError:
            return False


@functools.lru_cache(maxsize=4)
def parse_witness_policy(text: str) -> WitnessPolicy:
    """Parse the text of a policy file. An error names the line."""
    check_no_zeros(text)
    parser = _Parser()
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        words = re.findall(r"[^ \t]+", line)
        try:
            if words and not words[0].startswith("#"):
                parser.take(words)
        except InputError as error:
            raise error.at(line=number) from None
    if parser.quorum is None:
        raise InputError("the policy has no `quorum` line", hint=f"add `{_FORMS['quorum']}`")
    return WitnessPolicy(text, tuple(parser.logs), parser.witnesses, parser.groups, parser.quorum)


class _Parser:
    """Gathers the lines of a policy, and checks each against those before it."""

    def __init__(self) -> None:
        self.logs: list[VerifierKey] = []
        self.witnesses: dict[str, Witness] = {}
        self.groups: dict[str, tuple[int, list[str]]] = {}
        self.quorum: str | None = None
        self._publics: set[bytes] = set()
        self._members: set[str] = set()

    def take(self, words: list[str]) -> None:
        match words:
            case ["log", key] | ["log", key, _]:
                self.logs.append(VerifierKey.parse(key))
                self._check_new_key(self.logs[-1].public)
            case ["witness", name, key, *url] if len(url) < 2:
                self._add_witness(Witness(name, WitnessKey.parse(key), url[0] if url else None))
            case ["group", name, threshold, *members] if members:
                self._add_group(name, threshold, members)
            case ["quorum", name]:
                if self.quorum is not None:
                    raise InputError("the policy has a `quorum` line already")
                if name != _NONE:
                    self._check_defined(name)
                self.quorum = name
            case _ if words[0] in _FORMS:
                raise InputError(f"expected `{_FORMS[words[0]]}`, and nothing after it")
            case _:
                raise InputError(
                    f"expected log, witness, group or quorum, found {quoted(words[0])}"
                )

    def _add_witness(self, witness: Witness) -> None:
        self._check_new_name(witness.name)
        self._check_new_key(witness.key.public)
        if len(self.witnesses) == limits.WITNESSES:
            raise InputError(f"a policy may have at most {limits.WITNESSES} witnesses")
        self.witnesses[witness.name] = witness

    def _add_group(self, name: str, threshold: str, members: list[str]) -> None:
        self._check_new_name(name)
        for member in members:
            self._check_defined(member)
            if member in self._members:
                raise InputError(f"{quoted(member)} is a member of a group already")
            self._members.add(member)
        counts = {str(n): n for n in range(1, len(members) + 1)} | {"any": 1, "all": len(members)}
        if threshold not in counts:
            raise InputError(
                f"expected any, all or a number from 1 to {len(members)}, found {quoted(threshold)}"
            )
        self.groups[name] = counts[threshold], members

    def _check_new_name(self, name: str) -> None:
        if name == _NONE or name in self.witnesses or name in self.groups:
            raise InputError(f"the name {quoted(name)} is taken")

    def _check_defined(self, name: str) -> None:
        if name not in self.witnesses and name not in self.groups:
            raise InputError(f"no witness or group above this line is named {quoted(name)}")

    def _check_new_key(self, public: bytes) -> None:
        if public in self._publics:
            raise InputError("the policy has this public key already")
        self._publics.add(public)
