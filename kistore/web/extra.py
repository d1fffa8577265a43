"""Whether the optional extra that pages need is installed."""

from importlib.util import find_spec

from ..errors import InputError


def missing_extra() -> InputError | None:
    if find_spec("jinja2"):
        return None
    hint = "in a clone of its repository, run: pip install '.[pages]'"
    return InputError("pages need kistore's extra `pages`", hint=hint)
