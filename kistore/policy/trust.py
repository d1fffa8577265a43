"""The trust policy: an ordered list of keys, each with roles and a name, as editable text."""

from typing import NamedTuple

from ..errors import InputError, quoted
from ..tlog.note import VerifierKey

ROLES = ("log", "maintainer")

HEADER = """\
# Keys that this store trusts, one per line: VERIFIER-KEY ROLE[,ROLE] NAME
# Where logs label one manifest differently, the first log listed here is shown.
"""


class TrustedKey(NamedTuple):
    key: VerifierKey
    roles: tuple[str, ...]
    name: str

    def __str__(self) -> str:
        return f"{self.key} {','.join(self.roles)} {self.name}".rstrip()


def parse_policy(text: str) -> list[TrustedKey]:
    policy = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                policy.append(_parse_line(line.strip()))
            except InputError as error:
                raise error.at(line=number) from None
    return policy


def with_key_first(text: str, trusted: TrustedKey) -> str:
    """The policy's text with one more key above the others. Comments stay as they are."""
    lines = text.splitlines()
    first = next((n for n, line in enumerate(lines) if not line.startswith("#")), len(lines))
    return "\n".join([*lines[:first], str(trusted), *lines[first:]]) + "\n"


def _parse_line(line: str) -> TrustedKey:
    key, roles, name = [*line.split(maxsplit=2), "", ""][:3]
    for role in roles.split(","):
        if role not in ROLES:
            raise InputError(f"unknown role {quoted(role)}", hint=f"use {' or '.join(ROLES)}")
    return TrustedKey(VerifierKey.parse(key), tuple(roles.split(",")), name)
