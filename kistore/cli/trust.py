"""The `trust` commands, which list and edit the keys that a store trusts, and their roles."""

import os
from typing import Any

import click

from ..policy.trust import ROLES, parse_tolerance
from ..results import Capped, Trust
from ..store import Store
from ..wording import counted, short
from .arguments import read_key
from .command import Invocation, command, command_group
from .seals import keys_in_words, switches_in_words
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
    _out_trust(call, store.trust_remove(_name_or_key(store, key), *roles))


@command
@click.argument("key")
@click.option(
    "--seal", metavar="SEAL", help="Keep what this seal covers. Default: all that is held."
)
@click.option("--size", type=int, metavar="N", help="Keep only N entries of the key's own log.")
@click.option("--lift", is_flag=True, help="Remove the cap.")
@click.option("--dry-run", is_flag=True, help="Only list what would stop counting.")
def trust_cap_command(call: Invocation, key: str, **options: Any) -> None:
    """End the power of a stolen key, and keep what it did before.

    KEY is a name in the policy, a verifier key, or a file that holds one. The keys that it has
    handed over to are capped too.
    """
    store = call.store()
    result = store.trust_cap(_name_or_key(store, key), **options)
    say_all("note", result.notices)
    if call.json:
        out_json(result)
    else:
        _out_capped(result)


@command
@click.argument("key")
@click.option("--for", "log", metavar="LOG", help="A followed log. Default: the store's own.")
@click.option("--remove", is_flag=True, help="Remove the pin.")
def trust_recovery_command(call: Invocation, key: str, log: str | None, remove: bool) -> None:
    """Pin the key that can recover a log whose own key is lost or stolen.

    KEY is a verifier key, or a file that holds one. For the store's own log, it is offered to
    followers too.
    """
    store = call.store()
    which = None if log is None else _name_or_key(store, log)
    _out_trust(call, store.trust_recovery(read_key(key), log=which, remove=remove))


@command
@click.argument("file", required=False)
@click.option("--remove", is_flag=True, help="Stop asking witnesses.")
def trust_witnesses_command(call: Invocation, file: str | None, remove: bool) -> None:
    """Have witnesses cosign what `publish` and `prove` hand out.

    FILE is a policy in the C2SP format tlog-policy. The store keeps a copy.
    """
    if remove == (file is not None):
        raise click.UsageError("give either a policy file or --remove")
    _out_trust(call, call.store().trust_witnesses(file))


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
    trust_cap_command,
    trust_recovery_command,
    trust_witnesses_command,
)


def _name_or_key(store: Store, argument: str) -> str:
    """Return the key in the file that an argument names, unless it is a name in the policy."""
    names = (name for k in store.trust_list().keys for name in (k.name, k.key.partition("+")[0]))
    return read_key(argument) if argument not in names and os.path.isfile(argument) else argument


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
    for name, text in keys_in_words(trust):
        out(f"{name}: {text}")
    for log, key in trust.recovery_keys.items():
        out(f"recovery key of {log.partition('+')[0]}: {key}")
    if trust.witnesses:
        out(f"witnesses: {', '.join(trust.witnesses)}")


def _out_capped(result: Capped) -> None:
    """Print a cap's frontier, and the runs and statements that it takes out."""
    verb = "lift the cap of" if result.lifted else "cap"
    done = "lifted the cap of" if result.lifted else "capped"
    for key in result.keys:
        out(f"would {verb} {key}" if result.dry_run else f"{done} {key}")
    for log in result.frontier:
        out(f"  at {counted(log.size, 'entry', 'entries')} of {log.origin}")
    lost = f"{counted(len(result.runs), 'run')} and {counted(len(result.statements), 'statement')}"
    if result.runs or result.statements or not result.lifted:
        out(f"{lost} {'would stop counting' if result.dry_run else 'no longer count'}")
    for run in result.runs:
        out(f"  {short(run.digest)}  run {run.name}")
    for each in result.statements:
        out(f"  {short(each.digest)}  {each.type} of {short(each.subject)} by {each.author_name}")
