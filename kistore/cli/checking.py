"""The commands that prove, check and rebuild: `prove`, `verify` and `reindex`."""

import shlex
from typing import Any

import click

from ..offline import verify
from ..results import Receipt
from ..wording import counted, short, size_of
from .app import FORKED, NOT_VERIFIED, Invocation, command
from .arguments import check_output, read_key, sizes_of, sources_of, write_output
from .seals import rank_in_words
from .terminal import out, out_json, progress_bar, say, say_all
from .verdicts import show_verdict, show_verification


@command
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="Where to write it; - is stdout.")
@click.option("--artifacts", is_flag=True, help="Include the runs' sources, logs and samples.")
@click.option("--rank", is_flag=True, help="Prove their ranks too. This seals, if needed.")
@click.option("--seal", metavar="SEAL", help="Prove their ranks in this seal.")
def prove_command(
    call: Invocation, refs: tuple[str, ...], output: str | None, **options: Any
) -> None:
    """Write a receipt that shows offline that these runs were logged.

    Without -o, only list what it would disclose.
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
        needed = [receipt.seal.key] if receipt.seal else receipt.keys
        keys = " ".join(f"--key {shlex.quote(key)}" for key in needed)
        check = f"to check it: kistore verify {shlex.quote(output or '')} {keys}"
        say("hint", check if output else "-o FILE writes it")


def _disclosures(receipt: Receipt) -> list[str]:
    rows = [f"{short(d.digest)}  {d.kind:<22}  {d.name or ''}" for d in receipt.disclosed]
    return [*rows, "each manifest's label; each log's key and size; each entry's index and time"]


@command
@click.argument("file", required=False)
@click.option("--quick", is_flag=True, help="Leave out the store's indexes.")
@click.option(
    "--key",
    "keys",
    metavar="KEY",
    multiple=True,
    help="The verifier key of a log that you trust, or a file that holds it. May repeat.",
)
@click.option("--trust", metavar="POLICY", help="For FILE: a trust policy, which can name runners.")
@click.option("--min-size", multiple=True, metavar="[ORIGIN=]N", help="FILE must cover N entries.")
@click.option("--audited-by", multiple=True, metavar="KEY", help="FILE must carry KEY's audit.")
def verify_command(
    call: Invocation,
    file: str | None,
    quick: bool,
    keys: tuple[str, ...],
    trust: str | None,
    min_size: tuple[str, ...],
    audited_by: tuple[str, ...],
) -> int:
    """Check the store, or a FILE: a proof, evidence, statements, a bundle or a page.

    Exits 3 if anything has changed, or is not signed by a key that you gave.
    """
    if quick if file is not None else (trust or min_size or audited_by):
        raise click.UsageError(
            "--quick is for a store; --trust, --min-size and --audited-by for a FILE"
        )
    demanded = [read_key(key) for key in keys]
    if file is not None:
        verdict = verify(
            sources_of([file])[0],
            keys=demanded,
            trust=trust,
            min_size=sizes_of(min_size),
            audited_by=map(read_key, audited_by),
            store=call.locate(),
        )
        (out_json if call.json else show_verdict)(verdict)
        if verdict.kind == "fork" and verdict.trusted:
            return FORKED
        return 0 if verdict.ok else NOT_VERIFIED
    with progress_bar() as progress:
        result = call.store().verify(quick=quick, keys=demanded, progress=progress)
    (out_json if call.json else show_verification)(result)
    if any(each.part == "fork" for each in result.findings):
        return FORKED
    return 0 if result.ok else NOT_VERIFIED


@command
def reindex_command(call: Invocation) -> None:
    """Rebuild the stored hashes and every index from the logs and objects."""
    with progress_bar() as progress:
        result = call.store().reindex(progress=progress)
    say_all("warning", result.warnings)
    if call.json:
        out_json(result)
    else:
        entries = counted(result.entries, "entry", "entries")
        groups = counted(result.groups, "group")
        out(f"reindexed {entries}: {counted(result.runs, 'run')} in {groups}")


COMMANDS = (prove_command, verify_command, reindex_command)
