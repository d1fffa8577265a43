"""What sealing and auditing again cost beside the first time, and the size of a rank proof."""

import itertools
import shutil

import kistore

from .questions import LARGEST, largest_group
from .timing import race

_SEALS = 100


def bench_seals(folder, store, rounds):
    small_groups = (each for each in store.groups() if 2 <= each.ranked <= 10)
    leaders = [store.show(each.leader) for each in itertools.islice(small_groups, 50)]
    numbers = itertools.count(1)

    def add_a_run():
        number = next(numbers)
        leader = leaders[number % len(leaders)]
        timing = {"primaryStatistic": "median", "latencyNs": {"median": leader.value + number}}
        spec = leader.manifest["spec"] | {"timing": timing}
        store.add(leader.manifest | {"metadata": {"name": f"late-{number}"}, "spec": spec})

    def again():
        add_a_run()
        assert store.seal().recomputed == 1

    def first():
        shutil.rmtree(store.path / "boards")
        store.seal()

    def auditor(name):
        """Has every entry but the seals, so that its pull is all audit."""
        shutil.copytree(folder / "clone", folder / name)
        return kistore.open(folder / name, key_dir=folder / "keys")

    store.publish(folder / "mirror")
    kistore.clone(folder / "mirror", folder / "clone", keys=store.key())
    store.seal()
    store.publish(folder / "mirror")
    shutil.copytree(folder / "mirror", folder / "one-seal")
    for _ in range(_SEALS - 1):
        again()
    store.publish(folder / "mirror")
    of_one, of_all = auditor("audits-one"), auditor("audits-all")

    def audit(follower, mirror, count):
        assert [each.state for each in follower.pull(folder / mirror).seals] == ["good"] * count

    race(
        f"pull and audit {_SEALS} seals, one new run apart",
        "pull and audit one",
        lambda: audit(of_all, "mirror", _SEALS),
        lambda: audit(of_one, "one-seal", 1),
        rounds=1,
        unit="s",
    )
    groups = store.seals()[-1].groups
    job = f"`add` one run and `seal` again, {groups:,} groups"
    race(job, "the first seal", again, first, rounds=rounds, unit="ms")

    size = largest_group(store).ranked
    middle = next(itertools.islice(store.runs(LARGEST), size // 2, None))
    proof = bytes(store.prove(middle.digest, rank=True))
    assert kistore.verify(proof, keys=store.key()).ranks[0].rank == middle.rank
    return f"The rank proof of the middle run of {size:,}: {len(proof) / 1000:.1f} kB."
