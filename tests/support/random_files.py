"""Random receipts and rank proofs whose signatures all hold, each with a reader's options."""

import json

from . import build
from .build import digest, j, measurement, run
from .forger import AT, Forger, b64, entries_of, logged
from .mutations import ODD_NUMBERS, ODD_TEXTS, changed_value

ADA, BOB, EVE, LAB, RIG = PARTIES = [Forger(name) for name in ("ada", "bob", "eve", "lab", "rig")]
NAMESAKE = Forger("ada", seed="another")
UNITS = ["ns", "us", "ms", "s", "gb_s", "tflops", "kib", "items_s", "joules", "points"]
UNITS += ["accuracy_higher", "loss_lower", "gb_s_lower", "ms_higher", "lower"]


def _some(rng, items, chance=0.5):
    return [each for each in items if rng.random() < chance]


def _keys(parties):
    return sorted(each.key for each in parties)


def merged(first, *others):
    """Return a file with the logs and entries of others too."""
    parts = ("logs", "entries")
    return first | {n: [each for file in (first, *others) for each in file[n]] for n in parts}


def _labelled(rng, manifest):
    title = rng.choice([text for text in ODD_TEXTS if len(text) <= 100])
    more = {"title": title, "authors": [{"name": f"author {rng.randrange(9)}"}]}
    return logged(manifest | {"metadata": manifest["metadata"] | dict(_some(rng, more.items()))})


def _statements(rng, claim, reruns):
    """Return statements by anyone about a run and its reruns, and cancellations of some."""
    runs, said = [digest(each) for each in (claim, *reruns)], []

    def say(kind, subject, authors=PARTIES, **predicate):
        at = f"2026-01-01T00:0{rng.randrange(3)}{rng.choice(['', ':00', ':00.50', ':00.5'])}Z"
        said.append(rng.choice(authors).says(kind, subject, at=at, **predicate))

    for each in runs[1:] + _some(rng, [j("absent")], 0.1):
        say("rerun", runs[0], [LAB, RIG, LAB, RIG, BOB], run=each)
    for each in _some(rng, runs, 0.3) + _some(rng, runs[:1], 0.3):
        say("retraction", each, PARTIES[:3], reason=rng.choice(ODD_TEXTS[:20]) + str(len(said)))
    for each in _some(rng, runs, 0.1):
        say("supersession", each, PARTIES[:3], run=j("newer"))
    if rng.random() < 0.2:
        say("report", runs[0], reason="other", note="odd")
    for _, statement, _ in _some(rng, said, 0.25):
        say("cancellation", j(statement))
    return said


def _runs(rng):
    """Return a run, and some that repeat it with values near the edge of a tolerance."""
    value, unit = (
        rng.choice([*(n for n in ODD_NUMBERS if n < 1e300), rng.uniform(0, 10) ** 7]),
        rng.choice(UNITS),
    )
    values = {
        value / 100 * share for share in rng.sample([90, 95, 99, 105, 110], rng.randrange(3))
    } - {value}
    return [
        run(None, name=f"run-{n}", measurements=[measurement(each, unit)], evidence=build.LOGS)
        for n, each in enumerate([value, *sorted(values)])
    ]


def _reader(rng):
    options = {"keys": [each.key for each in _some(rng, [BOB, ADA, EVE], 0.6)]}
    options["keys"] += _keys(_some(rng, [NAMESAKE], 0.1))
    demands = {
        "min_size": rng.choice([rng.randrange(9), {rng.choice(["ada", "bob", BOB.key]): 3}]),
        "audited_by": [rng.choice([LAB, RIG]).key],
    }
    options |= dict(_some(rng, demands.items(), 0.15))
    return options | dict(_some(rng, [("authority", rng.choice([EVE, EVE, ADA]).key)]))


def receipt(rng):
    """Return a receipt from several logs, which label a run and correct it as they like."""
    claim, *reruns = _runs(rng)
    logs = {each: [_labelled(rng, claim)] for each in [ADA, *_some(rng, [BOB, EVE])]}
    manifests = [*reruns, *_some(rng, build.CONTEXT[1:], 0.8)]
    for item in [_labelled(rng, each) for each in manifests] + _statements(rng, claim, reruns):
        rng.choice(list(logs.values())).append(item)
    return merged(*(signer.receipt(*items) for signer, items in logs.items())), _reader(rng)


