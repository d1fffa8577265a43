"""Result files of our own making: each format, and the ways in which files go wrong."""

import json
import math
from pathlib import Path

import pytest

from kistore import InputError

from ..support.build import file_digest, lines
from ..support.result_files import (
    DEFINITION,
    FILES,
    FLAGS,
    GIVEN,
    SOLUTION,
    UNSAID,
    add_file,
    gbench_row,
    hyperfine,
    trace,
)


@pytest.fixture
def dataset():
    for path, value in (
        ("set/definitions/a/scale.json", DEFINITION),
        ("set/solutions/a/b/mine.json", SOLUTION),
        ("set/solutions/a/other.json", SOLUTION | {"definition": "other", "sources": []}),
        ("set/traces/a/scale.jsonl", trace()),
    ):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(json.dumps(value))
    Path("set/solutions/a/b/k.cu").write_text("kernel")
    return Path("set/traces/a/scale.jsonl")


def test_a_trace_finds_its_definition_and_solution_above_it(store, dataset):
    assert "read as UTC" in store.add(dataset).notices[-1]
    (row,) = store.runs("shape:[5,3] arch:sm_90 language:cuda fp16")
    assert (row.value, row.statistic, row.observed_at) == (
        104_561,
        "mean",
        "2026-07-01T12:00:00.999Z",
    )
    assert store.show(row.digest).sections["workload"]["scalar x_2s"] == "fp32 0.5"
    store.checkout("mine", "out")
    assert [Path("out", name).read_text() for name in ("k.cu", "inc/k.h")] == ["kernel", "header"]
    store.add(dataset.read_bytes(), definitions="set", tz="Europe/Paris", format="sol")
    assert [(r.statistic, r.observed_at[11:13]) for r in store.runs("until:2026-07-01T11:00Z")] == [
        ("median", "10")
    ]


def test_bad_traces(store, dataset):
    with pytest.raises(InputError, match="definition 'scale' was not found"):
        store.add(dataset.read_bytes())
    bad = [trace(math.nan), trace(status="FINE"), trace(timestamp="noon")]
    dataset.write_bytes(lines([trace(1), *bad]) + b'{"definition": "sc\n' + lines([trace(2)]))
    with pytest.raises(InputError, match=r"scale.jsonl:2: latency_ms must be a finite number"):
        store.add(dataset)
    assert store.checkpoint().size == 0
    result = store.add(dataset, skip_invalid=True)
    assert ([each.line for each in result.problems], len(list(store.runs()))) == ([2, 3, 4, 5], 2)
    Path("secret").write_text("x")
    escaping = SOLUTION | {"sources": [{"path": "../../../../secret"}]}
    Path("set/solutions/a/b/mine.json").write_text(json.dumps(escaping))
    with pytest.raises(InputError, match="nor a file beside it"):
        store.add(dataset)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_format_is_recognised_by_its_content(store, cli, name, encoding):
    content, expected = FILES[name]
    Path("results.txt").write_text(
        content if isinstance(content, str) else json.dumps(content, indent=0), encoding
    )
    assert "--observed-at TIME" in cli("add", "results.txt", code=1).stderr
    assert store.checkpoint().size == 0
    cli("add", "results.txt", *FLAGS)
    original = store.show(next(store.runs()).digest).artifacts[-1]
    expected_file = ("original", "held", file_digest(Path("results.txt").read_bytes()))
    assert (original.role, original.state, original.digest) == expected_file
    assert {(row.workload, row.value) for row in store.runs()} == expected
    assert cli("add", "results.txt", "--format", name, *FLAGS, "--json").json["added"] == 0
    assert all(row.rank for row in store.runs() if row.value)


