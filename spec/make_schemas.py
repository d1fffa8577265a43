"""Write schemas/ from the Structs that do the validating. Run with `make spec`."""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec

from kistore.manifests.fields import DURATION_PATTERN, Metadata
from kistore.manifests.kinds import KINDS, api_version_of
from kistore.manifests.labels import Label


def all_schemas() -> dict[str, Any]:
    """A schema for each kind, and one for labels, by name."""
    roots: dict[str, type] = {"Label": Label}
    for kind, spec in KINDS.items():
        fields: list[Any] = [
            ("apiVersion", Literal[api_version_of(spec)]),
            ("kind", Literal[kind]),
            ("metadata", Metadata),
            ("spec", spec),
        ]
        roots[kind] = msgspec.defstruct("Manifest", fields, forbid_unknown_fields=True)
    return {name: _schema(name, root) for name, root in roots.items()}


def _schema(name: str, root: type) -> Any:
    schema = msgspec.json.schema(root)
    definitions = schema["$defs"]
    for info in _structs(msgspec.inspect.type_info(root)):
        properties = definitions[info.cls.__name__]["properties"]
        for field in info.fields:
            _admit_duration_text(properties[field.encode_name], field.type)
    if root is Label:
        # Any value is accepted for it, as for a member that a reader does not know.
        definitions["Label"]["properties"].pop("place", None)
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": name}
    # JSON Schema's patterns are JavaScript's, where $ is what \Z is in Python.
    return msgspec.json.decode(msgspec.json.encode(header | schema).replace(rb"\\Z", b"$"))


def _structs(info: Any) -> list[msgspec.inspect.StructType]:
    if isinstance(info, msgspec.inspect.StructType):
        return [info, *(found for field in info.fields for found in _structs(field.type))]
    inner = getattr(info, "item_type", None) or getattr(info, "value_type", None)
    return _structs(inner) if inner else []


def _admit_duration_text(schema: dict[str, Any], info: msgspec.inspect.Type) -> None:
    match info:
        case msgspec.inspect.TupleType():
            for item, item_info in zip(schema["prefixItems"], info.item_types, strict=True):
                _admit_duration_text(item, item_info)
        case msgspec.inspect.Metadata(extra={"duration": True}):
            schema.update(type=["integer", "string"], pattern=DURATION_PATTERN)


if __name__ == "__main__":
    for name, schema in all_schemas().items():
        path = Path(__file__).parent / "schemas" / f"{name}.schema.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(schema, indent=1) + "\n")
