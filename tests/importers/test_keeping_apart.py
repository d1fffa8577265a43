"""What differs in result files is kept apart, or else named in a note or a refusal."""

import csv
import io
import json
import re

import pytest

from kistore import InputError

from ..support.build import lines
from ..support.result_files import (
    DEFINITION,
    FILES,
    UNSAID,
    add_file,
    gbench_row,
    trace,
    write_file,
)

GATE = ("compare", "revision:main", "revision:pr", "--fail-if-slower", "5%")


def ranks(store):
    return {(row.implementation, row.value, row.rank) for row in store.runs()}


def workloads(store):
    return {row.workload.partition(" · ")[2] for row in store.runs()}


@pytest.mark.parametrize("heading", ["unit", "Time_Unit", "Einheit"])
@pytest.mark.parametrize("options", [{}, {"axes": ["n"], "columns": ["value"], "unit": "us"}])
def test_each_row_may_have_its_own_unit(store, heading, options):
    text = f"name,n,value,{heading}\na,1,800,us\nb,1,1.5,ms\n"
    add_file(store, text, name_column="name", **options)
    assert ranks(store) == {("a", 800_000, 1), ("b", 1_500_000, 2)}


def test_units_of_two_columns(store):
    add_file(store, "n,t,t_unit,m,m_unit\n1,2,ms,3,MB\n", axes=["n"])
    assert {(row.value, row.unit) for row in store.runs()} == {(2e6, "ns"), (3, "mb")}


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("correct", "True", "0"),
        ("Status", "OK", "crashed"),
        ("status", "done", "OOM"),
        ("failed", "False", "True"),
        ("exit_code", "0", "137"),
    ],
)
def test_a_failed_row_never_leads_and_devices_stay_apart(store, heading, good, bad):
    text = (
        f"Device,n,kernel,t (ms),{heading},flags\n"
        f"A,1,x,2,{good},-O2\nB,1,x,1,{good},-O2\nA,1,y,0.5,{bad},-O3\nA,1,z,,{bad},-O3\n"
    )
    result = add_file(store, text, name_column="kernel", axes=["n"], columns=["t"])
    assert ranks(store) == {("x", 2e6, 1), ("x", 1e6, 1), ("y", 5e5, None), ("z", None, None)}
    assert re.search(f"Device.*differ between rows.*flags.*column {heading}", str(result.notices))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("m,Time (ms),TFLOPS\n8,2.5,10\n", {}, {"m=8"}),
        (",m,a (ms)\n0,8,1\n1,8,2\n", {}, {"m=8"}),
        ("k,m,t (ms),peak (MB)\nx,8,1,2\n", {"name_column": "k"}, {"m=8"}),
        ("m,a_ms,b_ms\n8,2.5,1.5\n", {}, {"m=8"}),
        ("rps,t (ms)\n8,2.5\n", {}, {"rps=8"}),
        ("m,a (ms),b (ms)\n8,1,2\n", {"columns": ["b"]}, {"m=8"}),
        ("size (MB),a (ms)\n8,1\n", {"columns": ["a"]}, {"size (MB)=8"}),
        ("m,a (ms),Notes\n8,1,fine\n", {}, {"m=8"}),
        ("m,a (ms),Why\n8,1,fine\n", {"axes": ["m"]}, {"m=8"}),
        ("m,a (ms)\n8,1\nTotal,1\n", {}, {"m=8"}),
        ("op,a (ms)\nsum,1\nmean,1\nTotal,2\n", {}, {"op=sum", "op=mean"}),
        ("TFLOPS,empty,t (ms),m\n1.5,,2,8\n", {}, {"m=8"}),
        ("exec_unit,valid,a (ms)\nsimt,3,1\n", {}, {"exec_unit=simt, valid=3"}),
        ("m,x mean (ms),y mean (ms)\n8,1,2\n", {}, {"m=8"}),
        ("m,P100 (ms),V100 (ms)\n8,1,2\n", {}, {"m=8"}),
        (
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            ""
            "command,mean,stddev,median,user,system,max\na,0.3,0.1,0.3,0.1,0.2,0.4\nb,2,0,2,1,1,2\n",
            {"name_column": "command", "columns": ["median"], "unit": "s"},
            {""},
        ),
    ],
)
def test_what_was_measured_is_no_axis(store, text, options, expected):
    add_file(store, text, **options)
    assert workloads(store) == expected


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("n,mean (ms),median (ms)\n1,2,3\n", {}, "different statistics.*--columns"),
        ("n,t (ms),p99 (ms)\n1,2,3\n", {}, "different statistics"),
        ("n,t (ms),loss\n1,2,0.31\n2,3,0.27\n", {}, "'loss' may be an axis.*--axes"),
        ("n,t (ms),throughput\n1,2,30\n", {}, "what the column 'throughput' is"),
        ("delay (ms),t (ms)\n0.5,2\n1.5,3\n", {"columns": ["t"]}, "'delay .ms.' may be an axis"),
        ("k,iterations,t (ms)\na,70,2\nb,90,1\n", {"name_column": "k"}, "'iterations' may be"),
        ("k,n,t (ms)\na,1,2\nb,1,1\n", {"axes": ["n"]}, "column 'k'.*--name-column"),
        ("n,t (ms),unit\n1,2,us\n", {}, "another unit than 'us'"),
        ("n,t,unit\n1,2,ms\n2,2,furlongs\n", {}, "results:3: unknown unit"),
        ("ratio,t (ms)\n0.1,2\n0.5,3\n", {"columns": ["t"]}, "'ratio' may be an axis"),
        ("t (ms),time_steps\n2,10\n3,20\n", {"columns": ["t"]}, "'time_steps' may be an axis"),
        ("n,t (ms)\n1,2\n#REF!,3\n", {}, "results:3: n: '#REF!' is a spreadsheet's error"),
        ("n,t (ms)\n", {}, "the table has no rows"),
        ("n,threads,a\n1,4,2.5\n", {"axes": ["n"], "unit": "ms"}, "'threads' looks like an axis"),
        ("n,k,a (ms)\n1,4,2.5\n", {"axes": ["n"]}, "'k' has no known unit.*--axes"),
        ("n,t\n1,2.5 ms\n", {"axes": ["n"], "format": "csv"}, "'t' have a unit after the number"),
        (",a (ms),b (ms)\nsmall,1,2\nlarge,3,4\n", {}, "column 1 .* no heading"),
        (",a (ms),b (ms)\n128,1,2\n256,3,4\n", {}, "column 1 .* no heading"),
        ("k,fwd (ms),bwd (us)\na,1,2\n", {"name_column": "k"}, "against each other.*--columns"),
    ],
)
def test_an_unclear_table_is_asked_about(store, text, options, words):
    with pytest.raises(InputError, match=words):
        add_file(store, text, **options)
    assert store.checkpoint().size == 0


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("n,t (ms)\n1,2\nlarge,3\n", {}, "text among its numbers: large"),
        ("k,t (ms)\nmap,2\nset,3\n", {}, "--name-column names a column of candidates"),
        ("n,t (ms),correct\n1,2,yes\n2,1,\n", {}, "although the column correct is empty"),
        ("n,t (ms),gpu\n1,2,H100\n", {"axes": ["n"], "columns": ["t"]}, "gpu says H100"),
        ("k,a (s),b (s)\nx,1,2\n", {"name_column": "k", "columns": ["a", "b"]}, "against each"),
        ("k,t (ms)\nmap,2\nMap,3\n", {"name_column": "k"}, "count as its repeats"),
        (FILES["gbench"][0], {"name_column": "impl"}, "no place for it: --name-column"),
    ],
)
def test_what_is_read_in_doubt_gets_a_note(store, text, options, words):
    assert words in str(add_file(store, text, **options).notices)


