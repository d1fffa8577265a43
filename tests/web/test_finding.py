"""What helps a visitor to find a result and read it: search, overviews, plain words, addresses."""

import re
from urllib.parse import urlencode

import pytest

import kistore
from kistore import wording
from kistore.storage import manifests
from kistore.web import lists

from ..support import build, searches
from ..support.browser import crawl, get, proxy
from ..support.build import digest, run
from ..support.web import FAST, fill, path_of


@pytest.fixture
def url(store):
    with store.serve() as server:
        yield server.url


def groups_on(page):
    listed = page.html.partition("Near matches")[0]
    return [f"sha256:{each}" for each in re.findall(r'href="[./]*group/(\w{64})/"', listed)]


def test_the_shared_cases_on_served_pages(store, url):
    def search(query):
        return get(f"{url}/search/?{urlencode({'q': query})}")

    searches.fill(store)
    for query, expected in searches.expected_groups(store).items():
        # A run's id leads to its page, which links to its group several times.
        assert list(dict.fromkeys(groups_on(search(query)))) == expected, query
    for query, words in searches.REFUSALS.items():
        page = search(query)
        assert (page.status, words in page.text) == (400, True), query
    for query, facts in searches.MATCHES.items():
        assert re.fullmatch(".*".join(facts), search(query).rows[0][-1])
    wider = search("sort").links["Look in implementations and all other names too."]
    assert len(groups_on(get(wider))) == 3


def test_a_store_too_large_to_sort_still_lists_everything(store, url, monkeypatch):
    searches.fill(store)
    expected = searches.expected_groups(store)["rms"]
    monkeypatch.setattr(lists, "MOST_SORTED", 3)
    monkeypatch.setattr(lists, "FEW_GROUPS", 2)
    page = get(f"{url}/groups/")
    assert groups_on(page) == [each.group for each in store.groups()]
    assert "in order of id" in page.text
    assert groups_on(get(f"{url}/search/?q=rms")) == expected
    assert set(groups_on(get(get(f"{url}/operations/").links["rms_norm"]))) == set(expected)


def test_an_operation_opens_with_its_shapes_against_hardware_and_a_plot(store, url):
    searches.fill(store)
    page = get(get(f"{url}/operations/").links["rms_norm"])
    table = page.html.partition('class="matrix"')[2].partition("</table>")[0]
    assert re.findall('scope="col">(.*?)<', table) == [
        searches.MI300X,
        searches.B200,
        searches.GB200,
    ]
    assert re.findall(r'scope="row">H=(\d+)', table) == ["1024", "2048", "16384"]
    assert page.rows[0][1].startswith("4.00 msflashinfer_wrapper_5bddf1latency (median)5 MB")
    assert page.rows[1] == ["", "5.00 msProud Wren @ NVIDIA", ""]
    # On B200, H=2048 is a quarter of the way on a log scale, and 4 ms is the lowest value.
    assert "The best latency (median) over H, log" in page.text
    lines = re.findall(
        r'<line x1="([\d.]+)%" y1="([\d.]+)%" x2="([\d.]+)%" y2="([\d.]+)%"', page.html
    )
    assert [tuple(map(float, line)) for line in lines] == [(0, 100, 25, 0), (25, 0, 100, 0)]


def test_rows_show_revision_config_repeats_and_failures_in_plain_words(store, url):
    for value in (2, 3):
        best = store.record("job", "k", value=value, unit="ms", revision="v7", config={"B": 32})
    store.record("job", "broken", status="incorrect_numerical")
    fill(store)
    store.retract("run-100", reason="wrong")
    first, _, failed = get(f"{url}/group/{best.group[7:]}/").rows[:3]
    assert re.match(r"k B=32 · v7[\d-]{10}2 runs, median 2.50 ms", first[1])
    assert failed[1].startswith("brokenwrong values in its output, no measurement")
    assert groups_on(get(f"{url}/search/?q=job")) == [best.group]
    assert "Another 1 have only runs without a measurement" in get(f"{url}/groups/").text
    for page in crawl(f"{url}/").values():
        if page.url.endswith("/"):
            assert re.findall(r"\b(?:[A-Z]+_[A-Z_]+|RETRACTED|THIS-URL)\b", page.text) == []


def test_an_interval_is_readable_and_drawn_only_if_it_counts(store, url):
    store.add(run(1_050_000, (1_049_700, 1_050_400)), run(2000, (10, 2100)), run(9, (9, 9)))
    page = get(f"{url}/group/run-9/")
    assert [row[2] for row in page.rows[:3]] == [
        "9.00 nsexactly 9.00 ns",
        "2.00 µs10.0 ns to 2.10 µs (ignored)",
        "1.05 ms1.0497 ms to 1.0504 ms",
    ]
    assert page.html.count('class="interval"') == 2
    assert wording.range_of(1.0000001, 1.0000004, "gb_s") == "1.0000001 GB/s to 1.0000004 GB/s"


def test_a_comparison_stays_when_its_rivals_are_retracted(store, url):
    store.add(FAST, run(200))
    store.retract("run-200", reason="wrong")
    page = get(get(f"{url}/{path_of(FAST)}").links["Compare"])
    assert (page.status, "no other run of its group ranks now" in page.text) == (200, True)


def test_an_imported_file_is_saved_under_a_name_of_its_own(store, url):
    with open("times.csv", "w") as file:
        file.write("n,fast (ms)\n1,2\n")
    store.add("times.csv", hardware="unknown", observed_at="unknown")
    page = get(f"{url}/run/{next(store.runs()).digest[7:]}/")
    assert re.search(r'download="imported-file-[0-9a-f]{12}\.txt"', page.html)


@pytest.mark.slow
def test_pages_read_no_more_for_many_retracted_runs(store, url, monkeypatch):
    def reads_after_retracting(values):
        store.add(retracted := [run(value) for value in values])
        store.retract(*map(digest, retracted), reason="wrong")
        for path in ("", "groups/", "operation/scale/", "group/run-9000/", "run/run-9000/"):
            # The first visit after a write may look at each once.
            loaded.clear()
            get(f"{url}/{path}")
            assert len(loaded) < 12 * (values.stop + 20), path
            loaded.clear()
            assert get(f"{url}/{path}").status == 200
            yield len(loaded)

    loaded, load = [], manifests.load_object
    monkeypatch.setattr(manifests, "load_object", lambda *both: loaded.append(1) or load(*both))
    store.add(build.CONTEXT, run(9000))
    few, many = (list(reads_after_retracting(each)) for each in (range(1, 320), range(320, 700)))
    assert all(after <= before + 5 for before, after in zip(few, many, strict=True)), (few, many)


@pytest.mark.slow
def test_behind_nginx_under_a_prefix(store, url, tmp_path):
    fill(store)
    store.site("www/files/site")
    with proxy(tmp_path, "www", {"/live/results": url}) as host:
        static, live = crawl(f"{host}/files/site/"), crawl(f"{host}/live/results/")
        permalink = f"{host}/live/results/{path_of(FAST)}"
        assert f"{host}/files/site/{path_of(FAST)}" in static
        assert f". {permalink}. Accessed" in live[permalink].text
        assert get(f"{host}/live/results/search/?q=run-100").url == permalink
        _, _, address, *_ = live[f"{host}/live/results/"].blocks[0].split()
        assert kistore.clone(address, "clone", keys=store.key()).verify()
