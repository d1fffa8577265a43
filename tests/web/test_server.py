"""The pages as `serve` sends them, read without a browser."""

import re
import shlex
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kistore
from kistore.storage import manifests

from ..support import build
from ..support.browser import crawl, get
from ..support.build import digest, file_digest, files_in, run
from ..support.web import FAILED, FAST, LOG, SLOW, TIED, fill, path_of


@pytest.fixture
def url(store):
    with store.serve() as server:
        yield server.url


@pytest.fixture
def filled(store):
    fill(store)
    return store


def test_every_link_leads_somewhere_and_every_run_is_reached(filled, url):
    pages = crawl(f"{url}/")
    assert {f"{url}/run/{each.digest[7:]}/" for each in filled.runs()} <= pages.keys()
    for page in pages.values():
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert page.headers["X-Content-Type-Options"] == "nosniff"


def test_every_page_says_what_kistore_is_and_how_to_install_it(filled, url):
    pages = [page for page in crawl(f"{url}/").values() if page.html.startswith("<!doctype")]
    for page in (*pages, get(f"{url}/no-such-page")):
        assert "kistore is a Python library and command line" in page.text, page.url
        assert "run pip install . in a clone" in page.text, page.url


def test_a_run_opens_the_packaged_verifier_and_gives_it_no_key(filled, url):
    address = get(f"{url}/{path_of(FAST)}").links["Check it in your browser"]
    assert address == f"{url}/verify.html#run/{digest(FAST)[7:]}"
    page = get(address)
    assert page.body == (Path(kistore.__file__).parent / "web/assets/verify.html").read_bytes()
    policy, _, framing = page.headers["Content-Security-Policy"].rpartition("; ")
    assert (f'content="{policy}"' in page.html, framing) == (True, "frame-ancestors 'none'")


def test_an_empty_store_has_pages(url):
    assert "0 runs in 0 comparison groups" in crawl(f"{url}/")[f"{url}/"].text


def test_the_json_of_each_page_is_what_its_command_prints(filled, url, cli):
    pages = [page for page in crawl(f"{url}/").values() if "JSON" in page.links]
    serving = f"group/{filled.show('lean').group[7:]}/"
    for path in (
        "search/?q=scale+n%3D64",
        f"{serving}?objective=ttft_ms&where=ttft_ms.mean<=900",
        f"{path_of(SLOW)}compare/?with=run-105",
    ):
        pages.append(get(f"{url}/{path}"))
    seen = set()
    for page in pages:
        _, *arguments = shlex.split(re.findall("JSON (kistore .* --json)", page.text)[-1])
        assert get(page.links["JSON"]).body == cli(*arguments).stdout_bytes
        seen.add(arguments[0])
    assert seen == {"show", "rank", "groups", "records", "compare", "search", "serving"}
    checkpoint = get(get(url).links["checkpoint"])
    assert checkpoint.body == cli("checkpoint", "--json").stdout_bytes
    assert file_digest(get(f"{url}/{path_of(FAST)}manifest.json").body) == digest(FAST)


def test_a_group_draws_ties_intervals_and_its_records(filled, url):
    page = get(f"{url}/group/run-100/")
    assert [row[0] for row in page.rows[:4]] == ["=1", "=1", "2", "\N{EN DASH}"]
    assert "timed out" in page.rows[3][1]
    ends = re.findall(r'class="interval" x1="([0-9.]+)%" x2="([0-9.]+)%"', page.html)
    (a, b), (c, d) = sorted(tuple(map(float, pair)) for pair in ends)
    assert 0 == a < c < b < d < 100
    assert "The record went from 400.0 ns to 100.0 ns" in page.html
    assert page.rows[4][::2] == ["2026-03-04", "100.0 ns"]


