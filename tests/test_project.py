"""The documentation and the ways to install."""

import glob
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path
from unittest import mock

import pytest

import kistore

from .support.build import ROOT
from .support.commands import all_commands


def test_every_command_flag_and_public_name_is_documented():
    commands = (ROOT / "docs/commands.md").read_text()
    for name, command in all_commands():
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
        assert [word for word in (f"`{name}", *flags) if word not in commands] == []
    library = (ROOT / "docs/library.md").read_text()
    methods = [name for name in dir(kistore.Store) if not name.startswith("_")]
    assert [
        name for name in kistore.__all__ + methods if not re.search(rf"[`.]{name}\b", library)
    ] == []


def anchors_in(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("spec/*.md")):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors_in(target), (page, path, anchor)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/autotuning.md",
        "docs/provenance.md",
        "docs/competitions.md",
        "docs/history.md",
        "docs/importing.md",
        "docs/keys.md",
        "docs/library.md",
        "docs/evidence.md",
        "docs/mirrors.md",
        "docs/queries.md",
        "docs/recording.md",
        "docs/seals.md",
        "docs/search.md",
    ],
)
def test_examples_run_and_print_what_is_shown(page, cli):
    shutil.copytree(ROOT / "examples", "examples")
    blocks = re.findall(r"```(console|python)\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {"__name__": __name__})
            continue
        for step in re.split(r"(?m)^\$ ", code)[1:]:
            command, _, shown = step.partition("\n")
            variables, _, command = command.partition("kistore ")
            command, _, file = command.partition(" > ")
            words = [glob.glob(word)[0] if "*." in word else word for word in shlex.split(command)]
            with mock.patch.dict(os.environ, [each.split("=") for each in variables.split()]):
                result = cli(*words)
            if file:
                Path(file).write_text(result.stdout)
            printed = result.stderr + ("" if file else result.stdout)
            pattern = ".*".join(map(re.escape, shown.strip().split("...")))
            assert re.fullmatch(pattern, printed.strip(), re.S), command


@pytest.mark.slow
def test_the_demo_runs_twice():
    for _ in range(2):
        output = subprocess.check_output(
            [sys.executable, ROOT / "examples/demo.py", "demo"], text=True
        )
        assert "intact" in output
    (group,) = kistore.open("demo/store").groups()
    assert (group.ranked, group.leader_name) == (8, "builtin_sort")


@pytest.mark.slow
def test_the_benchmarks_run(monkeypatch):
    monkeypatch.delenv("KISTORE_TEST_DATA", raising=False)
    rows = (
        45 + 3 * bool(os.environ.get("KISTORE_TEST_RELEASED")) + bool(shutil.which("chromedriver"))
    )
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "--runs",
        "300",
        "--artifact-mib",
        "9",
        "--rounds",
        "1",
        "--dir",
        Path.cwd(),
    ]
    assert subprocess.check_output(command, cwd=ROOT, text=True).count("× (") == rows


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(way, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "kistore", source / "kistore")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    # Dependencies are borrowed from this environment, so that nothing is downloaded.
    venv.create("env")
    (packages,) = Path("env").absolute().glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def call(*command, cwd=None):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(command, cwd=cwd, env=environment, text=True)

    pip = (tmp_path / "env/bin/python", "-m", "pip", "--isolated", "--disable-pip-version-check")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    if way == "wheel":
        call(*pip, "wheel", *offline, source)
        (target,) = Path().glob("kistore-*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
            call("git", *identity, *step, cwd=source)
        target = f"git+file://{source}"
    call(*pip, "install", *offline, "--ignore-installed", target)
    shutil.rmtree(source)

    assert (packages / "kistore/py.typed").exists()
    assert call("env/bin/python", "-c", "import kistore; print(kistore.__file__)").startswith(
        str(packages)
    )
    assert "added 10 manifests" in call("env/bin/kistore", "add", ROOT / "examples/results.yaml")
    assert "intact" in call("env/bin/kistore", "verify")
    assert "pages in" in call("env/bin/kistore", "site", "site")
