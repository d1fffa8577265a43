"""The `trust` commands, which list and edit the keys that a store trusts, and their roles."""

import os

import click

from ..policy.trust import ROLES, parse_tolerance
from ..results import Trust
from .arguments import read_key
from .command import Invocation, command, command_group
from .seals import switches_in_words
from .terminal import Column, out, out_json, out_table, say_all


@command
def trust_list_command(call: Invocation) -> None:
    """List the trusted keys and their roles.

    Where logs label a manifest differently, the key that is listed first wins.
    """
    _out_trust(call, call.store().trust_list())


@command
@click.argument("key")
@click.option(
    "--role", "roles", required=True, multiple=True, type=click.Choice(ROLES), help="May repeat."
)
@click.option("--name", metavar="TEXT", help="What to call the key. Default: its own name.")
@click.option("--operator", metavar="WHO", help="Who runs this runner.")
def trust_add_command(
    call: Invocation, key: str, roles: tuple[str, ...], name: str | None, operator: str | None
) -> None:
    """Trust a key as a log, a runner, a maintainer or an authority.

    KEY is a verifier key, or a file that holds one.
    """
    _out_trust(call, call.store().trust_add(read_key(key), *roles, name=name, operator=operator))


@command
@click.argument("key")
@click.option("--role", "roles", multiple=True, type=click.Choice(ROLES), help="Default: all.")
def trust_remove_command(call: Invocation, key: str, roles: tuple[str, ...]) -> None:
    """Take some roles from a key, or all of them.

    KEY is a name in the policy, a verifier key, or a file that holds one.
    """
    store = call.store()
    if key not in (each.name for each in store.trust_list().keys) and os.path.isfile(key):
        key = read_key(key)
    _out_trust(call, store.trust_remove(key, *roles))


@command
@click.argument("percent")
def trust_tolerance_command(call: Invocation, percent: str) -> None:
    """Set how much worse than the original a rerun may be.

    PERCENT is a percentage with its sign, such as 3%.
    """
    _out_trust(call, call.store().trust_tolerance(float(parse_tolerance(percent))))


@command
@click.option(
    "--reruns-apart/--reruns-ranked",
    default=None,
    help="Give a runner's rerun no place of its own; or rank it like any run.",
)
@click.option(
    "--ties-off/--ties-on",
    default=None,
    help="Rank by value alone; or let runs whose intervals overlap share a rank.",
)
def trust_set_command(call: Invocation, reruns_apart: bool | None, ties_off: bool | None) -> None:
    """Set the switches for competitions."""
    if reruns_apart is None and ties_off is None:
        raise click.UsageError("name a switch, such as --reruns-apart or --ties-off")
    _out_trust(call, call.store().trust_set(reruns_apart=reruns_apart, ties_off=ties_off))


trust_command = command_group(
    "trust",
    "List and change the keys that this store trusts.",
    trust_list_command,
    trust_add_command,
    trust_remove_command,
    trust_tolerance_command,
    trust_set_command,
)


def _out_trust(call: Invocation, trust: Trust) -> None:
    say_all("note", trust.notices)
    if call.json:
        out_json(trust)
        return
    columns = (Column("NAME"), Column("ROLES"), Column("OPERATOR"), Column("KEY"))
    rows = (
        (k.name, ",".join(f"{r}*" if r in k.adopted else r for r in k.roles), k.operator, k.key)
        for k in trust.keys
    )
    out_table(columns, rows)
    if any(each.adopted for each in trust.keys):
        out("* adopted from the authority")
    out(f"a rerun may be {trust.tolerance:g}% worse than the claim")
    for line in switches_in_words(trust):
        out(line)
