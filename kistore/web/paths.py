"""Where pages are, below the root. A path holds fixed words, numbers and digests, and no more."""

from ..canonical import DIGEST_PREFIX
from ..storage.settings import run_path

run = run_path


def group(digest: str) -> str:
    return f"group/{digest.removeprefix(DIGEST_PREFIX)}/"


def operation(digest: str) -> str:
    return f"operation/{digest.removeprefix(DIGEST_PREFIX)}/"


def artifact(digest: str) -> str:
    """Web servers give this suffix a type that browsers save and never show."""
    return f"artifact/{digest.removeprefix(DIGEST_PREFIX)}.bin"


def root_from(path: str) -> str:
    """Links are relative, so that the pages work under any prefix."""
    return "../" * path.count("/") or "./"
