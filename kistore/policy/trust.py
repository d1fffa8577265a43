"""Parses and edits the trust policy: a text file that lists keys in order, each with its roles."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from ..errors import InputError, quoted
from ..tlog.merkle import TreeHead
from ..tlog.note import VerifierKey, decode_base64, encode_base64

T = TypeVar("T")

LOG, RUNNER, MAINTAINER, AUTHORITY = ROLES = ("log", "runner", "maintainer", "authority")

HEADER = """\
# Keys that this store trusts, one per line: VERIFIER-KEY ROLE[,ROLE] [operator="WHO"] NAME
# Where logs label one manifest differently, the first log listed here is shown.
"""

# The head of each of some logs, up to which a key keeps its power.
Cap = Mapping[VerifierKey, TreeHead]
# Keys that have succeeded each other, oldest first.
Chain = tuple[VerifierKey, ...]

_TOLERANCE, _CAP, _RECOVERY = "tolerance", "cap", "recovery"
UNFOLLOWED, CHAINED = "unfollowed", "chained"
# For each switch, the first word of its line, and the second word for off and for on.
_SWITCHES = {"reruns_apart": ("reruns", "ranked", "apart"), "ties_off": ("ties", "on", "off")}
_SWITCH_NAMED = {words[0]: name for name, words in _SWITCHES.items()}
_OPERATOR = re.compile(r'operator=(?:"([^"]*)"|([^\s"]+))(?:\s+|\Z)')


class TrustedKey(NamedTuple):
    """One key of the policy, with its roles and name. `str()` gives its line in the file.

    `operator` is whoever runs a runner. Runners of one operator are not independent.
    """

    key: VerifierKey
    roles: tuple[str, ...]
    name: str
    operator: str | None = None

    def __str__(self) -> str:
        operator = self.operator and f'operator="{self.operator}"'
        return " ".join(filter(None, (str(self.key), ",".join(self.roles), operator, self.name)))


class Settings(NamedTuple):
    """The parts of a policy that are not about keys.

    `tolerance` is how much worse a rerun may be, in percent. With `reruns_apart`, a runner's rerun
    takes no place of its own. With `ties_off`, only equal values share a rank.
    """

    tolerance: Decimal = Decimal(5)
    reruns_apart: bool = False
    ties_off: bool = False

    def switches(self) -> list[str]:
        """Return the line of each switch that is on, such as "ties off"."""
        return [switch_line(name, True) for name in _SWITCHES if getattr(self, name)]


DEFAULT_SETTINGS = Settings()


class End(NamedTuple):
    """How many entries of a retired key's log count, and whether a recovery said so."""

    size: int
    by_recovery: bool = False


