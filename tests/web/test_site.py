"""`site`: the pages as files, in a folder that they share."""

from pathlib import Path
from urllib.parse import urldefrag

import pytest

import kistore

from ..support.browser import crawl, get, static_host
from ..support.build import file_digest, files_in, run
from ..support.web import FAST, LOG, fill, path_of

ARTIFACT = f"artifact/{file_digest(LOG)[7:]}.bin"
VERIFIER = Path(kistore.__file__).parent / "web/assets/verify.html"


@pytest.fixture(autouse=True)
def _filled(store):
    fill(store)


def test_a_site_works_under_a_prefix_beside_a_mirror(store, cli):
    store.publish("www/a/b")
    mirror = files_in("www/a/b")
    site = cli("site", "www/a/b", "--json").json
    assert files_in("www/a/b").items() >= mirror.items()
    store.add(run(1))
    assert store.publish("www/a/b", repair=True).ok
    with static_host("www") as host:
        pages = crawl(f"{host}/a/b/")
        assert kistore.clone(f"{host}/a/b", "clone", keys=store.key()).verify()
    files = {urldefrag(address).url for address in pages}
    assert len(files) + len(["404.html"]) == site["files"] == site["written"]
    assert not any(host in page.html or 'href="/' in page.html for page in pages.values())


def test_its_data_is_what_is_served(store):
    store.site("site")
    data = {name: body for name, body in files_in("site").items() if name[-4:] in ("json", ".bin")}
    del data["search/groups.json"]
    with store.serve() as server:
        assert {name: get(f"{server.url}/{name}").body for name in data} == data


def test_it_offers_the_packaged_verifier(store):
    store.site("site")
    assert Path("site/verify.html").read_bytes() == VERIFIER.read_bytes()
    assert store.site("site").written == 0


def test_a_second_run_rewrites_what_changed_and_removes_only_its_own(store):
    other = kistore.init("other")
    other.add(theirs := run(2))
    other.publish("theirs")
    store.pull("theirs", keys=other.key())
    store.site("site")
    ours = {"CNAME": b"example.org", f"{path_of(FAST)}notes.txt": b"mine"}
    for name, data in ours.items():
        Path("site", name).write_bytes(data)
    assert Path("site", ARTIFACT).read_bytes() == LOG

    store.unfollow(other.key().origin)
    store.redact(file_digest(LOG), reason="a secret")
    store.retract("run-100", reason="wrong")
    again, fresh = store.site("site"), store.site("fresh")
    assert files_in("site") == files_in("fresh") | ours
    assert not any(Path("site", gone).exists() for gone in (ARTIFACT, path_of(theirs)))
    assert (0 < again.written < fresh.written, again.removed > 0) == (True, True)


def test_it_never_replaces_a_file_that_it_did_not_write(cli):
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    for _ in range(2):
        assert "index.html is in the way" in cli("site", "site", code=1).stderr
    assert Path("site/index.html").read_text() == "mine"


def test_an_interrupted_run_is_mended_and_a_false_ledger_is_not_believed(store):
    def interrupt(progress):
        if progress.done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.site("site", progress=interrupt)
    (outside := Path("outside.txt")).write_text("mine")
    with open("site/.kistore-site/files", "a") as ledger:
        ledger.write(f"\n../outside.txt\n{outside.absolute()}\nrun/cut-sho")
    store.site("site")
    store.site("fresh")
    assert files_in("site") == files_in("fresh")
    assert outside.exists()


def test_it_says_what_the_folder_still_lacks(store, cli):
    said = cli("site", "site").stderr
    assert ["kistore publish" in said, "kistore base-url" in said] == [True, True]
    store.publish("site")
    store.base_url("https://example.org")
    assert store.site("site").notices == ()


@pytest.mark.parametrize("folder", ["", "s3://bucket/site", ".kistore/site", "file/site"])
def test_a_place_that_cannot_hold_a_site_is_refused(cli, folder):
    Path("file").touch()
    assert cli("site", folder, code=1).stderr.startswith("error:")


def test_it_follows_no_link_and_removes_nothing_of_a_mirror(store, cli):
    fill(store)
    store.publish("www")
    store.site("www")
    Path("outside").mkdir()
    Path("outside/notes.txt").write_text("mine")
    Path("www/run/docs").symlink_to("../../outside")
    with open("www/.kistore-site/files", "a") as ledger:
        ledger.write("\nkistore.json\nrun/docs/notes.txt")
    assert "is a link" in cli("site", "www", code=1).stderr
    Path("www/run/docs").unlink()
    store.site("www")
    assert (Path("outside/notes.txt").exists(), Path("www/kistore.json").exists()) == (True, True)
    assert "inside it" in cli("site", ".", code=1).stderr


def test_publish_warns_of_a_redacted_artifact_in_the_site(store):
    run = store.record("job", "k", value=1, unit="ms", log="a secret")
    store.site("www")
    store.redact(store.show(run.digest).artifacts[0].digest, reason="secret")
    assert "still has a redacted artifact" in store.publish("www").notices[-1]
    store.site("www")
    assert store.publish("www").notices == ()
