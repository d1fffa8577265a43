"""Finding things by the names that are printed for them; titles; and natural order."""

import os
import random
import re
import tarfile
from pathlib import Path

import pytest

import kistore
from kistore import InputError
from kistore.query import order, titles

from ..support import build, searches
from ..support.build import digest, make, run
from ..support.result_files import UNSAID


def ids(groups):
    return [group.group for group in groups]


def test_the_shared_cases_in_the_library_and_on_the_command_line(store, cli):
    searches.fill(store)
    for query, expected in searches.expected_groups(store).items():
        assert ids(store.groups(query, order="natural")) == expected, query
        assert ids(store.search(query, order="natural").groups) == expected, query
        assert ids(store.groups(query)) == ids(store.search(query).groups) == sorted(expected)
        # A shell would take `--release` for an option, so that query is one argument.
        words = [query] if "--" in query else query.split(" ")
        listed = re.findall(r"(?m)^([0-9a-f]{12})  ", cli("groups", *words).stdout)
        assert listed == [each[7:19] for each in expected], query
    for query, words in searches.REFUSALS.items():
        for ask in (store.runs, store.search, store.rank):
            with pytest.raises(InputError, match=words):
                ask(query)
    for query, facts in searches.MATCHES.items():
        (line,) = cli("search", query).stdout.partition("\n\n")[0].splitlines()[1:]
        assert re.search(".*".join(facts) + "$", line), line
    assert "`any:sort` finds more" in cli("search", "sort").stderr
    assert "any:" not in cli("search", "rms").stderr


