"""The command `lineage`, and its trees and graphs."""

from collections import defaultdict
from collections.abc import Sequence

import click

from ..results import Related
from ..store import lineage_root
from ..wording import joined, safe, short
from .command import Invocation, command, name_argument
from .terminal import out, out_json_array, say

# A search can derive each candidate from the one before, thousands deep.
_DEEPEST_INDENT = 30


@command
@name_argument("ref", required=False)
@click.option("--down", is_flag=True, help="List what rests on REF, and not what it rests on.")
@click.option("--depth", type=click.IntRange(0), metavar="N", help="Follow at most N links.")
@click.option("--kind", metavar="KIND", help="List only these. Without REF, all of your own KIND.")
@click.option("--dot", is_flag=True, help="Print a graph for Graphviz.")
def lineage_command(
    call: Invocation, ref: str | None, down: bool, depth: int | None, kind: str | None, dot: bool
) -> None:
    """Show what a result rests on, or what rests on it.

    REF is a run, a manifest of any kind, or an artifact. Whatever was withdrawn is marked.
    """
    if ref is None and kind is None:
        raise click.UsageError("give a REF, or --kind to list the manifests of your own kind")
    if dot and (call.json or kind or ref is None):
        raise click.UsageError("--dot takes a REF, and excludes --json and --kind")
    store = call.store()
    if ref is None:
        root, rows = None, store.manifests(str(kind))
    else:
        found = store.lineage(ref, "down" if down else "up", depth=depth)
        root, rows = lineage_root(store, ref), [row for row in found if kind in (None, row.kind)]
    if call.json:
        out_json_array(rows)
    elif root and dot:
        _out_graph(root, rows, down)
    elif root and not kind:
        _out_tree(root, rows)
    else:
        for row in rows:
            out(_described(row))
    if not rows and not dot:
        say("note", f"no {kind} was found" if kind else "nothing else is linked in this direction")


def _described(row: Related) -> str:
    """Return one line about a manifest or artifact."""
    state = None if row.state == "held" else "not held"
    if withdrawal := row.withdrawal:
        why = f": {withdrawal.reason}" if withdrawal.reason else ""
        verb = row.state.upper()
        if row.state == "disputed":
            verb += ": another log upholds it, but withdrawn"
        state = f"{verb} by {withdrawal.author_name} on {withdrawal.at[:10]}{why}"
    return f"{short(row.digest)}  {joined(row.kind, row.name, state)}"


def _out_tree(root: Related, rows: Sequence[Related]) -> None:
    """Print each row under every row that leads to it, and its own branch under the first."""
    children = defaultdict(list)
    for row in rows:
        for parent in row.via:
            children[parent].append(row)
    out(_described(root), bold=True)
    waiting = [(root.digest, row, 1) for row in reversed(children[root.digest])]
    while waiting:
        parent, row, level = waiting.pop()
        is_first = parent == next(iter(row.via))
        again = " (expanded elsewhere)" if children[row.digest] and not is_first else ""
        out(f"{'  ' * min(level, _DEEPEST_INDENT)}{row.via[parent]}: {_described(row)}{again}")
        if is_first:
            waiting += ((row.digest, each, level + 1) for each in reversed(children[row.digest]))


def _out_graph(root: Related, rows: Sequence[Related], is_down: bool) -> None:
    """Print a graph whose arrows lead from each input to what rests on it."""
    out("digraph lineage {")
    for row in (root, *rows):
        colour = ", color=red" if row.withdrawal else ""
        out(f"  {_dot(row.digest)} [shape=box, label={_dot(_described(row))}{colour}];")
    for row in rows:
        for other, role in row.via.items():
            source, target = (other, row.digest) if is_down else (row.digest, other)
            out(f"  {_dot(source)} -> {_dot(target)} [label={_dot(role)}];")
    out("}")


def _dot(text: str) -> str:
    """Return text as a string of the DOT language, in which `&` would begin an entity."""
    escaped = safe(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'
