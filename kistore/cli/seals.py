"""The commands for seals, and how a seal and a proved rank read."""

import click

from ..manifests.fields import format_value
from ..results import Issued, ProvedRank, Seal
from ..signing import Signing
from ..wording import counted, short
from .command import Invocation, command
from .statements import signing_command
from .terminal import Column, out, out_fields, out_json, out_table, progress_bar, say


@command
@click.option("--force", is_flag=True, help="Even if no standing has changed.")
def seal_command(call: Invocation, force: bool) -> None:
    """Commit to the standings of all groups, so that ranks can be proved and audited."""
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
    """List the seals of every log, with what this store found when it recomputed them."""
    seals = call.store().seals()
    if call.json:
        return out_json(seals)
    numbers = (Column(name, right=True) for name in ("ENTRY", "GROUPS", "AUDITS"))
    columns = [Column("SEAL"), Column("LOG"), *numbers, Column("AT"), Column("STATE")]
    rows = (
        (
            *(short(each.digest), each.origin, f"{each.index:,}", f"{each.groups:,}"),
            *(f"{len(each.audited_by):,}", each.at, each.state),
        )
        for each in seals
    )
    out_table(columns, rows)
    for each in seals:
        if each.reason:
            evidence = f"; the evidence is in {each.evidence}" if each.evidence else ""
            out(f"{short(each.digest)} is {each.state}: {each.reason}{evidence}")
    return None if seals else say("note", "there is no seal yet; `kistore seal` makes one")


@signing_command
@click.argument("seals", metavar="[SEAL]...", nargs=-1)
def audit_command(signer: Signing, seals: tuple[str, ...]) -> Issued:
    """Recompute seals, and sign that they are true. Default: the latest of each other log."""
    return signer.audit(*seals)


def rank_in_words(rank: ProvedRank) -> str:
    removed = f", {rank.removed:,} more removed by corrections" if rank.removed else ""
    return f"rank {rank.rank:,} among {counted(rank.runs, 'eligible run')}{removed}"


def leader_in_words(rank: ProvedRank) -> str:
    who = "this run" if rank.leader == rank.digest else rank.leader
    return f"{who}, with {format_value(rank.leader_value, rank.unit)}"


def show_seal(seal: Seal) -> None:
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
