"""The command `rotate`, and the text for a cap."""

import click

from ..results import Capped
from ..wording import counted, short
from .arguments import parse_min_sizes
from .command import Invocation, command
from .terminal import out, out_json, say, say_all


@command
@click.option(
    "--origin", metavar="NAME", help="The new log's name. Default: the old one, numbered."
)
@click.option(
    "--recover", metavar="KEY", help="Sign with this recovery key: its file, or its name."
)
@click.option("--seal", metavar="SEAL", help="For --recover: the last good seal.")
@click.option("--size", metavar="[ORIGIN=]N", help="For --recover: how many entries are good.")
def rotate_command(
    call: Invocation, origin: str | None, recover: str | None, seal: str | None, size: str | None
) -> None:
    """Retire the store's key, and go on under a new one.

    Followers, roles and receipts carry on. If the key is lost or stolen, use --recover, which keeps
    what this machine last signed, unless --seal or --size says otherwise.
    """
    sizes = None if size is None else parse_min_sizes([size], "--size")
    result = call.store().rotate(origin=origin, recover=recover, seal=seal, size=sizes)
    say_all("note", result.notices)
    if call.json:
        out_json(result)
        return
    verb = "recovered" if result.recovery else "retired"
    out(f"{verb} {result.previous} after {counted(result.size, 'entry', 'entries')}")
    out(f"verifier key: {result.key}")
    out(f"private key:  {result.key.key_file}")
    say("hint", "`kistore publish` tells your followers")


def out_capped(result: Capped) -> None:
    """Print a cap's frontier, and the runs and statements that it takes out."""
    verb = "lift the cap of" if result.lifted else "cap"
    done = "lifted the cap of" if result.lifted else "capped"
    for key in result.keys:
        out(f"would {verb} {key}" if result.dry_run else f"{done} {key}")
    for log in result.frontier:
        out(f"  at {counted(log.size, 'entry', 'entries')} of {log.origin}")
    lost = f"{counted(len(result.runs), 'run')} and {counted(len(result.statements), 'statement')}"
    if result.runs or result.statements or not result.lifted:
        out(f"{lost} {'would stop counting' if result.dry_run else 'no longer count'}")
    for run in result.runs:
        out(f"  {short(run.digest)}  run {run.name}")
    for each in result.statements:
        out(f"  {short(each.digest)}  {each.type} of {short(each.subject)} by {each.author_name}")
