"""The commands `seal`, `seals` and `audit`, and the text for a seal and its policy."""

from collections.abc import Iterator

import click

from ..results import Issued, Seal, SealPolicy, Trust
from ..signing import Signing
from ..wording import counted, short
from .command import Invocation, command
from .statements import signing_command
from .terminal import Column, out, out_fields, out_json, out_table, progress_bar, say

_ENDINGS = {
    "cap": "CAPPED",
    "recovery": "CUT OFF by a recovery",
    "rotation": "RETIRED, not continued",
}


@command
@click.option("--force", is_flag=True, help="Seal even if nothing has changed.")
@click.option(
    "--rules",
    type=click.IntRange(1, 2),
    default=2,
    metavar="N",
    help="1 makes a seal without a policy, which kistore 0.1.0 can check. Default: 2.",
)
def seal_command(call: Invocation, force: bool, rules: int) -> None:
    """Sign the current rankings, so that ranks can be proved.

    A seal is a log entry that commits to the standings of all groups, and to the policy that they
    follow from. Anyone who has the logs can audit it.
    """
    with progress_bar() as progress:
        result = call.store().seal(force=force, rules=rules, progress=progress)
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
@click.option("--accept-changes", is_flag=True, help="Sign even if a seal's policy has changed.")
def audit_command(signer: Signing, seals: tuple[str, ...], accept_changes: bool) -> Issued:
    """Recompute other logs' seals, and sign that they are correct.

    Without SEAL, audit the latest seal of each other log. Exits 3 if its policy has changed since
    the last one that you audited, and says which ranks that moved.
    """
    return signer.audit(*seals, accept_changes=accept_changes)


def switches_in_words(policy: Trust | SealPolicy) -> Iterator[str]:
    """Describe each switch of a policy that is on."""
    if policy.reruns_apart:
        yield "reruns apart: a runner's rerun takes no place of its own"
    if policy.ties_off:
        yield "ties off: only equal values share a rank"


def out_seal(seal: Seal) -> None:
    """Print who signed a seal, which logs it covers, its policy, and who audited it."""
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
            *(_policy_fields(seal.policy) if seal.policy else ()),
            *(("audited by", key) for key in seal.audited_by or ["nobody"]),
        ]
    )


def _policy_fields(policy: SealPolicy) -> Iterator[tuple[str, str]]:
    for each in policy.runners:
        operator = f", of {each.operator}" if each.operator else ""
        yield "runner", f"{each.key}{operator}, within {policy.tolerance:g}%"
    yield from (("switch", line) for line in switches_in_words(policy))
    yield from (("DROPPED log", key) for key in policy.dropped_logs)
    yield from (("DROPPED maintainer", key) for key in policy.dropped_maintainers)
    yield from keys_in_words(policy)


def keys_in_words(policy: Trust | SealPolicy) -> Iterator[tuple[str, str]]:
    """Describe a policy's chains, and the keys that it ends other than by a successor."""
    for chain in policy.chains:
        yield "chain", " → ".join(key.partition("+")[0] for key in chain)
    continued = {key for chain in policy.chains for key in chain[:-1]}
    for each in policy.ended:
        if each.cause != "rotation" or each.key not in continued:
            sizes = ", ".join(f"{log.origin} at {log.size:,}" for log in each.frontier)
            yield _ENDINGS[each.cause], f"{each.key}; {sizes or 'nothing by it counts'}"
