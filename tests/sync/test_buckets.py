"""S3 as it really answers, played by a stub on loopback."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import kistore
from kistore import ForkError, InputError, MirrorError, limits
from kistore.sync.s3 import s3_settings

from ..support import build, servers
from ..support.build import run
from ..support.forge import second_copy
from ..support.servers import SimulatedBucket, SimulatedMirror

URL = "s3://lab/results"


@pytest.fixture
def s3(store, monkeypatch):
    store.add(build.CONTEXT, run(1))
    store.artifact_add(build.SOURCE)
    monkeypatch.setattr(limits, "SETTLE_SECONDS", 0.3, raising=False)
    with SimulatedBucket() as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "explicit")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        yield stub


@pytest.fixture
def keyless(s3, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    return s3


def assert_clones_whole(store, name="clone"):
    clone = kistore.clone(URL, name, keys=store.key())
    assert (clone.checkpoint(), clone.verify().artifacts) == (store.checkpoint(), 1)


@pytest.mark.parametrize("part", ["/pack/", "chunks/", "/tile/0/", "checkpoint", "kistore.json"])
def test_a_conflict_is_tried_again_and_never_taken_for_success(store, s3, part):
    def conflict(method, path):
        if method == "PUT" and part in path and s3.requests.count((method, path)) <= times:
            return 409, "ConditionalRequestConflict"
        return None

    s3.intercept, times = conflict, 1000
    with pytest.raises(MirrorError, match="ConditionalRequestConflict"):
        store.publish(URL)
    assert part == "kistore.json" or not any("checkpoint" in path for path in s3.objects)
    s3.requests, times = [], 2
    assert store.publish(URL).notices == ()
    assert_clones_whole(store)


def test_a_server_without_conditions_is_probed_once_and_gets_a_warning(store, s3):
    s3.has_conditions = False
    (notice,) = store.publish(URL).notices
    assert "only one writer" in notice
    assert sum("probe" in path for _, path in s3.requests) == 2
    assert_clones_whole(store)
    s3.requests.clear()
    store.publish(URL)
    assert {method for method, _ in s3.requests} <= {"GET", "HEAD"}


@pytest.mark.parametrize("extra", [0, 1])
def test_of_two_jobs_that_race_there_one_fails_and_the_mirror_is_whole(store, s3, extra):
    s3.has_conditions = False
    store.publish(URL)
    jobs = [second_copy(store, name) for name in ("a", "b")]
    jobs[0].add(run(2))
    jobs[1].add(map(run, range(3, 4 + extra)))
    # Both have read the checkpoint before either replaces it.
    both, waited = threading.Barrier(2), []

    def in_step(method, path):
        if method == "PUT" and path.endswith("checkpoint") and len(waited) < 2:
            waited.append(path)
            both.wait(30)

    s3.intercept = in_step
    with ThreadPoolExecutor(2) as pool:
        failures = [each.exception() for each in [pool.submit(job.publish, URL) for job in jobs]]
    assert {type(each) for each in failures} == {type(None), ForkError}
    assert_clones_whole(jobs[failures.index(None)])


def test_files_that_a_rival_wrote_over_are_noticed(store, s3):
    def overwrite(method, path):
        if method == "PUT" and path.endswith("checkpoint"):
            s3.objects.update({each: b"a rival's" for each in s3.objects if "/pack/" in each})

    s3.has_conditions, s3.intercept = False, overwrite
    with pytest.raises(MirrorError, match="wrote over"):
        store.publish(URL)
    s3.intercept = lambda *_: None
    store.publish(URL, repair=True)
    assert_clones_whole(store)


def test_without_the_right_to_list_publish_names_it_and_clone_works(store, s3):
    def no_listing(method, path):
        return (403, "AccessDenied") if method != "PUT" and path not in s3.objects else None

    s3.intercept = no_listing
    with pytest.raises(MirrorError, match="s3:ListBucket"):
        store.publish(URL)
    s3.intercept = lambda *_: None
    store.publish(URL)
    s3.intercept = no_listing
    s3.objects = {path: data for path, data in s3.objects.items() if "chunks/" not in path}
    assert kistore.clone(URL, "clone", keys=store.key()).checkpoint() == store.checkpoint()


@pytest.mark.parametrize(
    ("method", "answer", "named"),
    [
        ("GET", (301, "PermanentRedirect"), "another region.*AWS_REGION"),
        ("GET", (400, "AuthorizationHeaderMalformed", "<Region>eu-west-2</Region>"), "=eu-west-2"),
        ("GET", (400, "ExpiredToken"), "ExpiredToken.*renew"),
        ("GET", (403, "InvalidAccessKeyId"), "check AWS_ACCESS_KEY_ID"),
        ("PUT", (403, "AccessDenied"), "s3:PutObject"),
        ("PUT", (501, "NotImplemented"), "needs conditional writes"),
    ],
)
def test_a_lasting_refusal_is_named_and_not_tried_again(store, s3, method, answer, named):
    s3.intercept = lambda asked, _: answer if asked == method else None
    with pytest.raises(MirrorError, match=named) as caught:
        store.publish(URL)
    assert "attempts" not in str(caught.value)


def test_the_endpoint_of_s3_alone_comes_first(store, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "https://127.0.0.1:9")
    store.publish(URL)
    assert_clones_whole(store)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "127.0.0.1:9000")
    with pytest.raises(InputError, match="AWS_ENDPOINT_URL_S3 must be"):
        store.publish(URL)


def test_a_private_authority_is_named_and_then_trusted(store, s3, monkeypatch, tmp_path):
    with SimulatedBucket(tls=(pem := servers.certificate(tmp_path))) as secure:
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
        with pytest.raises(MirrorError, match=r"certificate.*AWS_CA_BUNDLE"):
            store.publish(URL)
        monkeypatch.setenv("AWS_CA_BUNDLE", "absent.pem")
        with pytest.raises(InputError, match="AWS_CA_BUNDLE: cannot read"):
            store.publish(URL)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(pem))
        store.publish(URL)
        assert_clones_whole(store)


def test_no_proxy_may_name_the_endpoint_with_its_port(store, s3, monkeypatch):
    with SimulatedMirror("nothing") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", s3.url.removeprefix("http://"))
        store.publish(URL)
        assert proxy.requests == []


def test_a_profile_gives_keys_region_and_endpoint(store, keyless, monkeypatch):
    keys = {"Version": 1, "AccessKeyId": "from-a-process", "SecretAccessKey": "secret"}
    Path("keys.py").write_text(f"print({json.dumps(keys)!r})")
    Path("home/.aws").mkdir(parents=True)
    Path("home/.aws/config").write_text(
        f"[profile lab]\nregion = eu-north-1\nendpoint_url = {keyless.url}\n"
        f"credential_process = {sys.executable} keys.py\n"
        "[profile wrapped]\naws_access_key_id = a\naws_secret_access_key = b\n  c\n"
        "[profile odd]\ncredential_process = echo [1]\n"
        "[profile empty]\nregion = eu-north-1\n"
        "[profile sso]\nsso_start_url = https://127.0.0.1:9\nsso_region = eu-north-1\n"
        "sso_account_id = 123456789012\nsso_role_name = writer\n"
    )
    causes = {"absent": "not be found", "empty": "credentials", "sso": "SSO", "wrapped": "stray"}
    for profile, named in (causes | {"odd": "list"}).items():
        monkeypatch.setenv("AWS_PROFILE", profile)
        with pytest.raises(MirrorError, match=f"AWS_PROFILE '{profile}'.*{named}"):
            store.publish(URL)
    assert keyless.requests == []
    monkeypatch.setenv("AWS_PROFILE", "lab")
    store.publish(URL)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert_clones_whole(store)
    assert all("=from-a-process/" in each and "/eu-north-1/" in each for each in keyless.logins)
    # Keys from the environment come first, and still go to the profile's server.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "explicit")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert s3_settings().config["endpoint"] == keyless.url
    assert_clones_whole(store, "second")
    assert "=explicit/" in keyless.logins[-1]


@pytest.mark.parametrize(
    ("given", "lacking"),
    [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ],
)
def test_half_a_source_of_credentials_asks_no_metadata_service(
    store, keyless, monkeypatch, given, lacking
):
    with SimulatedBucket() as stand_in:
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", stand_in.url)
        monkeypatch.setenv(given, f"{stand_in.url}/credentials")
        with pytest.raises(InputError, match=f"{lacking} is not"):
            store.publish(URL)
        assert stand_in.requests == keyless.requests == []


def test_without_credentials_requests_are_unsigned_and_a_refusal_says_so(store, keyless):
    keyless.intercept = lambda *_: (403, "AccessDenied")
    with pytest.raises(MirrorError, match="no credentials were given"):
        store.publish(URL)
    assert set(keyless.logins) == {None}
