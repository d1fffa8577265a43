"""The commands `seal`, `seals` and `audit`, and the text for a seal and for a proved rank."""

import click

from ..manifests.fields import format_value
from ..results import Issued, ProvedRank, Seal
from ..signing import Signing
from ..wording import counted, short
from .command import Invocation, command
from .statements import signing_command
from .terminal import Column, out, out_fields, out_json, out_table, progress_bar, say


@command
@click.option("--force", is_flag=True, help="Seal even if no standing has changed.")
def seal_command(call: Invocation, force: bool) -> None:
    """Sign the current rankings, so that ranks can be proved.

    A seal is a log entry that commits to the standings of all groups. Anyone who has the logs can
    audit it.
    """
    with progress_bar() as progress:
        result = call.store().seal(force=force, progress=progress)
    seal = result.seal
    if call.json:
        out_json(result)
    elif result.appended:
        covered = f"{counted(seal.groups, 'group')} of {counted(len(seal.logs), 'log')}"
        out(f"sealed {covered} as {short(seal.digest)}, entry {seal.index:,}")
    else:
        out(f"no standing has changed since {short(seal.digest)}, entry {seal.index:,}")


@command
def seals_command(call: Invocation) -> None:
    """List the seals of all logs, and whether each is correct.

    The state is what this store found when it recomputed the seal.
    """
    seals = call.store().seals()
    if call.json:
        out_json(seals)
        return
    numbers = (Column(name, right=True) for name in ("ENTRY", "GROUPS", "AUDITS"))
    columns = [Column("SEAL"), Column("LOG"), *numbers, Column("AT"), Column("STATE")]
    rows = (
        (
            short(each.digest),
            each.origin,
            f"{each.index:,}",
            f"{each.groups:,}",
            f"{len(each.audited_by):,}",
            each.at,
            each.state,
        )
        for each in seals
    )
    out_table(columns, rows)
    for each in seals:
        if each.reason:
            evidence = f"; the evidence is in {each.evidence}" if each.evidence else ""
            out(f"{short(each.digest)} is {each.state}: {each.reason}{evidence}")
    if not seals:
        say("note", "there is no seal yet; `kistore seal` makes one")


@signing_command
@click.argument("seals", metavar="[SEAL]...", nargs=-1)
def audit_command(signer: Signing, seals: tuple[str, ...]) -> Issued:
    """Recompute other logs' seals, and sign that they are correct.

    Without SEAL, audit the latest seal of each other log.
    """
    return signer.audit(*seals)


def rank_in_words(rank: ProvedRank) -> str:
    """Describe a proved rank, such as "rank 2 among 14 eligible runs"."""
    removed = f", {rank.removed:,} more removed by corrections" if rank.removed else ""
    return f"rank {rank.rank:,} among {counted(rank.runs, 'eligible run')}{removed}"


def leader_in_words(rank: ProvedRank) -> str:
    """Name the leader of a proved run's group, with its value."""
    who = "this run" if rank.leader == rank.digest else rank.leader
    return f"{who}, with {format_value(rank.leader_value, rank.unit)}"


def out_seal(seal: Seal) -> None:
    """Print who signed a seal, which logs it covers, and who audited it."""
    out(f"seal {seal.digest}", bold=True)
    out_fields(
        [
            ("signed by", f"{seal.key}, as entry {seal.index:,}"),
            *(
                ("covers", f"{counted(log.size, 'entry', 'entries')} of {log.key}")
                for log in seal.logs
            ),
            ("rules", seal.rules),
            *(("maintainer", key) for key in seal.maintainers or ["nobody"]),
            *(("audited by", key) for key in seal.audited_by or ["nobody"]),
        ]
    )
