"""Users' own kinds: `register`, `put` and `get`."""

import msgspec
import pytest

import kistore
from kistore import InputError
from kistore.manifests.custom import REGISTERED

from .support import build


class Dataset(msgspec.Struct):
    rows: int
    file: str


class Model(msgspec.Struct):
    trained_on: list[str]
    loss: float


def test_users_kinds_link_prove_and_travel_without_their_types(store, cli):
    with pytest.raises(InputError, match="not a registered kind"):
        store.put(Dataset(1, ""))
    try:
        for struct in (Dataset, Model):
            kistore.register(struct, "example.org/v1")
        (file,) = store.artifact_add(b"a,b\n")
        data = store.put(Dataset(2, file.digest), name="Cats")
        store.put(Dataset(3, "unrelated"))
        model = store.put(trained := Model([data], 1e-7), name="net")
        header = {"apiVersion": "example.org/v1", "kind": "Model"}
        assert model == build.j(header | {"spec": {"trained_on": [data], "loss": 1e-7}})
        assert store.get("net", Model) == trained
        with pytest.raises(InputError, match="missing required field"):
            store.add(header | {"metadata": {"name": "x"}, "spec": {"loss": 1}})
    finally:
        REGISTERED.clear()
    assert "not a known apiVersion" in cli("add", "-", stdin=cli("export").stdout, code=1).stderr
    verdict = kistore.verify(bytes(store.prove("net", artifacts=True)), keys=store.key())
    assert (verdict.ok, {each.digest for each in verdict.contents}) == (
        True,
        {model, data, file.digest},
    )
    store.publish("mirror")
    kistore.clone("mirror", "relay", keys=store.key()).publish("second")
    last = kistore.clone("second", "last", keys=store.key())
    assert (last.verify().warnings, last.show("net").references[0].name) == ((), "Cats")
    for reserved in ("kistore/v2", "kernelindex.dev/v1", "no version"):
        with pytest.raises(InputError):
            kistore.register(Model, reserved)


def test_what_is_put_comes_back_or_is_refused(store):
    class Count(msgspec.Struct):
        n: int

    kistore.register(Count, "example.org/v1")
    store.put(Count(7), name="My Count")
    assert store.get("My Count", Count) == Count(7)
    for call in (
        lambda: store.put(Count(2**60)),
        lambda: store.put(Count(1), name=3),
        lambda: store.get("My Count", None),
    ):
        with pytest.raises(kistore.InputError):
            call()
