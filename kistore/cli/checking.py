"""The commands that check and rebuild: `verify` and `reindex`."""

import os

import click

from ..errors import InputError, quoted
from ..results import Verification
from ..tlog.note import VerifierKey
from .app import NOT_VERIFIED, Invocation, command
from .terminal import counted, out, out_json, progress_bar, say


@command
@click.option("--quick", is_flag=True, help="Leave out the indexes.")
@click.option(
    "--key",
    "keys",
    metavar="KEY",
    multiple=True,
    help="Demand that every log is signed by one of these verifier keys, or files that hold one.",
)
def verify_command(call: Invocation, quick: bool, keys: tuple[str, ...]) -> int:
    """Check every object, entry, signature and index. Exits 3 if anything has changed."""
    demanded = [_read_key(key) for key in keys]
    with progress_bar() as progress:
        result = call.store().verify(quick=quick, keys=demanded, progress=progress)
    if call.json:
        out_json(result)
    else:
        _show_verification(result)
    return 0 if result.ok else NOT_VERIFIED


def _read_key(argument: str) -> str:
    text, file = argument, None
    if os.path.isfile(argument):
        with open(file := argument, "rb") as stream:
            data = stream.read(4096)
        text = data.decode("utf-16" if b"\x00" in data else "utf-8-sig", "replace")
    try:
        return str(VerifierKey.parse(text.strip()))
    except InputError as error:
        if file is None and "+" not in argument:
            error.reason = f"{quoted(argument)} is neither a file nor a verifier key"
        error.hint = error.hint or "give what `kistore key` prints, or a file that holds it"
        raise error.at(file=file or "--key") from None


def _show_verification(result: Verification) -> None:
    for remedy in dict.fromkeys(finding.remedy for finding in result.findings):
        for finding in result.findings:
            if finding.remedy == remedy:
                verdict = "untrusted" if finding.part == "key" else "damaged"
                out(f"{verdict}: {finding.where}: {finding.problem}")
        out(f"remedy: {remedy}")
    for warning in result.warnings:
        say("warning", warning)
    if not result.ok:
        unlisted = f", {result.omitted:,} of them not listed" if result.omitted else ""
        count = counted(len(result.findings) + result.omitted, "finding")
        out(f"verification failed: {count}{unlisted}", bold=True)
        return
    indexes = "indexes not checked" if result.quick else "all indexes derived again"
    entries = counted(result.entries, "entry", "entries")
    out(f"intact: {counted(result.objects, 'object')}, {entries}, {indexes}", bold=True)
    for each in result.checkpoints:
        whose = (
            "a key that you gave" if each.key in result.trusted_keys else "the store's own policy"
        )
        out(f"signed: {each.origin} at size {each.size:,}, root {each.root}")
        out(f"    by: {each.key} (trusted through {whose})")
    out("This shows that nothing has changed since it was logged, not that it was measured well.")


@command
def reindex_command(call: Invocation) -> None:
    """Rebuild the stored hashes and every index from the logs and objects."""
    with progress_bar() as progress:
        result = call.store().reindex(progress=progress)
    for warning in result.warnings:
        say("warning", warning)
    if call.json:
        out_json(result)
    else:
        entries = counted(result.entries, "entry", "entries")
        groups = counted(result.groups, "group")
        out(f"reindexed {entries}: {counted(result.runs, 'run')} in {groups}")


COMMANDS = (verify_command, reindex_command)
