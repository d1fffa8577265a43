"""Finds a command, importing no more of them than it must, and lets a shell complete names."""

import importlib

import click

from ..late import IMPORTING

# Each has `COMMANDS`. Those of the quickest commands come first.
_MODULES = (
    *("searching", "reading", "writing", "comparing", "checking", "statements"),
    *("seals", "trust", "artifacts", "mirrors", "pages", "completion"),
)
_TAKE_NAMES = ("ref", "refs", "query", "old", "new", "rerun")


class Catalogue(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        self._load(until=cmd_name)
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._load(until=None)
        return super().list_commands(ctx)

    def _load(self, until: str | None) -> None:
        for name in _MODULES:
            if until in self.commands:
                return
            with IMPORTING:
                module = importlib.import_module(f"{__package__}.{name}")
            for each in module.COMMANDS:
                self.add_command(each)
                _complete_names(each)


def _complete_names(command: click.Command) -> None:
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        _complete_names(each)
    for parameter in command.params:
        if isinstance(parameter, click.Argument) and parameter.name in _TAKE_NAMES:
            parameter._custom_shell_complete = _suggest


def _suggest(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    with IMPORTING:
        from .completion import suggest
    return suggest(context, parameter, start)
