"""Which commits a history has and in what order, and which one a gate starts from."""

import json
import random
import shutil

import pytest

import kistore
from kistore import InputError, NotComparableError, RefError
from kistore.manifests.labels import accept_label

from .project import Project, candidate, later, measure, results, revisions, verdicts

with_and_without_git = pytest.mark.parametrize("git", [True, False])


def test_ancestry_orders_commits_whatever_the_clocks_say_also_in_a_mirror(project, store):
    # Each commit claims to be older than its parent.
    commits = [project.commit(at=f"2024-01-{20 - n}T00:00:00Z") for n in range(5)]
    for n in (3, 0, 4, 1, 0):
        project.measure({"a": 10 + n}, revision=commits[n], branch="main")
    store.publish("mirror")
    shutil.rmtree(".git")
    copy = kistore.clone("mirror", "copy", keys=store.key())
    (series,) = copy.history()
    assert revisions(series) == [commits[n] for n in (0, 1, 3, 4)]
    assert [len(point.runs) for point in series.points] == [2, 1, 1, 1]
    assert store.history() == [series]
    assert copy.gate(commits[4]).base == commits[3]
    assert revisions(copy.history(last=2)[0]) == commits[3:]


def test_without_ancestry_the_first_measurement_places_a_revision(store):
    for n in (1, 2, 3):
        measure(store, f"r{n}", {"a": 10, "b": 10} if n > 1 else {"a": 10})
    measure(store, "r1", {"a": 30, "b": 30, "c": 1})
    measure(store, "side", {"a": 99}, branch="other")
    measure(store, "old", {"a": 10}, branch=None, observed_at="2020-01-01T00:00Z")
    assert revisions(store.history("op:a")[0]) == ["old", "r1", "r2", "r3"]
    assert revisions(store.history(branch="other")[0]) == ["old", "side"]
    measure(store, "pr", {"a": 20, "b": 10}, branch="feature")
    gate = store.gate("pr", base="main")
    assert (gate.base, gate.ordered_by, verdicts(gate)["a"]) == ("r3", "time", "slower")
    assert (store.gate("r3").base, store.gate("feature").revision) == ("r2", "pr")
    assert store.gate("pr", base="r2").base == "r2"
    with pytest.raises(RefError, match="did you mean main"):
        store.history(branch="mian")


@with_and_without_git
def test_a_branch_is_judged_at_its_merge_base_and_not_by_its_own_pushes(project, store, git):
    measured = project.commit({"a": 10})
    project.commit()
    project.switch("-c", "pr")
    project.commit({"a": 20})
    head = project.commit({"a": 20})
    project.switch("main")
    project.commit({"a": 40})
    for base in ("main", None, project.head()):
        gate = store.gate(head, base=base, git=git)
        assert (gate.base, gate.regressions, gate.ordered_by) == (measured, 1, "ancestry")
    assert store.gate("pr", git=git).revision == store.gate(head[:7], git=git).revision == head


@with_and_without_git
def test_merge_commits(project, store, git):
    first = project.commit({"a": 10})
    project.switch("-c", "pr")
    side = project.commit({"a": 10})
    project.switch("main")
    faster = project.commit({"a": 5})
    project.switch("pr")
    project.git("merge", "-q", "--no-ff", "-m", "update", "main")
    project.measure({"a": 10})
    update = project.head()
    # It undoes the gain that it merged, which its first parent would not show.
    gate = store.gate(update, base="main", git=git)
    assert (gate.base, gate.regressions) == (faster, 1)
    project.switch("main")
    project.git("merge", "-q", "--no-ff", "-m", "merge", "pr")
    project.measure({"a": 10})
    assert store.gate(project.head(), base="main", git=git).base == faster
    assert revisions(store.history()[0]) == [first, faster, project.head()]
    assert revisions(store.history(branch="pr")[0]) == [first, side, update]


def test_a_fast_forward_to_a_branch_that_merged_main_keeps_mains_commits(project, store):
    first = project.commit({"a": 10})
    project.switch("-c", "pr")
    project.commit()
    project.switch("main")
    second = project.commit({"a": 10})
    project.switch("pr")
    project.git("merge", "-q", "--no-ff", "-m", "update", "main")
    project.switch("main")
    project.git("merge", "-q", "--ff-only", "pr")
    third = project.commit({"a": 10})
    assert revisions(store.history()[0]) == [first, second, third]


