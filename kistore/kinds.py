"""Users' own kinds of manifest, as msgspec Structs."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from .errors import InputError, quoted
from .manifests.custom import REGISTERED, is_custom
from .manifests.drafts import names_for, present
from .manifests.kinds import KINDS

S = TypeVar("S", bound=msgspec.Struct)


def register(struct: type[S], api_version: str) -> type[S]:
    """Let stores in this process take a kind named after the Struct, under your `api_version`."""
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
    for (api_version, kind), struct in REGISTERED.items():
        if struct is type(value):
            try:
                spec = msgspec.to_builtins(value, str_keys=True, order="deterministic")
            except (TypeError, ValueError, RecursionError) as error:
                raise InputError(f"the {kind} has no JSON form: {error}") from None
            metadata = names_for(name or kind) | present(labels=dict(labels or {}))
            return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    raise InputError(
        f"{type(value).__name__} is not a registered kind",
        hint='call kistore.register(TheStruct, "example.org/v1") first',
    )


def instance_of(data: bytes, struct: type[S]) -> S:
    value = msgspec.json.decode(data)
    if REGISTERED.get((value["apiVersion"], value["kind"])) is not struct:
        found = f"{value['kind']} of {value['apiVersion']}"
        raise InputError(f"that is a {found}, for which {struct.__name__} is not registered")
    try:
        return msgspec.convert(value["spec"], struct, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"it does not fit {struct.__name__}: {error}") from None