@pytest.mark.parametrize("values", [(0, 5), (-1.7e308, 1.7e308), (5e-324, 1.7e308), (2, 2)])
def test_drawings_hold_any_value_and_any_time(store, url, values):
    for value, when in zip(values, ("2026-01-01T00:00Z", "0000-02-29T23:59:59.5Z"), strict=True):
        store.add(run(None, measurements=[build.measurement(value, "ms")], observedAt=when))
    for page in crawl(f"{url}/").values():
        assert all(0 <= float(each) <= 100 for each in re.findall(r'="([^"]*)%"', page.html))


def test_long_lists_are_paged_in_the_order_of_the_command_line(store, url):
    ties = [run(1000 + n, (900, 1100), name=f"tie-{n}") for n in range(60)]
    failed = [run(n, status="timeout") for n in range(1, 45)]
    shapes = [build.workload(n) for n in range(1, 130)]
    store.add(build.CONTEXT, [run(n) for n in range(45, 0, -1)], ties, failed, shapes)
    store.add(run(5, workloadDigest=digest(each)) for each in shapes)

    def listed(path, kind):
        page, found = get(f"{url}/{path}"), []
        while True:
            table = page.html.partition("The record over time")[0]
            found += dict.fromkeys(re.findall(rf'href="[./]*{kind}/([0-9a-f]{{64}})/"', table))
            if "Next →" not in page.links:
                return [f"sha256:{each}" for each in found]
            page, before = get(page.links["Next →"]), page
            assert get(page.links["← Previous"]).rows == before.rows

    groups = [each.group for each in store.groups(order="natural")]
    assert [store.rank(each)[0].parameters["n"] for each in groups] == list(range(1, 130))
    rows = store.rank("tie-0", unranked=True, order="value")
    assert listed("group/tie-0/", "run") == [row.digest for row in rows]
    assert listed("groups/", "group") == listed("search/?q=scale", "group") == groups
    assert listed("operation/scale/", "group") == groups + groups[20:]
    for path in ("groups/", "search/?q=scale", "operation/scale/"):
        assert "129 groups" in get(f"{url}/{path}").text
    assert "Page 2 of 3" in get(f"{url}/groups/2/").text
    assert get(f"{url}/group/tie-0/3/").rows[0][0] == "=46"
    assert get(f"{url}/group/tie-0/4/").status == 404


def test_tasks_of_one_name_are_one_operation_in_natural_order(filled, url):
    listing = get(f"{url}/operations/")
    assert listing.rows == [
        ["scale", "elementwise", "1"],
        ["sort", "task", "2"],
        ["tiny", "model serving", "1"],
    ]
    headings = re.findall(r"<h2><a [^>]*>rows=(\d+)", get(listing.links["sort"]).html)
    assert headings == ["64", "1024"]


def test_serving_groups_show_their_frontier_and_take_constraints(filled, url):
    page = get(f"{url}/group/lean/")
    assert [row[0] for row in page.rows] == ["frontier", "frontier", "dominated"]
    rows = get(f"{page.url}?objective=output_token_throughput_tps&where=ttft_ms.mean<500").rows
    assert [(row[0], "misses a constraint" in row[1]) for row in rows[:2]] == [
        ("1", False),
        ("\N{EN DASH}", True),
    ]
    refused = get(f"{page.url}?where=tft_ms<5")
    assert (refused.status, "did you mean" in refused.text) == (400, True)


def test_a_corrected_run_stays_with_a_banner(filled, url):
    assert "100.0 ns" in get(url).text
    filled.retract("run-100", reason="it cached its output")
    filled.supersede("run-400", "run-105")
    assert re.search("Retracted by .*: it cached its output", get(f"{url}/{path_of(FAST)}").text)
    assert get(f"{url}/{path_of(SLOW)}").links[digest(TIED)[7:19]] == f"{url}/{path_of(TIED)}"
    assert ["100.0 ns" in get(url).text, "105.0 ns" in get(url).text] == [False, True]
    crawl(f"{url}/")