def rank_proof(rng):
    """Return a rank proof with a random policy, audits, and statements around its seal."""
    claim, *reruns = _runs(rng)
    version, maintainers = rng.choice([1, 2, 2]), _keys(_some(rng, PARTIES[:3]))
    before, after = [logged(each) for each in reruns + _some(rng, build.CONTEXT[1:], 0.9)], []
    for item in _statements(rng, claim, reruns):
        rng.choice([before, before, after]).append(item)
    theirs = [_labelled(rng, claim)]
    operators = ["", "Straße", "STRASSE", "other"]
    policy = {
        "logs": [EVE.key, BOB.key],
        "maintainers": maintainers,
        "runners": [
            {"key": key, "operator": rng.choice(operators)}
            for key in _keys(_some(rng, [LAB, RIG], 0.8))
        ],
        "tolerance": rng.choice(["0%", "1%", "5%", "10%"]),
        "rerunsApart": rng.random() < 0.5,
        "dropped": {"logs": _keys(_some(rng, [ADA], 0.1)), "maintainers": []},
    }
    leaf = {"evidence": rng.choice(["reported", "reproducible", "verified", "replicated"])}
    leaf |= dict(_some(rng, [("alsoLoggedBy", [BOB.key])], 0.3))
    value = claim["spec"]["measurements"][0]["value"]
    file = EVE.rank_proof(
        claim,
        [(1, rng.choice([value, value, value / 2, value / 0.99])), (rng.choice([1, 2]), value)],
        version=version,
        maintainers=maintainers,
        edits={"policy": policy, "top": {"removed": rng.choice([0, 1234])}}
        | ({"run": leaf} if version == 2 else {}),
        lay=lambda own, entry: ([own, *before, *[entry] * (version - 1)], after),
        inputs=lambda own: [BOB.input(*theirs), own],
    )
    seal = entries_of(file, "seal")[0]["entry"]["subject"]
    held = rng.choice([{BOB.key: 2000}, {EVE.key: 99}, {BOB.key: 9, "x": 1}, [], {}])
    audits = [each.says("audit", seal, held=held) for each in _some(rng, [LAB, RIG], 0.6)]
    audits += [rng.choice(PARTIES).says("cancellation", j(a[1])) for a in _some(rng, audits, 0.3)]
    return merged(file, BOB.receipt(*theirs, *audits)), _reader(rng)


def receipt_of_a_chain(rng):
    """Return a receipt from logs that rotate, offer recovery keys, and recover from any size."""
    claim, rescuers = run(7), [Forger("safe"), Forger("thief")]
    logs, starts = {ADA: []}, set()
    for step in range(rng.randrange(2, 9)):
        old = rng.choice(list(logs))
        items, rescuer = logs[old], rng.choice([rescuers[0], *rescuers])
        types, way = [item[0] for item in items], rng.randrange(6)
        if way < 2 and "recovery-key" not in types:
            items.append(("recovery-key", {"recoveryKey": rescuer.key}, None))
        elif way == 2 and "succession" not in types:
            new = Forger(f"ada/{step}")
            link = new.link(old, items, new)
            starts.add((old, len(items)))
            items.append(("succession", link, None))
            logs[new] = [("predecessor", link, None)]
        elif way == 3:
            new, size = Forger(f"ada/{step}.{rescuer.id.hex()}"), rng.randint(0, len(items))
            more = {"recoveryKey": rescuer.key, "number": rng.choice([1, 1, 2])}
            starts.add((old, size))
            logs[new] = [("recovery", rescuer.link(old, items[:size], new, **more), None)]
        elif "manifest" not in types:
            items.append(logged(claim | {"metadata": {"name": f"step-{step}"}}))
        else:
            author = rng.choice(list(logs))
            items.append(author.says("retraction", digest(claim), reason=str(step)))
    for items in (logs[ADA], logs[rng.choice(list(logs))]):
        if all(item[0] != "manifest" for item in items):
            items.append(logged(claim))
    file = merged(*(signer.receipt(*items) for signer, items in logs.items()))
    file["claims"] = [digest(claim)]
    if any(each["about"] is None for each in file["entries"]):
        file["format"] = "kistore receipt 2"
    prefixes = [
        s.prefix(logs[s], n) for s in logs for n in range(1, len(logs[s])) if (s, n) in starts
    ]
    key = rng.choice([ADA, *logs]).key
    options = rng.choice([{"keys": [key]}, {"authority": key}, {"keys": [key], "min_size": 4}])
    return file | ({"prefixes": prefixes} if prefixes else {}), options


