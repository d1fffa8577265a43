"""The commands that check and mend: `verify` and `reindex`."""

import click

from ..offline import verify
from ..results import Verification
from ..wording import counted
from .arguments import (
    parse_min_sizes,
    read_key,
    sources_of,
    witnesses_option,
)
from .command import FORKED, NOT_VERIFIED, Invocation, command
from .terminal import out, out_json, progress_bar, say_all
from .verdicts import out_verdict

# What to call the findings that are a signer's fault. All others are called "damaged".
_FAULTS_OF_SIGNERS = {
    "key": "untrusted",
    "seal": "false seal",
    "fork": "forked",
    "witness": "not witnessed",
}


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
@click.option("--authority", metavar="KEY", help="Trust this log, and the policy that it sealed.")
@click.option("--trust", metavar="POLICY", help="For FILE: a trust policy, which can name runners.")
@click.option("--min-size", multiple=True, metavar="[ORIGIN=]N", help="FILE must cover N entries.")
@click.option("--audited-by", multiple=True, metavar="KEY", help="FILE must carry KEY's audit.")
@witnesses_option
def verify_command(
    call: Invocation,
    file: str | None,
    quick: bool,
    keys: tuple[str, ...],
    authority: str | None,
    trust: str | None,
    min_size: tuple[str, ...],
    audited_by: tuple[str, ...],
    witnesses: str | None,
) -> int:
    """Check that the store, or a proof in a file, is intact.

    FILE may be a receipt, a rank proof, a checkpoint, evidence, statements, a bundle or a page.
    Exits 3 if anything has changed, or is not signed by a key that you gave. Exits 4 if FILE and
    the store have different histories of a log.
    """
    has_file_options = trust or min_size or audited_by
    if (file is not None and quick) or (file is None and has_file_options):
        raise click.UsageError(
            "--quick is for a store; --trust, --min-size and --audited-by for a FILE"
        )
    demanded = [read_key(key) for key in keys]
    authority = None if authority is None else read_key(authority)
    if file is not None:
        verdict = verify(
            sources_of([file])[0],
            keys=demanded,
            authority=authority,
            trust=trust,
            min_size=parse_min_sizes(min_size),
            audited_by=map(read_key, audited_by),
            store=call.locate(),
            witnesses=witnesses,
        )
        if call.json:
            out_json(verdict)
        else:
            out_verdict(verdict)
        if verdict.forked:
            return FORKED
        return 0 if verdict.ok else NOT_VERIFIED
    with progress_bar() as progress:
        result = call.store().verify(
            quick=quick, keys=demanded, authority=authority, witnesses=witnesses, progress=progress
        )
    if call.json:
        out_json(result)
    else:
        _out_verification(result)
    if any(each.part == "fork" for each in result.findings):
        return FORKED
    return 0 if result.ok else NOT_VERIFIED


@command
def reindex_command(call: Invocation) -> None:
    """Rebuild the store's indexes from its logs.

    The stored hashes are rebuilt too. Only the logs and their objects are needed.
    """
    with progress_bar() as progress:
        result = call.store().reindex(progress=progress)
    say_all("warning", result.warnings)
    if call.json:
        out_json(result)
    else:
        entries = counted(result.entries, "entry", "entries")
        groups = counted(result.groups, "group")
        out(f"reindexed {entries}: {counted(result.runs, 'run')} in {groups}")


def _out_verification(result: Verification) -> None:
    """Print what `verify` found in a store, with the findings grouped by their remedy."""
    for remedy in dict.fromkeys(finding.remedy for finding in result.findings):
        for finding in result.findings:
            if finding.remedy == remedy:
                verdict = _FAULTS_OF_SIGNERS.get(finding.part, "damaged")
                out(f"{verdict}: {finding.where}: {finding.problem}")
        out(f"remedy: {remedy}")
    say_all("warning", result.warnings)
    if not result.ok:
        unlisted = f", {result.omitted:,} of them not listed" if result.omitted else ""
        count = counted(len(result.findings) + result.omitted, "finding")
        out(f"verification failed: {count}{unlisted}", bold=True)
        return
    parts = (
        counted(result.objects, "object"),
        counted(result.entries, "entry", "entries"),
        counted(result.artifacts, "artifact") if result.artifacts else None,
        counted(result.good_seals, "good seal") if result.good_seals else None,
        "indexes not checked" if result.quick else "all indexes derived again",
    )
    out(f"intact: {', '.join(filter(None, parts))}", bold=True)
    for artifact in result.redacted:
        out(f"redacted: {artifact}")
    for each in result.checkpoints:
        given = each.key in result.trusted_keys
        whose = "a key that you gave" if given else "the store's own policy"
        out(f"signed: {each.origin} at size {each.size:,}, root {each.root}")
        out(f"    by: {each.key} (trusted through {whose})")
    out("This shows that nothing has changed since it was logged, not that it was measured well.")