@with_and_without_git
def test_a_force_push_takes_commits_out_of_history(project, store, git):
    kept = project.commit({"a": 10})
    dropped = project.commit({"a": 50})
    project.git("reset", "-q", "--hard", kept)
    new = project.commit({"a": 20})
    project.measure({"a": 50}, revision=dropped, branch="main")
    assert revisions(store.history()[0]) == [kept, new]
    gate = store.gate(new, git=git)
    assert (gate.base, gate.regressions) == (kept, 1)


def test_the_stored_merge_base_is_gits_on_a_random_graph(project, store):
    rng = random.Random(3)
    project.commit({"a": 1})
    project.git("branch", "pr")
    for _ in range(14):
        branch, other = rng.sample(["main", "pr"], 2)
        project.switch(branch)
        if branch == "pr" and rng.random() < 0.5:
            project.git("merge", "-q", "--no-ff", "-m", "update", other)
        head = project.commit({"a": 1})
        if branch == "pr":
            assert store.gate(head, base="main").base == project.git("merge-base", "main", head)


def test_a_gap_longer_than_a_label_is_bridged_by_time_or_by_git(project, store, monkeypatch):
    monkeypatch.setattr("kistore.importers.git._ANCESTORS_IN_LABEL", 2)
    first = project.commit({"a": 10})
    for _ in range(4):
        project.commit()
    last = project.commit({"a": 20})
    assert revisions(store.history()[0]) == [first, last]
    assert store.gate(git=True).base == first
    with pytest.raises(NotComparableError, match="no results for an ancestor"):
        store.gate(last)


def test_uncommitted_changes_are_judged_against_their_commit_and_are_in_no_history(project, store):
    project.commit({"a": 10})
    (project.folder / "code").write_text("old")
    project.git("add", "code")
    commit = project.commit({"a": 10})
    (project.folder / "code").write_text("new")
    assert "which these results do not include" in store.gate(git=True).notices[-1]
    project.measure({"a": 10})
    project.measure({"a": 30})
    gate = store.gate(git=True)
    assert (gate.dirty, gate.base, gate.rows[0].change) == (True, commit, 2)
    assert [point.value for point in store.history()[0].points] == [10e6] * 2
    project.git("add", "code")
    project.commit({"a": 30})
    assert store.gate(git=True).regressions == 1


def test_what_cannot_be_judged_has_its_own_message_and_never_passes(project, store, cli):
    def refusal(*arguments):
        return cli("--store", store.path, "gate", *arguments, code=6).stderr

    assert "no run in the store names its commit" in refusal()
    project.commit({"a": 10})
    assert "no results for an ancestor" in refusal()
    project.switch("-c", "pr")
    project.commit({"a": 10})
    cli("gate")
    for way in ([], ["--no-git"]):
        assert "unknown base 'mian'" in refusal("--base", "mian", *way)
        assert "'absent' has no results" in refusal("absent", *way)
    unmeasured = project.commit()
    assert f"{unmeasured[:12]} has no results" in refusal() + refusal("pr")
    assert "Not passed" in cli("gate", "--markdown", code=6).stdout

    project.git("clone", "-q", "--depth=1", f"file://{project.folder.absolute()}", "shallow")
    project.measure({"a": 10}, git="shallow")
    with pytest.raises(NotComparableError, match="shallow"):
        store.gate(base="main", git="shallow")
    assert "fetch-depth: 0" in refusal("--no-git", "--base", "main")
    # A whole clone's ancestors complete the label.
    project.measure({"a": 10})
    assert store.gate(unmeasured, base="main").passed


