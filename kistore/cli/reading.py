"""The commands that ask a store something and change nothing."""

import itertools
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

import click

from ..results import Run, RunDossier, Statement
from . import dossiers, views
from .app import Invocation, command
from .terminal import out, out_bytes, out_json, out_json_array, say

T = TypeVar("T")

ROWS_ON_A_TERMINAL = 50

_origin_option = click.option("--origin", metavar="NAME", help="Another log than the store's own.")
_limit_option = click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"At most N rows. Default: all, or {ROWS_ON_A_TERMINAL} as a table on a terminal.",
)


def _default_limit(call: Invocation, limit: int | None) -> int | None:
    return ROWS_ON_A_TERMINAL if limit is None and not call.json and sys.stdout.isatty() else None


def _listing(
    call: Invocation,
    limit: int | None,
    ask: Callable[[int | None], Iterable[T]],
    view: Callable[[Iterable[T]], int],
    if_empty: str,
) -> None:
    cap = _default_limit(call, limit)
    rows = iter(ask(cap + 1 if cap else limit))
    shown = itertools.islice(rows, cap)
    if not (out_json_array(shown) if call.json else view(shown)) and limit != 0:
        say("note", if_empty)
    elif next(rows, None) is not None:
        say("hint", f"these are the first {cap}; --limit N or a pipe gives more")


@command
def key_command(call: Invocation) -> None:
    """Print the verifier key of the store's log, which others need to check it."""
    key = call.store().key()
    if call.json:
        out_json(key)
    else:
        out(key.key)


@command
@_origin_option
def checkpoint_command(call: Invocation, origin: str | None) -> None:
    """Print the log's latest signed checkpoint."""
    checkpoint = call.store().checkpoint(origin=origin)
    if call.json:
        out_json(checkpoint)
    else:
        out_bytes(checkpoint.note.encode())


@command
@click.argument("ref")
def cat_command(call: Invocation, ref: str) -> None:
    """Print an object's canonical bytes, whose sha256 is its digest."""
    data = call.store().cat(ref)
    if sys.stdout.isatty():
        out(data.decode(errors="replace"))
    else:
        out_bytes(data)


@command
@_origin_option
@_limit_option
def log_command(call: Invocation, origin: str | None, limit: int | None) -> None:
    """List the log's entries, oldest first; with --limit, the latest ones."""
    cap = _default_limit(call, limit)
    limit = cap or limit
    entries = call.store().log(origin=origin, start=-(limit or 0), limit=limit)
    count = out_json_array(entries) if call.json else views.entries(entries)
    if not count and limit != 0:
        say("note", "the log is empty")
    elif count == cap:
        say("hint", f"these are the latest {cap}; --limit N or a pipe gives more")


def _nothing(query: tuple[str, ...]) -> str:
    return f"no operation or model with runs matches: {' '.join(query)}" if query else "no runs yet"


@command
@click.argument("query", nargs=-1)
@_limit_option
def runs_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """List runs, group by group. QUERY's words match an operation's or a model's names."""
    store, words = call.store(), " ".join(query)
    _listing(call, limit, lambda n: store.runs(words, limit=n), views.runs, _nothing(query))


@command
@click.argument("query", nargs=-1)
@_limit_option
def groups_command(call: Invocation, query: tuple[str, ...], limit: int | None) -> None:
    """List comparison groups. QUERY's words match an operation's or a model's names."""
    store, words = call.store(), " ".join(query)
    _listing(call, limit, lambda n: store.groups(words, limit=n), views.groups, _nothing(query))


@command
@click.argument("ref")
@click.option("--unranked", is_flag=True, help="Also list the runs that cannot rank, and why.")
@_limit_option
def rank_command(call: Invocation, ref: str, unranked: bool, limit: int | None) -> None:
    """Rank a group, best first. REF is its id, its comparison key, or any run in it."""
    store, left_out = call.store(), 0

    def ask(most: int | None) -> list[Run]:
        nonlocal left_out
        rows = store.rank(ref, limit=most, unranked=unranked or not call.json)
        shown = [row for row in rows if unranked or not row.reasons]
        left_out = len(rows) - len(shown)
        return shown

    _listing(call, limit, ask, views.ranking, "no run of this group can rank")
    if left_out:
        say("hint", "--unranked also lists the runs that cannot rank, with their reasons")


@command
@click.argument("ref")
def show_command(call: Invocation, ref: str) -> None:
    """Show a run with its rank, evidence and origin; another manifest; or a statement."""
    dossier = call.store().show(ref)
    if call.json:
        out_json(dossier)
    elif isinstance(dossier, RunDossier):
        dossiers.run_dossier(dossier)
    elif isinstance(dossier, Statement):
        dossiers.statement_dossier(dossier)
    else:
        dossiers.manifest_dossier(dossier)


COMMANDS = (
    key_command,
    checkpoint_command,
    cat_command,
    log_command,
    runs_command,
    groups_command,
    rank_command,
    show_command,
)
