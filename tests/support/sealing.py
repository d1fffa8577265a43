"""A naive model of seals, on `rfc8785` and `hashlib` alone, and a signer who can lie."""

import base64
import json
from hashlib import sha256

import rfc8785

import kistore

from .forge import log_raw


def root(leaves):
    if len(leaves) < 2:
        return sha256(b"\x00" + rfc8785.dumps(leaves[0]) if leaves else b"").digest()
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\x01" + root(leaves[:half]) + root(leaves[half:])).digest()


def root_text(leaves):
    return base64.b64encode(root(leaves)).decode()


def credit(store, digest):
    """Of the log that `show` lists first."""
    if digest not in store:
        return None
    try:
        first = store.show(digest).logs[0]
    except kistore.RefError:
        return None
    (key,) = (log.key for log in store.logs() if log.origin == first.origin)
    return {"label": first.label, "log": key}


def standings(store, rules=2):
    """[group, rows, removed, more] for each group that a seal has, from what `runs` lists."""
    groups = {}
    for row in store.runs():
        reasons = set(row.reasons or ())
        if row.kind != "BenchmarkRun" or not reasons <= {"RETRACTED", "SUPERSEDED", "RERUN"}:
            continue
        group = groups.setdefault(row.group, [row.group, [], 0, {}])
        group[2] += bool(reasons - {"RERUN"})
        leaf = {"digest": row.digest, "rank": row.rank, "value": row.value}
        if rules == 2:
            spec = json.loads(store.cat(row.digest))["spec"]
            group[3]["reruns"] = group[3].get("reruns", 0) + ("RERUN" in reasons)
            group[3]["workloadCredit"] = credit(store, spec["workloadDigest"])
            leaf |= {"evidence": row.evidence, "credit": credit(store, row.digest)}
            leaf["implementationCredit"] = credit(store, spec["implementationDigest"])
            keys = {log.origin: log.key for log in store.logs()}
            first, *others = (keys[each.origin] for each in store.show(row.digest).logs)
            chain = next((each for each in store.trust_list().chains if first in each), ())
            if others := [key for key in others if key not in chain]:
                leaf["alsoLoggedBy"] = others
        if not reasons:
            cost = -row.value if row.unit.endswith("_s") else row.value
            group[1].append((row.rank, cost, row.digest, leaf))
    return [
        [group, [leaf for *_, leaf in sorted(rows)], *rest]
        for group, rows, *rest in sorted(groups.values())
    ]


def top_leaves(groups):
    return [
        {"group": group, "removed": removed, "root": root_text(rows), "runs": len(rows), **more}
        for group, rows, removed, more in groups
    ]


def sealed_root(store, rules=2):
    return root_text(top_leaves(standings(store, rules)))


def maintainers(store):
    return sorted(each.key for each in store.trust_list().keys if "maintainer" in each.roles)


def policy_object(store, **changes):
    trust, logs = store.trust_list(), [log.key for log in store.logs() if log.counts]
    earlier = [each for each in store.seals() if each.key == store.key().key]
    runners = sorted((k.key, k.operator or "") for k in trust.keys if "runner" in k.roles)
    dropped = {
        "logs": sorted({log.key for each in earlier for log in each.logs}.difference(logs)),
        "maintainers": sorted(
            {key for each in earlier for key in each.maintainers}.difference(maintainers(store))
        ),
    }
    return {
        "logs": logs,
        "maintainers": maintainers(store),
        "runners": [{"key": key, "operator": operator} for key, operator in runners],
        "tolerance": f"{trust.tolerance:g}%",
        "rerunsApart": trust.reruns_apart,
        "tiesOff": trust.ties_off,
        "dropped": dropped,
    } | changes


def seal_object(store, groups=None, rules=2, **changes):
    """Under rules 2, the policy must be the last entry of the store's log."""
    groups = standings(store, rules) if groups is None else groups
    logs = [
        {"key": log.key, "checkpoint": store.checkpoint(origin=log.origin).note}
        for log in sorted(store.logs(), key=lambda log: log.key)
        if log.counts and (log.size or log.own or rules != 1)
    ]
    seal = {"rules": f"kistore-rules/{rules}", "logs": logs, "maintainers": maintainers(store)}
    return seal | {"groups": len(groups), "root": root_text(top_leaves(groups))} | changes


def log_policy(store, **changes):
    log_raw(store, ("policy", rfc8785.dumps(policy_object(store, **changes)), None))


def log_seal(store, seal):
    log_raw(store, ("seal", rfc8785.dumps(seal), None))
    store.reindex()


def opened(receipt):
    return json.loads(receipt.text)
