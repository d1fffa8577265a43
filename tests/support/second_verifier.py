"""The verifier of verify.html under Node, and how its verdicts differ from kistore's."""

import base64
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import kistore

from .build import ROOT
from .servers import program

PAGE = ROOT / "kistore/web/assets/verify.html"

# Intact, trusted, accepted.
ACCEPTED, SHORT = (True, True, True), (True, True, False)
UNTRUSTED, BROKEN = (True, False, False), (False, False, False)

# What both verdicts on an intact file have: its members, and the fields of those that are objects.
_MEMBERS = ("kind", "summary", "claims", "caveats", "ranks", "witnessed")
_RUN = (
    *("digest", "kind", "name", "title", "status", "group", "statistic", "value", "unit"),
    *("observedAt", "implementation", "workload", "hardware", "authors", "evidence", "reasons"),
    *("loggedBy", "labelledBy", "loggedAt", "implementationLabelledBy", "witnessedAt"),
    *("reproducedBy", "unheeded"),
)
_SEAL = ("digest", "key", "index", "rules", "maintainers", "auditedBy")
_STATEMENT = ("digest", "type", "subject", "author", "authorName", "effect")
_SIGNER = ("key", "size", "trusted", "trustedThrough")


class RefusedError(Exception):
    pass


class SecondVerifier:
    def __init__(self, process):
        self._process = process

    def call(self, name, *arguments):
        """Return what a function of the verifier returns. Its numbers are doubles."""
        self._process.stdin.write(json.dumps({"call": name, "arguments": arguments}) + "\n")
        self._process.stdin.flush()
        line = self._process.stdout.readline()
        assert line, "Node has ended, with an error that is no refusal"
        answer = json.loads(line, parse_int=float)
        if "refused" in answer:
            raise RefusedError(answer["refused"])
        return answer["value"]

    def verify(self, data, **options):
        """Return the page's verdict, given the options of `kistore.verify`."""
        return self.call("verify", base64.b64encode(data).decode(), form_fields(**options))

    def compare(self, file, **options):
        """Return kistore's verdict on bytes or a JSON value, and a line for each difference."""
        data = file if isinstance(file, bytes) else json.dumps(file).encode()
        verdict = kistore.verify(data, **options)
        return verdict, differences(verdict, self.verify(data, **options))


@contextmanager
def second_verifier():
    command = [program("node"), ROOT / "tests/outside/verifier.js", PAGE]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:
        yield SecondVerifier(process)


def form_fields(keys=(), authority=None, min_size=None, audited_by=(), witnesses=None):
    """Return the options of `kistore.verify` as a reader would type them into the page."""
    sizes = min_size if isinstance(min_size, dict) else {"": min_size or 0}
    return {
        "keys": "\n".join(map(str, keys)),
        "authority": str(authority or ""),
        "auditedBy": "\n".join(map(str, audited_by)),
        "minSize": " ".join(f"{name}={n}".removeprefix("=") for name, n in sizes.items() if n),
        "witnesses": Path(witnesses).read_text() if witnesses else "",
    }


def outcome(verdict):
    return verdict.intact, verdict.trusted, verdict.ok


def differences(verdict, theirs):
    """Each verifier has its own words for what is wrong with a file that is not intact."""
    ours = json.loads(json.dumps(verdict.to_dict()), parse_int=float)
    ours["problems"] = [each["message"] for each in ours["problems"]]
    if outcome(verdict) != (theirs["intact"], theirs["trusted"], theirs["ok"]):
        return [
            f"kistore says {outcome(verdict)} {ours['problems']}; the page {theirs['problems']}"
        ]
    if not verdict.intact:
        return []
    ours, theirs = _comparable(ours), _comparable(theirs)
    return [
        f"{name}: kistore has {ours.get(name)!r}; the page {theirs.get(name)!r}"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]


def _comparable(verdict):
    found = {name: verdict[name] for name in _MEMBERS}
    found |= {name: sorted(verdict[name]) for name in ("notices", "problems")}
    found["withdrawn"] = {each["digest"]: each["name"] for each in verdict["withdrawn"]}
    for member, names, items in (
        ("run", _RUN, verdict["runs"]),
        ("seal", _SEAL, [verdict["seal"]] if verdict["seal"] else []),
        ("statement", _STATEMENT, verdict["statements"]),
        ("signer", _SIGNER, verdict["signers"]),
    ):
        for item in items:
            for name in names:
                value = sorted(item[name]) if isinstance(item[name], list) else item[name]
                found[f"{member} {item[names[0]][:30]} {name}"] = value
    return found