def test_what_the_user_supplies_is_used_and_marked(store, cli):
    Path("out.json").write_text(json.dumps(FILES["hyperfine"][0]))
    cli(
        "add",
        "out.json",
        "--hardware",
        "EPYC",
        "--observed-at",
        "2026-01-02T03:04+01:00",
        "--task",
        "grep",
        "--label",
        "ci=yes",
    )
    (row,) = store.runs("op:grep gpu:epyc label:ci=yes status:passed")
    assert row.observed_at == "2026-01-02T02:04:00.000Z"
    assert "task, hardware, observed at" in store.show(row.digest).warnings[-1]


@pytest.mark.parametrize(
    "text",
    [
        "M,N,torch,triton\n2,4,1.5,2.5\n",
        "sep=;\nMy results;;;\nM;N;torch;triton;\n;;;\n2;4;1,5;2,5;\n",
        "\ufeff# a comment\r\nM\tN\ttorch\ttriton\r\n2.0\t4\t1.5\t25e-1",
        "Results;May 2026;\nm;n;TORCH;Triton\n2;4;1,500;2,5\n",
        ',M,N,torch,triton\n0, 2, 4, "1.5", 2.5\n',
    ],
)
def test_a_table_as_people_save_it(store, cli, text):
    Path("gemm.csv").write_text(text)
    assert "--axes" in cli("add", "gemm.csv", code=1).stderr
    assert "--unit" in cli("add", "gemm.csv", "--axes", "M,N", code=1).stderr
    cli("add", "gemm.csv", "--axes", "M,N", "--unit", "TFLOPS", *FLAGS)
    assert [(row.implementation.lower(), row.value) for row in store.rank("gemm m=2 n=4")] == [
        ("triton", 2.5),
        ("torch", 1.5),
    ]