def test_a_time_per_something_is_better_lower_and_ranks_with_its_like(store):
    add_file(store, "n,a (ms/token),b (s/token),c (ns/op),d (s/it)\n1,10,1,5,1\n")
    assert ranks(store) == {("a", 1e7, 1), ("b", 1e9, 2), ("c", 5, 1), ("d", 1e9, 2)}


def test_files_of_one_name_get_a_note_unless_they_are_revisions(store):
    for revision, value in (("main", 1), ("pr", 2)):
        result = add_file(store, f"n,a (ms)\n1,{value}\n", f"{revision}/t.csv", revision=revision)
        assert "share" not in str(result.notices)
    result = add_file(store, "n,a (ms)\n1,50\n", "other/t.csv", revision="pr")
    assert "different files share the name t," in result.notices[-1]
    assert "share" not in str(add_file(store, "n,a (ms)\n1,60\n", task="t", revision="pr").notices)


def gbench(*rows, **context):
    return {"context": context, "benchmarks": list(rows)}


def test_programs_that_share_a_benchmarks_name_get_a_note(store):
    assert add_file(store, gbench(gbench_row("New", 1), executable="./map")).notices == ()
    assert add_file(store, gbench(gbench_row("New", 2), executable="bin/map")).notices == ()
    (notice,) = add_file(store, gbench(gbench_row("New", 9), executable="./socket")).notices
    assert "the programs socket, map share the benchmark name New" in notice


def test_a_debug_build_is_not_compared_with_a_release(store, cli):
    for revision, build in (("main", "release"), ("pr", "debug")):
        add_file(store, gbench(gbench_row("a", 1), library_build_type=build), revision=revision)
    assert "library_build_type" in cli(*GATE, code=6).stdout


