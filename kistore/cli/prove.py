"""The `prove` command, and its list of what a receipt discloses."""

import shlex
from typing import Any

import click

from ..proofs.summaries import rank_in_words
from ..results import Receipt
from ..wording import short, size_of, verify_options
from .arguments import (
    check_output,
    write_output,
)
from .command import Invocation, command, name_argument
from .terminal import out, out_json, progress_bar, say, say_all


@command
@name_argument("refs", metavar="REF...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="Where to write it; - is stdout.")
@click.option("--artifacts", is_flag=True, help="Include the runs' sources, logs and samples.")
@click.option("--rank", is_flag=True, help="Prove their ranks too. This seals, if needed.")
@click.option("--seal", metavar="SEAL", help="Prove their ranks in this seal.")
def prove_command(
    call: Invocation, refs: tuple[str, ...], output: str | None, **options: Any
) -> None:
    """Write a receipt that proves offline that runs were logged.

    Without -o, only list what the receipt would disclose.
    """
    check_output(call, output)
    with progress_bar() as progress:
        receipt = call.store().prove(*refs, progress=progress, **options)
    if output:
        write_output(output, bytes(receipt))
    say_all("note", receipt.notices)
    if call.json:
        out_json(receipt)
    elif output == "-":
        say_all("discloses", _disclosures(receipt))
    else:
        for rank in receipt.ranks:
            out(f"{short(rank.digest)}: {rank_in_words(rank)}")
        size = size_of(len(bytes(receipt)))
        done = f"wrote {output} ({size}), which discloses" if output else "a receipt would disclose"
        out(f"{done}:", bold=True)
        for line in _disclosures(receipt):
            out(f"  {line}")
        check = shlex.join(["kistore", "verify", output or "", *verify_options(receipt)])
        say("hint", f"to check it: {check}" if output else "-o FILE writes it")


def _disclosures(receipt: Receipt) -> list[str]:
    """Return a line for each thing that a receipt reveals."""
    rows = [f"{short(d.digest)}  {d.kind:<22}  {d.name or ''}" for d in receipt.disclosed]
    return [*rows, "each manifest's label; each log's key and size; each entry's index and time"]
