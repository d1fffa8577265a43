"""The commands for mirrors, such as `publish`, `clone` and `pull`, and also `backup`."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from .. import limits
from .. import store as library
from ..errors import KistoreError
from ..progress import OnProgress
from ..results import Synced
from ..wording import counted
from .arguments import parse_min_sizes, read_key, witnesses_option
from .command import Invocation, command
from .terminal import (
    Column,
    out,
    out_json,
    out_json_array,
    out_table,
    progress_bar,
    say,
    say_all,
    say_problem,
)

_timeout_option = click.option(
    "--timeout",
    type=float,
    default=limits.FETCH_SECONDS,
    metavar="SECONDS",
    help=f"How long a mirror may keep one request waiting. Default: {limits.FETCH_SECONDS:g}.",
)


def _pull_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `clone` and `pull` share."""
    key_help = "Follow this log: its verifier key, or a file that holds it. May repeat."
    authority_help = "Rank as this key does: follow the logs and roles of its latest seal."
    size_help = "Exit 3 unless each log, or the one named, has N entries. May repeat."
    for option in (
        _timeout_option,
        witnesses_option,
        click.option("--min-size", multiple=True, metavar="[ORIGIN=]N", help=size_help),
        click.option(
            "--artifacts/--no-artifacts",
            default=None,
            help="Fetch all missing artifacts; or none, now and later. Default: as last time.",
        ),
        click.option(
            "--accept-keys", is_flag=True, help="Follow every log that the mirror offers."
        ),
        click.option("--key", "keys", metavar="KEY", multiple=True, help=key_help),
        click.option("--authority", metavar="KEY", help=authority_help),
    ):
        function = option(function)
    return function


@command
@click.argument("destination", metavar="DEST")
@click.option("--seal", is_flag=True, help="Seal first, if a standing or the policy has changed.")
@click.option("--repair", is_flag=True, help="Check every published file, and fix wrong ones.")
@_timeout_option
def publish_command(call: Invocation, destination: str, **options: Any) -> None:
    """Write the store's logs to a mirror that others can clone.

    DEST is a folder, FILE.zip, or s3://BUCKET/PREFIX. Only what is new is written.
    """
    store = call.store()
    _run_and_report(
        call, lambda bar: store.publish(destination, progress=bar, **options), "published"
    )


@command
@click.argument("source")
@click.argument("folder", metavar="DIR")
@_pull_options
def clone_command(call: Invocation, source: str, folder: str, **options: Any) -> None:
    """Create a store from someone's mirror.

    SOURCE is a folder, a zip file, or an http(s):// or s3:// URL. The store is made in DIR.
    """
    arguments = _pull_arguments(options)

    def clone(progress: OnProgress | None) -> Synced:
        result = library.clone(source, folder, progress=progress, **arguments).cloned
        assert result is not None
        return result

    _run_and_report(call, clone, "pulled")


@command
@click.argument("source", required=False)
@_pull_options
@click.option("--repair", is_flag=True, help="Restore what `verify` finds damaged.")
@click.option("--rejoin", is_flag=True, help="Move a diverged copy's entries to a successor log.")
def pull_command(call: Invocation, source: str | None, **options: Any) -> None:
    """Fetch and verify new results from mirrors.

    Without SOURCE, pull from every mirror that was pulled from before.
    """
    store, arguments = call.store(), _pull_arguments(options)
    _run_and_report(call, lambda bar: store.pull(source, progress=bar, **arguments), "pulled")


@command
def logs_command(call: Invocation) -> None:
    """List the logs that this store signs or follows.

    Each is shown with its size, its key, and the mirrors that it comes from.
    """
    logs = call.store().logs()
    if call.json:
        out_json_array(logs)
        return
    columns = [Column("SIZE", right=True), *map(Column, ("LAST ENTRY", "FROM", "KEY"))]
    rows = (
        (
            f"{log.size:,}" + (f" of {log.target:,} (unfinished)" if log.target else ""),
            log.at,
            " ".join(("(own)", *log.sources) if log.own else log.sources),
            log.key,
        )
        for log in logs
    )
    out_table(columns, rows)
    for log in logs:
        if not log.counts:
            say("note", f"{log.origin} is held, but does not count; `kistore unfollow` drops it")
        if log.false_seals:
            count = counted(log.false_seals, "false seal")
            say("warning", f"{log.origin} has signed {count}; `kistore seals` has the evidence")


