"""Serves verify.html, the page that checks a receipt in the reader's browser."""

import re
from importlib.resources import files

from .responses import HTML, Response, content

_POLICY = re.compile(rb'http-equiv="Content-Security-Policy" content="([^"]+)"')


def verifier_page() -> Response:
    """Return the packaged file unchanged, so that a reader can compare it with another copy.

    Its script is inline, so it has a policy of its own, which names that script by its hash.
    """
    page = files(__package__).joinpath("assets/verify.html").read_bytes()
    response = content(HTML, page)
    response.headers["Content-Security-Policy"] = _POLICY.findall(page)[0].decode()
    return response
