"""Validate a manifest, given as text or values, and compute its canonical bytes and digest.

The fast path decodes JSON straight into Structs, and only ever accepts. Anything unusual goes to
the slow path in `validation`, which also words the errors.
"""

import functools
import operator
import re
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any, Literal

import msgspec

from .. import limits
from ..canonical import canonicalize, encode_struct, has_astral
from ..errors import InputError
from ..phrases import did_you_mean
from .custom import REGISTERED, Custom, check_registered, custom_object, is_custom
from .fields import Metadata, Strict
from .kinds import KINDS, api_version_of
from .labels import Label
from .validation import DECODE_ERRORS, check_keys, describe, parse_json, pattern_check, validate

MANIFEST_FIELDS = ("apiVersion", "kind", "metadata", "spec")

# The fast path cannot handle an escaped character beyond U+FFFF, nor count an escaped colon.
_RISKY_ESCAPE = re.compile(rb"\\u(?:[dD]|003)")

_BACKSLASH, _COLON = ord("\\"), ord(":")

_OBJECT_PREFIXES = {
    spec: b'{"apiVersion":"%b","kind":"%b","spec":' % (api_version_of(spec).encode(), kind.encode())
    for kind, spec in KINDS.items()
}

_BUILT_IN_PREFIXES = (b'{"apiVersion":"kernelindex.dev/', b'{"apiVersion":"kistore/')


class Manifest(msgspec.Struct, frozen=True, gc=False):
    """A valid manifest without its metadata.

    `data` is the stored object: `{apiVersion, kind, spec}` in canonical form. `digest` is its
    sha256.
    """

    digest: bytes
    data: bytes
    spec: Strict

    @property
    def kind(self) -> str:
        return self.spec.kind if isinstance(self.spec, Custom) else type(self.spec).__name__


class Labelled(msgspec.Struct, frozen=True, gc=False):
    """A manifest together with its label."""

    manifest: Manifest
    label: Label


class _StoredCustom(Strict):
    """The JSON form of a stored manifest of a user's kind."""

    api_version: str
    kind: str
    spec: Any

    def parsed(self) -> Custom:
        return Custom(self.api_version, self.kind, self.spec)


def parse_manifest(text: bytes) -> Labelled:
    """Validate one manifest given as UTF-8 JSON."""
    if len(text) > limits.MANIFEST_BYTES:
        raise too_large()
    return parse_quickly(text) or manifest_from_value(parse_json(text))


def parse_quickly(text: bytes) -> Labelled | None:
    """Return the manifest by the fast path, or None if it is invalid or needs the slow path."""
    if (document := _decode_quickly(text, with_metadata=True)) is None:
        return None
    kind = document.spec.__class__
    spec, metadata = encode_struct(document.spec), encode_struct(document.metadata)
    data = b"%b%b}" % (_OBJECT_PREFIXES[kind], spec)
    # msgspec keeps the last of duplicate keys. A dropped member takes its colon along, so equal
    # counts prove that there was none. The one extra colon follows "metadata".
    if (
        data.count(_COLON) + metadata.count(_COLON) + 1 != text.count(_COLON)
        or len(data) + len(metadata) > limits.MANIFEST_BYTES
        or not (pattern_check(kind)(spec) and pattern_check(Metadata)(metadata))
    ):
        return None
    return Labelled(Manifest(sha256(data).digest(), data, document.spec), Label(document.metadata))


def manifest_from_value(value: object) -> Labelled:
    """Validate a manifest given as dicts and lists, by the slow path."""
    if not isinstance(value, Mapping):
        raise InputError(f"expected a manifest, found {describe(value)}")
    check_keys(value, MANIFEST_FIELDS, MANIFEST_FIELDS)
    manifest = _validate_object(value)
    try:
        metadata = validate(value["metadata"], Metadata)
    except InputError as error:
        raise error.under("metadata") from None
    if len(manifest.data) + len(encode_struct(metadata)) > limits.MANIFEST_BYTES:
        raise too_large()
    return Labelled(manifest, Label(metadata))


