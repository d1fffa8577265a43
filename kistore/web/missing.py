"""The 404 page of a static site."""

import base64
import hashlib
from importlib.resources import files

from markupsafe import Markup

from .responses import Response
from .visits import Visit


def missing_page(visit: Visit) -> Response:
    """Render the page with its style and script inline, which its policy names by their hashes."""
    style, script = (
        files(__package__).joinpath(f"assets/{name}").read_text("utf-8")
        for name in ("style.css", "missing.js")
    )
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "connect-src 'self'; base-uri 'none'"
    )
    return visit.render(
        "missing",
        own_policy=policy,
        base_url=visit.base_url,
        style=Markup(style),
        script=Markup(script),
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
