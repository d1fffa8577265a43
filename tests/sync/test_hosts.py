"""Mirrors where people put them: in git, behind redirects, logins and proxies, and in zip files."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import kistore
from kistore import ForkError, InputError, MirrorError, VerificationError
from kistore.sync import archives, pull_log

from ..support import build, servers
from ..support.build import files_in, run
from ..support.forge import second_copy
from ..support.servers import SimulatedMirror

PAGE = b"<!DOCTYPE html>\n<html><body>" + b"Welcome! " * 2000


@pytest.fixture(autouse=True)
def _filled(store):
    store.add(build.CONTEXT, run(1))
    store.artifact_add(b"two\nlines\n")


@pytest.fixture
def mirror(store):
    store.publish("mirror")
    with SimulatedMirror("mirror") as server:
        yield server


def assert_clones_whole(store, source, name="clone"):
    clone = kistore.clone(source, name, keys=store.key())
    assert clone.checkpoint() == store.checkpoint()
    assert clone.verify().artifacts == store.verify().artifacts
    return clone


def redirecting(to):
    return lambda request, _: request.answer(b"", 302, Location=f"{to}{request.path}?signed=s3cret")


def through_git(folder):
    """As it arrives on a machine with Windows' settings."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "publish"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    subprocess.run([*git, "-c", "core.autocrlf=true", "clone", "-q", folder, "out"], check=True)
    return "out"


@pytest.mark.parametrize("own", [None, b"* text=auto\n"])
def test_a_mirror_survives_git_and_the_users_own_files_stay(store, own):
    Path("mirror").mkdir()
    for name in (".gitattributes", ".nojekyll") if own else ():
        Path("mirror", name).write_bytes(own)
    store.publish("mirror")
    assert Path("mirror/.nojekyll").read_bytes() == (own or b"")
    assert own is None or Path("mirror/.gitattributes").read_bytes() == own
    assert_clones_whole(store, through_git("mirror"))


def test_changed_line_endings_and_a_jekyll_site_are_named(store):
    Path("mirror").mkdir()
    Path("mirror/_config.yml").write_text("theme: minima\n")
    assert "Jekyll" in store.publish("mirror").notices[0]
    assert not Path("mirror/.nojekyll").exists()
    Path("mirror/.gitattributes").unlink()
    with pytest.raises(VerificationError, match="autocrlf"):
        kistore.clone(through_git("mirror"), "clone", keys=store.key())


@pytest.mark.parametrize("part", ["kistore.json", "checkpoint", "/tile/0/", "/pack/"])
def test_a_page_in_the_place_of_a_file_is_not_called_tampering(mirror, part):
    mirror.rules["*"] = lambda request, data: request.answer(PAGE if part in request.path else data)
    with pytest.raises(MirrorError, match=r"200 with a web page.*raw files"):
        kistore.clone(mirror.url, "clone", accept_keys=True)


def test_on_such_a_host_a_chunk_may_be_absent_and_an_artifact_may_be_a_page(store, mirror, cli):
    shutil.rmtree("mirror/chunks")
    store.artifact_add(PAGE + b"a report")
    store.publish("mirror")
    mirror.rules["*"] = lambda request, data: request.answer(PAGE if data is None else data)
    done = cli("clone", mirror.url, "clone", "--accept-keys")
    assert ("pulled 1 artifact" in done.stdout, "shows a page" in done.stderr) == (True, True)


def test_redirects_are_followed_and_a_login_stays_with_its_host(store, mirror, monkeypatch):
    monkeypatch.setenv("KISTORE_TOKEN", "t0ken")
    mirror.rules["*"] = lambda request, _: request.answer(
        Path("mirror", request.path.removeprefix("/cache/").partition("?")[0]).read_bytes()
    )
    with SimulatedMirror("nothing") as front:
        front.rules["*"] = lambda request, data: (
            redirecting(mirror.url)(request, data)
            if request.path.startswith("/cache/")
            else request.answer(b"", 307, Location=f"/cache{request.path}")
        )
        assert_clones_whole(store, front.url)
        assert_clones_whole(store, front.url.replace("//", "//me:pw@"), "second")
    assert set(front.logins) == {"Bearer t0ken", "Basic bWU6cHc="}
    assert set(mirror.logins) == {None}