@command
@click.argument("origin")
@click.option("--force", is_flag=True, help="Allow removing a log that this store once signed.")
def unfollow_command(call: Invocation, origin: str, force: bool) -> None:
    """Remove a followed log and its results from the store.

    Whatever another log also holds stays.
    """
    with progress_bar() as progress:
        result = call.store().unfollow(origin, force=force, progress=progress)
    if call.json:
        out_json(result)
    else:
        gone = f"{counted(result.runs, 'run')} and {counted(result.artifacts, 'artifact')}"
        out(f"dropped {result.origin}, and with it {gone}")


@command
@click.argument("source")
def forget_command(call: Invocation, source: str) -> None:
    """Stop pulling from a mirror, but keep what came from it."""
    call.store().forget(source)
    if call.json:
        out_json({})


@command
@click.argument("folder", metavar="DIR")
def backup_command(call: Invocation, folder: str) -> None:
    """Copy the store into a new folder.

    The store may be in use meanwhile. Its private key is not copied.
    """
    with progress_bar() as progress:
        result = call.store().backup(folder, progress=progress)
    if call.json:
        out_json(result)
    else:
        entries = counted(result.entries, "entry", "entries")
        out(f"copied {entries} and {counted(result.artifacts, 'artifact')} to {result.path}")


def _pull_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Turn the options of `clone` and `pull` into the library's keyword arguments."""
    has_terminal = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    return options | {
        "keys": [read_key(key) for key in options["keys"]],
        "authority": None if options["authority"] is None else read_key(options["authority"]),
        "accept_keys": options["accept_keys"] or (_confirm_keys if has_terminal else False),
        "min_size": parse_min_sizes(options["min_size"]),
    }


def _confirm_keys(keys: list[str]) -> bool:
    say_all("offered", keys)
    say("note", "a mirror can offer any key; compare these with what the logs' owners gave you")
    with suppress(click.Abort):
        return click.confirm("Follow these logs?", err=True)
    return False


def _run_and_report(
    call: Invocation, work: Callable[[OnProgress | None], Synced], verb: str
) -> None:
    """Run a pull or publish with a progress bar, and print its result, even if part failed."""
    try:
        with progress_bar() as progress:
            result = work(progress)
    except KistoreError as error:
        if isinstance(error.result, Synced):
            _out_synced(error.result, verb, call)
            for problem in error.result.problems:
                if problem.message != error.message:
                    say_problem("error", problem)
        raise
    _out_synced(result, verb, call)
    for key in result.offered:
        say("not followed", f"{key}; pass it to --key to follow it")
    if call.json:
        out_json(result)


def _out_synced(result: Synced, verb: str, call: Invocation) -> None:
    say_all("note", result.notices)
    if call.json:
        return
    for log in result.logs:
        moved = f"{verb} {log.size - log.before:,} new" if log.state == "updated" else log.state
        if log.state == "behind" and verb == "published":
            moved = "the mirror is ahead"
        last = f", the last at {log.at}" if log.at else ""
        out(f"{log.origin}: {moved}; {counted(log.size, 'entry', 'entries')}{last}")
    if result.logs and verb == "published":
        out(f"mirror: {result.logs[0].mirror}")
    if good := sum(each.state == "good" for each in result.seals):
        out(f"{'made' if verb == 'published' else 'audited'} {counted(good, 'good seal')}")
    if result.artifacts:
        out(f"{verb} {counted(result.artifacts, 'artifact')}")
    if result.repaired:
        out(f"repaired {counted(result.repaired, 'part')}")
