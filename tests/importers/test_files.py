"""Every form of file, however it was saved, and what is said about bad ones."""

import gzip
import io
import json
import os
import random
import re
from pathlib import Path

import pytest
import yaml

import kistore
from kistore import InputError, limits

from ..support import build
from ..support.build import digest, lines, zstd
from ..support.marks import slow

RUN = build.run(5)
MANIFESTS = [build.project(description='two\nlines: {["é'), RUN, build.PROTOCOL, build.ENVIRONMENT]
SUBMISSION = {"projects": MANIFESTS[:1], "operations": [], "runs": [build.bundle(RUN)]}


def pretty(value):
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


FORMS = {
    "lines": lines(MANIFESTS).decode(),
    "array": pretty(MANIFESTS),
    "array on one line": json.dumps(MANIFESTS),
    "pretty values": "".join(map(pretty, MANIFESTS)),
    "values on one line": "".join(map(json.dumps, MANIFESTS)),
    "json with yaml separators": "---\n".join(map(pretty, MANIFESTS)),
    "run bundle": lines(MANIFESTS[:1]).decode() + pretty(build.bundle(RUN)),
    "submission in json": pretty(SUBMISSION),
    "submission in yaml": yaml.dump(SUBMISSION, allow_unicode=True, sort_keys=False),
    "yaml documents": "# results\n" + yaml.dump_all(MANIFESTS, allow_unicode=True) + "---\n",
    "yaml list": yaml.dump(MANIFESTS, allow_unicode=True),
    "yaml files joined": "".join("\ufeff---\n" + yaml.dump(each) for each in MANIFESTS),
    "yaml, then json": yaml.dump(MANIFESTS[:1]) + "---\n" + pretty(MANIFESTS[1:]),
    "yaml with shared lists": yaml.dump(SUBMISSION | {"workloads": SUBMISSION["operations"]}),
    "commented lines": lines(MANIFESTS).decode().replace("}\n", "}\n# next\n"),
    "yaml flow": yaml.dump(MANIFESTS, default_flow_style=True),
}
SAVED = {
    "plain": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: f"\n \n{text}\n\n".replace("}\n", "}\n\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip members": lambda text: b"".join(gzip.compress(p.encode()) for p in (text[:1], text[1:])),
    "zstd frames": lambda text: b"".join(zstd.compress(p.encode()) for p in (text[:99], text[99:])),
    "zstd of utf-16": lambda text: zstd.compress(text.encode("utf-16")),
}


def read(content):
    rows = list(kistore.digest_files(content))
    return [row.digest for row in rows if row.digest], [row.problem for row in rows if row.problem]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_however_saved(form, saved):
    Path("results.csv").write_bytes(SAVED[saved](FORMS[form]))
    assert read("results.csv") == ([digest(each) for each in MANIFESTS], [])


@pytest.mark.parametrize("saved", ["byte-order mark", "utf-16", "gzip"])
def test_a_stream_that_gives_one_byte_at_a_time(saved):
    class Trickle:
        content = io.BytesIO(SAVED[saved](FORMS["yaml list"]))

        def read(self, _):
            return self.content.read(1)

    assert read(Trickle()) == ([digest(each) for each in MANIFESTS], [])


@pytest.mark.parametrize("form", ["lines", "array", "submission", "yaml"])
def test_large_files_are_streamed(form, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 100_000)
    many = [build.project(f"p{number}", description="x" * 1500) for number in range(1500)]
    text = {
        "lines": lines,
        "array": lambda items: json.dumps(items).encode(),
        "submission": lambda items: json.dumps({"projects": items}).encode(),
        "yaml": lambda items: b"projects:\n" + b"".join(b"- " + lines([each]) for each in items),
    }[form](many)
    stream = io.BytesIO(text)
    rows = kistore.digest_files(stream)
    first = next(rows)
    assert stream.tell() < len(text) / 2
    assert [first.digest, *(row.digest for row in rows)] == [digest(each) for each in many]


def test_values_from_python():
    expected = [digest(each) for each in MANIFESTS]
    assert read(SUBMISSION) == read([MANIFESTS[0], (build.bundle(RUN),)]) == (expected, [])


def test_a_folder_gives_its_manifests_and_says_what_it_passed_over(store):
    files = {
        "b/run.txt": lines([RUN]),
        "a.json": lines([build.project()]),
        ".git/config": lines([build.project("hidden")]),
        "README.md": b"# Notes\n\nUse this: `apiVersion: kernelindex.dev/v1alpha1`: it works\n",
        "notes.md": b"# Results\n\n- measured on Tuesday\n- format: see kernelindex.dev\n",
        "plot.png": b"\x89PNG\r\n\x1a\n\x00\x00",
        "package.json": b'{"name": "x"}',
    }
    for name, content in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(content)
    os.symlink("..", "in/b/loop")
    os.mkfifo("in/pipe")
    result = store.add("in")
    assert [entry.subject for entry in store.log()] == [digest(build.project()), digest(RUN)]
    assert [text.split(":")[0] for text in result.notices if "passed over" in text] == [
        "in/README.md",
        "in/notes.md",
        "in/package.json",
        "in/plot.png",
    ]
    Path("in/broken.json").write_bytes(lines([RUN])[:-20])
    with pytest.raises(InputError, match=r"broken\.json"):
        store.add("in")


GOOD = lines([build.project()])
HEAD = "apiVersion: kernelindex.dev/v1alpha1\nkind: SoftwareProject\nmetadata: {name: p}\nspec:\n"


@pytest.mark.parametrize(
    "bad",
    [
        GOOD[:50],
        GOOD[:-2],
        GOOD[20:-1],
        b"{",
        b"Running 3 kernels",
        b"----------",
        b"42",
        b'{"a": NaN}',
        b'{"a": "\xff"}',
    ],
)
@pytest.mark.parametrize("position", range(3))
def test_one_bad_line_costs_only_that_line(bad, position):
    content = [GOOD, GOOD]
    content.insert(position, bad + b"\n")
    digests, problems = read(b"".join(content))
    assert (len(digests), [problem.line for problem in problems]) == (2, [position + 1])


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (HEAD + "  name: 1.10\n", 5, ["spec.name", 'quote it: "1.10"']),
        (HEAD + "  name: a\n  name: b\n", 6, ["duplicate key 'name'"]),
        (
            HEAD + "  name: a\n  packages:\n  - ecosystem: pip\n    nam: x\n",
            8,
            ["packages[0].nam", "name?"],
        ),
        (HEAD + "\tname: a\n", 5, ["not valid YAML", "spaces"]),
        (HEAD + "  name: a\u2028b\n", 5, ["U+2028"]),
        (HEAD + "  name: !!python/name:os.system a\n", 5, ["tag"]),
        (HEAD + "  name: *nowhere\n", 5, ["alias"]),
        (HEAD + "  <<: {name: a}\n", 5, ["no merge keys"]),
        (HEAD + "  name: a\n  010: b\n", 6, ["key must be text"]),
        ((HEAD + "  name: é\n").encode("latin-1"), 5, ["0xe9", "UTF-8"]),
        (pretty(build.project()).replace('"acme"\n  }\n}', '"acme",\n  }\n}'), None, ["no comma"]),
        (pretty([build.project(), build.project() | {"spec": {"name": 1}}]), 19, ["[1].spec.name"]),
        (pretty(MANIFESTS)[:-3], None, ["the end of the file"]),
        (
            pretty(build.bundle(RUN) | {"protocol": build.ENVIRONMENT}),
            None,
            ["expected kind BenchmarkProtocol"],
        ),
        (
            pretty(build.bundle(build.run(protocolDigest=build.j(0)))),
            11,
            ["protocolDigest", "changed"],
        ),
        (
            pretty(build.bundle(RUN)).replace('"run": {', '"run": 1, "run": {'),
            None,
            ["duplicate key 'run'"],
        ),
        ('{"runs": [], "run": []}', 1, ["did you mean runs?"]),
        ('{"runs": [], "runs": []}', 1, ["duplicate key"]),
        ("implementations:\n- manifest: {}\n", 2, ["implementations[0]", "projectSlug"]),
        ('{"name": "x"}', 1, ["no manifest"]),
        ("", None, ["holds no manifests"]),
        (HEAD + "  name: &x:y foo\n", 5, ["anchor"]),
        ('[{"a": oops}, {}]', 1, ["nothing after this was read"]),
        ("```yaml\n" + HEAD, 1, ["Markdown"]),
        ("// exported\n" + pretty(RUN), 1, ["not valid JSON", "// exported"]),
        ("<!DOCTYPE html><html>", None, ["HTML"]),
        (b"PK\x03\x04....", None, ["zip"]),
        (gzip.compress(GOOD)[:-30], None, ["cut short"]),
        (zstd.compress(GOOD)[:-3], None, ["cut short"]),
        (gzip.compress((HEAD + "  name: abcdef\n").encode())[:-12], None, ["cut short"]),
        (gzip.compress(GOOD)[:-8] + bytes(8), None, ["damaged"]),
        ("{}".encode("utf-16") + b"\x00", None, ["UTF-16"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_errors_name_the_file_the_place_and_the_cause(store, content, line, words):
    Path("input").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as caught:
        store.add("input")
    assert caught.value.file == "input"
    assert line in (None, caught.value.line)
    assert [word for word in words if word not in str(caught.value)] == []
    assert store.checkpoint().size == 0


def alias_bomb():
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    return ("a0: &a0 x\n" + "".join(levels)).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"[" * 1_000_000, "nested more than 64"),
        (lambda: b'{"a":' * 500 + b"1" + b"}" * 500 + b"\n", "nested more than 64"),
        (lambda: b"a: " + b"[" * 1_000_000, "nested more than 64"),
        (lambda: b"- " * 1_000_000, "nested more than 64"),
        (
            lambda: b"- &a " + lines([build.project() | {"x": ["y" * 99] * 2000}]) + b"- *a\n" * 99,
            "aliases expand",
        ),
        slow(lambda: HEAD.encode() + b"  packages: [" + b"0," * (1 << 20) + b"]", "at most 1 MiB"),
        slow(lambda: zstd.compress(gzip.compress(GOOD) + bytes(40 << 20)), "one layer only"),
        (alias_bomb, "aliases expand"),
        (lambda: b'{"a":"' + b"x" * (20 << 20) + b'"}', "larger than 4 MiB"),
        (lambda: b"a: " + b"x" * (20 << 20), "larger than 4 MiB"),
        (lambda: zstd.compress(b" " * (1 << 20)) * 4096, "4 MiB|500-fold"),
        (lambda: zstd.compress(GOOD) + zstd.compress(b"\n" * (1 << 20)) * 4096, "500-fold"),
        (lambda: gzip.compress(gzip.compress(gzip.compress(GOOD))), "more than 2 times"),
    ],
)
def test_limits(store, content, cause):
    assert re.search(cause, store.add(content(), skip_invalid=True).problems[-1].message)
    with pytest.raises(InputError):
        store.add(content())