class Policy(NamedTuple):
    """A trust policy, with its `keys` in order of credit.

    The file gives the first group of fields. `stated` names the settings that it has a line for.
    The logs in `unfollowed` count for nothing, whatever an authority says, and those in `chained`
    only as part of a chain. `recovery_keys` are by the key of the log that each is pinned for.

    Adopting an authority's policy gives the second group: the maintainers and the pinned logs that
    have no local line, and the logs that the store signs or once signed.

    The logs give the third, which `chains.py` works out. `frontiers` has, for each key that is
    capped or retired, how many entries of each log it has power in. `vouched_chains` are the chains
    without the pins that rest on an authority's word alone, or None if there are no such pins.
    """

    keys: dict[VerifierKey, TrustedKey]
    settings: Settings = DEFAULT_SETTINGS
    stated: frozenset[str] = frozenset()
    unfollowed: frozenset[VerifierKey] = frozenset()
    chained: frozenset[VerifierKey] = frozenset()
    caps: Mapping[VerifierKey, Cap] = {}
    recovery_keys: Mapping[VerifierKey, VerifierKey] = {}

    adopted_maintainers: frozenset[VerifierKey] = frozenset()
    adopted_pins: frozenset[VerifierKey] = frozenset()
    own_logs: frozenset[VerifierKey] = frozenset()

    chains: Mapping[VerifierKey, Chain] = {}
    ended: Mapping[VerifierKey, End] = {}
    last_good: Mapping[VerifierKey, TreeHead] = {}
    frontiers: Mapping[VerifierKey, Mapping[VerifierKey, int]] = {}
    vouched_chains: Mapping[VerifierKey, Chain] | None = None

    @property
    def authority(self) -> VerifierKey | None:
        """The key whose sealed policy applies too, if there is one."""
        return next((key for key, each in self.keys.items() if AUTHORITY in each.roles), None)

    def uncounted(self, held: Iterable[VerifierKey]) -> set[VerifierKey]:
        """Return those of the held logs that are left out of the policy, and so out of seals.

        A log that a recovery excludes stays in, with no entries, to show which others it led to.
        """
        unlisted = {key for key in held if not self.has_role(key, LOG)}
        unlisted -= {key for key, end in self.ended.items() if not end.size} - self.unfollowed
        if unlisted and self.authority:
            return unlisted
        return unlisted & (self.unfollowed | self.chained)

    def chain_of(self, key: VerifierKey) -> Chain:
        """Return a key's chain, which may be that key alone."""
        return self.chains.get(key) or (key,)

    def with_chains_of(self, keys: Iterable[VerifierKey]) -> frozenset[VerifierKey]:
        """Return some keys together with all others of their chains."""
        return frozenset(each for key in keys for each in self.chain_of(key))

    def with_vouched_chains_of(self, keys: Collection[VerifierKey]) -> frozenset[VerifierKey]:
        """Return some keys with the others of their chains, but none that an authority put there.

        An authority can pin its own recovery key for any log, and so give that log a successor.
        """
        vouched = self.chains if self.vouched_chains is None else self.vouched_chains
        return self.with_chains_of(keys) & {k for key in keys for k in vouched.get(key, (key,))}

    def is_same_party(self, one: VerifierKey, other: VerifierKey | None) -> bool:
        """Whether two keys are equal or of one chain, and so one holder and one author."""
        return other in self.chain_of(one)

    def is_recovered(self, key: VerifierKey) -> bool:
        """Whether a recovery has ended or excluded some key of this key's chain."""
        return any(self.ended.get(each, End(0)).by_recovery for each in self.chain_of(key))

    def counted_size(self, log: VerifierKey, size: int) -> int:
        """Return how many of the first `size` entries of a log lie within its key's frontier."""
        return min(size, self.frontiers[log].get(log, 0)) if log in self.frontiers else size

    def is_within_frontier(self, key: VerifierKey, log: VerifierKey, index: int) -> bool:
        """Whether a key has power in an entry of a log."""
        return key not in self.frontiers or index < self.frontiers[key].get(log, 0)

    def has_role(self, key: VerifierKey, role: str) -> bool:
        """Whether the policy gives a key this role."""
        return key in self.keys and role in self.keys[key].roles

    def keys_with_role(self, role: str) -> list[VerifierKey]:
        """Return the keys that have this role, in the file's order."""
        return [key for key, trusted in self.keys.items() if role in trusted.roles]