@pytest.mark.parametrize(
    ("variables", "branch"),
    [
        ({"GITHUB_SHA": None, "GITHUB_REF_NAME": "release"}, "release"),
        ({"GITHUB_SHA": None, "GITHUB_REF_NAME": "7/merge", "GITHUB_HEAD_REF": "fix"}, "fix"),
        ({"GITHUB_SHA": None, "GITHUB_HEAD_REF": "main", "GITHUB_BASE_REF": "main"}, "fork/main"),
        ({"GITHUB_SHA": "a" * 40, "GITHUB_REF_NAME": "release"}, None),
        ({"CI_COMMIT_SHA": None, "CI_COMMIT_BRANCH": "release"}, "release"),
        ({"BUILDKITE_COMMIT": None, "BUILDKITE_BRANCH": "release"}, "release"),
        ({"CIRCLE_SHA1": None, "CIRCLE_BRANCH": "release"}, "release"),
        ({"GIT_COMMIT": None, "GIT_BRANCH": "origin/release"}, "release"),
    ],
)
def test_ci_names_the_branch_of_a_detached_head(project, store, monkeypatch, variables, branch):
    commit = project.commit()
    project.switch("--detach")
    for name, value in variables.items():
        monkeypatch.setenv(name, value or commit)
    project.measure({"a": 1})
    (series,) = store.history()
    assert (series.branch, revisions(series)) == (branch, [commit])


def test_ci_gives_the_commit_without_a_repository_and_the_base(store, monkeypatch):
    options = {"git": True, "hardware": "box"}
    with pytest.raises(InputError, match="in no git repository"):
        store.add(results({"a": 1}), observed_at=later(), **options)
    for commit, branch, value in (("a", "stable", 1), ("b", "main", 2), ("c", "fix", 2)):
        monkeypatch.setenv("GITHUB_SHA", commit * 40)
        monkeypatch.setenv("GITHUB_REF_NAME", branch)
        store.add(results({"a": value}), observed_at=later(), **options)
    assert store.gate(git=True).passed
    monkeypatch.setenv("GITHUB_BASE_REF", "stable")
    assert (store.gate(git=True).base, store.gate(git=True).regressions) == ("a" * 40, 1)


def test_record_and_result_files_give_a_place_and_no_digest_depends_on_it(project, store):
    fields = {"value": 1, "unit": "ms", "observed_at": later(), "revision": "v1"}
    plain = kistore.init("plain").record("job", "k", **fields)
    assert store.record("job", "k", branch="dev", **fields).digest == plain.digest
    assert store.history()[0].branch == "dev"
    project.git("remote", "add", "origin", "https://user:secret@example.org/lab/code.git")
    commits = []
    for _ in range(2):
        commits.append(project.commit())
        store.record("job", "k", value=1, unit="ms", git=True)
    (series,) = store.history()
    assert (revisions(series), series.repository) == (commits, "https://example.org/lab/code")

    files = kistore.init("files")
    for commit, made, ran in (("b", "02", "03"), ("a", "01", "04")):
        info = {"id": commit * 40, "branch": "trunk", "time": f"2026-01-{made}T12:00:00+01:00"}
        stats = {"median": 1, "mean": 1, "min": 1, "max": 1, "rounds": 1}
        file = {"machine_info": {}, "commit_info": info, "datetime": f"2026-01-{ran}T00:00:00Z"}
        file["benchmarks"] = [{"fullname": "t", "stats": stats}]
        files.add(json.dumps(file).encode(), hardware="box")
    (series,) = files.history()
    assert (series.branch, revisions(series)) == ("trunk", ["a" * 40, "b" * 40])
    assert series.points[0].at == "2026-01-01T11:00:00Z"


def test_bad_options(project, store):
    project.commit()
    for branch in ("", "two words", "HEAD", 3):
        with pytest.raises(InputError, match="name of a branch"):
            store.record("job", "k", value=1, unit="ms", branch=branch)
    with pytest.raises(InputError, match="git does not know the revision '--all'"):
        project.measure({"a": 1}, revision="--all")
    for options in ({"fail_if_slower": -1}, {"thresholds": {"a": "5%"}}, {"base": ""}, {"git": 3}):
        with pytest.raises(InputError):
            store.gate(**options)
    with pytest.raises(InputError, match="from 1"):
        store.history(last=0)


