"""How commands find their store, and what they print."""

from hashlib import sha256
from pathlib import Path

import pytest

import kistore

from ..support import build
from ..support.build import digest, lines, run
from ..support.commands import all_commands

RUNS = [run(1_040_000), run(36_949, (36_000, 37_500)), run(5, status="timeout")]


@pytest.fixture
def filled(store):
    store.add(build.CONTEXT, RUNS)
    return store


def test_add_makes_a_store_and_says_so_and_later_commands_find_it(cli, monkeypatch):
    assert "no .kistore/" in cli("runs", code=1).stderr
    assert cli("add", "-", "--dry-run", stdin=lines(RUNS)).stdout.startswith("would add 3")
    cli("add", "absent.json", code=1)
    assert not Path(".kistore").exists()
    assert "created a store" in cli("add", "-", stdin=lines(RUNS)).stderr
    Path("a/b").mkdir(parents=True)
    monkeypatch.chdir("a/b")
    assert cli("add", "-", "--json", stdin=lines(RUNS)).json["known"] == 3


def test_the_flag_beats_the_variable_and_the_variable_the_nearest_store(cli, monkeypatch):
    for name in (".kistore", "variable", "flag"):
        cli("--store", name, "init", "--origin", name)
    assert cli("key").stdout.startswith(".kistore+")
    monkeypatch.setenv("KISTORE_STORE", "variable")
    assert cli("key").stdout.startswith("variable+")
    assert cli("--store", "flag", "key").stdout == cli("key", "--store", "flag").stdout
    assert cli("key", "--store", "flag").stdout.count("\n") == 1
    assert "no store at" in cli("--store", "typo", "add", "-", stdin=lines(RUNS), code=1).stderr


def test_every_command_prints_one_json_document(cli, filled):
    Path("input").write_bytes(lines(RUNS))
    (source,) = filled.artifact_add(build.SOURCE)
    (log,) = filled.artifact_add(b"a log")
    (said,) = filled.report("run-5", reason="other", note="odd").statements
    stranger = kistore.keygen("stranger")
    for revision in ("v1", "v2"):
        filled.record("job", "k", value=1, unit="ms", revision=revision)
    arguments = {
        "init": ["--successor"],
        "keygen": ["ada"],
        "attest": ["run-5", "--type", "reproduced", "--note", "yes"],
        "report": ["run-5", "--reason", "other", "--note", "no"],
        "retract": ["run-5", "--reason", "hack"],
        "cancel": [said.digest],
        "redact": [log.digest, "--reason", "secret"],
        "trust add": [filled.key(), "--role", "runner"],
        "trust remove": [filled.key(), "--role", "runner"],
        "trust tolerance": ["3%"],
        "trust set": ["--ties-off"],
        "trust cap": [stranger],
        "trust recovery": [stranger],
        "trust witnesses": ["--remove"],
        "artifact get": [source.digest, "-o", "source"],
        "artifact check": [source.digest],
        "artifact fetch": [source.digest],
        "publish": ["mirror"],
        "clone": ["mirror", "clone", "--accept-keys"],
        "pull": ["mirror"],
        "unfollow": [filled.key().origin, "--force"],
        "forget": ["mirror"],
        "backup": ["backup"],
        "site": ["site"],
        "audit": ["latest"],
        "compare": ["run-36949"],
        "run": ["--no-git", "--result", "-", "--", "cat", "input"],
        "gate": ["--no-git", "--log", filled.key().origin],
        "export": ["-o", "export"],
        "completion": ["zsh"],
        "checkout": ["run-5", "sources"],
        **{name: ["input"] for name in ("digest", "add", "artifact add")},
        **{name: ["run-36949"] for name in ("cat", "rank", "show", "prove", "cite", "lineage")},
        **{name: ["run-5", "run-36949"] for name in ("rerun", "supersede")},
    }
    listings = {"digest", "log", "runs", "groups", "rank", "artifact add", "artifact list"}
    listings |= {"logs", "artifact fetch", "records", "serving", "seals", "lineage", "history"}
    # These change the store, or need what an earlier one did.
    first = ["init", "add"]
    last = ["rerun", "retract", "supersede", "seal", "audit", "publish", "clone", "pull"]
    last += ["unfollow", "forget", "rotate"]
    others = [name for name, _ in all_commands() if name not in (*first, *last, "serve")]
    for name in (*first, *sorted(others), *last):
        document = cli("--json", *name.split(), *arguments.get(name, [])).json
        assert isinstance(document, list if name in listings else dict)
    assert cli("show", "absent", "--json", code=1).json["error"]["type"] == "RefError"


def test_the_fields_that_scripts_rely_on(cli, filled):
    rows = cli("rank", "run-5", "--unranked", "--json").json
    fields = ["digest", "kind", "status", "value", "unit", "rank", "evidence", "reasons"]
    assert [[row[field] for field in fields] for row in rows] == [
        [digest(RUNS[1]), "BenchmarkRun", "passed", 36_949, "ns", 1, "reported", None],
        [digest(RUNS[0]), "BenchmarkRun", "passed", 1_040_000, "ns", 2, "reported", None],
        [digest(RUNS[2]), "BenchmarkRun", "timeout", 5, "ns", None, "reported", ["STATUS_TIMEOUT"]],
    ]
    assert len(rows[0]["group"]) == len(rows[0]["comparisonKey"]) == 71
    assert cli("runs", "--json").json == rows
    assert cli("runs", "--json", "--limit", "1").json == rows[:1]
    assert cli("show", "run-36949", "--json").json.items() >= rows[0].items()
    assert [entry["index"] for entry in cli("log", "--json", "--limit", "2").json] == [6, 7]


def test_cat_prints_the_bytes_of_the_digest(cli, filled):
    assert "sha256:" + sha256(cli("cat", "box").stdout_bytes).hexdigest() == digest(
        build.ENVIRONMENT
    )


def test_tables_have_names_and_readable_values(cli, filled):
    for command in (["runs"], ["groups", "scale"], ["rank", "run-5"], ["show", "run-36949"]):
        text = cli(*command).stdout
        assert [
            word for word in ("36.9 µs", "fast-scale", "scale-64", "Acme G1") if word not in text
        ] == []
    assert "STATUS_TIMEOUT" in cli("rank", "run-5", "--unranked").stdout
    assert "--unranked" in cli("rank", "run-5").stderr
    assert "hardware.product" in cli("show", "box").stdout
    assert "no run matches `gemm`" in cli("groups", "gemm").stderr
    assert "unknown filter" in cli("runs", "gup:G1", code=1).stderr


def test_digest_needs_no_store_and_goes_on_after_a_bad_file(cli):
    Path("bad").write_text("{")
    Path("good").write_bytes(lines(RUNS[:1]))
    result = cli("digest", "bad", "absent", "good", "-", stdin=lines(RUNS[1:2]), code=1)
    assert result.stdout == f"{digest(RUNS[0])}  good\n{digest(RUNS[1])}  -\n"
    assert ["error: bad:1" in result.stderr, "error: absent" in result.stderr] == [True, True]
    assert not Path(".kistore").exists()


def test_skip_invalid_adds_the_good_and_lists_the_rest(cli, store):
    Path("mixed").write_bytes(lines([RUNS[0], run(-1), RUNS[1]]))
    assert "nothing was added" in cli("add", "mixed", code=1).stderr
    result = cli("add", "mixed", "--skip-invalid", "--json")
    assert (result.json["added"], result.json["skipped"]) == (2, 1)
    assert "skipped: mixed:2: spec.timing.latencyNs.mean" in result.stderr
