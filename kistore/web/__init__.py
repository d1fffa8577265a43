"""A store over HTTP, read-only: the files of a mirror, and pages for people."""

from ..errors import InputError
from ..late import is_installed
from ..phrases import how_to_install


def missing_extra() -> InputError | None:
    """Return the error to raise, if the optional extra that pages need is not installed."""
    if is_installed("jinja2"):
        return None
    return InputError("pages need kistore's extra `pages`", hint=how_to_install("pages"))