def test_settings_tell_benchmarks_apart_only_where_nothing_else_does(store):
    names = ("a", "a/process_time", "a/iterations:5", "b/repeats:3", "b/manual_time")
    add_file(store, gbench(*(gbench_row(name, 1) for name in names)))
    assert sorted(row.workload for row in store.runs()) == [
        *("a", "a · [settings]=iterations:5", "a · [settings]=process_time", "b", "b")
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"ratio": 7', '"ratio": -nan'),
        ('"ratio": 7', '"ratio": inf'),
        ('"ratio": 7', '"threads": 4.0, "real_time": 9'),
        ('"ratio": 7', '"row": 7, "apiVersion": 1'),
        ("\\\\", "\\"),
        ('{\n "context"', '[warn] it says "hello"\n{\n "context"'),
    ],
)
def test_google_benchmarks_odd_json_gives_the_same_run(store, old, new):
    content = gbench(gbench_row("a", 1, threads=1, ratio=7), executable="C:\\work\\bench.exe")
    text = json.dumps(content, indent=1)
    assert old in text
    add_file(store, text.replace(old, new))
    assert (add_file(store, text).added, [row.value for row in store.runs()]) == (0, [1000])


def hyperfine(*rows):
    return {"results": [{"command": c, "median": t, "mean": t, **more} for c, t, more in rows]}


def test_equal_commands_stay_apart(store, cli):
    for revision, seconds in (("main", 1), ("pr", 2)):
        add_file(store, hyperfine(("make", seconds, {}), ("make", 30, {})), revision=revision)
    assert "+100.0%" in cli(*GATE, code=5).stdout


@pytest.mark.parametrize("name", [None, "row", "accused"])
def test_hyperfines_parameters_of_any_name_or_none(store, name):
    rows = [(f"a {n}", 1, {"parameters": {name: n}} if name else {"parameter": n}) for n in "12"]
    add_file(store, hyperfine(*rows))
    assert workloads(store) == {f"{name or 'parameter'}={n}" for n in "12"}


@pytest.mark.parametrize(("task", "code"), [(None, 6), ("job", 5)])
def test_a_command_that_is_added_keeps_its_history_under_a_task(store, cli, task, code):
    add_file(store, hyperfine(("a", 1, {})), revision="main", task=task)
    result = add_file(store, hyperfine(("a", 2, {}), ("b", 1, {})), revision="pr", task=task)
    for said in (str(result.notices), cli(*GATE, code=code).stdout):
        assert ("--task" in said) == (task is None)


def pytest_file(seconds=1, *, version="5.1.0", dirty=False, params=None):
    stats = {"median": seconds, "mean": seconds, "min": seconds, "max": seconds, "rounds": 1}
    return {
        "machine_info": {},
        "commit_info": {"id": "a" * 40, "dirty": dirty},
        "benchmarks": [{"fullname": "test_f[data0]", "params": params, "stats": stats}],
        "datetime": f"2026-05-01T12:00:0{seconds}Z",
        "version": version,
    }


def test_the_protocol_carries_a_history_over_a_release_of_the_tool(store):
    add_file(store, pytest_file(1))
    notices = add_file(store, pytest_file(2, version="5.1.1")).notices
    assert notices[-1].endswith("add with --protocol 5.1.0")
    result = add_file(store, pytest_file(3, version="5.1.1"), protocol="5.1.0")
    assert "--protocol" not in str(result.notices)
    assert sorted(each.runs for each in store.groups()) == [1, 2]


@pytest.mark.parametrize("name", FILES)
def test_protocols_of_different_names_do_not_rank_together(store, name):
    add_file(store, FILES[name][0], protocol="warm")
    warm = {each.group for each in store.groups()}
    add_file(store, FILES[name][0], protocol="cold")
    assert len(list(store.groups())) == 2 * len(warm)


@pytest.mark.parametrize(("dirty", "expected"), [(True, [1e9, 3e9]), (False, [2e9])])
def test_files_of_an_uncommitted_tree_are_no_repeats(store, cli, dirty, expected):
    add_file(store, pytest_file(2), revision="main")
    for seconds in (1, 3):
        add_file(store, pytest_file(seconds, dirty=dirty), revision="pr")
    assert [row.value for row in store.rank_implementations("revision:pr")] == expected
    cli(*GATE, code=5 if dirty else 0)


def test_a_parameter_that_is_a_list_is_part_of_the_task(store):
    for seconds, data in enumerate(([1], [1], [1, 2], [1] * 999, [1] * 998), start=1):
        params = {"data": data, "call": f"UNSERIALIZABLE[<f at {seconds}>]"}
        add_file(store, pytest_file(seconds, params=params))
    assert sorted(each.runs for each in store.groups()) == [1, 1, 1, 2]


