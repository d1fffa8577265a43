"""Track a dataset, a model and its evaluation, then withdraw the dataset and see what it touched.

Usage: python examples/provenance.py FOLDER, where FOLDER is new. The data are made up.
"""

import statistics
import sys
from pathlib import Path

import msgspec

import kistore


class Dataset(msgspec.Struct):
    rows: int
    file: str


class Model(msgspec.Struct):
    trained_on: str
    threshold: float


TRAINING = [(3.9, "cat"), (4.4, "cat"), (8.5, "dog"), (21.0, "dog")]
TEST = [(4.1, "cat"), (7.0, "dog"), (12.0, "dog"), (30.0, "dog")]


def put_dataset(store, name, rows):
    text = "".join(f"{weight},{species}\n" for weight, species in rows)
    (file,) = store.artifact_add(text.encode(), media_type="text/csv")
    return store.put(Dataset(rows=len(rows), file=file.digest), name=name)


def main(folder):
    kistore.register(Dataset, "example.org/v1")
    kistore.register(Model, "example.org/v1")
    store = kistore.open(folder / "store", create=True, key_dir=folder / "keys")
    training, test = put_dataset(store, "pets", TRAINING), put_dataset(store, "pets-test", TEST)

    for name, middle in (("by-mean", statistics.mean), ("by-median", statistics.median)):
        threshold = middle(weight for weight, _ in TRAINING)
        model = store.put(Model(trained_on=training, threshold=threshold), name=f"{name}-model")
        right = [(weight > threshold) == (species == "dog") for weight, species in TEST]
        store.record(
            "species",
            name,
            parameters={"data": test},
            config={"model": model},
            value=statistics.mean(right),
            unit="accuracy",
            better="higher",
        )
    best = store.best("species")
    print(f"best: {best.implementation}, with accuracy {best.value}")

    store.retract("pets", reason="collected without consent")
    print("these rest on the withdrawn dataset:")
    for row in store.lineage("pets", "down"):
        print(f"  {row.kind} {row.name}")
    print(kistore.verify(bytes(store.prove(best.digest)), keys=store.key()).summary)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
