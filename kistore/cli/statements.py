"""The commands that sign statements, and `keygen`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from ..author import Author, keygen
from ..errors import StoreError
from ..policy.statements import ATTESTATION_TYPES, REPORT_REASONS
from ..results import Issued
from ..signing import Signing
from ..wording import counted, short
from .arguments import check_output, write_output
from .command import Invocation, command, name_argument
from .terminal import out, out_json, say, say_all

_dry_run_option = click.option("--dry-run", is_flag=True, help="List the subjects; sign nothing.")


def signing_command(function: Callable[..., Issued]) -> click.Command:
    """Make a command of a function that takes whoever signs: the store, or an `Author`."""

    @functools.wraps(function)
    def run(call: Invocation, author: str | None, output: str | None, **arguments: Any) -> None:
        check_output(call, output)
        if author and output is None and not call.locate():
            raise StoreError("there is no store to log it in", hint="-o FILE writes it to a file")
        store = call.store() if output is None or call.locate() else None
        if store and author is None and output is None:
            issued = function(store, **arguments)
        else:
            issued = function(Author(author, store=store, log=output is None), **arguments)
        if output and not issued.dry_run:
            write_output(output, bytes(issued))
        say_all("note", issued.notices)
        if call.json:
            out_json(issued)
        elif output != "-" or issued.dry_run:
            _out_issued(issued, function.__name__.removesuffix("_command"), output)

    as_help = "Sign with this private key, named as in `keygen`. Default: the store's."
    output_help = "Only write the signed statement to FILE, for someone to `add`. - is stdout."
    as_option = click.option("--as", "author", metavar="NAME", help=as_help)
    output_option = click.option("-o", "--output", metavar="FILE", help=output_help)
    return command(as_option(output_option(run)))


@command
@click.argument("name")
def keygen_command(call: Invocation, name: str) -> None:
    """Create a personal key for signing statements about results.

    The private key is saved, and its verifier key is printed. This needs no store.
    """
    key = keygen(name)
    say_all("note", key.warnings or [f"the private key is in {key.key_file}"])
    if call.json:
        out_json(key)
    else:
        out(key.key)


@signing_command
@name_argument("ref")
@click.option("--type", required=True, type=click.Choice(ATTESTATION_TYPES), help="What you saw.")
@click.option("--note", required=True, metavar="TEXT", help="At most 2,000 characters.")
@click.option("--link", metavar="URL", help="An https link to more.")
@click.option("--value", type=float, help="What you measured.")
@click.option("--unit", metavar="UNIT", help="The unit of --value, such as us.")
@click.option("--environment", metavar="TEXT", help="Where you measured it.")
def attest_command(signer: Signing, ref: str, **fields: Any) -> Issued:
    """Sign a note on a run, such as that you reproduced it.

    The note is shown with the run, and changes no rank or evidence level.
    """
    return signer.attest(ref, **fields)


@signing_command
@name_argument("ref")
@click.option("--reason", required=True, type=click.Choice(REPORT_REASONS), help="What is wrong.")
@click.option("--note", required=True, metavar="TEXT", help="At most 2,000 characters.")
def report_command(signer: Signing, ref: str, reason: str, note: str) -> Issued:
    """Sign a report of a problem with a run.

    The report is shown with the run, and changes no rank or evidence level.
    """
    return signer.report(ref, reason=reason, note=note)


@signing_command
@name_argument("ref")
@name_argument("rerun")
@click.option("--note", metavar="TEXT", help="At most 2,000 characters.")
def rerun_command(signer: Signing, ref: str, rerun: str, note: str | None) -> Issued:
    """Sign that one run is your own re-measurement of another.

    RERUN is your run, and REF the original. From a key with the role `runner`, this raises REF's
    evidence level.
    """
    return signer.rerun(ref, rerun, note=note)


@signing_command
@name_argument("refs", metavar="[REF]...", nargs=-1)
@click.option("--reason", required=True, metavar="TEXT", help="Why; it stays with the run.")
@click.option("--implementation", metavar="REF", help="Every run of this implementation.")
@click.option("--workload", metavar="REF", help="Every run on this workload.")
@click.option("--protocol", metavar="REF", help="Every run under this protocol.")
@click.option("--environment", metavar="REF", help="Every run in this environment.")
@click.option("--group", metavar="REF", help="Every run of this group.")
@_dry_run_option
def retract_command(signer: Signing, refs: tuple[str, ...], **options: Any) -> Issued:
    """Withdraw runs from their rankings.

    Name the runs, or give filters to retract all runs that match every one.
    """
    return signer.retract(*refs, **options)


@signing_command
@name_argument("old")
@name_argument("new")
@click.option("--reason", metavar="TEXT", help="Why; it stays with the run.")
def supersede_command(signer: Signing, old: str, new: str, reason: str | None) -> Issued:
    """Replace a run in its ranking with a corrected one.

    OLD is taken out of its ranking, in favour of NEW.
    """
    return signer.supersede(old, new, reason=reason)


@signing_command
@name_argument("refs", metavar="STATEMENT...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", help="Why; it stays with the statement.")
def cancel_command(signer: Signing, refs: tuple[str, ...], reason: str | None) -> Issued:
    """Undo a retraction or another signed statement.

    STATEMENT is a digest that `show RUN` lists. A cancellation cannot be undone.
    """
    return signer.cancel(*refs, reason=reason)


@signing_command
@name_argument("refs", metavar="ARTIFACT...", nargs=-1, required=True)
@click.option("--reason", required=True, metavar="TEXT", help="Why. This text is permanent.")
@_dry_run_option
def redact_command(signer: Signing, refs: tuple[str, ...], reason: str, dry_run: bool) -> Issued:
    """Erase a stored file, such as a run log that leaked a secret.

    The artifact's bytes are erased, and the redaction is logged. Its digest stays.
    """
    return signer.redact(*refs, reason=reason, dry_run=dry_run)


def _out_issued(issued: Issued, verb: str, output: str | None) -> None:
    for subject in issued.unchanged:
        say("note", f"nothing to do for {short(subject.digest)}: this key has said so before")
    if issued.dry_run:
        for subject in issued.subjects:
            out(f"would {verb} {short(subject.digest)}  {subject.name or ''}".rstrip())
        return
    for subject, statement in zip(issued.subjects, issued.statements, strict=True):
        about = " ".join(filter(None, (short(subject.digest), subject.name)))
        effect = f": {statement.effect}" if issued.logged else ""
        out(f"{statement.type} {short(statement.digest)} of {about}{effect}")
    if output:
        count = counted(len(issued.statements), "signed statement")
        out(f"wrote {count} to {output}; it takes effect in a store that adds this file")
