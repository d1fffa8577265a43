"""Join the files of this folder into verify.html. Run with `python -m verifier.join`."""

import base64
import re
from hashlib import sha256
from pathlib import Path
from string import Template

from .schemas import schemas_script

SOURCES = Path(__file__).parent
TARGET = SOURCES.parent / "kistore/web/assets/verify.html"

# The scripts share one scope. Each may use, while it loads, what those before it define.
FORMS = ["bytes", "words", "json", "shapes", "fields"]
INTACTNESS = [
    *("merkle", "checkpoints", "entries", "manifests", "runs", "statements", "links", "seals"),
    *("ranks", "belonging", "receipts"),
]
JUDGEMENT = [
    *("chains", "trust", "levels", "witnesses", "dates", "demands", "contents", "notices"),
    *("summary", "inputs", "verdicts"),
]
PAGE = ["report", "page"]

# With the comments the page would be over 100 kB. Every line of code stays as it is written.
_COMMENT = re.compile(r"^\t*(?:/\*\*.*?\*/|//[^\n]*)\n", re.MULTILINE | re.DOTALL)


def joined() -> str:
    """Return the text of verify.html."""
    style = "\n" + _read("page.css")
    verifier = _script(*_scripts(FORMS), schemas_script(), *_scripts(INTACTNESS + JUDGEMENT))
    page = _script(*_scripts(PAGE))
    # The one request that the page makes is for the receipt of a run on its own site.
    policy = (
        f"default-src 'none'; script-src {_hash(verifier)} {_hash(page)}; "
        f"style-src {_hash(style)}; connect-src 'self'; "
        "form-action 'none'; base-uri 'none'"
    )
    template = Template(_read("page.html"))
    return template.substitute(policy=policy, style=style, verifier=verifier, page=page)


def _read(name: str) -> str:
    return (SOURCES / name).read_text(encoding="utf-8")


def _scripts(names: list[str]) -> list[str]:
    return [f"// {name}.js" + _COMMENT.sub("", _read(f"{name}.js")) for name in names]


def _script(*parts: str) -> str:
    return "\n".join(['\n"use strict";\n', *parts])


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(text.encode()).digest()).decode()}'"


if __name__ == "__main__":
    TARGET.write_bytes(joined().encode())
