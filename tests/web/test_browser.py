"""The pages in Chromium, both served and static."""

import json
import os
import random
import re
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from selenium.webdriver import ActionChains, Keys

import kistore

from ..query.test_search import scanned
from ..support import build, searches
from ..support.browser import chromium, crawl, get, proxy, static_host, walk
from ..support.build import digest, file_digest, run
from ..support.catalog import PAGE_FACTS
from ..support.result_files import UNSAID
from ..support.web import SLOW, fill, path_of

# The whole catalog's site takes minutes to write, so by default these stand in for it.
EXCERPTS = ("conformer", "rmsnorm h4096", "model:whisper")


@pytest.fixture(scope="module")
def _chromium(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def browser(_chromium):
    _chromium.pretend()
    _chromium.complaints()
    return _chromium


@pytest.fixture(params=["served", "static"])
def way(request):
    return request.param


@pytest.fixture
def host(way):
    """Gives the address of a store's pages."""
    with ExitStack() as stack:

        def start(store):
            if way == "served":
                return stack.enter_context(store.serve()).url + "/"
            store.site("www/some/prefix")
            return stack.enter_context(static_host("www")) + "/some/prefix/"

        yield start


def from_search_to_receipt(browser, cli, key, query, operation, group, value):
    """Returns the text of the run's page, with all that is folded opened."""

    def arrived():
        assert browser.complaints() == []
        for link in get(browser.current_url).targets:
            assert get(link).status == 200, link

    browser.search(query)
    for link in (operation, group):
        browser.follow(link)
        arrived()
    (cell,) = (each for each in browser.all(".ranking td.value") if each.text.startswith(value))
    with browser.leaving():
        cell.find_element("xpath", "..//a").click()
    arrived()
    for folded in browser.all("summary"):
        folded.click()
    shown = browser.one("body").text
    browser.follow("Compare with #1")
    arrived()
    assert value in browser.one(".sides").text
    receipt = browser.download("Download the receipt", "downloads")
    assert value in cli("verify", receipt, "--key", key).stdout
    assert browser.complaints() == []
    return shown


def test_the_real_catalog_from_search_to_receipt(browser, catalog, data, way, host, cli):
    store = catalog
    if way == "static" and not os.environ.get("KISTORE_TEST_WHOLE_SITE"):
        store = kistore.init("excerpt")
        for query in EXCERPTS:
            catalog.export("excerpt.jsonl", query)
            store.add("excerpt.jsonl")
    browser.get(url := host(store))
    if way == "static":
        receipts = sum(page.url.endswith("/receipt.json") for page in walk(url))
        assert receipts == sum(each.runs for each in store.groups())
    group = store.show("submission-19107").group[7:]
    steps = ("conformer b200", "046_conformer_relative", f"[href$='{group}/']", "133.7 µs")
    shown = from_search_to_receipt(browser, cli, store.key(), *steps)

    published = json.loads((data / "kernelindex/published/submission-19107.json").read_text())
    leaves = re.findall(
        r'": "?(.*?)"?,?$', json.dumps(published, indent=0, ensure_ascii=False), re.M
    )
    assert [fact for fact in (*PAGE_FACTS, *leaves) if fact not in shown] == []


def test_made_up_runs_from_search_to_receipt(browser, store, host, cli):
    fill(store)
    browser.get(host(store))
    steps = ("scale gpu:g1", "scale", f"[href$='{store.show('run-400').group[7:]}/']", "400.0 ns")
    assert digest(SLOW) in from_search_to_receipt(browser, cli, store.key(), *steps)


def test_search_finds_what_the_command_line_finds(browser, store, host):
    fill(store)
    shapes = [build.workload(n) for n in range(1, 52)]
    store.add(shapes, (run(5, workloadDigest=digest(each)) for each in shapes))
    browser.get(host(store))

    def found():
        browser.one("tbody tr")
        script = "return [...document.querySelectorAll('td:nth-child(2) a')].map(a => a.href)"
        return [f"sha256:{link[-65:-1]}" for link in browser.execute_script(script)]

    for query in (
        *(
            "SORT",
            "op:sort rows=64",
            "model:ti",
            "task:sort rows=64.0",
            'gpu:"acme g1" n=7',
            "float32 shape:[9]",
        ),
        "family:elementwise dtype:float arch:g1 layout:contiguous",
    ):
        browser.search(query)
        expected = [each.group for each in store.groups(query, order="natural")]
        assert found() == expected[:50]
    browser.follow("Next")
    assert found() == expected[50:]
    for query, correction in (("famly:x", "did you mean"), ("n=", "incomplete"), ("zzz", "zzz")):
        browser.search(query)
        assert correction in browser.one("[role=alert]").text


def shown_groups(browser):
    """The ids of the groups that a search lists, or of the group of the run that it leads to."""
    browser.one("tbody tr, [role=alert], .result")
    links = ".stacked td:nth-child(2) a, .trail a[href*='/group/']"
    script = f'return [...document.querySelectorAll("{links}")].map(a => a.href)'
    return [f"sha256:{link[-65:-1]}" for link in browser.execute_script(script)]


def test_the_shared_cases_on_a_static_site(browser, store):
    def search(query):
        browser.get(f"{url}/search/?{urlencode({'q': query})}")
        return shown_groups(browser)

    searches.fill(store)
    store.site("www")
    with static_host("www") as url:
        for query, expected in searches.expected_groups(store).items():
            assert search(query) == expected, query
        for query, words in searches.REFUSALS.items():
            assert search(query) == []
            assert words in browser.one("[role=alert]").text, query
        for query, facts in searches.MATCHES.items():
            search(query)
            assert re.fullmatch(".*".join(facts), browser.one("td.match").text)
        search("sort")
        browser.follow("all other names")
        assert len(shown_groups(browser)) == 3
    assert browser.complaints() == []


# Gives for each query the ids of the groups that the static site's script finds.
_SEARCH_ALL = """
    const [root, queries, done] = arguments;
    const { search } = await import(`${root}/assets/query.js`);
    const index = await (await fetch(`${root}/search/groups.json`)).json();
    const found = (query) => search(index, query).matches.map(({ group }) => `sha256:${group.id}`);
    done(queries.map((query) => { try { return found(query) } catch { return [] } }));
"""


def test_every_filter_on_a_static_site_equals_a_plain_scan(browser):
    store, selected = scanned(seed=5, runs=60, mixtures=60)
    store.site("www", compact=True)
    with static_host("www") as url:
        browser.get(f"{url}/search/")
        found = browser.execute_async_script(_SEARCH_ALL, url, list(selected))
    rows = list(store.runs())
    for (query, wanted), groups in zip(selected.items(), found, strict=True):
        assert set(groups) == {row.group for row in rows if row.digest in wanted}, query


def test_a_sample_of_the_real_names_finds_its_groups(browser, catalog, data, way, host):
    store = catalog
    if not os.environ.get("KISTORE_TEST_WHOLE_SITE"):
        store = kistore.init("excerpt")
        for query in ("conformer", "model:mixtral", "rmsnorm_h7168"):
            catalog.export("excerpt.jsonl", query)
            store.add("excerpt.jsonl")
    files = ("gbench/action-fib.json", "pytest-benchmark", "hyperfine", "nvbench/2021-06-test.json")
    store.add(*(data / "results" / name for name in files), **UNSAID)
    url = host(store)
    names = searches.printed_names(store)
    for name in random.Random(1).sample(sorted(names), 20):
        browser.get(f"{url}search/?{urlencode({'q': name})}")
        found = list(store.groups(name, order="natural"))
        listed = [each.group for each in found if each.match or not each.shown_with]
        assert shown_groups(browser) == (listed or [found[0].group])[:50], name
        assert names[name] <= {each.group for each in found}


def test_a_compact_site_behind_nginx_knows_its_address(browser, store, cli, tmp_path):
    fill(store)
    store.site("www/files/site", compact=True)
    with proxy(tmp_path, "www") as host:
        browser.get(url := f"{host}/files/site/")
        browser.until(lambda: f"kistore clone {url[:-1]} results" in browser.one(".shell").text)
        assert browser.complaints() == []
        browser.get(f"{url}run/{digest(SLOW)[7:19]}/deeper/")
        assert browser.one("h1").value_of_css_property("font-size") == "26px"
        browser.search(digest(SLOW)[7:19])
        browser.follow("400.0 ns")
        receipt = browser.download("Download the receipt", "downloads")
        assert [each for each in browser.complaints() if "404" not in each] == []
    assert "400.0 ns" in cli("verify", receipt, "--key", store.key()).stdout


def test_stored_markup_stays_text(browser, store, host):
    markup = """'"></title></pre><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"""
    page = b"<!doctype html><script>alert(3)</script>"
    link = f"https://example.org/{markup.replace(' ', '')}"
    labels = {"a": markup, "b": "javascript:alert(4)", "c": "http://example.org/", "d": link}
    labels |= {"e": "right\u202eto left", "f": ' href="../../forged/"'}
    context = [
        each | {"metadata": each["metadata"] | {"title": markup, "description": markup}}
        for each in build.CONTEXT
    ]
    evil = run(9, evidence={"logs": {"uri": f"{markup}/a.html", "digest": file_digest(page)}})
    evil["metadata"] |= {"title": markup, "labels": labels}
    store.add(context, evil, run(1))
    store.record(markup, markup, parameters={markup: markup}, samples=[1], unit="ms")
    store.artifact_add(page, media_type="text/html")
    store.attest("run-9", type="reproduced", note=markup, link=link, environment=markup)
    store.retract("run-9", reason=markup)

    url = host(store)
    pages = [address for address in crawl(url) if address.endswith("/")]
    for address in (*pages, f"{url}search/?q=script"):
        browser.get(address)
        assert browser.all("main img, script:not([src$='/search.js']), [onerror]") == []
    assert markup in browser.one("td").text
    browser.get(url + path_of(evil))
    shown = browser.one("main").text
    assert (browser.one("h1").text, browser.title) == (markup, f"{markup} · kistore")
    assert ["javascript:alert(4)" in shown, "right\\u202eto left" in shown] == [True, True]
    assert {each.get_dom_attribute("href") for each in browser.all("a:not([href^='.'])")} == {
        "#main",
        link,
    }
    assert browser.download("a.html", "downloads").read_bytes() == page
    assert browser.current_url == url + path_of(evil)
    assert browser.complaints() == []


def test_on_a_phone_in_the_dark_by_keyboard_and_without_scripts(browser, store, way, host):
    fill(store)
    url = host(store)
    browser.pretend(width=360, dark=True)
    group, serving = (f"group/{store.show(ref).group[7:]}/" for ref in ("run-400", "lean"))
    for path in ("", "groups/", group, serving, path_of(SLOW), f"{path_of(SLOW)}compare/"):
        browser.get(url + path)
        assert browser.execute_script("return document.documentElement.scrollWidth") == 360, path
    assert browser.one("body").value_of_css_property("background-color") == "rgba(18, 21, 20, 1)"

    browser.pretend(scripts=False)
    browser.get(url)
    with browser.leaving():
        ActionChains(browser).send_keys(Keys.TAB * 5, "scale", Keys.ENTER).perform()
    if way == "static":
        browser.follow("operations")
    browser.follow("scale")
    assert "100.0 ns" in browser.one(".ranking").text
