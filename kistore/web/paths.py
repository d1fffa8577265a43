"""The paths of pages, relative to the site's root.

A path holds only fixed words, numbers and digests.
"""

from ..canonical import DIGEST_PREFIX
from ..wording import run_path

VERIFIER = "verify.html"

run = run_path


def verifier_of(digest: str) -> str:
    """Return the address of the verifier, opened with a run's receipt. It never holds a key."""
    return f"{VERIFIER}#run/{digest.removeprefix(DIGEST_PREFIX)}"


def group(digest: str) -> str:
    return f"group/{digest.removeprefix(DIGEST_PREFIX)}/"


def operation(digest: str) -> str:
    return f"operation/{digest.removeprefix(DIGEST_PREFIX)}/"


def artifact(digest: str) -> str:
    """Return the path of an artifact's file.

    Web servers give the suffix .bin a type that browsers save and never show.
    """
    return f"artifact/{digest.removeprefix(DIGEST_PREFIX)}.bin"


def root_from(path: str) -> str:
    """Return the relative link from a page to the root.

    All links are relative, so that the pages work under any prefix.
    """
    return "../" * path.count("/") or "./"