def test_a_long_table(store):
    text = b"kernel,n,time,note\na,1,2,x\nb,1,1,y\n"
    store.add(
        text, name_column="kernel", axes=["n"], columns=["time"], unit="us", task="scan", **UNSAID
    )
    assert [(row.implementation, row.value) for row in store.rank("scan")] == [
        ("b", 1000),
        ("a", 2000),
    ]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (b"n,t\n1,2\n2,inf\n", {"unit": "ms"}, "line 3: t: expected a number, found 'inf'"),
        (b'n,t\n1,"1,234"\n', {"unit": "ms"}, "ambiguous"),
        (b"n,t\n1,2\n", {"unit": "furlongs"}, "unknown unit 'furlongs'.*GB/s"),
        (b"n,t (ms)\n1,2\n", {"unit": "s"}, "another unit"),
        (b"n,t\n1,2\n", {"unit": "s", "axes": ["m"]}, "no column 'm'"),
        (b"n,a (ms),std (ms)\n1,5,0.1\n", {}, "looks like a statistic"),
        (b"n,a,b,speedup\n1,5,4,1.25\n", {"axes": ["n"], "unit": "ms"}, "--columns"),
        (b"size (MB),a (ms),b (ms)\n1,5,4\n", {}, "--axes"),
        (b"n;a (ms)\n1;1,5\n2;1.5\n3;1.250\n", {}, "ambiguous"),
        (b"n,a (ms)\n-,ms\n1,2\n", {}, "line 2: a .ms.: expected a number"),
        (b"n,a (MB)\n1,-1\n", {}, "negative"),
        (b"n,a\n1,1\n", {"unit": "time_s"}, "unknown unit"),
        (b'{"results": [1]}', {}, "no result file that is known.*hyperfine"),
        (b'{"hello": 1}', {}, "hyperfine"),
        (b'{"context": {}, "benchmarks": [{"name": "a", "real_time": NaN}]}', {}, "finite"),
        (b"{}", {"format": "hyperfin"}, "did you mean hyperfine"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(store, content, options, words):
    with pytest.raises(InputError, match=words):
        store.add(content, **options, **UNSAID)
    assert store.checkpoint().size == 0


@pytest.mark.parametrize(
    "cell", ["1.536,00", "1,536.0", "1 536", "1\u00a0536,0", "1'536", "\uff11536", "1536,0"]
)
def test_grouped_digits_give_the_same_run(store, cell):
    given = {"unit": "ms", "hardware": "B200", "observed_at": "2026-01-01T00:00:00Z"}
    for written in ("1536", cell):
        Path("table.csv").write_text(f"n;torch\n{written};1536\n")
        store.add("table.csv", **given)
    assert [row.value for row in store.runs("n=1536")] == [1_536_000_000]
    assert len(list(store.runs())) == 1


def imported(store, content, name="results", **options):
    add_file(store, content, name, **options)
    return {(row.workload, row.implementation, row.value) for row in store.runs()}


def test_a_table_is_read_by_its_own_conventions(store):
    text = "#threads;v;a (us)\n1.024;x;1.250\n2;x;980,5\n# a comment\n3;x;nan\n"
    assert imported(store, text, "gemm.fp16.csv") == {
        ("gemm.fp16 · #threads=1024, v=x", "a", 1_250_000),
        ("gemm.fp16 · #threads=2, v=x", "a", 980_500),
        ("gemm.fp16 · #threads=3, v=x", "a", None),
    }


def test_other_case_or_more_rows_add_only_what_is_new(store):
    before = imported(store, "V,Torch (GBps)\n1.1,2\n1.10,3\n")
    assert (len(list(store.groups())), next(store.runs()).unit) == (2, "gb_s")
    assert imported(store, "TORCH \uff08GB/s\uff09,v\n2,1.1\n3,1.10\n") == before
    Path("results").write_text("V,Torch (GBps)\n1.1,2\n1.10,3\n2,4\n")
    result = store.add("results", **UNSAID)
    assert (result.added, result.relabelled, "label" in str(result.notices)) == (2, 0, False)


def test_a_trace_that_is_appended_changes_none_before_it(store, dataset):
    store.add(dataset)
    dataset.write_bytes(lines([trace(), trace(2, correctness={"has_nan": False})]))
    store.add(dataset)
    assert sorted(row.statistic for row in store.runs()) == ["mean", "median"]


def test_benchmarks_of_like_names_stay_apart(store):
    names = ("d", "d", "z/n:1/n:2", "z/n:9/n:2", "y/std::sort/std::less", "y/std::heap/std::less")
    rows = [gbench_row(name, 0.1436, family_index=n) for n, name in enumerate(names)]
    found = imported(store, {"context": {}, "benchmarks": rows})
    assert (len(found), {round(value, 9) for *_, value in found}) == (6, {143.6})


def test_a_scan_is_one_candidate_unless_its_parameter_competes(store):
    rows = [
        {"command": f"py3 {a} {b}", "median": 1, "mean": 1, "parameters": {"a": a, "b": b}}
        for a in "13"
        for b in "13"
    ]
    assert {name for _, name, _ in imported(store, {"results": rows})} == {"py3 {a} {b}"}
    imported(store, {"results": rows}, task="job", name_column="a")
    assert {row.implementation for row in store.rank("op:job b=1")} == {"1", "3"}


def test_an_option_that_the_file_leaves_no_use_for_is_not_marked(store):
    Path("out.json").write_text(json.dumps(FILES["nvbench"][0]))
    notices = store.add("out.json", hardware="mine", observed_at="unknown").notices
    assert notices[-1].endswith("--hardware")
    assert store.show(next(store.runs()).digest).label["supplied"] == ["observed at"]


def test_a_parameter_is_not_found_inside_the_name_of_another(store):
    store.add(hyperfine("sort 8 n", {"n": "8", "key": "n"}), **GIVEN)
    assert next(store.runs()).implementation == "sort {n} {key}"


def test_a_table_that_is_too_wide_is_named(store):
    with pytest.raises(InputError, match="at most 1,000 columns"):
        store.add(b"n" + b"".join(b",%d (s)" % n for n in range(1000)) + b"\n1" + b",1" * 1000)
