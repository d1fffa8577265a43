"""What is fuzzed: for each name, calls that take any bytes and may raise only `KistoreError`."""

import functools
import gzip
import io
import json
import shutil
from contextlib import contextmanager, suppress
from hashlib import sha256

import rfc8785

import kistore
from kistore.importers.tools import solutions
from kistore.input_files import decode_text_file
from kistore.manifests.artifacts import parse_descriptor
from kistore.manifests.labels import accept_label
from kistore.manifests.manifest import accept_object
from kistore.policy.links import accept_key_entry
from kistore.policy.sealed_policy import accept_policy, format_policy
from kistore.policy.seals import accept_seal
from kistore.policy.statements import parse_statement
from kistore.policy.trust import parse_policy
from kistore.policy.witnesses import parse_witness_policy
from kistore.results import to_json
from kistore.sync import layout
from kistore.sync.archives import ZipMirror
from kistore.sync.layout import split_fence
from kistore.tlog import tiles
from kistore.tlog.cosignatures import merge_signatures
from kistore.tlog.entry import KEY_TYPES, format_entry, parse_entry
from kistore.tlog.note import (
    SigningKey,
    VerifierKey,
    open_checkpoint,
    parse_checkpoint,
    parse_proof,
    split_note,
)

from ..released import samples
from ..support import build
from ..support.result_files import read_results
from .seeds import KEY, KEY_VECTORS, MANIFESTS, SAMPLE, make_seeds

NAMES = (
    *("manifests", "yaml", "streams", "exports", "results", "tables", "traces", "stored"),
    *("objects", "receipts", "seals", "notes", "tiles", "packs", "search", "tools", "neighbours"),
    *("keys", "policies", "witnesses", "chains", "cosignatures", "witnessed", "zips", "places"),
)
_ADDS_PER_STORE = 50
_SAMPLE_KEYS = json.loads((SAMPLE / "answers.json").read_text())["keys"]
_WITNESSES = SAMPLE / "witnesses.txt"


