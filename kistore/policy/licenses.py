"""Whether an implementation can be deployed. It has no bearing on trust or rank."""

import re

from ..late import IMPORTING
from ..manifests.fields import Strict
from ..manifests.software import ImplementationRevision
from ..manifests.tasks import Candidate
from .facets import has_source

_PERMISSIVE = ("apache-2.0", "mit", "bsd-2-clause", "bsd-3-clause", "isc", "zlib", "bsl-1.0")


def is_spdx(expression: str) -> bool:
    with IMPORTING:
        from packaging.licenses import canonicalize_license_expression
    try:
        return bool(canonicalize_license_expression(expression))
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return False


def license_ids(expression: str) -> list[str]:
    """Of a lowercase expression, without its exceptions."""
    words = re.findall(r"[^\s()]+", re.sub(r"\swith\s+[^\s()]+", "", expression))
    return [word for word in words if word not in ("and", "or")]


def is_permissive(expression: str) -> bool:
    """Whether some choice among a lowercase expression's licences has only permissive ones."""

    def truth(flat: str) -> str:
        choices = (license_ids(choice) for choice in re.split(r"\sor\s", flat))
        return " mit " if any(ids and set(ids) <= set(_PERMISSIVE) for ids in choices) else " no "

    while inner := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(inner[0], truth(inner[1]))
    return truth(expression) == " mit "


def deployment_obstacles(spec: Strict | None) -> tuple[str, ...] | None:
    """None where the implementation is not held."""
    if isinstance(spec, Candidate):
        found = {"NO_PUBLIC_SOURCE": not spec.sources, "NO_INSTALL_RECIPE": True}
        found["LICENSE_UNKNOWN"] = True
    elif isinstance(spec, ImplementationRevision):
        terms = (spec.licensing.concluded, spec.licensing.declared)
        found = {
            "NO_PUBLIC_SOURCE": not has_source(spec),
            "NO_INSTALL_RECIPE": not spec.build_variants,
        }
        found["LICENSE_UNKNOWN"] = not any(is_spdx(each) for each in terms if each)
    else:
        return None
    return tuple(reason for reason, holds in found.items() if holds)
