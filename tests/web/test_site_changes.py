"""A site that is written again, against one that is written from nothing; and the compact form."""

import base64
import re
import time
from pathlib import Path

import pytest

import kistore
from kistore.web import site

from ..support import build
from ..support.browser import crawl, static_host
from ..support.build import digest, file_digest, files_in, run
from ..support.web import FAST, LOG, SLOW, fill, path_of

OTHER = build.workload(7)
LATE = build.implementation("late", source={"contentDigest": file_digest(b"late")})
ELSEWHERE = run(8, workloadDigest=digest(OTHER), implementationDigest=digest(LATE))
NEWER_BOX = build.ENVIRONMENT | {"spec": build.ENVIRONMENT["spec"] | {"software": {"driver": "9"}}}


def retitled(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"title": "Another title"}}


CHANGES = {
    "a run in a group": lambda store: store.add(run(50)),
    "a run whose manifests are not held": lambda store: store.add(ELSEWHERE),
    "its workload": lambda store: store.add(OTHER),
    "its implementation": lambda store: store.add(LATE),
    "its source": lambda store: store.artifact_add(b"late"),
    "a failure": lambda store: store.add(run(None, status="compile_error")),
    "a sibling": lambda store: store.add(NEWER_BOX, run(9, environmentDigest=digest(NEWER_BOX))),
    "a supersession": lambda store: store.supersede("run-105", "run-8"),
    "a run from it": lambda store: store.record(
        "derived", "k", value=1, unit="ms", labels={"input": digest(ELSEWHERE)}
    ),
    "a retraction of that run": lambda store: store.retract("run-8", reason="wrong"),
    "a note": lambda store: store.attest("run-400", type="reproduced", note="as claimed"),
    "a title": lambda store: store.add(retitled(build.OPERATION), relabel=True),
    "a base URL": lambda store: store.base_url("https://example.org"),
    "a seal": lambda store: store.seal(),
    "a run beyond the seal": lambda store: store.add(run(40)),
    "a redaction": lambda store: store.redact(file_digest(LOG), reason="a secret"),
}


@pytest.fixture
def rendered(monkeypatch):
    paths, page_at = [], site.page_at
    monkeypatch.setattr(
        site, "page_at", lambda f, asked: paths.append(asked.path) or page_at(f, asked)
    )
    return paths


def pages_in(folder):
    """All files but receipts, which may be proved against an earlier checkpoint."""
    found = files_in(folder).items()
    return {n: body for n, body in found if not re.search(r"receipt\.json|site/notes", n)}


def assert_is_as_new(store, why):
    store.site("site")
    store.site("fresh", rebuild=True)
    ours, theirs = pages_in("site"), pages_in("fresh")
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == [], why
    for receipt in Path("fresh").glob("run/*/receipt.json"):
        old, new = (
            kistore.verify(path, authority=store.key())
            for path in (Path("site", *receipt.parts[1:]), receipt)
        )
        assert (old.ok, old.runs, old.ranks) == (new.ok, new.runs, new.ranks), why


@pytest.mark.slow
def test_after_each_kind_of_change_it_is_as_a_new_one(store):
    fill(store)
    store.site("site")
    for why, change in CHANGES.items():
        change(store)
        assert_is_as_new(store, why)


def test_a_task_follows_its_namesakes_and_its_first_manifest(store):
    def task(name, description):
        return build.make("Task", "task", {"name": name}, description=description)

    store.add(task("my_sort", "as it was"))
    store.record("my_sort", "k", parameters={"n": 1}, value=1, unit="ms")
    store.site("site")
    store.record("My-sort", "k", value=1, unit="ms")
    assert_is_as_new(store, "a namesake")
    store.add(task("my_sort", "as it is"), relabel=True)
    assert_is_as_new(store, "a task without runs")


