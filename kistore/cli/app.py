"""The `kistore` command: its help, and which module has each subcommand."""

import io
import sys
from typing import TYPE_CHECKING, Any

import click

from .. import __version__
from ..late import lazy_module
from ..platforms import IS_WINDOWS
from .command import Invocation, command, shared_options
from .terminal import out_bytes, out_json

if TYPE_CHECKING:
    from click import shell_completion
else:
    shell_completion = lazy_module("click.shell_completion")


# The sections of the help. Each command is written as MODULE:NAME, so that running one imports
# only the module that defines it.
_SECTIONS = {
    "Start here": "add:add rank:rank show:show verify:verify",
    "Find and compare": """queries:search queries:runs queries:groups queries:records
        rank:serving compare:compare lineage:lineage show:cite export:export""",
    "Track commits": "history:run history:history gate:gate",
    "Prove a result": "prove:prove log:key seals:seal seals:seals seals:audit",
    "Source code and run logs": "artifacts:artifact artifacts:checkout statements:redact",
    "Vouch for or correct a result": """statements:attest statements:report statements:rerun
        statements:retract statements:supersede statements:cancel statements:keygen trust:trust""",
    "Share and follow": """mirrors:publish mirrors:clone mirrors:pull mirrors:logs mirrors:unfollow
        mirrors:forget pages:serve pages:site pages:base-url""",
    "Look after a store": "add:init rotate:rotate mirrors:backup verify:reindex",
    "Low level": "add:digest log:log log:checkpoint log:cat app:completion",
}


def _modules_by_command(listed: str) -> dict[str, str]:
    """Parse MODULE:NAME words into the module of each command."""
    return {name: module for module, name in (word.split(":") for word in listed.split())}


_MODULES = _modules_by_command(" ".join(_SECTIONS.values()))


class _Commands(click.Group):
    """Imports a command when it is asked for, and lists the commands by job."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows, click would expand wildcards and variables in every argument, notes included.
        return super().main(*arguments, **options, windows_expand_args=False)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a name that is unknown, click suggests the nearest of those that it has.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            self._load(name)
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        for name in _MODULES:
            self._load(name)
        return super().list_commands(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, listed in _SECTIONS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=200))
                for name in _modules_by_command(listed)
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

    def _load(self, name: str) -> None:
        module = lazy_module(f"{__package__}.{_MODULES[name]}")
        self.add_command(getattr(module, f"{name.replace('-', '_')}_command"))


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@shared_options
@click.version_option(__version__, message="kistore %(version)s")
@click.pass_context
def main(context: click.Context, named_store: str | None, json: bool) -> None:
    """Store benchmark results in a signed log, rank them, and verify that nothing has changed.

    A REF is a digest or a unique prefix of one, a name, or an upstream id.
    """
    context.obj = Invocation(named_store, json)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file or a pipe in a code page that kistore does not read back.
            stream.reconfigure(encoding="utf-8" if IS_WINDOWS else None, errors="backslashreplace")


@command
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(call: Invocation, shell: str) -> None:
    """Print a script that adds tab completion to a shell.

    To use it in bash, run: eval "$(kistore completion bash)"
    """
    completion = shell_completion.get_completion_class(shell)
    assert completion is not None
    script = completion(main, {}, "kistore", "_KISTORE_COMPLETE").source()
    if call.json:
        out_json({"script": script})
    else:
        out_bytes(script.encode())