@pytest.mark.slow
def test_the_commands_on_pages_run_as_they_stand():
    store = kistore.init("published", origin="lab/$(touch${IFS}x);'a'")
    store.add(FAST)
    with store.serve() as server:
        page = get(f"{server.url}/{path_of(FAST)}")
        Path(f"receipt-{digest(FAST)[7:19]}.json").write_bytes(get(page.links["receipt"]).body)
        script = "\n".join(each for each in page.blocks + get(server.url).blocks if each[0] == "k")
        define = f'kistore() {{ {shlex.join(build.KISTORE)} "$@"; }}'
        subprocess.run(["sh", "-ec", f"{define}\n{script}"], check=True, capture_output=True)
    assert not Path("x").exists()
    assert list(kistore.open("results").runs()) == list(store.runs())
    assert store.add("reproduction.json", "report.json").statements == 2


def test_a_search_that_would_read_too_much_is_refused(filled, url, monkeypatch):
    monkeypatch.setattr("kistore.limits.SERVED_SEARCH_STEPS", 5)
    page = get(f"{url}/search/?q=source:false+status:passed")
    assert (page.status, "too many runs" in page.text) == (400, True)


def test_a_sealed_run_offers_a_rank_proof(filled, url):
    filled.seal()
    filled.add(run(50))
    verdicts = [
        kistore.verify(get(f"{url}/{path_of(each)}receipt.json").body, keys=filled.key())
        for each in (SLOW, FAILED, run(50))
    ]
    assert [(each.ok, [r.rank for r in each.ranks]) for each in verdicts] == [
        (True, [2]),
        (True, []),
        (True, []),
    ]
    assert "proves rank 2 as of" in get(f"{url}/{path_of(SLOW)}").text


def test_a_citation_has_the_permalink_once_there_is_a_base_url(filled, url):
    filled.base_url("https://example.org/results")
    filled.seal()
    assert filled.cite("run-100").text in get(f"{url}/{path_of(FAST)}").text
    assert filled.cite("run-100").permalink == f"https://example.org/results/{path_of(FAST)}"
    assert get(url).blocks[0].startswith("kistore clone https://example.org/results ")


def test_other_names_lead_to_the_permalink(filled, url):
    whole = digest(FAST)
    for path in (
        *(f"run/{ref}/" for ref in ("run-100", whole, whole[7:15], whole[7:].upper())),
        path_of(FAST)[:-1],
        *(f"search/?q={ref}" for ref in ("run-100", whole)),
    ):
        assert get(f"{url}/{path}").url == f"{url}/{path_of(FAST)}"
    assert get(f"{url}/search?q=scale").url == f"{url}/search/?q=scale"


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (f"run/{'0' * 64}/", 404, "nothing in the store matches"),
        ("run/un-10/", 404, "did you mean run-100 or run-105?"),
        ("run/scale/", 404, "is not a run"),
        ("run/%FF%00%E2%80%AE/", 404, "nothing in the store matches"),
        ("run/run-3/compare/", 404, "no other run of its group ranks"),
        ("run/lean/compare/", 400, "several objectives"),
        ("groups/9/", 404, "no page 9"),
        ("assets/../app.py", 404, "no page at this address"),
        (f"artifact/{'0' * 64}.bin", 404, "no artifact"),
        ("search/?q=gpus:b200", 400, "did you mean gpu:?"),
        ("search/?q=scale&page=-1", 400, "whole number"),
        ("search/?q=scale+n=65", 200, "n: asked for 65, has 64"),
    ],
)
def test_bad_input_is_explained(filled, url, path, status, words):
    page = get(f"{url}/{path}")
    assert (page.status, words in page.text) == (status, True), page.text


def test_an_ambiguous_name_links_to_its_candidates(store, url):
    store.add(twins := [run(1, name="twin"), run(2, name="twin")])
    page = get(f"{url}/run/twin/")
    assert page.status == 404
    assert {f"{url}/{path_of(each)}" for each in twins} <= set(page.links.values())


