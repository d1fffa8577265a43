"""Manifests of users' own kinds.

A kind must be registered before a manifest of it can be added. A log may hold any kind, so reading,
pulling and verifying need no registration.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from ..canonical import canonicalize
from ..errors import InputError
from .fields import Strict

_API_VERSION = re.compile(
    r"(?!kernelindex\.dev/|kistore/)[a-z0-9][a-z0-9.-]{0,99}/[a-z0-9._-]{1,40}"
)
_KIND = re.compile(r"[A-Z][A-Za-z0-9]{0,63}")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

# The Struct of each registered kind, by apiVersion and kind.
REGISTERED: dict[tuple[str, str], type[msgspec.Struct]] = {}


class Custom(Strict):
    """A manifest of a user's kind. `value` is its `spec`, as plain JSON."""

    api_version: str
    kind: str
    value: Any

    def digests(self) -> Iterator[tuple[str, str]]:
        """Yield the path and text of every string in the value that is a digest.

        Each counts as a link, so that links can be followed without knowing the kind.
        """
        return _digests(self.value, "")


def is_custom(api_version: object, kind: object) -> bool:
    """Whether both are well formed for a user's kind, and the apiVersion is not reserved."""
    if not (isinstance(api_version, str) and isinstance(kind, str)):
        return False
    return bool(_API_VERSION.fullmatch(api_version) and _KIND.fullmatch(kind))


def custom_object(api_version: str, kind: str, spec: object) -> tuple[bytes, Custom]:
    """Return the canonical bytes to store for a manifest of a user's kind, and its `Custom`."""
    if not isinstance(spec, Mapping):
        raise InputError("expected an object", path=("spec",))
    # A receipt nests the object three levels deep, and it must be within the nesting limit there.
    data = canonicalize([[[{"apiVersion": api_version, "kind": kind, "spec": spec}]]])[3:-3]
    return data, Custom(api_version, kind, msgspec.json.decode(data)["spec"])


def check_registered(api_version: str, kind: str, spec: object) -> None:
    """Raise unless `spec` fits the Struct that is registered for this kind.

    The converted value is discarded. The spec is stored as it was given, so that a change to the
    Struct never changes a digest.
    """
    try:
        msgspec.convert(spec, REGISTERED[api_version, kind], str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(str(error), path=("spec",)) from None


def _digests(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and DIGEST.fullmatch(value):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _digests(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _digests(item, f"{path}[{index}]")
