"""Users' own kinds. Only `add` asks for the registered type; a log may hold any."""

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
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

REGISTERED: dict[tuple[str, str], type[msgspec.Struct]] = {}


class Custom(Strict):
    """A manifest of a user's kind. `value` is its `spec`, as plain JSON."""

    api_version: str
    kind: str
    value: Any

    def digests(self) -> Iterator[tuple[str, str]]:
        """Every text that is a digest is a link, so no reader needs to know the kind."""
        return _digests(self.value, "")


def _digests(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and _DIGEST.fullmatch(value):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _digests(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _digests(item, f"{path}[{index}]")


def is_custom(api_version: object, kind: object) -> bool:
    """Whether both are well formed, and the first is not reserved."""
    if not (isinstance(api_version, str) and isinstance(kind, str)):
        return False
    return bool(_API_VERSION.fullmatch(api_version) and _KIND.fullmatch(kind))


def custom_object(api_version: str, kind: str, spec: object) -> tuple[bytes, Custom]:
    if not isinstance(spec, Mapping):
        raise InputError("expected an object", path=("spec",))
    # A receipt holds it three levels down, where it must still be within the limit on nesting.
    data = canonicalize([[[{"apiVersion": api_version, "kind": kind, "spec": spec}]]])[3:-3]
    return data, Custom(api_version, kind, msgspec.json.decode(data)["spec"])


def check_registered(api_version: str, kind: str, spec: object) -> None:
    """The object stays as it was given, so that no change to the type changes a digest."""
    try:
        msgspec.convert(spec, REGISTERED[api_version, kind], str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(str(error), path=("spec",)) from None