@pytest.mark.parametrize(("given", "revision"), [({"revision": "main"}, "main"), ({}, "a" * 40)])
def test_a_revision_and_its_commit_are_exported_apart(store, given, revision):
    add_file(store, pytest_file(dirty=True), **given)
    store.export(output := io.BytesIO(), format="csv")
    (row,) = csv.DictReader(io.StringIO(output.getvalue().decode()))
    assert (row["revision"], row["commit"], row["dirty"]) == (revision, "a" * 40, "true")


@pytest.mark.parametrize(("protocol", "groups"), [(None, 3), ("v0.1-fp32", 1)])
def test_kernelbench_baselines_rank_with_results_only_under_a_protocol(store, protocol, groups):
    for content in (
        {"level1": {"7_Sum.py": {"mean": 2, "num_trials": 9}}},
        {"level1": {"7_Attention.py": {"mean": 9, "num_trials": 9}}},
        {"7": {"compiled": True, "correctness": True, "runtime": 1}},
    ):
        result = add_file(store, content, task="level1", protocol=protocol)
        assert ("--protocol" in str(result.notices)) == (protocol is None)
    assert len(list(store.groups())) == groups


def test_a_fault_of_the_gpu_is_no_compile_error(store):
    entry = {"compiled": False, "correctness": False, "metadata": {"gpu_error": "CudaError"}}
    add_file(store, {"1": entry})
    assert [row.status for row in store.runs()] == ["runtime_error"]


def test_a_boolean_scalar_is_part_of_the_workload(store):
    write_file("definition.json", DEFINITION)
    rows = [trace(), trace()]
    for row, value in zip(rows, (True, False), strict=True):
        row["workload"]["inputs"]["2s"]["value"] = value
    add_file(store, lines(rows).decode())
    assert {each.workload for each in store.groups()} == {
        "scale · n=5, 2s=true",
        "scale · n=5, 2s=false",
    }


def with_axis(store, expression):
    axes = DEFINITION["axes"] | {"H": {"type": "expr", "expression": expression}}
    write_file("definition.json", DEFINITION | {"axes": axes})
    add_file(store, trace())


@pytest.mark.parametrize("expression", ["N * 4 / 2", "2 ** N", "-N % 8", "+N - -1", "N / 2 * 4"])
def test_an_axis_means_what_it_does_in_python(store, expression):
    with_axis(store, expression)
    assert len(list(store.runs(f"shape:[5,{eval(expression, {'N': 5}):.0f}]"))) == 1


@pytest.mark.parametrize("expression", ["N / 2", "9 ** 9 ** 9", "(-N) ** (1 / 2)", "N / 0"])
def test_an_axis_that_is_no_whole_number_is_refused(store, expression):
    with pytest.raises(InputError, match="the axis"):
        with_axis(store, expression)


def test_arch_finds_a_known_gpu_whose_environment_gives_none(store):
    write_file("definition.json", DEFINITION)
    names = ("NVIDIA B200", "NVIDIA A800-SXM4-80GB", "NVIDIA RTX A1000")
    add_file(store, lines([trace(environment={"hardware": name}) for name in names]).decode())
    assert [row.hardware for row in store.runs("arch:sm_100")] == [names[0]]
    assert [row.hardware for row in store.runs("scale sm_80")] == [names[1]]
    assert len(list(store.runs("arch:unknown"))) == 3
    assert store.verify().ok


def test_older_runs_of_a_file_are_named_until_they_are_superseded(store, cli):
    text = "n,a (ms),b (ms)\n1,1,2\n"
    add_file(store, text, task="typo", columns=["a"])
    for other in ({"columns": ["b"]}, {"revision": "pr"}, {"hardware": "other"}):
        assert "older runs" not in str(add_file(store, text, task="typo", **other).notices)
    for _ in range(2):
        notice = add_file(store, text, task="scan").notices[-1]
        assert "older runs from this file are held, and still count (2)" in notice
    for old, new in re.findall(r"kistore supersede (\w+) (\w+)", notice):
        assert store.show(old).value == store.show(new).value
        cli("supersede", old, new)
    assert "older runs" not in str(store.add("results", task="scan", **UNSAID).notices)


def test_files_that_name_no_code_are_repeats_with_a_note(store):
    for value, options, is_noted in ((1, {}, False), (2, {}, True), (3, {"revision": "pr"}, False)):
        result = add_file(store, f"BenchmarkA 1 {value} ns/op\n", **options)
        assert ("count as repeats of project" in str(result.notices)) == is_noted


def test_a_number_that_overflows_is_named(store):
    with pytest.raises(InputError, match="a number is too large"):
        add_file(
            store, gbench(gbench_row("a_mean", 1, repetitions=10**400), gbench_row("a_stddev", 1))
        )
