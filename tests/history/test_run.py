"""`run`: measuring, and publishing from jobs that race."""

import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import kistore
from kistore import ForkError, MirrorError, SigningError

from ..released.test_released_reader import released  # noqa: F401
from ..support.build import ROOT
from ..support.servers import program
from .project import Project, results, revisions


def writing(value, target='"$KISTORE_RESULT"', then=":"):
    return ["sh", "-c", f"echo '{results({'a': value}).decode()}' > {target}; {then}"]


def test_results_get_the_time_the_machine_and_the_commit(project, store, cli):
    commit, start = project.commit(), datetime.now(UTC).isoformat()[:19]
    result = cli("run", "--json", "--", *writing(1, then="echo chatter"))
    assert result.json["added"]
    assert "not used" not in result.stderr
    cli("run", "--result", "out.json", "--", *writing(2, "out.json"))
    cli("run", "--result", "-", "--", *writing(3, "/dev/stdout"))
    cli("run", "--", *writing(4, "named.json"), "sh", "--export-json", "named.json")
    (series,) = store.history()
    assert (revisions(series), series.branch, series.points[0].value) == ([commit], "main", 2.5e6)
    assert series.hardware == kistore.capture_environment()["spec"]["hardware"]["product"]
    assert min(run.observed_at for run in store.runs()) >= start


def test_a_benchmark_that_changes_a_tracked_file_is_still_of_its_commit(project, store, cli):
    Path("lock").write_text("old")
    project.git("add", "lock")
    project.commit()
    assert "uncommitted" not in cli("run", "--", *writing(1, then="echo new > lock")).stderr
    assert "uncommitted" in cli("run", "--", *writing(9)).stderr
    assert [point.value for point in store.history()[0].points] == [1e6]


def test_each_failure_has_its_own_message_and_adds_nothing(store, cli):
    def refusal(*arguments):
        return cli("run", *arguments, code=1).stderr

    assert "in no git repository" in refusal("--", "touch", "ran")
    Project(store).commit()
    assert "only be read" in refusal("--publish", "http://127.0.0.1:9/", "--", "touch", "ran")
    assert "give --no-git" in refusal("--revision", "v1", "--", "touch", "ran")
    assert not Path("ran").exists()
    assert "failed with exit code 3" in refusal("--", *writing(1, then="exit 3"))
    assert "killed by signal 15" in refusal("--", *writing(1, then="kill $$"))
    assert "cannot run './absent'" in refusal("--", "./absent")
    assert "wrote no result file" in refusal("--", "true")
    assert "wrote no result file at out" in refusal("--result", "out", "--", "touch", "out")
    Path("old.json").write_bytes(results({"a": 1}))
    assert "is from before the command" in refusal("--result", "old.json", "--", "true")
    refusal("--", "sh", "-c", 'echo "[]" > "$KISTORE_RESULT"')
    assert list(store.runs()) == []
    cli("gate", code=6)


def test_outside_a_repository_a_revision_will_do(store):
    kistore.run(writing(1), revision="v1", branch="stable")
    kistore.run(writing(1), git=False)
    assert [(each.branch, revisions(each)) for each in store.history()] == [("stable", ["v1"])]


@pytest.fixture
def ci_key(monkeypatch):
    """The key of a log that jobs share, none of which has its file."""
    key = kistore.init("first", origin="example.org/ci", key_dir="laptop").key()
    monkeypatch.setenv("KISTORE_KEY", Path(key.key_file).read_text())
    monkeypatch.setattr("kistore.running._LONGEST_PAUSE_SECONDS", 0)
    return key


def counting_publishes(monkeypatch, before):
    """Call `before` with the count so far, ahead of each publish that it has not itself caused."""
    calls, publish, active = [], kistore.Store.publish, []

    def spy(self, destination):
        if not active:
            active.append(True)
            calls.append(destination)
            before(len(calls))
            active.clear()
        return publish(self, destination)

    monkeypatch.setattr(kistore.Store, "publish", spy)
    return calls


def test_a_lost_race_is_retried_without_measuring_again(ci_key, destination, monkeypatch, cli):
    Project(None).commit()

    def rival(count):
        if count <= 2:
            kistore.run(writing(count), f"rival-{count}", publish=destination)

    calls = counting_publishes(monkeypatch, rival)
    command = writing(7, then='echo "ran$KISTORE_KEY" >> count')
    shown = cli("run", "--publish", destination, "--", *command).stderr
    assert (len(calls), Path("count").read_text()) == (3, "ran\n")
    assert ("another job published first" in shown, "fork" in shown) == (True, False)
    for store in (kistore.open(".kistore"), kistore.clone(destination, "copy", keys=ci_key)):
        assert sorted(run.value for run in store.runs()) == [1e6, 2e6, 7e6]
        assert store.verify().ok
    assert not Path(".kistore/evidence").exists()