def receipt_with_provenance(rng):
    """Return a receipt of a run or a model that rests on others, some of which are corrected."""

    def made(kind, spec, version="kistore/v1"):
        return build.make(kind, kind.lower(), spec) | {"apiVersion": version}

    earlier = run(7, evidence=build.LOGS)
    data = made("Dataset", {"rows": 3}, "a.test/v1")
    model = made("Model", {"uses": [digest(e) for e in _some(rng, [data, earlier])]}, "a.test/v1")
    named = digest(rng.choice([model, model, earlier]))
    spellings = [json.dumps(named), named, f' "{named}"\n', json.dumps([named]), f'"{named}']
    config = dict(_some(rng, [("config", {"model": rng.choice(spellings)})], 0.7))
    candidate = made("Candidate", {"name": "quick"} | config)
    task = made("Task", {"name": "sort", "parameters": {"data": rng.choice([digest(data), 1])}})
    latest = run(9, implementationDigest=digest(candidate), workloadDigest=digest(task))
    claims = rng.choice([[latest], [latest], [model], [latest, model], [latest, earlier]])

    # Mostly what the claims do rest on, and now and then something more.
    held = [*claims, *([candidate, task] if latest in claims else [])]
    for each in (model, data, earlier):
        is_named = digest(each) in json.dumps(held)
        if each not in held and rng.random() < (0.9 if is_named else 0.03):
            held.append(each)
    items = [_labelled(rng, each) for each in held]
    for each in held:
        if each in claims and rng.random() < 0.5:
            items += _statements(rng, each, [])
        elif rng.random() < (0.02 if each in (candidate, task) else 0.5):
            items.append(rng.choice([ADA, ADA, EVE]).says("retraction", digest(each)))
            if rng.random() < 0.2:
                items.append(rng.choice([ADA, EVE]).says("cancellation", j(items[-1][1])))
    file = ADA.receipt(*items) | {"claims": list(map(digest, claims))}
    if rng.random() < 0.1:
        file["files"] = {j("log"): b64(b'"log"')}
    return file | {"format": f"kistore receipt {rng.choice([1, 2, 2, 2])}"}, _reader(rng)


def receipt_of_changed_objects(rng, examples):
    """Return a receipt in which one object was changed before it was signed.

    `examples` are runs and other manifests. A manifest of a user's kind refers to the changed one.
    """
    kind, subject, about = logged(rng.choice(examples))
    way = rng.randrange(6)
    if way == 0:
        predicate = {"type": "reproduced", "note": "seen", "link": "https://a.test"}
        predicate = changed_value(rng, predicate | {"value": 2, "unit": "ns", "at": AT})
        items = [logged(run(7)), ADA.says("attestation", digest(run(7)), **predicate)]
        return ADA.receipt(*items), {"keys": [ADA.key]}
    if way == 1:
        facts = {"tags": ["a"], "project": {"slug": "a"}, "claims": {"retractedAt": None}}
        metadata = {"name": "a", "title": "A", "authors": [{"github": "a"}], "labels": {"a": "b"}}
        about = changed_value(rng, facts | {"metadata": metadata})
    else:
        subject = changed_value(rng, subject)
    holder = build.make("Model", "model", {"uses": [j(subject)]}) | {"apiVersion": "a.test/v1"}
    items = [(kind, subject, about), logged(holder)]
    is_run = str(subject.get("kind")).endswith("Run")
    return ADA.receipt(*(items[:1] if is_run else items[::-1])), {"keys": [ADA.key]}
