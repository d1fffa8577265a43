"""A hub that follows other stores, and random things that they all do."""

import random
from contextlib import suppress

import kistore

from . import build
from .build import digest, run

KERNELS = [
    build.implementation(f"kernel-{n}", source=build.IMPLEMENTATION["spec"]["source"])
    for n in range(3)
]
SHAPES = [build.workload(n) for n in (64, 128)]


def member(name, *manifests):
    """A store whose log is named `name`, with these manifests."""
    store = kistore.init(name, origin=name)
    if manifests:
        store.add(*manifests)
    return store


def follow(hub, *others):
    """Have the hub pull what is new of each, through a mirror of that store's own."""
    for other in others:
        other.publish(mirror := f"{other.path.name}-mirror")
        hub.pull(mirror, keys=other.key())


def titled(manifest, title, author=None):
    authors = {"authors": [{"name": author}]} if author else {}
    return manifest | {"metadata": manifest["metadata"] | {"title": title} | authors}


def answers(store):
    return [row.to_dict() for row in store.runs()]


class League:
    """Three logs. The first is the hub's, whose policy changes."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.stores = [member(name) for name in ("hub", "ada", "bob")]
        self.hub, self.said = self.stores[0], []
        self.runners = [kistore.keygen(name) for name in ("lab-1", "lab-2")]
        for key in self.runners:
            self.hub.trust_add(key, "runner", operator=key.origin)

    def play(self, steps):
        moves = [self.add] * 4 + [self.rerun] * 3 + [self.hand_in] * 4
        moves += [self.describe] * 2 + [self.retract, self.cancel, self.change_policy] * 2
        for _ in range(steps):
            with suppress(kistore.RefError):
                self.rng.choice(moves)(self.rng.choice(self.stores))

    def _title(self, manifest):
        number = self.rng.randrange(1000)
        return titled(manifest, f"title {number}", f"author {number}")

    def add(self, store):
        rng = self.rng
        value, width = rng.randrange(100, 104), rng.choice([0, 1, 2])
        named = {"implementationDigest": digest(rng.choice(KERNELS[:2]))}
        named |= {"workloadDigest": digest(rng.choice(SHAPES)), "evidence": build.LOGS}
        interval = (value - width, value + width) if width else None
        status = rng.choice(["passed"] * 7 + ["timeout"])
        store.add(self._title(run(value, interval, status=status, **named)), relabel=True)

    def describe(self, store):
        parts = [*KERNELS, *SHAPES, build.PROTOCOL, build.ENVIRONMENT]
        store.add(map(self._title, self.rng.sample(parts, 4)), relabel=True)

    def _some_run(self, store):
        rows = list(store.runs())
        return self.rng.choice(rows).digest if rows else "none"

    def rerun(self, store):
        claim = store.show(self._some_run(store))
        again = claim.manifest | {"metadata": {"name": "again"}}
        again["spec"] |= {"observedAt": f"2026-04-{self.rng.randrange(10, 14)}T00:00:00Z"}
        if digest(again) != claim.digest:
            store.add(again)
            runner = kistore.Author(self.rng.choice(self.runners), store=store, log=True)
            self.said += runner.rerun(claim.digest, digest(again)).statements

    def retract(self, store):
        self.said += store.retract(self._some_run(store), reason="a hack").statements

    def cancel(self, store):
        if self.said:
            store.cancel(self.rng.choice(self.said).digest)

    def hand_in(self, store):
        follow(self.hub, self.rng.choice(self.stores[1:]) if store is self.hub else store)

    def change_policy(self, store):
        hub, rng, key = self.hub, self.rng, store.key()
        roles = next((each.roles for each in hub.trust_list().keys if each.key == key.key), ())
        match rng.randrange(6):
            case 0 | 1:
                (hub.trust_remove if "maintainer" in roles else hub.trust_add)(key, "maintainer")
            case 2 if store is not hub:
                hub.unfollow(key.origin)
            case 3:
                hub.trust_set(reruns_apart=rng.random() < 0.6, ties_off=rng.random() < 0.5)
            case 4:
                hub.trust_add(self.runners[1], "runner", operator=rng.choice(["lab-1", "lab-2"]))
            case _:
                lines = (hub.path / "trust").read_text().splitlines(keepends=True)
                rng.shuffle(lines)
                (hub.path / "trust").write_text("".join(lines))
