"""The layers, and the other rules that docs/development.md gives for the package."""

import ast
import graphlib
import inspect
import re
import subprocess
import sys
import typing
from collections import defaultdict

import msgspec

import kistore

from .support.build import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "kistore").rglob("*.py"))
}
TREES = {name: ast.parse(path.read_text()) for name, path in FILES.items()}


def layers():
    """From the picture in the docs, top first: a list of neighbours, each a list of names.

    Names that are joined by + count as one.
    """
    picture = re.search(r"```layers\n(.*?)```", (ROOT / "docs/development.md").read_text(), re.S)
    rows = re.split(r"(?m)^ ?[0-9]+ ", picture[1])[1:]
    names = (" ".join(line.partition("|")[0] for line in row.splitlines()) for row in rows)
    units = (re.sub(r"\s*\+\s*", "+", row).replace("/", "").split() for row in names)
    return [[unit.split("+") for unit in row] for row in units]


def top_of(module):
    return module.split(".")[1] if "." in module else "__init__"


def imports_of(module, nodes=None):
    """The dotted names that a module imports, at any depth, the lazy ones included."""
    package = FILES[module].relative_to(ROOT).parts[:-1]
    for node in ast.walk(TREES[module]) if nodes is None else nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            source = ".".join([*base, *filter(None, [node.module])])
            for alias in node.names:
                is_module = f"{source}.{alias.name}" in FILES or not node.level
                yield f"{source}.{alias.name}" if is_module else source


def test_the_docs_place_every_module_and_imports_point_down():
    place = {
        name: (depth, unit[0])
        for depth, row in enumerate(layers())
        for unit in row
        for name in unit
    }
    assert sorted(place) == sorted(set(map(top_of, FILES)))
    for module in FILES:
        for imported in filter(FILES.get, imports_of(module)):
            ours, theirs = place[top_of(module)], place[top_of(imported)]
            assert ours == theirs or ours[0] < theirs[0], (module, imported)


def test_no_modules_import_each_other_in_a_cycle():
    graph = {module: set(filter(FILES.get, imports_of(module))) for module in FILES}
    # It finds the commands by names that it works out.
    graph["kistore.cli.app"] |= {name for name in FILES if name.startswith("kistore.cli.")}
    graph["kistore.cli.app"].remove("kistore.cli.app")
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_only_one_module_imports_lmdb_and_only_the_command_line_click():
    def users(library):
        return {m for m in FILES if any(n.split(".")[0] == library for n in imports_of(m))}

    assert users("lmdb") == {"kistore.storage.database"}
    assert set(map(top_of, users("click"))) == {"cli"}


def test_only_storage_writes_to_a_table_or_commits():
    writes = re.compile(
        r"(?:tables|scratch)(?:\.\w+|\[\w+\])\.(?:put|put_all|delete|clear|extend)\("
        r"|lock\.commit\(|database\.write\("
    )
    writers = {top_of(name) for name, path in FILES.items() if writes.search(path.read_text())}
    assert writers == {"storage"}


def test_late_imports_go_through_one_helper_and_are_the_ones_that_mypy_sees():
    assert [name for name, path in FILES.items() if "IMPORTING" in path.read_text()] == [
        "kistore.late"
    ]
    for module, tree in TREES.items():
        functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
        assert [name for f in functions for name in imports_of(module, ast.walk(f))] == [], module
        for node in tree.body:
            if (
                isinstance(node, ast.If)
                and ast.unparse(node.test) == "TYPE_CHECKING"
                and node.orelse
            ):
                checked = set(imports_of(module, (n for s in node.body for n in ast.walk(s))))
                texts = (n for s in node.orelse for n in ast.walk(s) if isinstance(n, ast.Constant))
                assert {n.value for n in texts if isinstance(n.value, str)} == checked, module


def test_no_two_shared_classes_have_one_name():
    """Results and manifests are named by the public interface and by their schemas."""
    homes = defaultdict(list)
    for module, tree in TREES.items():
        is_public = top_of(module) == "manifests" or module.endswith(".results")
        for node in () if is_public else tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_a_question_loads_no_heavy_module():
    program = "import sys, kistore.cli.queries, kistore.cli.rank; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"yaml", "cryptography", "kistore.importers", "kistore.integrity"} & set(loaded)


def test_type_hints_resolve_and_every_type_that_is_returned_is_public():
    public = [getattr(kistore, name) for name in kistore.__all__]
    callables = list(filter(inspect.isfunction, public))
    for kind in filter(inspect.isclass, public):
        methods = inspect.getmembers(kind, inspect.isfunction)
        callables += (method for name, method in methods if name == "__init__" or name[0] != "_")
    waiting, seen = [typing.get_type_hints(each).get("return") for each in callables], set()
    while waiting:
        waiting += typing.get_args(hint := waiting.pop())
        if inspect.isclass(hint) and hint.__module__.startswith("kistore") and hint not in seen:
            seen.add(hint)
            assert hint in public
            if issubclass(hint, msgspec.Struct):
                waiting += typing.get_type_hints(hint).values()
    assert {kistore.Server, kistore.Finding, kistore.SyncedLog} < seen


def test_the_help_lists_every_command_once_by_job(cli):
    defined = [
        node.name.removesuffix("_command").replace("_", "-")
        for module, tree in TREES.items()
        for node in tree.body
        if top_of(module) == "cli" and getattr(node, "decorator_list", None)
        if node.name.endswith("_command") and not node.name.startswith(("trust_", "artifact_"))
    ]
    listed = re.findall(r"(?m)^  ([a-z][a-z-]+)  ", cli("--help").stdout)
    assert listed[:4] == ["add", "rank", "show", "verify"]
    assert sorted(listed) == sorted([*defined, "trust", "artifact"])
