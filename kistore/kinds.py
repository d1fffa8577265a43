"""Register users' own kinds of manifest, and convert their msgspec Structs to and from JSON."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from .errors import InputError, quoted
from .limits import MAX_SAFE_INTEGER
from .manifests.custom import REGISTERED, is_custom
from .manifests.drafts import name_and_title, non_empty
from .manifests.kinds import KINDS

S = TypeVar("S", bound=msgspec.Struct)


def register(struct: type[S], api_version: str) -> type[S]:
    """Register a msgspec Struct as a kind of manifest, and return the Struct.

    The kind is named after the class. `api_version` is a domain of yours and a version, such as
    `example.org/v1`. Every store in this process then accepts manifests of that kind.
    """
    if not (isinstance(struct, type) and issubclass(struct, msgspec.Struct)):
        raise InputError("a kind must be a subclass of msgspec.Struct")
    if struct.__name__ in KINDS or struct.__struct_config__.array_like:
        raise InputError(f"{struct.__name__} is a built-in kind's name, or is array-like")
    if not is_custom(api_version, struct.__name__):
        raise InputError(
            f"{quoted(str(api_version))} and {struct.__name__} cannot name a kind",
            hint="use a domain of yours and a version, as in example.org/v1, and a CamelCase name",
        )
    REGISTERED[api_version, struct.__name__] = struct
    return struct


def manifest_of(
    value: msgspec.Struct, name: str | None, labels: Mapping[str, str] | None
) -> dict[str, Any]:
    """Return the manifest, as plain values, for an instance of a registered Struct."""
    if not (isinstance(name, str | None) and isinstance(labels, Mapping | None)):
        raise InputError("`name` must be a str, and `labels` a dict")
    for (api_version, kind), struct in REGISTERED.items():
        if struct is type(value):
            try:
                spec = msgspec.to_builtins(
                    value, str_keys=True, order="deterministic", enc_hook=_array_scalar
                )
                _check_integers(spec)
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(f"the {kind} has no JSON form: {error}") from None
            metadata = name_and_title(name or kind) | non_empty(labels=dict(labels or {}))
            return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    raise InputError(
        f"{type(value).__name__} is not a registered kind",
        hint='call kistore.register(TheStruct, "example.org/v1") first',
    )


def names_of(struct: type[msgspec.Struct]) -> tuple[str, str]:
    """Return the apiVersion and the kind under which a Struct is registered."""
    for names, registered in REGISTERED.items():
        if registered is struct:
            return names
    raise InputError(f"{struct!r} is not registered as a kind")


def _array_scalar(value: Any) -> Any:
    """Return a NumPy or PyTorch scalar as a Python value."""
    if getattr(value, "ndim", None) != 0:
        raise TypeError(f"a {type(value).__name__} is not supported")
    return value.item()


def _check_integers(value: object) -> None:
    """Raise if the value holds an integer that a double cannot represent safely.

    Canonical JSON would round some of those, and `get` would then return another number.
    """
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            _check_integers(each)
    elif isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        raise InputError(f"no double holds the integer {value} safely", hint="carry it as a string")


def instance_of(data: bytes, struct: type[S]) -> S:
    """Decode a stored manifest's `spec` into the Struct that is registered for its kind."""
    names_of(struct)
    value = msgspec.json.decode(data)
    if REGISTERED.get((value["apiVersion"], value["kind"])) is not struct:
        found = f"{value['kind']} of {value['apiVersion']}"
        raise InputError(f"that is a {found}, for which {struct.__name__} is not registered")
    try:
        return msgspec.convert(value["spec"], struct, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"it does not fit {struct.__name__}: {error}") from None
