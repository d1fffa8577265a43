"""The commands that read the log itself: `key`, `checkpoint`, `log` and `cat`."""

import sys
from collections.abc import Iterable

import click

from ..results import LogEntry
from ..wording import short
from .arguments import default_limit, limit_option
from .command import Invocation, command, name_argument
from .terminal import Column, out, out_bytes, out_json, out_json_array, out_table, say

_origin_option = click.option(
    "--origin", metavar="NAME", help="The log to read. Default: the store's own."
)


@command
def key_command(call: Invocation) -> None:
    """Print the public key that others need to check your results.

    This is the verifier key of the store's own log.
    """
    key = call.store().key()
    if call.json:
        out_json(key)
    else:
        out(key.key)


@command
@_origin_option
def checkpoint_command(call: Invocation, origin: str | None) -> None:
    """Print the log's latest signed size and root hash.

    This checkpoint commits to every entry so far.
    """
    checkpoint = call.store().checkpoint(origin=origin)
    if call.json:
        out_json(checkpoint)
    else:
        out_bytes(checkpoint.note.encode())


@command
@name_argument("ref")
def cat_command(call: Invocation, ref: str) -> None:
    """Print the exact bytes of a stored object.

    These are its canonical bytes, whose sha256 is its digest.
    """
    data = call.store().cat(ref)
    if sys.stdout.isatty():
        out(data.decode(errors="replace"))
    else:
        out_bytes(data)


@command
@_origin_option
@limit_option
def log_command(call: Invocation, origin: str | None, limit: int | None) -> None:
    """List the entries of the store's log, oldest first.

    With --limit, list only the latest ones.
    """
    cap = default_limit(call, limit)
    limit = cap or limit
    entries = call.store().log(origin=origin, start=-(limit or 0), limit=limit)
    count = out_json_array(entries) if call.json else _out_entries(entries)
    if not count and limit != 0:
        say("note", "the log is empty")
    elif count == cap:
        say("hint", f"these are the latest {cap}; --limit N or a pipe gives more")


def _entry_name(entry: LogEntry) -> str | None:
    is_digest = entry.type in ("statement", "artifact")
    return f"of {short(entry.name)}" if is_digest and entry.name else entry.name


def _out_entries(rows: Iterable[LogEntry]) -> int:
    columns = (
        Column("INDEX", right=True),
        Column("AT"),
        Column("KIND"),
        Column("DIGEST"),
        Column("NAME", flexible=True),
    )
    cells = (
        (str(e.index), e.at, e.kind or e.type or "malformed", short(e.subject), _entry_name(e))
        for e in rows
    )
    return out_table(columns, cells)
