"""Shell completion, of commands, options, names and filters."""

from contextlib import suppress

import click
from click.shell_completion import get_completion_class

from ..errors import KistoreError
from ..store import suggestions
from .app import Invocation, command, main
from .terminal import out_bytes, out_json


@command
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(call: Invocation, shell: str) -> None:
    """Print the script for a shell's completion: eval "$(kistore completion bash)"."""
    completion = get_completion_class(shell)
    assert completion is not None
    script = completion(main, {}, "kistore", "_KISTORE_COMPLETE").source()
    if call.json:
        out_json({"script": script})
    else:
        out_bytes(script.encode())


def suggest(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    named = context.params.get("named_store") or context.find_root().params.get("named_store")
    with suppress(KistoreError, OSError):
        return suggestions(Invocation(named).store(), start, with_filters=parameter.name == "query")
    return []


COMMANDS = (completion_command,)