@pytest.mark.parametrize(
    ("target", "named"),
    [("", "more than 10 times"), ("file:///etc", "no http"), ("http://[", "no valid URL")],
)
def test_a_redirect_that_leads_nowhere_is_refused(mirror, target, named):
    mirror.rules["*"] = redirecting(target)
    with pytest.raises(MirrorError, match=named) as caught:
        kistore.clone(mirror.url, "clone", accept_keys=True)
    assert (len(mirror.requests) <= 11, "s3cret" in str(caught.value)) == (True, False)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_https_takes_the_usual_variables_and_never_falls_to_http(
    store, mirror, monkeypatch, tmp_path, variable
):
    with SimulatedMirror("mirror", tls=(pem := servers.certificate(tmp_path))) as secure:
        with pytest.raises(MirrorError, match="private authority"):
            kistore.clone(secure.url, "clone", keys=store.key())
        monkeypatch.setenv(variable, str(pem))
        clone = assert_clones_whole(store, secure.url)
        secure.rules["*"] = redirecting(mirror.url)
        with pytest.raises(MirrorError, match="from https"):
            clone.pull()
    assert mirror.requests == []


def test_a_token_goes_only_to_the_host_that_it_is_for(store, mirror, monkeypatch):
    monkeypatch.setattr(pull_log, "READ_AHEAD_ENTRIES", 1)
    mirror.rules["*"] = lambda request, data: request.answer(
        data, 200 if request.headers["Authorization"] == "Bearer t0ken" else 401
    )
    with pytest.raises(MirrorError, match=r"401.*KISTORE_TOKEN"):
        kistore.clone(mirror.url, "clone", keys=store.key())
    monkeypatch.setenv("KISTORE_TOKEN", f"other@example.org,t0ken@{mirror.url[7:]}")
    clone = assert_clones_whole(store, mirror.url)
    with SimulatedMirror("mirror") as stranger:
        clone.pull(stranger.url)
        clone.pull()
        # Without a host, it could be meant for either.
        monkeypatch.setenv("KISTORE_TOKEN", "t0ken")
        clone.forget(mirror.url)
        clone.pull(mirror.url)
        store.add(run(2))
        store.publish("mirror")
        with pytest.raises(MirrorError, match="401"):
            clone.pull()
    assert (set(stranger.logins), clone.checkpoint()) == ({None}, store.checkpoint())
    assert b"t0ken" not in b"".join(
        Path("clone", n).read_bytes() for n in ("sources.json", "trust")
    )


def test_no_proxy_may_name_a_port(store, mirror, monkeypatch):
    with SimulatedMirror("nothing") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", f"example.org,127.0.0.1:{mirror.server_port}")
        clone = assert_clones_whole(store, mirror.url)
        assert proxy.requests == []
        monkeypatch.setenv("no_proxy", "127.0.0.1:1")
        monkeypatch.setenv("KISTORE_TOKEN", "t0ken")
        with pytest.raises(MirrorError, match="404"):
            clone.pull()
        # The proxy would read it.
        assert set(proxy.logins) == {None}


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_zip_file_is_a_mirror_that_grows_and_forgets_what_is_redacted(store, cli, monkeypatch):
    monkeypatch.setattr(pull_log, "READ_AHEAD_ENTRIES", 100)
    cli("publish", "out/results.zip")
    store.publish("mirror")
    assert members("out/results.zip") == files_in("mirror")
    clone = assert_clones_whole(store, "out/results.zip")
    before = os.stat("out/results.zip").st_ino
    assert "unchanged" in cli("publish", "out/results.zip").stdout
    assert os.stat("out/results.zip").st_ino == before
    store.add(map(run, range(2, 300)))
    store.redact(build.file_digest(b"two\nlines\n"), reason="secret")
    for destination in ("out/results.zip", "mirror"):
        store.publish(destination)
    assert members("out/results.zip") == files_in("mirror")
    assert (os.listdir("out"), files_in("mirror/chunks")) == (["results.zip"], {})
    clone.pull()
    assert list(clone.runs()) == list(store.runs())