class Targets:
    """Works in `folder`, which must be new."""

    def __init__(self, folder):
        self.seeds = make_seeds(folder)
        self._folder, self._adds = folder, 0
        self._store = kistore.open(folder / "store")
        self._head = open_checkpoint(self._store.checkpoint().note.encode(), KEY.verifier)
        entries = tiles.parse_bundle(self.seeds["tiles"][-1], self._head.size)
        self._named = layout.named_objects(map(parse_entry, entries))
        self._calls = {
            "manifests": (_digests, _python_value),
            **dict.fromkeys(("yaml", "streams", "exports"), (_digests,)),
            **dict.fromkeys(("results", "tools"), (read_results,)),
            "tables": (read_results, functools.partial(read_results, name_column="kernel")),
            "neighbours": (self._with_neighbours,),
            "traces": (self._trace,),
            "stored": (self._add_and_ask,),
            "objects": (
                _manifest_object,
                accept_label,
                parse_statement,
                parse_descriptor,
                accept_seal,
            ),
            "receipts": (_verdict,),
            "seals": (_verdict,),
            "keys": tuple(functools.partial(accept_key_entry, each) for each in KEY_TYPES),
            "policies": (_sealed_policy,),
            "witnesses": (_of_text(parse_witness_policy),),
            "chains": (_verdict_over_keys, _digests),
            "cosignatures": (_quorum, self._merge),
            "witnessed": (_witnessed_verdict,),
            "zips": (self._zip,),
            "places": (self._history,),
            "notes": (
                *(_checkpoint, _signed_checkpoint, split_fence, layout.parse_index),
                *map(_of_text, (parse_proof, parse_policy, VerifierKey.parse, SigningKey.parse)),
            ),
            "tiles": (self._hashes, self._bundle, _of_text(_tile_name)),
            "packs": (self._pack, lambda data: self._pack(gzip.compress(data, 1, mtime=0))),
            "search": tuple(map(_of_argument, self._questions())),
        }

    def feed(self, name, data):
        for call in self._calls[name]:
            try:
                call(data)
            except kistore.KistoreError as error:
                str(error)

    def _trace(self, data):
        """From a file, so that it finds the definition and solution on its own lines."""
        path = self._folder / "1/2/3/4/5/6/trace.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        # Two writes within one tick of the clock would pass for one file.
        solutions._contents.cache_clear()
        read_results(path)

    def _with_neighbours(self, data):
        """From a folder in which criterion's and asv's other files have the same content."""
        folder = self._folder / "neighbours/new"
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("sample.json", "benchmark.json", "benchmarks.json"):
            (folder / name).write_bytes(data)
        read_results(folder)

    def _add_and_ask(self, data):
        """Whatever is accepted must also be indexed, shown, exported and verified."""
        rows = list(kistore.digest_files(data))
        if len(rows) != 1 or rows[0].problem:
            return
        with self._scratch_store("stored") as store:
            store.add(MANIFESTS, data, relabel=True)
            to_json([store.show(rows[0].digest), list(store.runs()), list(store.groups())])
            to_json([list(store.lineage(rows[0].digest, way)) for way in ("up", "down")])

    @contextmanager
    def _scratch_store(self, name):
        """Provide a store, which is checked and replaced every so often, so that it stays small."""
        path = self._folder / f"{name}{self._adds // _ADDS_PER_STORE}"
        store = kistore.open(path, create=True, key_dir=self._folder / "keys")
        self._adds += 1
        try:
            yield store
        except kistore.KistoreError as error:
            str(error)
        if self._adds % _ADDS_PER_STORE == 0:
            to_json([list(store.records()), store.serving()])
            store.export(io.BytesIO(), format="csv")
            assert store.verify().findings == ()
            store.close()
            shutil.rmtree(path)

    def _history(self, data):
        """As the place of a commit and its run, in the history that earlier inputs have made."""
        try:
            label = {"kistoreLabel": {"place": json.loads(data)}}
        except (ValueError, RecursionError):
            return
        commit = samples.COMMITS[len(data) % len(samples.COMMITS)]
        candidate = build.make("Candidate", "timed", {"name": "timed", "commit": commit})
        timed = build.run(implementationDigest=build.digest(candidate))
        with self._scratch_store("places") as store:
            store.add(build.CONTEXT, candidate | label, timed | label, relabel=True)
            to_json(store.history())
            to_json(store.gate(commit))

    def _merge(self, data):
        """As a mirror's lines, which must not take the quorum from a checkpoint that has one."""
        held, policy = self.seeds["cosignatures"][0], _witness_policy()
        is_verified = functools.partial(policy.verifies, split_note(held)[0])
        key = VerifierKey.parse(_SAMPLE_KEYS[0])
        assert policy.has_quorum(merge_signatures(held, key, split_note(data)[1], is_verified))

    def _zip(self, data):
        (path := self._folder / "mirror.zip").write_bytes(data)
        mirror = ZipMirror(str(path), 1)
        with mirror.archive:
            for name in mirror.archive.namelist():
                mirror.read(name.removeprefix(mirror.prefix), 1 << 20)

    def _hashes(self, data):
        tiles.TileReader(self._head, lambda _: data).read(0, 0)
        assert data == self.seeds["tiles"][1]

    def _bundle(self, data):
        entries = tiles.parse_bundle(data, self._head.size)
        for text in entries:
            assert (entry := parse_entry(text)) is None or format_entry(entry) == text
        tiles.check_entries(entries, self._head.root)
        assert data == self.seeds["tiles"][-1]

    def _pack(self, data):
        stream = io.BytesIO(data)
        objects = layout.read_pack(lambda: stream.read(999), self._named, whole=True)
        assert [sha256(each).digest() for each in objects] == self._named

    def _questions(self):
        store = self._store
        return (
            *(store.search, store.rank, store.show, store.compare),
            *(store.history, store.gate, store.best, store.rank_implementations),
            lambda text: list(store.lineage(text)),
            lambda text: store.serving(objective=text),
            lambda text: store.serving(where=text),
        )


def _digests(source):
    to_json(list(kistore.digest_files(source)))


def _python_value(data):
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return
    canonical = kistore.canonicalize(value)
    with suppress(rfc8785.CanonicalizationError):
        assert canonical == rfc8785.dumps(value)
    if isinstance(value, dict):
        kistore.digest(value)


def _manifest_object(data):
    accept_object(sha256(data).digest(), data)


def _verdict(data):
    to_json(kistore.verify(data, keys=str(KEY.verifier)))


def _verdict_over_keys(data):
    """Of a receipt of format 2, whose links lead from the first key to the last."""
    keys = [str(SigningKey.parse(each).verifier) for each in KEY_VECTORS["privateKeys"]]
    to_json(kistore.verify(data, keys=keys[0]))
    to_json(kistore.verify(data, keys=keys))


def _witnessed_verdict(data):
    to_json(kistore.verify(data, authority=_SAMPLE_KEYS[0], witnesses=_WITNESSES))


def _witness_policy():
    return parse_witness_policy(_WITNESSES.read_text())


def _quorum(data):
    assert _witness_policy().quorum_on(data).at == "2027-01-15T08:00:00Z"


def _sealed_policy(data):
    assert format_policy(accept_policy(data)) == data


def _checkpoint(data):
    open_checkpoint(data, KEY.verifier)


def _signed_checkpoint(data):
    """What lies behind the signature, which no mutation could forge."""
    parse_checkpoint(decode_text_file(data).partition("\n\n")[0] + "\n")


def _tile_name(text):
    assert (tile := tiles.parse_tile_name(0, text)) is None or tile.name == text


def _of_text(parse):
    return lambda data: parse(decode_text_file(data))


def _of_argument(ask):
    """Decoded as Python decodes a command line."""
    return lambda data: to_json(ask(data.decode(errors="surrogateescape")))