def test_a_label_may_hold_any_place_in_canonical_form_and_a_cycle_ends(store):
    for place in (b"5", b'{"parents":[1.5]}', b"null"):
        accept_label(b'{"metadata":{"name":"a"},"place":%b}' % place)
    with pytest.raises(InputError, match="canonical"):
        accept_label(b'{"metadata":{"name":"a"},"place":1.0}')
    a, b, c = (letter * 40 for letter in "abc")
    store.add(candidate(a, {"parents": {a: [b], b: [a]}}), candidate(c, {"parents": 5}))
    for commit in (c, b, a):
        manifest = candidate(commit, None)
        del manifest["kistoreLabel"]
        store.record("job", manifest, value=1, unit="ms", branch="c" if commit == c else "main")
    assert revisions(store.history()[0]) == [b, a]
    assert revisions(store.history(branch="c")[0]) == [c]


@pytest.mark.parametrize("place", [1e21, 1e-7, {"\U0001f600": 1, "\uffff": 2}])
def test_a_place_of_any_form_is_logged_in_canonical_form(store, place):
    store.add(candidate("a" * 40, place))
    verification = store.verify()
    assert (verification.findings, verification.warnings) == ((), ())


def test_a_followed_log_cannot_bend_a_history_or_a_gate(project, store):
    first, second = project.commit({"a": 10}), project.commit({"a": 5})
    project.switch("-c", "pr")
    unmeasured, head = project.commit(), project.commit()
    rival = Project(kistore.init("rival", origin="rival"))
    # It logs the commit first, as a child of the slower one, and has slow results for the base.
    rival.store.add(candidate(head, {"parents": {head: [first]}}))
    for commit in (second, unmeasured):
        rival.measure({"a": 100}, revision=commit, branch="main")
    rival.measure({"a": 1})
    rival.store.publish("theirs")
    store.pull("theirs", keys=rival.store.key())
    with pytest.raises(NotComparableError, match="has no results"):
        store.gate(git=True)
    project.measure({"a": 10})
    for git in (True, False):
        gate = store.gate(head, base="main", git=git)
        assert (gate.base, gate.rows[0].change, gate.origin) == (second, 1, store.key().origin)
    ours, theirs = store.history()
    assert ([p.value for p in ours.points], theirs.origin) == ([10e6, 5e6], "rival")
    assert store.gate(head, log="rival").origin == "rival"


def test_a_job_without_the_key_uses_the_log_that_it_cloned(project, store):
    base = project.commit({"a": 10})
    store.publish("mirror")
    fork = Project(kistore.clone("mirror", "fork", keys=store.key()))
    fork.switch("-c", "pr")
    fork.commit({"a": 20})
    gate = fork.store.gate(git=True)
    assert (gate.base, gate.origin, gate.regressions) == (base, store.key().origin, 1)


def test_a_history_goes_on_under_a_new_key(project, store):
    commits = [project.commit({"a": 10})]
    store.rotate()
    commits.append(project.commit({"a": 20}))
    assert [revisions(series) for series in store.history()] == [commits]
    assert store.gate().regressions == 1


def test_changes_that_were_undone_do_not_pass_for_their_commit(project, store):
    (project.folder / "code").write_text("old")
    project.git("add", "code")
    project.commit({"a": 10})
    project.switch("-c", "pr")
    slow = project.commit({"a": 20})
    (project.folder / "code").write_text("new")
    project.measure({"a": 10})
    assert store.gate(git=True).passed
    assert verdicts(store.gate(slow, git=True)) == verdicts(store.gate(slow)) == {"a": "slower"}
    project.git("restore", "code")
    gate = store.gate(git=True)
    assert (gate.dirty, verdicts(gate)) == (False, {"a": "slower"})


@with_and_without_git
def test_a_main_branch_of_another_name_is_still_the_base(project, store, git):
    project.switch("-c", "develop")
    project.commit({"a": 5})
    base = project.commit({"a": 10})
    project.switch("-c", "a-feature")
    for _ in range(3):
        project.commit({"a": 20})
    gate = store.gate(git=git)
    assert (gate.base, gate.base_branch, verdicts(gate)) == (base, "develop", {"a": "slower"})
    assert verdicts(store.gate(base, git=git)) == {"a": "slower"}