def test_a_published_folder_can_be_zipped_by_any_tool(store):
    store.publish("top/mirror")
    shutil.make_archive("handed-in", "zip", "top")
    clone = assert_clones_whole(store, "handed-in.zip")
    store.add(run(2))
    store.publish("handed-in.zip")
    assert clone.pull().logs[0].size == store.checkpoint().size
    Path("folder.zip").mkdir()
    store.publish("folder.zip")
    assert Path("folder.zip/kistore.json").is_file()


def test_a_zip_file_is_never_replaced_by_another_history_or_taken_from_its_owner(store):
    twin = second_copy(store, "twin")
    store.add(run(2))
    twin.add(run(3))
    store.publish("mirror.zip")
    Path("notes.zip").write_text("not a zip file")
    with zipfile.ZipFile("photos.zip", "w") as archive:
        archive.writestr("cat.jpg", "a cat")
    for name, error in (("mirror", ForkError), ("notes", InputError), ("photos", InputError)):
        before = Path(f"{name}.zip").read_bytes()
        with pytest.raises(error):
            twin.publish(f"{name}.zip")
        assert Path(f"{name}.zip").read_bytes() == before


def test_a_zip_file_whose_index_could_not_be_written_is_not_made(store, monkeypatch):
    append = archives.ZipDestination._append_to_spool

    def append_all_but_the_index(target, data):
        if b"kistore mirror 1" in data:
            raise kistore.MirrorError("the disk is full")
        return append(target, data)

    store.add(run(1))
    with monkeypatch.context() as patch:
        patch.setattr(archives.ZipDestination, "_append_to_spool", append_all_but_the_index)
        with pytest.raises(kistore.MirrorError, match="the disk is full"):
            store.publish("m.zip")
    assert not Path("m.zip").exists()
    store.publish("m.zip")
    assert kistore.clone("m.zip", "copy", keys=store.key()).show("run-1").value == 1


def test_of_two_publishers_of_one_zip_file_the_slower_fails(store):
    rival = kistore.init("rival")

    def overtake(_):
        if not Path("mirror.zip").exists():
            rival.publish("mirror.zip")

    with pytest.raises(MirrorError, match="another publisher"):
        store.publish("mirror.zip", progress=overtake)
    store.publish("mirror.zip")
    assert len(kistore.clone("mirror.zip", "clone", accept_keys=True).logs()) == 2


@pytest.mark.slow
def test_a_harmed_zip_file_gives_an_error_or_the_right_store(store):
    store.publish("mirror.zip")
    clean, failures = Path("mirror.zip").read_bytes(), 0
    for at in range(0, len(clean), 29):
        flipped = clean[:at] + bytes([clean[at] ^ 1 << at % 8]) + clean[at + 1 :]
        Path("harmed.zip").write_bytes(flipped if at % 10 else clean[:at])
        shutil.rmtree("clone", ignore_errors=True)
        try:
            clone = kistore.clone("harmed.zip", "clone", keys=store.key())
        except kistore.KistoreError:
            failures += 1
        else:
            assert (clone.checkpoint(), clone.verify().findings) == (store.checkpoint(), ())
    assert failures > 50


@pytest.mark.parametrize(
    ("method", "named"), [(zipfile.ZIP_DEFLATED, "larger than"), (zipfile.ZIP_BZIP2, "unusual")]
)
def test_a_zip_bomb_is_refused_and_no_name_is_unpacked(store, method, named):
    with zipfile.ZipFile("bomb.zip", "w", method) as archive:
        archive.writestr(f"{build.log_folder(store)}/checkpoint", bytes(8 << 20))
        archive.writestr("../escaped", "text")
    with pytest.raises(kistore.KistoreError, match=named):
        kistore.clone("bomb.zip", "inner/clone", keys=store.key())
    assert list(Path().rglob("escaped")) == []


def test_a_clone_keeps_what_it_was_told(store):
    store.publish("mirror")
    shutil.rmtree("mirror/chunks")
    cloned = kistore.clone("mirror", "clone", keys=store.key()).cloned
    assert (cloned.logs[0].size, "lacks: 1" in cloned.notices[0]) == (7, True)
    assert kistore.open("clone").cloned is None


def test_a_mirror_is_forgotten_under_each_of_its_passwords(store, mirror):
    clone = assert_clones_whole(store, mirror.url.replace("//", "//me:old@"))
    clone.pull(mirror.url.replace("//", "//me:new@"))
    clone.forget(mirror.url)
    assert clone.logs()[0].sources == ()