@pytest.mark.parametrize("form", FORMS)
def test_mangled_files_give_problems_and_never_crash(form):
    rng, refused = random.Random(form), 0
    for _ in range(150):
        content = bytearray(FORMS[form].encode())
        start = rng.randrange(len(content))
        noise = bytes(rng.choices(b'{}[]",:\\\n -&*!#|>\x00\xff\xc3u0', k=rng.randrange(3)))
        content[start : start + rng.choice([0, 1, 30, 9999])] = noise
        digests, problems = read(bytes(content))
        assert digests or problems
        refused += bool(problems)
    assert refused > 50


@pytest.mark.parametrize("bad", [b'{"kind": oops}', b'{"kind": {"a": 1}'])
@pytest.mark.parametrize(
    ("start", "end"), [(b"\xef\xbb\xbf", b"\n"), (b"  ", b"\n"), (b"", b"\r"), (b"\t", b"\r\n")]
)
def test_what_follows_a_bad_line_is_read_however_lines_begin_and_end(bad, start, end):
    good = GOOD.strip()
    digests, problems = read(
        b"".join(start + each + end for each in (good, bad, good, b"[%b]" % good))
    )
    assert (len(digests), len(problems)) == (3, 1)


def test_a_bad_object_of_many_lines_says_how_many_it_cost():
    digests, (problem,) = read(pretty(build.project())[:-3].encode() + b"\n" + GOOD)
    assert (len(digests), problem.message[-26:]) == (1, "lines 1 to 9 were not read")


def test_a_missing_opening_brace_is_one_problem():
    digests, problems = read(pretty(RUN).replace('"metadata": {', '"metadata":').encode() + GOOD)
    assert (len(digests), len(problems)) == (1, 1)


def test_a_name_never_hides_a_broken_manifest_in_a_folder():
    Path("in").mkdir()
    Path("in/run.md").write_bytes(lines([build.run(-1)]))
    assert "spec.timing" in read("in")[1][0].message


def test_streams_that_cannot_be_read_are_problems():
    closed = io.BytesIO()
    closed.close()
    for stream, cause in ((io.StringIO("{}"), "text mode"), (closed, "closed"), (7, "int")):
        assert cause in read(stream)[1][0].message