def test_nothing_else_is_retried(ci_key, monkeypatch):
    Project(None).commit()

    def refuse(_):
        raise MirrorError("access denied")

    with monkeypatch.context() as patch:
        calls = counting_publishes(patch, refuse)
        with pytest.raises(MirrorError, match="access denied"):
            kistore.run(writing(1), "job", publish="mirror")
        assert len(calls) == 1
    kistore.run(writing(1), "job", publish="mirror")
    # A store that has signed what the mirror contradicts has truly forked.
    kistore.run(writing(2), "diverged")
    with pytest.raises(ForkError):
        kistore.run(writing(3), "diverged", publish="mirror")
    monkeypatch.setenv("KISTORE_KEY", "")
    with pytest.raises(SigningError, match="set, but empty"):
        kistore.run(["touch", "ran"], "fork", publish="mirror")
    assert not Path("ran").exists()


def test_a_store_with_a_key_of_its_own_publishes_as_it_is(project, store):
    commit = project.commit()
    kistore.run(writing(1), publish="mirror")
    assert revisions(kistore.clone("mirror", "copy", keys=store.key()).history()[0]) == [commit]


@pytest.mark.slow
def test_the_released_version_clones_a_history(project, store, released):  # noqa: F811
    project.commit({"a": 1})
    project.commit({"a": 2})
    store.publish("mirror")
    released("clone", "mirror", "old", "--key", store.key().key)
    assert len(released("--store", "old", "runs")) == 2
    assert Path("old/format").read_text() != (store.path / "format").read_text()
    assert kistore.open("old").history() == store.history()
    assert kistore.open("old").gate().regressions == 1


_TEST = "def test_{0}(benchmark):\n    benchmark.pedantic(time.sleep, [{1}], rounds=7)\n"


def write_pytest(seconds):
    tests = "".join(_TEST.format(*each) for each in seconds.items())
    Path("test_speed.py").write_text(f"import time\n{tests}")
    plugins = ["--disable-plugin-autoload", "-p", "pytest_benchmark.plugin"]
    return [sys.executable, "-B", "-m", "pytest", "-q", *plugins, "test_speed.py"]


def write_hyperfine(seconds):
    program("hyperfine")
    for name, time in seconds.items():
        Path(f"{name}.sh").write_text(f"exec sleep {time}\n")
    return ["hyperfine", "-N", "--runs=7", *(f"sh {name}.sh" for name in seconds)]


@pytest.mark.slow
@pytest.mark.parametrize("write", [write_pytest, write_hyperfine])
def test_from_an_empty_repository_to_a_gated_pull_request(write, ci_key, monkeypatch, cli):
    """Each job starts without a store, and a pull request's has no key, as in docs/history.md."""
    # pytest-benchmark measures nothing where it finds that it runs under xdist.
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    project = Project(None)

    def commit(seconds):
        command = write(seconds)
        project.git("add", "--", *map(str, [*Path().glob("*.py"), *Path().glob("*.sh")]))
        shutil.rmtree(".kistore", ignore_errors=True)
        return project.commit(), command

    def push(seconds):
        if Path("mirror").exists():
            project.switch("main")
        head, command = commit(seconds)
        cli("run", "--publish", "mirror", "--", *command)
        return head

    def pull_request(branch, seconds, code):
        project.switch("-c", branch, "main")
        _, command = commit(seconds)
        with monkeypatch.context() as patch:
            patch.delenv("KISTORE_KEY")
            cli("clone", "mirror", ".kistore", "--key", ci_key.key, "--no-artifacts")
            cli("run", "--", *command)
            # The machines that run these tests are busy, and there is little history.
            rows = cli("gate", "--json", "--fail-if-slower", "30%", code=code).json["rows"]
        return {re.search("first|second|third", r["operation"])[0]: r["verdict"] for r in rows}

    usual = {"first": 0.1, "second": 0.1}
    for _ in range(4):
        push(usual)
    pull_request("innocent", usual, 0)
    assert pull_request("adds", usual | {"third": 0.01}, 0)["third"] == "new"
    assert pull_request("doubles", usual | {"second": 0.2}, 5)["second"] == "slower"
    culprit = push(usual | {"second": 0.2})
    push(usual | {"second": 0.2})
    (series,) = cli("history", "second", "--json").json
    assert culprit in [each["revision"] for each in series["changes"] if each["size"] > 0.5]


@pytest.mark.slow
def test_actionlint_accepts_the_workflow_in_the_docs():
    program("actionlint")
    workflow = (ROOT / "examples/benchmarks.yml").read_text()
    assert f"```yaml\n{workflow}```" in (ROOT / "docs/history.md").read_text()
    subprocess.run(["actionlint", "-"], input=workflow, text=True, check=True)
