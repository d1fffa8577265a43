"""The pages of series and changes."""

import json
import re
from pathlib import Path

import pytest

from ..support.browser import crawl, get
from .project import candidate, measure

HOSTILE = '<script>alert("x")</script>'


@pytest.fixture
def url(store):
    with store.serve() as server:
        yield server.url


def test_a_slowdown_is_drawn_as_one_and_its_commit_is_linked(project, store, url):
    project.git("remote", "add", "origin", "git@example.org:lab/code.git")
    values = [10, 10.1, None, 9.9, 10, 13.9, 14, 13.8]
    commits = [
        project.commit({HOSTILE: v, "flat": 5}, protocol=str(n // 7)) for n, v in enumerate(values)
    ]
    overview = get(f"{url}/history/")
    assert "39.0% worse" in overview.rows[0]
    assert overview.links[commits[5][:12]] == f"https://example.org/lab/code/commit/{commits[5]}"
    page = get(overview.links[f"{HOSTILE} · project"])
    assert "<script" not in overview.html + page.html
    dots = re.findall(r'/commit/(\w+)"[^>]*><circle[^>]* cx="([\d.]+)%" cy="([\d.]+)%"', page.html)
    assert [commit for commit, _, _ in dots] == commits
    # The top of the chart is at 0.
    assert max(float(y) for *_, y in dots[5:]) < 5 < 90 < float(dots[4][2])
    assert re.findall(r'class="change worse" x1="([\d.]+)%"', page.html) == [dots[5][1]]
    assert re.findall(r'class="machine" x1="([\d.]+)%"', page.html) == [dots[7][1]]
    assert page.html.count('class="failed"') == 1
    (series,) = store.history("script")
    assert json.loads(get(page.links["JSON"]).body) == series.to_dict()
    assert len(json.loads(get(overview.links["JSON"]).body)) == 2
    assert get(f"{url}/history/{'0' * 64}/").status == 404


def test_the_home_page_has_recent_changes_and_a_site_keeps_them_current(store, url):
    assert "Recent changes" not in get(f"{url}/").text
    for n in range(4):
        measure(store, f"r{n}", {"a": 10})
    store.site("site")
    assert "No benchmark has changed" in Path("site/index.html").read_text()
    measure(store, "r4", {"a": 20})
    store.site("site")
    path = f"history/{store.history()[0].id[7:]}/"
    assert "100.0% worse" in crawl(f"{url}/")[f"{url}/{path}"].text
    for page in ("", "history/", path):
        assert "100.0% worse" in Path("site", page, "index.html").read_text()


def test_without_a_plain_repository_revisions_lead_to_their_runs(store, url):
    assert "No benchmark has results for two commits" in get(f"{url}/history/").text
    for commit in ("a" * 40, "b" * 40):
        manifest = candidate(commit, {"repository": "javascript:alert(1)"})
        store.add(manifest)
        del manifest["kistoreLabel"]
        store.record("job", manifest, value=1, unit="ms")
    measure(store, "c" * 40, {"once": 1}, branch=None)
    overview = get(f"{url}/history/")
    page = get(overview.links["job · project"])
    assert (len(overview.rows), get(page.links["b" * 12]).status) == (1, 200)
    assert "javascript" not in page.html
    assert page.links["a" * 12].startswith(f"{url}/run/")
