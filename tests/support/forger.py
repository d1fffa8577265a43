"""A signer that shares no code with kistore, and makes receipts and rank proofs of anything."""

import base64
from hashlib import sha256

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from . import sealing
from .build import digest, j, measurement, run

FORMATS = {None: "kistore receipt 1", 1: "kistore rank proof 1", 2: "kistore rank proof 2"}
AT = "2026-01-01T00:00Z"


def rate(value, unit="gb_s"):
    name = f"{unit}-{value}".replace("+", "")
    return run(None, name=name, measurements=[measurement(value, unit)])


def entries_of(file, kind):
    return [each for each in file["entries"] if each["entry"]["type"] == kind]


def b64(data):
    return base64.b64encode(data).decode()


def path_to(index, leaves):
    if len(leaves) < 2:
        return []
    half = 1 << (len(leaves) - 1).bit_length() - 1
    if index < half:
        return [*path_to(index, leaves[:half]), sealing.root_text(leaves[half:])]
    return [*path_to(index - half, leaves[half:]), sealing.root_text(leaves[:half])]


def consistency(size, leaves, is_whole=True):
    """RFC 6962's SUBPROOF."""
    if size == len(leaves):
        return [] if is_whole else [sealing.root_text(leaves)]
    half = 1 << (len(leaves) - 1).bit_length() - 1
    if size <= half:
        return [*consistency(size, leaves[:half], is_whole), sealing.root_text(leaves[half:])]
    return [*consistency(size - half, leaves[half:], False), sealing.root_text(leaves[:half])]


def logged(manifest, **label):
    subject = {name: value for name, value in manifest.items() if name != "metadata"}
    return "manifest", subject, {"metadata": manifest["metadata"], **label}


class Forger:
    """Signs whatever it is given, which reaches the checks that come after the hashes."""

    def __init__(self, name="example.org/forger", seed=""):
        self.name = name
        self.secret = Ed25519PrivateKey.from_private_bytes(sha256((name + seed).encode()).digest())
        public = b"\x01" + self.secret.public_key().public_bytes_raw()
        self.id = sha256(f"{name}\n".encode() + public).digest()[:4]
        self.key = f"{name}+{self.id.hex()}+{b64(public)}"

    def note(self, leaves, more=""):
        text = f"{self.name}\n{len(leaves)}\n{sealing.root_text(leaves)}\n{more}"
        return f"{text}\n— {self.name} {b64(self.id + self.secret.sign(text.encode()))}\n"

    def says(self, kind, subject, spell=rfc8785.dumps, /, **predicate):
        said = {"_type": "https://in-toto.io/Statement/v1"}
        said |= {"subject": [{"digest": {"sha256": subject[7:]}}]}
        said |= {"predicateType": f"urn:kistore:{kind}:v1"}
        said |= {"predicate": {"author": self.key, "at": AT} | predicate}
        data = spell(said)
        signed = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(data), data)
        spelling = {} if spell is rfc8785.dumps else {"payload": b64(data)}
        return "statement", said, {"sig": b64(self.secret.sign(signed))} | spelling

    def link(self, old, items, new, **more):
        """From the log of `old` with these items to that of `new`, signed with this key."""
        link = {"old": old.key, "new": new.key, "size": len(items)}
        link |= {"root": sealing.root_text(old.leaves(items))} | more
        return link | {"sig": b64(self.secret.sign(b"kistore link 1\n" + rfc8785.dumps(link)))}

    def prefix(self, items, size):
        leaves = self.leaves(items)
        root, proof = sealing.root_text(leaves[:size]), consistency(size, leaves)
        return {"key": self.key, "size": size, "root": root, "proof": proof}

    def leaves(self, items):
        return [
            {"type": kind, "subject": j(subject), "about": about and j(about), "at": AT}
            for kind, subject, about in items
        ]

    def receipt(self, *items, more=""):
        """Of the first item."""
        leaves = self.leaves(items)
        note, entries = self.note(leaves, more), []
        for at, (_, subject, about) in enumerate(items):
            lines = ["c2sp.org/tlog-proof@v1", f"index {at}", *path_to(at, leaves), "", note]
            entries += [
                {"subject": subject, "about": about, "entry": leaves[at], "proof": "\n".join(lines)}
            ]
        file = {"format": "kistore receipt 1", "claims": [j(items[0][1])], "logs": [self.key]}
        return file | {"entries": entries, "files": {}}

    def rank_proof(
        self, claim, rows, at=1, group=None, version=2, edits=None, lay=None, inputs=None, **changes
    ):
        """`rows` are a rank and a value each, and the claim's is at `at`.

        `changes` are to the seal, and `edits` to the `policy`, `run`, `leader` or `top` leaf,
        where `...` takes a member out. `lay` makes the items before and after the seal from the
        claim's and the policy's, and `inputs` makes the seal's from that of its own log.
        """
        edits, new = edits or {}, version == 2

        def edited(name, value):
            return {k: v for k, v in (value | edits.get(name, {})).items() if v is not ...}

        credit = {"label": j(logged(claim)[2]), "log": self.key}
        more = (
            {"evidence": "reported", "credit": credit, "implementationCredit": None} if new else {}
        )
        rows = [
            edited(
                "run" if n == at else "leader",
                {"digest": digest(claim) if n == at else j(n), "rank": rank, "value": value} | more,
            )
            for n, (rank, value) in enumerate(rows)
        ]
        spec, (first, *_) = claim["spec"], claim["spec"]["measurements"]
        named = {name: spec[f"{name}Digest"] for name in ("workload", "protocol", "environment")}
        metric = f"{first['metric']}:{first['statistic']}:{first['unit']}"
        group = group or j(named | {"kind": "BenchmarkRun", "metric": metric})
        more = {"reruns": 0, "workloadCredit": None} if new else {}
        top = edited("top", sealing.top_leaves([[group, rows, 0, more]])[0])
        paths = {"group": top | {"index": 0, "path": []}}
        for name, n in (("run", at), ("leader", 0)):
            paths[name] = rows[n] | {"index": n, "path": path_to(n, rows)}

        policy = {"logs": [self.key], "maintainers": [], "runners": [], "tolerance": "5%"}
        policy |= {
            "rerunsApart": False,
            "tiesOff": False,
            "dropped": {"logs": [], "maintainers": []},
        }
        policy = "policy", edited("policy", policy), None
        before, after = (
            lay(logged(claim), policy) if lay else ([logged(claim), *[policy] * new], [])
        )
        own = self.input(*before)
        seal = {"rules": f"kistore-rules/{version}", "logs": inputs(own) if inputs else [own]}
        seal |= {"maintainers": [], "groups": 1, "root": sealing.root_text([top])} | changes
        file = self.receipt(*before, ("seal", seal, None), *after)
        file |= {"format": FORMATS[version], "claims": [digest(claim)], "ranks": [paths]}
        kept = ("manifest", "statement", "seal")
        file["entries"] = [each for kind in kept for each in entries_of(file, kind)]
        if new:
            file["policy"] = next(
                e for e in self.receipt(*before)["entries"] if e["subject"] is policy[1]
            )
        return file

    def input(self, *items):
        return {"key": self.key, "checkpoint": self.note(self.leaves(items))}