def parse_policy(text: str) -> Policy:
    """Parse the text of a policy file. Several lines for one key are merged."""
    check_no_zeros(text)
    keys: dict[VerifierKey, TrustedKey] = {}
    stated: dict[str, Any] = {}
    marked: dict[str, set[VerifierKey]] = {UNFOLLOWED: set(), CHAINED: set()}
    caps: dict[VerifierKey, Cap] = {}
    recovery_keys: dict[VerifierKey, VerifierKey] = {}
    authorities = set()
    for number, line in enumerate(_lines(text), 1):
        if (word := _first_word(line)) is None:
            continue
        rest = line.strip().removeprefix(word).strip()
        try:
            if word == _TOLERANCE:
                stated["tolerance"] = parse_tolerance(rest)
            elif word in _SWITCH_NAMED:
                stated[_SWITCH_NAMED[word]] = _parse_switch(_SWITCH_NAMED[word], rest)
            elif word in marked:
                marked[word].add(VerifierKey.parse(rest))
            elif word == _CAP:
                _set_once(caps, word, *_parse_cap(rest.split()))
            elif word == _RECOVERY:
                if len(words := rest.split()) != 2:
                    raise InputError("expected `recovery LOG-KEY RECOVERY-KEY`")
                log, recovery_key = map(VerifierKey.parse, words)
                _set_once(recovery_keys, word, log, recovery_key)
            else:
                trusted = _parse_line(line.strip())
                keys[trusted.key] = merge_trusted_keys(keys.get(trusted.key), trusted)
                if AUTHORITY in trusted.roles:
                    authorities.add(trusted.key)
                if len(authorities) > 1:
                    raise InputError("a policy has at most one authority")
        except InputError as error:
            raise error.at(line=number) from None
    unfollowed, chained = map(frozenset, marked.values())
    settings = Settings(**stated)
    return Policy(keys, settings, frozenset(stated), unfollowed, chained, caps, recovery_keys)


def check_no_zeros(text: str) -> None:
    """Raise if a policy has a NUL. Zeros that began in a comment would hide the lines they hit."""
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise InputError("the file is damaged: it holds a NUL character", line=line)


def _set_once(values: dict[VerifierKey, T], word: str, key: VerifierKey, value: T) -> None:
    if values.setdefault(key, value) != value:
        raise InputError(f"{key.name} has another `{word}` line already")


def _parse_cap(words: list[str]) -> tuple[VerifierKey, Cap]:
    malformed = InputError("expected `cap KEY`, and then `LOG-KEY SIZE ROOT` for each log")
    if len(words) % 3 != 1:
        raise malformed
    cap = {}
    for log, size, root in zip(words[1::3], words[2::3], words[3::3], strict=True):
        if not re.fullmatch("[0-9]{1,15}", size) or len(raw := decode_base64(root) or b"") != 32:
            raise malformed
        cap[VerifierKey.parse(log)] = TreeHead(int(size), raw)
    return VerifierKey.parse(words[0]), cap


def _parse_switch(name: str, value: str) -> bool:
    word, off, on = _SWITCHES[name]
    if value not in (off, on):
        raise InputError(f"expected `{word} {off}` or `{word} {on}`, found {quoted(value)}")
    return value == on


def switch_line(name: str, is_on: bool) -> str:
    """Return the line that sets a switch of `Settings`, such as "ties off"."""
    word, off, on = _SWITCHES[name]
    return f"{word} {on if is_on else off}"


def parse_tolerance(text: str) -> Decimal:
    """Return the number in a percentage such as `5%`."""
    match = re.fullmatch(r"\s*([0-9]{1,2}(?:\.[0-9]{1,6})?)\s*%\s*", text)
    if match is None:
        reason = f"expected a tolerance below 100%, found {quoted(text.strip())}"
        raise InputError(reason, hint="write it with its sign, such as 5% or 0.5%")
    return Decimal(match[1])


def trusted_key(
    key: VerifierKey, roles: Iterable[str], name: str | None, operator: str | None
) -> TrustedKey:
    """Return a `TrustedKey`, and raise unless its line in the file would read back the same."""
    wanted = list(roles)
    # An empty list of roles is refused as the unknown role "".
    for role in wanted or [""]:
        if role not in ROLES:
            raise InputError(f"unknown role {quoted(str(role))}", hint=f"use {', '.join(ROLES)}")
    name = " ".join((name or "").split())
    operator = " ".join((operator or "").split())
    if not (name + operator).isprintable() or '"' in operator or name.startswith("operator="):
        raise InputError('names must be printable; an operator is written operator="WHO", once')
    return TrustedKey(key, tuple(each for each in ROLES if each in wanted), name, operator or None)


