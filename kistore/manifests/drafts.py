"""Writing manifests as plain values, from names that people and other tools chose."""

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


def token(text: str) -> str:
    word = re.sub("[^a-z0-9_]", "_", text.lower())
    return word if "a" <= word[:1] <= "z" else f"x_{word}"


def slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")[:100]


def name_for(text: str) -> str:
    """The nearest valid `metadata.name`."""
    return re.sub(r"[^a-z0-9._]+", "-", text.lower()).strip("-._")[:200] or "unnamed"


def clipped(text: str, units: int) -> str:
    """To a length in UTF-16 units, for titles and notes. The middle goes."""
    if len(text) * 2 <= units or len(text.encode("utf-16-le", "replace")) <= 2 * units:
        return text
    half = (units - 1) // (2 if text.isascii() else 4)
    return f"{text[:half]}…{text[-half:]}"


def vendor_of(product: str) -> str:
    plain = product.lower().replace("_", " ")
    return next((name for name, words in _VENDORS.items() if re.search(words, plain)), "unknown")


def present(**fields: Any) -> dict[str, Any]:
    """Without those that are None or an empty collection, which a manifest leaves out."""
    return {name: value for name, value in fields.items() if value not in (None, {}, [], "")}


def names_for(title: str) -> dict[str, Any]:
    name = name_for(title)
    return {"name": name} if name == title else {"name": name, "title": clipped(title, 200)}


def manifest(kind: str, title: str, spec: Mapping[str, Any], **metadata: Any) -> dict[str, Any]:
    header = {"apiVersion": api_version_of(KINDS[kind]), "kind": kind}
    return {**header, "metadata": names_for(title) | present(**metadata), "spec": spec}


def checked(value: Mapping[str, Any]) -> Labelled:
    """By the fast path where it can. Errors name the kind, since the user wrote no manifest."""
    try:
        found = _parse_repeated(msgspec.json.encode(value))
    except (TypeError, ValueError, OverflowError, RecursionError):
        found = None
    try:
        return found or manifest_from_value(value)
    except InputError as error:
        error.path = (str(value.get("kind")), *error.path[error.path[:1] == ("spec",) :])
        raise


_parse_repeated = functools.lru_cache(maxsize=256)(parse_quickly)