def test_an_artifact_is_only_ever_a_download_and_goes_when_redacted(filled, url):
    address = get(f"{url}/{path_of(SLOW)}").links["run.log"]
    artifact = get(address)
    assert (artifact.body, artifact.headers["Content-Disposition"]) == (LOG, "attachment")
    assert artifact.headers["Content-Type"] == "application/octet-stream"
    filled.redact(file_digest(LOG), reason="a secret")
    assert get(address).status == 404
    assert "run.log" not in get(f"{url}/{path_of(SLOW)}").links


def test_a_damaged_artifact_is_not_handed_out(filled, url):
    (chunk,) = (name for name, data in files_in(filled.path / "chunks").items() if data == LOG)
    (filled.path / "chunks" / chunk).unlink()
    (filled.path / "chunks" / chunk).write_bytes(LOG.upper())
    assert get(f"{url}/artifact/{file_digest(LOG)[7:]}.bin").status == 500


def test_a_fault_of_the_store_is_told_only_to_its_operator(filled, url):
    (filled.path / "base-url").write_text("nonsense")
    page = get(url)
    assert (page.status, str(filled.path) in page.html) == (500, False)


def test_pages_need_no_key_write_nothing_and_name_no_source(filled):
    filled.publish("private-mirror")
    clone = kistore.clone("private-mirror", "clone", keys=filled.key())
    shutil.rmtree("keys")
    before = files_in("clone") | {"lock.mdb": b""}
    with clone.serve() as server:
        assert not any("private-mirror" in page.html for page in crawl(f"{server.url}/").values())
    clone.site("site")
    assert files_in("clone") | {"lock.mdb": b""} == before


def test_readers_see_a_writer_without_errors(filled, url):
    paths = ["", "group/run-100/", "operation/scale/", f"{path_of(SLOW)}receipt.json"]
    finished = threading.Event()

    def write():
        value = 1000
        while not finished.wait(0.01):
            filled.add(new := run(value := value + 1))
            assert get(f"{url}/{path_of(new)}").status == 200

    with ThreadPoolExecutor(33) as pool:
        writer = pool.submit(write)
        try:
            statuses = set(pool.map(lambda path: get(f"{url}/{path}").status, paths * 32))
        finally:
            finished.set()
    writer.result()
    assert statuses == {200}
    filled.add(run(1))
    assert get(f"{url}/group/run-100/").rows[0][2] == "1.00 ns"


@pytest.mark.slow
def test_a_page_reads_no_more_manifests_in_a_larger_store(store, url, monkeypatch):
    def grow(sizes):
        shapes = [build.workload(n) for n in sizes]
        store.add(build.CONTEXT, shapes, (run(5, workloadDigest=digest(s)) for s in shapes))
        store.add(run(n) for n in sizes)

    def reads():
        lists = ("", "operations/", "groups/", "search/?q=scale")
        for path in (*lists, "operation/scale/", "group/run-101/"):
            loaded.clear()
            assert get(f"{url}/{path}").status == 200
            yield len(loaded)

    loaded, load = [], manifests.load_object
    monkeypatch.setattr(manifests, "load_object", lambda *both: loaded.append(1) or load(*both))
    grow(range(100, 800))
    small = list(reads())
    grow(range(800, 3600))
    assert all(after <= 1.5 * before for before, after in zip(small, reads(), strict=True))


def test_without_the_extra_a_store_is_still_a_mirror(filled, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with filled.serve() as server:
        assert "pip install '.[pages]'" in server.notices[0]
        assert "pip install '.[pages]'" in get(server.url).html
        assert kistore.clone(server.url, "clone", keys=filled.key()).verify()
    assert "pip install '.[pages]'" in cli("site", "site", code=1).stderr
    program = "import sys, kistore.cli, kistore.web.server; print(*sys.modules)"
    assert "jinja2" not in subprocess.check_output([sys.executable, "-c", program], text=True)
