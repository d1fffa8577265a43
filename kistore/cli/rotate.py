"""The `rotate` command."""

import click

from ..wording import counted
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