def load_object(digest: bytes, data: bytes) -> Manifest:
    """Decode a stored manifest, trusting that `accept_object` or validation has passed it."""
    if data.startswith(_BUILT_IN_PREFIXES):
        return Manifest(digest, data, _decoder(False)(data).spec)
    return Manifest(digest, data, msgspec.json.decode(data, type=_StoredCustom).parsed())


def accept_object(digest: bytes, data: bytes) -> Manifest:
    """Decode a logged manifest. Raise unless it is valid and in canonical form."""
    if len(data) > limits.MANIFEST_BYTES:
        raise too_large()
    document = _decode_quickly(data, with_metadata=False)
    if document:
        kind = document.spec.__class__
        spec = encode_struct(document.spec)
        if data == _OBJECT_PREFIXES[kind] + spec + b"}" and pattern_check(kind)(spec):
            return Manifest(digest, data, document.spec)
    value = parse_json(data)
    if not isinstance(value, dict):
        raise InputError(f"expected a manifest, found {describe(value)}")
    fields = ("apiVersion", "kind", "spec")
    check_keys(value, fields, fields)
    manifest = _validate_object(value, logged=True)
    if manifest.data != data:
        raise InputError("the manifest is not in canonical form")
    return manifest


def too_large() -> InputError:
    """Return the error for a manifest that is larger than the limit."""
    return InputError(f"a manifest may be at most {limits.in_mib(limits.MANIFEST_BYTES)}")


def _validate_object(value: Mapping[str, Any], *, logged: bool = False) -> Manifest:
    """Validate `apiVersion`, `kind` and `spec`. A `logged` user's kind need not be registered."""
    api_version, kind = value["apiVersion"], value["kind"]
    is_users_kind = is_custom(api_version, kind) and kind not in KINDS
    if is_users_kind and (logged or (api_version, kind) in REGISTERED):
        data, custom = custom_object(api_version, kind, value["spec"])
        if not logged:
            check_registered(api_version, kind, custom.value)
        return Manifest(sha256(data).digest(), data, custom)
    pairs = [*((api_version_of(spec), name) for name, spec in KINDS.items()), *REGISTERED]
    for field, known in (
        ("apiVersion", [version for version, _ in pairs]),
        ("kind", [name for version, name in pairs if version == api_version]),
    ):
        if value[field] not in known:
            reason = f"{describe(value[field])} is not a known {field}"
            hint = did_you_mean(value[field] if isinstance(value[field], str) else "", known)
            for version, name in pairs:
                if name == value[field]:
                    hint = f"{name} has the apiVersion {version}"
            raise InputError(reason, hint=hint, path=(field,))
    try:
        spec = validate(value["spec"], KINDS[value["kind"]])
    except InputError as error:
        raise error.under("spec") from None
    canonical = canonicalize(msgspec.to_builtins(spec, enc_hook=float))
    data = _OBJECT_PREFIXES[type(spec)] + canonical + b"}"
    return Manifest(sha256(data).digest(), data, spec)


def _decode_quickly(text: bytes, *, with_metadata: bool) -> Any:
    """Return the text decoded into Structs, or None if the fast path cannot be trusted with it."""
    if len(text) > limits.MANIFEST_BYTES or has_astral(text):
        return None
    if _BACKSLASH in text and _RISKY_ESCAPE.search(text):
        return None
    try:
        return _decoder(with_metadata)(text)
    except DECODE_ERRORS:
        return None


@functools.cache
def _decoder(with_metadata: bool) -> Callable[[bytes], Any]:
    """Return a function that decodes a manifest of any built-in kind, chosen by its `kind`."""
    metadata: list[Any] = [("metadata", Metadata)] if with_metadata else []
    documents = (
        msgspec.defstruct(
            kind,
            [("apiVersion", Literal[api_version_of(spec)]), *metadata, ("spec", spec)],
            tag_field="kind",
            tag=kind,
            forbid_unknown_fields=True,
            gc=False,
        )
        for kind, spec in KINDS.items()
    )
    return msgspec.json.Decoder(functools.reduce(operator.or_, documents)).decode
