"""A naive model of seals, on `rfc8785` and `hashlib` alone, and a signer who can lie."""

import base64
import json
from hashlib import sha256

import rfc8785

from .forge import log_raw


def root(leaves):
    if len(leaves) < 2:
        return sha256(b"\x00" + rfc8785.dumps(leaves[0]) if leaves else b"").digest()
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\x01" + root(leaves[:half]) + root(leaves[half:])).digest()


def root_text(leaves):
    return base64.b64encode(root(leaves)).decode()


def standings(store):
    """[group, rows, removed] for each group that a seal has, from what `runs` lists."""
    groups = {}
    for row in store.runs():
        removed = bool(row.reasons) and set(row.reasons) <= {"RETRACTED", "SUPERSEDED"}
        if row.kind == "BenchmarkRun" and (removed or not row.reasons):
            group = groups.setdefault(row.group, [row.group, [], 0])
            group[2] += removed
            if not removed:
                cost = -row.value if row.unit.endswith("_s") else row.value
                group[1].append((row.rank, cost, row.digest, row.value))
    return [
        [group, [{"digest": d, "rank": r, "value": v} for r, _, d, v in sorted(rows)], removed]
        for group, rows, removed in sorted(groups.values())
    ]


def top_leaves(groups):
    return [
        {"group": group, "removed": removed, "root": root_text(rows), "runs": len(rows)}
        for group, rows, removed in groups
    ]


def seal_object(store, groups=None, **changes):
    groups = standings(store) if groups is None else groups
    logs = [
        {"key": log.key, "checkpoint": store.checkpoint(origin=log.origin).note}
        for log in sorted(store.logs(), key=lambda log: log.key)
        if log.size or log.own
    ]
    keys = [each.key for each in store.trust_list().keys if "maintainer" in each.roles]
    seal = {"rules": "kistore-rules/1", "logs": logs, "maintainers": sorted(keys)}
    return seal | {"groups": len(groups), "root": root_text(top_leaves(groups))} | changes


def log_seal(store, seal):
    log_raw(store, ("seal", rfc8785.dumps(seal), None))
    store.reindex()


def opened(receipt):
    return json.loads(receipt.text)
