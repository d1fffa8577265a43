"""The commands `prove`, `verify` and `reindex`, and the text of their verdicts."""

import shlex
from typing import Any

import click

from ..manifests.fields import format_value
from ..offline import verify
from ..proofs.summaries import is_disputed, rank_in_words
from ..results import ProvedRank, ProvedRun, Receipt, Verdict, Verification
from ..wording import counted, joined, short, size_of, verify_options
from .arguments import (
    check_output,
    parse_min_sizes,
    read_key,
    sources_of,
    witnesses_option,
    write_output,
)
from .command import FORKED, NOT_VERIFIED, Invocation, command, name_argument
from .seals import leader_in_words, out_seal
from .show import out_statements
from .terminal import out, out_fields, out_json, progress_bar, say, say_all, say_problem

# What to call the findings that are a signer's fault. All others are called "damaged".
_FAULTS_OF_SIGNERS = {
    "key": "untrusted",
    "seal": "false seal",
    "fork": "forked",
    "witness": "not witnessed",
}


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
            _out_verdict(verdict)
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


def _disclosures(receipt: Receipt) -> list[str]:
    """Return a line for each thing that a receipt reveals."""
    rows = [f"{short(d.digest)}  {d.kind:<22}  {d.name or ''}" for d in receipt.disclosed]
    return [*rows, "each manifest's label; each log's key and size; each entry's index and time"]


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


def _out_verdict(verdict: Verdict) -> None:
    """Print what `verify` found in a file."""
    out(verdict.summary, bold=True)
    if verdict.intact:
        out()
        _out_content(verdict)
    for notice in verdict.notices:
        out(f"note: {notice}")
    for problem in verdict.problems:
        say_problem("error", problem)
    if verdict.kind == "fork" and verdict.trusted:
        out("fork confirmed", bold=True)
    elif verdict.kind == "false seal" and verdict.trusted and verdict.seal:
        outcome = "confirmed" if verdict.seal.state == "false" else "NOT confirmed"
        out(f"false seal {outcome}", bold=True)
    elif not verdict.ok:
        out("verification failed", bold=True)
    elif verdict.caveats:
        out("This does not show:")
        for caveat in verdict.caveats:
            out(f"  - {caveat}")


def _out_content(verdict: Verdict) -> None:
    if verdict.kind == "manifests":
        count = counted(len(verdict.contents), "manifest")
        out(f"well-formed: {count}, with these digests")
        for each in verdict.contents[:20]:
            out(f"  {each.digest}  {each.kind}  {each.name}")
        out("No signature was checked: the file has none.")
        return
    out("intact: every digest, proof and signature in the file holds")
    covered = [log.key for log in verdict.seal.logs] if verdict.seal and verdict.trusted else []
    for signer in verdict.signers:
        size = "" if signer.size is None else f" at size {signer.size:,}"
        untrusted = "a log of the seal" if signer.key in covered else "NOT trusted"
        through = signer.trusted_through and f"trusted through {signer.trusted_through}"
        out(
            f"signed by: {signer.key}{size} "
            f"({through or ('trusted' if signer.trusted else untrusted)})"
        )
    if verdict.witnessed and verdict.witnessed.witnesses:
        out(f"cosigned by: {', '.join(verdict.witnessed.witnesses)}")
    for key in verdict.compared:
        out(f"agrees with the store on: {key}")
    ranks = {each.digest: each for each in verdict.ranks}
    for run in verdict.runs:
        _out_run(run, ranks.get(run.digest), is_disputed(verdict, run))
    if verdict.seal:
        out()
        out_seal(verdict.seal)
    for each in verdict.contents:
        if each.kind == "artifact":
            out(f"  encloses {each.name}: {each.digest}")
        elif len(verdict.runs) < len(verdict.claims):
            verb = "claims" if each.digest in verdict.claims else "encloses"
            out(f"  {verb} the {each.kind} {each.name}: {each.digest}")
    for subject in verdict.withdrawn:
        if all(subject.digest != run.digest for run in verdict.runs):
            out(f"  WITHDRAWN: {joined(subject.name, subject.digest)}", bold=True)
    subjects = {each.digest for each in verdict.runs} | {s.subject for s in verdict.statements}
    out_statements(verdict.statements, with_subject=len(subjects) != 1)
    out()


def _out_run(run: ProvedRun, rank: ProvedRank | None, disputed: bool) -> None:
    out()
    out(run.title or run.name, bold=True)
    is_credited = rank is not None and rank.evidence is not None
    namer = run.implementation_labelled_by
    value = None if run.value is None else format_value(run.value, run.unit or "")
    out_fields(
        [
            ("NOT RANKED", ", ".join(run.reasons or ())),
            ("DISPUTED", _dispute_note(run) if disputed else None),
            ("sealed at", rank_in_words(rank) if rank else None),
            ("leader", leader_in_words(rank) if rank else None),
            ("result", joined(value, run.statistic, run.status)),
            ("implementation", run.implementation),
            ("as named by", namer if namer != run.labelled_by else None),
            ("workload", run.workload),
            ("hardware", run.hardware),
            ("authors", ", ".join(run.authors)),
            ("observed", run.observed_at),
            ("logged", run.logged_at and f"{run.logged_at}, by its log's own clock"),
            ("witnessed", run.witnessed_at and f"no later than {run.witnessed_at}"),
            ("digest", run.digest),
            ("group", run.group),
            ("credited to", run.labelled_by if is_credited else None),
            ("ALSO LOGGED by", ", ".join(rank.also_logged_by) if rank else None),
            (
                "logged by",
                ", ".join(run.logged_by) or (None if is_credited else "no key that you trust"),
            ),
            ("reproduced by", ", ".join(run.reproduced_by) or "no runner that you trust"),
            ("evidence", run.evidence),
        ]
    )


def _dispute_note(run: ProvedRun) -> str:
    count = counted(len(run.unheeded), "correction")
    return f"{count} below without effect for you; --authority or --trust can name their authors"