def test_a_store_of_format_1_answers_as_it_does_after_its_upgrade():
    with tarfile.open(build.ROOT / "tests/released/format-1/store-and-mirror.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path(member.name).parent.mkdir(parents=True, exist_ok=True)
            Path(member.name).write_bytes(archive.extractfile(member).read())
    before = Path("store/data.mdb").read_bytes()
    store = kistore.open("store")
    names = searches.printed_names(store)
    queries = [*names, "fast", "acme", "scenario:offline", "n>1 -zzz"]
    old = [list(store.groups(query, order="natural")) for query in queries]
    assert all(groups <= set(ids(store.groups(name))) for name, groups in names.items())
    assert (all(old), Path("store/data.mdb").read_bytes() == before) == (True, True)
    store = kistore.init("store", successor=True)
    store.add(build.project("new"))
    assert Path("store/format").read_text() == "kistore store 2\n"
    assert [list(store.groups(query, order="natural")) for query in queries] == old


def test_a_title_says_what_sets_a_group_apart_from_its_siblings(store, monkeypatch):
    def changed(manifest, title=None, **fields):
        made = make(manifest["kind"], manifest["metadata"]["name"], manifest["spec"] | fields)
        made["metadata"] |= {"title": title} if title else {}
        store.add(made)
        return digest(made)

    store.add(build.CONTEXT, run(1))
    assert store.show("run-1").group_title == "scale-64 · Acme G1"
    store.add(
        run(2, environmentDigest=changed(build.ENVIRONMENT, software={"driver": "580"})),
        run(3, protocolDigest=changed(build.PROTOCOL, "graphs", harness={"name": "other"})),
        run(4, workloadDigest=changed(build.WORKLOAD, correctness={"comparator": "exact"})),
        run(None, name="run-5", status="timeout"),
        run(6, workloadDigest=build.j("not held")),
    )
    found = [store.show(f"run-{n}").group_title for n in range(1, 7)]
    assert [each.removeprefix("scale-64 · Acme G1 · ") for each in found] == [
        "events · no driver · correctness.comparator close",
        "events · driver 580",
        "graphs",
        "events · no driver · correctness.comparator exact",
        "no measurement",
        f"Acme G1 · group {store.show('run-6').group[7:19]}",
    ]
    assert found[1] in store.cite("run-2").text
    for most in (300, 1):
        monkeypatch.setattr(titles, "_MOST_SIBLINGS", most)
        opened = kistore.open(store.path)
        for group in opened.groups():
            assert ids(opened.groups(group.title)) == [group.group]


def test_the_indexes_give_the_order_that_the_manifests_give(store, monkeypatch):
    wanted = [
        (task, gpu, n)
        for task in ("gemm_2", "Gemm_10", "x" * 200)
        for gpu in ("A9", "A10")
        for n in (-3, 0.25, 0.5, 9, 1e21, "auto")
    ]
    for task, gpu, n in random.Random(1).sample(wanted, len(wanted)):
        hardware = {"vendor": "acme", "product": gpu, "architecture": "a"}
        box = make("ExecutionEnvironment", "box", {"hardware": hardware, "software": {}})
        store.record(task, "k", parameters={"n": n}, value=1, unit="ms", environment=box)
    for few in (300, 0):
        monkeypatch.setattr(order, "FEW_GROUPS", few)
        for query in ("", "impl:k"):
            rows = store.runs(query, order="natural")
            assert [(row.operation, row.hardware, row.parameters["n"]) for row in rows] == wanted
    with pytest.raises(InputError, match="unknown order"):
        store.groups(order="size")


def test_a_table_counts_its_rows_and_tells_revisions_apart(store, cli, monkeypatch):
    for n in range(12):
        for revision in ("v1", "v2"):
            store.record("job", "k", parameters={"n": n}, value=1, unit="ms", revision=revision)
    assert cli("groups").stderr == "note: 12 groups\n"
    tables = cli("rank", "job", "-n=0").stdout
    assert re.findall(r"n=(\d+)", tables) == [str(n) for n in range(1, 12)]
    assert sorted(re.findall(r" k +(v\d) ", tables)) == ["v1"] * 11 + ["v2"] * 11
    store.record("job", "k", parameters={"n": 0}, status="timeout")
    monkeypatch.setattr("kistore.cli.queries.default_limit", lambda call, limit: 3)
    assert "the first 3 of 12 runs" in cli("runs", "revision:v1").stderr
    for command in ("groups", "search"):
        assert "the first 3 of 12 groups" in cli(command, "job").stderr


def test_a_name_that_looks_like_a_filter_is_found_as_one_argument(store, cli):
    for name in ("n=4 tiled", "gpu:any of them", "dtype=fp8", "-x", 'say "hi'):
        run = store.record("job", name, parameters={"n": 1}, value=1, unit="ms")
        assert run.digest in [row["digest"] for row in cli("runs", name, "--json").json], name


def test_a_word_that_names_an_implementation_hides_no_shape_that_it_lacks(store):
    for n, name in ((1, "base"), (2, "base"), (1, "lucky one")):
        store.record("job", name, parameters={"n": n}, value=len(name), unit="ms")
    (table,) = store.rank_all_shapes("job lucky", baseline="base")
    assert [(table.shapes, row.shapes, row.rank) for row in table.implementations] == [(2, 1, None)]


def test_a_constraint_means_the_only_statistic_unless_it_is_a_time(store):
    store.add(build.serving_run("one", output_token_throughput_tps=50, ttft_ms=5))
    for where, reasons in (
        ("output_token_throughput_tps>=30", None),
        ("output_token_throughput_tps>=70", ("CONSTRAINT_NOT_MET",)),
        ("output_token_throughput_tps.p99>=30", ("METRIC_NOT_REPORTED",)),
        ("ttft_ms<=9", ("METRIC_NOT_REPORTED",)),
    ):
        assert store.serving(where=where)[0].reasons == reasons


def test_every_printed_name_of_the_real_data_finds_its_groups(catalog, data):
    assert len(list(catalog.groups("AMD MI300X"))) == 51
    variants = [each.title for each in catalog.groups("llama2-70b") if "70b-99.9 " in each.title]
    assert (len(variants), len(list(catalog.groups("llama2-70b-99.9")))) == (87, 87)
    catalog.add(data / "results", data / "more-results", **UNSAID)
    found = [group.title for group in catalog.groups()]
    assert len(set(found)) == len(found)
    names = searches.printed_names(catalog)
    # Some ten thousand searches take minutes, so by default a part of them stands in for all.
    asked = sorted(names)[:: 1 if os.environ.get("KISTORE_TEST_WHOLE_SITE") else 25]
    assert [name for name in asked if not names[name] <= set(ids(catalog.groups(name)))] == []


def test_published_runs_alone_have_the_names_on_their_pages(store, data):
    store.add(data / "kernelindex/published")
    groups = list(store.groups())
    assert all(group.operation and group.operation in group.title for group in groups)
    assert [each.leader_name for each in store.groups("Conformer")] == ["Proud Wren @ NVIDIA"]
    for name, wanted in searches.printed_names(store).items():
        assert wanted <= set(ids(store.groups(name))), name
