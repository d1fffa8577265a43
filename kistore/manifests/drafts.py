"""Helpers for building manifests as plain values, from names that people and other tools chose."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from ..errors import InputError
from .kinds import KINDS, api_version_of
from .manifest import Labelled, manifest_from_value, parse_quickly

_VENDORS = {
    "nvidia": r"nvidia|geforce|quadro|tesla|\brtx|\b(?:g?[abh][0-9]00|l40?s?|t4|v100|h20)\b",
    "amd": r"\bamd|radeon|instinct|epyc|ryzen|\bmi[0-9]{3}",
    "intel": r"intel|xeon",
    "apple": r"apple",
}

# The rows of one file repeat the same few protocols, environments and tasks.
_parse_cached = functools.lru_cache(maxsize=256)(parse_quickly)


def as_token(text: str) -> str:
    """Return the text as a valid `Token`: a lowercase letter, then letters, digits or _."""
    word = re.sub("[^a-z0-9_]", "_", text.lower())
    return word if "a" <= word[:1] <= "z" else f"x_{word}"


def as_slug(text: str) -> str:
    """Return the text in the form of a `Slug`: lowercase letters and digits, joined by hyphens."""
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")[:100]


def name_for(text: str) -> str:
    """Return the valid `metadata.name` that is closest to the text."""
    return re.sub(r"[^a-z0-9._]+", "-", text.lower()).strip("-._")[:200] or "unnamed"


def shortened(text: str, units: int) -> str:
    """Return the text cut to at most this many UTF-16 units, with … in place of its middle."""
    if len(text) * 2 <= units or len(text.encode("utf-16-le", "replace")) <= 2 * units:
        return text
    half = (units - 1) // (2 if text.isascii() else 4)
    return f"{text[:half]}…{text[-half:]}"


def vendor_of(product: str) -> str:
    """Return the vendor that a CPU's or GPU's product name suggests, or "unknown"."""
    plain = product.lower().replace("_", " ")
    return next((name for name, words in _VENDORS.items() if re.search(words, plain)), "unknown")


def non_empty(**fields: Any) -> dict[str, Any]:
    """Return the fields that are neither None nor empty, since a manifest leaves those out."""
    return {name: value for name, value in fields.items() if value not in (None, {}, [], "")}


def name_and_title(title: str) -> dict[str, Any]:
    """Return metadata with a valid `name`, and with the `title` too if that differs."""
    name = name_for(title)
    return {"name": name} if name == title else {"name": name, "title": shortened(title, 200)}


def draft_manifest(
    kind: str, title: str, spec: Mapping[str, Any], **metadata: Any
) -> dict[str, Any]:
    """Return a manifest of a built-in kind as plain values, without validating it."""
    header = {"apiVersion": api_version_of(KINDS[kind]), "kind": kind}
    return {**header, "metadata": name_and_title(title) | non_empty(**metadata), "spec": spec}


def validate_draft(value: Mapping[str, Any]) -> Labelled:
    """Validate a drafted manifest, by the fast path where possible.

    An error's path begins with the kind instead of `spec`, since the user wrote no manifest.
    """
    try:
        found = _parse_cached(msgspec.json.encode(value))
    except (TypeError, ValueError, OverflowError, RecursionError):
        found = None
    try:
        return found or manifest_from_value(value)
    except InputError as error:
        inner = error.path[1:] if error.path[:1] == ("spec",) else error.path
        error.path = (str(value.get("kind")), *inner)
        raise


def make_manifest(kind: str, title: str, spec: Mapping[str, Any], **metadata: Any) -> Labelled:
    """Draft a manifest of a built-in kind, and validate it."""
    return validate_draft(draft_manifest(kind, title, spec, **metadata))
