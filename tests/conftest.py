import gc
import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import kistore
from kistore import limits
from kistore.cli import main
from kistore.manifests.custom import REGISTERED

from .support import servers
from .support.marks import slow

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

DATA = os.environ.get("KISTORE_TEST_DATA") and Path(os.environ["KISTORE_TEST_DATA"]).absolute()
# Each loads the real catalog, or starts MinIO, Chromium or Node. A test that uses one is slow.
SLOW_FIXTURES = {"catalog", "bucket", "browser", "verifier"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The longest test would otherwise run last, with the other cores idle.
    items.sort(key=lambda item: item.name != "test_the_benchmarks_run")


def pytest_collection_finish():
    """Some tests collect garbage at every step. Spare them a walk through all that was imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """No test can reach the user's keys or stores."""
    for name in ("KISTORE_STORE", "KISTORE_KEY", "KISTORE_TOKEN", "XDG_DATA_HOME", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith(("_proxy", "_ca_bundle")):
            monkeypatch.delenv(name)
    # Should a client ever look for an instance's role, it finds a closed port on loopback.
    for name in ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    monkeypatch.setattr(limits, "FETCH_BACKOFF_SECONDS", 0.001)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KISTORE_KEY_DIR", str(tmp_path / "keys"))
    monkeypatch.chdir(tmp_path)
    REGISTERED.clear()
    assert not any((parent / ".kistore").exists() for parent in tmp_path.parents)


@pytest.fixture(scope="session")
def data():
    if not DATA:
        pytest.skip("KISTORE_TEST_DATA does not name the folder of reference data")
    return DATA


@pytest.fixture(scope="session")
def _catalog(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    with kistore.init(folder / "store", key_dir=folder / "keys") as loaded:
        loaded.add(data / "kernelindex/catalog.jsonl.zst")
    return folder


@pytest.fixture
def catalog(_own_home, _catalog, monkeypatch):
    """A copy of a store with the real catalog, which commands find."""
    shutil.copytree(_catalog / "keys", os.environ["KISTORE_KEY_DIR"], dirs_exist_ok=True)
    kistore.open(_catalog / "store").backup(".kistore")
    return kistore.open(".kistore")


@pytest.fixture(scope="session")
def _minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as variables:
        yield variables


@pytest.fixture
def bucket(_own_home, _minio, monkeypatch):
    """The URL of an empty prefix in a real S3 server."""
    for name, value in _minio.items():
        monkeypatch.setenv(name, value)
    return f"s3://mirror/{os.urandom(4).hex()}/results"


@pytest.fixture(params=["folder", slow("bucket")])
def destination(request):
    return "mirror" if request.param == "folder" else request.getfixturevalue("bucket")


@pytest.fixture
def store(tmp_path):
    """The store that commands find in the working folder."""
    with kistore.init(tmp_path / ".kistore") as opened:
        yield opened


@pytest.fixture
def cli():
    """Run a command, expect an exit code, and allow no exception through."""

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        if "--json" in arguments:
            result.json = json.loads(result.stdout)
        return result

    return run