def merge_trusted_keys(held: TrustedKey | None, new: TrustedKey) -> TrustedKey:
    """Return two entries for one key as one.

    Roles add up. The new name or operator, if there is one, replaces the earlier one.
    """
    if held is None:
        return new
    roles = tuple(role for role in ROLES if role in held.roles + new.roles)
    return TrustedKey(new.key, roles, new.name or held.name, new.operator or held.operator)


def with_key_first(text: str, trusted: TrustedKey) -> str:
    """Return the policy's text with one more key above the others."""
    lines = _lines(text)
    first = next((n for n, line in enumerate(lines) if not line.startswith("#")), len(lines))
    return _text([*lines[:first], str(trusted), *lines[first:]])


def with_key(text: str, key: VerifierKey, trusted: TrustedKey | None) -> str:
    """Return the policy's text with a key's line replaced or appended, or for None removed."""
    return _with_line(text, str(key), str(trusted) if trusted else None)


def with_tolerance(text: str, tolerance: Decimal) -> str:
    """Return the policy's text with its tolerance set."""
    return _with_line(text, _TOLERANCE, f"{_TOLERANCE} {tolerance}%")


def with_switch(text: str, name: str, is_on: bool | None) -> str:
    """Return the policy's text with a switch set, or for None without its line."""
    return _with_line(text, _SWITCHES[name][0], None if is_on is None else switch_line(name, is_on))


def with_mark(text: str, word: str, key: VerifierKey, is_marked: bool) -> str:
    """Return the policy's text with or without a log's line `unfollowed` or `chained`."""
    return _with_line_about(text, word, key, [] if is_marked else None)


def with_cap(text: str, key: VerifierKey, cap: Cap | None) -> str:
    """Return the policy's text with a key's cap set, or for None removed."""
    parts = [f"{log} {size} {encode_base64(root)}" for log, (size, root) in (cap or {}).items()]
    return _with_line_about(text, _CAP, key, None if cap is None else parts)


def with_recovery_key(text: str, log: VerifierKey, recovery_key: VerifierKey | None) -> str:
    """Return the policy's text with a log's recovery key pinned, or for None removed."""
    return _with_line_about(text, _RECOVERY, log, [str(recovery_key)] if recovery_key else None)


def _with_line_about(text: str, word: str, key: VerifierKey, rest: list[str] | None) -> str:
    """Return the text with the line of this word and key at its end, or for None removed."""
    start = [word, str(key)]
    lines = [line for line in _lines(text) if line.split()[:2] != start]
    return _text(lines if rest is None else [*lines, " ".join(start + rest)])


def _with_line(text: str, first_word: str, new: str | None) -> str:
    """Return the text with `new` in place of the lines that begin with this word, or at its end.

    Comments and the other lines stay as they are.
    """
    lines = _lines(text)
    place = next((n for n, line in enumerate(lines) if _first_word(line) == first_word), len(lines))
    rest = [line for line in lines[place:] if _first_word(line) != first_word]
    return _text([*lines[:place], *filter(None, [new]), *rest])


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text.rstrip("\r\n")) if text else []


def _text(lines: list[str]) -> str:
    return "\n".join(lines) + "\n"


def _first_word(line: str) -> str | None:
    """Return a line's first word, or None for a blank line or a comment."""
    word = next(iter(line.split(maxsplit=1)), None)
    return None if word is None or word.startswith("#") else word


@functools.lru_cache(maxsize=16384)
def _parse_line(line: str) -> TrustedKey:
    key, roles, rest = [*line.split(maxsplit=2), "", ""][:3]
    operator = None
    if match := _OPERATOR.match(rest):
        operator, rest = match[1] or match[2], rest[match.end() :]
    return trusted_key(VerifierKey.parse(key), roles.split(","), rest, operator)
