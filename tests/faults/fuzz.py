"""Run atheris: `python -m tests.faults.fuzz FOLDER RUNS [TARGET...]`.

Each target gets a forked process. Inputs that fail are kept in FOLDER/findings.
"""

import importlib
import os
import pkgutil
import random
import sys
import traceback
from pathlib import Path

import atheris

SECONDS_PER_INPUT, MEMORY_MIB, INPUT_BYTES = 20, 1024, 32 * 1024
# An input costs these targets ten times what it costs most, so they get a fifth of the runs.
_COSTLY = ("search", "chains", "witnessed", "places")
_NO_PARSERS = ("kistore.cli", "kistore.web", "kistore.__main__", "kistore.sync.s3")


def main(folder, runs, names):
    with atheris.instrument_imports(include=["kistore"]):
        import kistore

        for module in pkgutil.walk_packages(kistore.__path__, "kistore."):
            if not module.name.startswith(_NO_PARSERS) and "export" not in module.name:
                importlib.import_module(module.name)
    from .targets import NAMES, Targets

    (folder / "findings").mkdir(parents=True)
    targets, failed = Targets(folder), False
    for name in names or NAMES:
        if (pid := os.fork()) == 0:
            _fuzz(targets, name, folder, runs // 5 if name in _COSTLY else runs)
        failed |= os.waitpid(pid, 0)[1] != 0
    return failed or any((folder / "findings").iterdir())


def _fuzz(targets, name, folder, runs):
    from .mutations import mutated

    (corpus := folder / "corpus" / name).mkdir(parents=True)
    for number, seed in enumerate(targets.seeds[name]):
        (corpus / str(number)).write_bytes(seed)

    def test(data):
        """Goes on after a finding, and keeps one input for each place that raises."""
        try:
            targets.feed(name, data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            file = folder / f"findings/{name}-{Path(place.filename).stem}-{place.lineno}"
            if not file.exists():
                file.write_bytes(data)
                traceback.print_exc(-6)

    def mutate(data, most, seed):
        rng = random.Random(seed)
        return mutated(data, rng)[:most] if rng.random() < 0.6 else atheris.Mutate(data, most)

    longest = max(INPUT_BYTES, *(len(seed) + 1024 for seed in targets.seeds[name]))
    options = {"runs": runs, "seed": 1, "max_len": longest, "timeout": SECONDS_PER_INPUT}
    options |= {"rss_limit_mb": MEMORY_MIB, "artifact_prefix": f"{folder}/findings/{name}-"}
    options |= {"verbosity": 0, "print_final_stats": 1}
    flags = [f"-{option}={value}" for option, value in options.items()]
    print(f"fuzzing {name}", file=sys.stderr, flush=True)
    atheris.Setup([name, *flags, str(corpus)], test, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), int(sys.argv[2]), sys.argv[3:]))