def test_only_what_changed_or_was_lost_is_rendered(store, rendered):
    fill(store)
    first = store.site("site")
    rendered.clear()
    again = store.site("site")
    assert (again.written, again.files, again.pages) == (0, first.files, first.pages)
    assert [path for path in rendered if re.match("(run|group|operation|artifact)/", path)] == []

    new = store.record("sort", "merge", parameters={"rows": 64}, samples=[9] * 6, unit="ms")
    Path("site", path_of(FAST), "manifest.json").unlink()
    edited = Path("site", path_of(SLOW), "index.html")
    edited.write_bytes(edited.read_bytes().replace(b"400.0 ns", b"100.0 ns"))
    rendered.clear()
    store.site("site")
    runs = {f"sha256:{path[4:68]}" for path in rendered if path.startswith("run/")}
    assert runs == {digest(FAST), digest(SLOW), *(row.digest for row in store.rank(new.group))}
    assert [path for path in rendered if "receipt" in path] == [
        f"run/{new.digest[7:]}/receipt.json"
    ]
    assert_is_as_new(store, "after mending")

    store.site("site", rebuild=True)
    assert files_in("site") == files_in("fresh")


@pytest.mark.slow
def test_it_follows_a_pulled_log_and_its_trust_despite_killed_calls(store, monkeypatch):
    def killed_halfway():
        page_at, pages = site.page_at, iter(range(20))

        def dying(folder, asked):
            if next(pages, None) is None:
                raise KeyboardInterrupt
            return page_at(folder, asked)

        with monkeypatch.context() as patch:
            patch.setattr(site, "page_at", dying)
            with pytest.raises(KeyboardInterrupt):
                store.site("site", rebuild=True)

    def pull():
        other.publish("mirror")
        store.pull("mirror", keys=other.key())

    store.add(build.CONTEXT, SLOW, FAST)
    store.site("site")
    with kistore.init("other") as other:
        other.add(build.CONTEXT, FAST, run(101))
        pull()
        store.trust_add(other.key(), "runner")
        assert_is_as_new(store, "a new runner")
        other.rerun(digest(FAST), "run-101")
        pull()
        killed_halfway()
        assert_is_as_new(store, "a rerun")
        store.trust_remove(other.key())
        killed_halfway()
        store.trust_add(other.key(), "runner")
        assert_is_as_new(store, "trust that was taken away and given back")
    retraction = store.retract(digest(FAST), reason="wrong")
    assert_is_as_new(store, "a retraction")
    store.cancel(retraction.statements[0].digest)
    assert_is_as_new(store, "a cancellation")


def test_a_setting_that_changed_during_a_call_and_back_leaves_no_trace(store):
    store.add(build.CONTEXT, FAST, SLOW)
    store.base_url("https://example.org/a")
    store.site("site", progress=lambda _: store.base_url("https://example.org/b"))
    store.base_url("https://example.org/a")
    assert_is_as_new(store, "a base URL")


def test_a_run_that_has_gone_stale_and_damaged_notes_are_noticed(store, monkeypatch):
    now = time.time()
    store.add(build.CONTEXT, new := run(observedAt=time.strftime("%FT00:00:00Z", time.gmtime(now))))
    page = Path("site", path_of(new), "index.html")
    store.site("site")
    assert "stale" not in page.read_text()
    monkeypatch.setattr(time, "time", lambda: now + 200 * 86400)
    store.site("site")
    assert "stale" in page.read_text()
    Path("site/.kistore-site/notes").write_text('{"state": 7')
    assert_is_as_new(store, "without notes")


def test_a_compact_site_has_one_file_for_each_run_with_its_receipt(store, cli, monkeypatch):
    fill(store)
    monkeypatch.setattr(site, "_FILES_ON_A_FREE_HOST", 50)
    assert "--compact" in cli("site", "site").stderr
    assert cli("site", "site", "--compact", "--json").json["removed"] > 0
    expected = [f"run/{row.digest[7:]}/index.html" for row in store.runs()]
    assert sorted(name for name in files_in("site") if name.startswith("run/")) == sorted(expected)
    with static_host("site") as host:
        page = crawl(f"{host}/")[f"{host}/{path_of(SLOW)}"]
    receipt, manifest = (
        base64.b64decode(page.links[text].partition(",")[2])
        for text in ("Download the receipt", "these bytes")
    )
    assert kistore.verify(receipt, keys=store.key()).runs[0].value == 400
    assert file_digest(manifest) == digest(SLOW)
