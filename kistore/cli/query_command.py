"""Makes the commands that take a QUERY, whose words may begin with a minus."""

from collections.abc import Callable

import click

from ..query.filters import NEGATION
from .command import command, name_argument

_QUERY_HELP = """\b
A QUERY has names, whole or in part, and filters. A minus excludes: -WORD.
  op: family: model: scenario: dtype: shape:[2048,4096] layout: group: any:WORD
  AXIS=VALUE AXIS=LOW..HIGH 'AXIS>NUMBER' gpu: arch: framework: cuda:
  impl: revision: project: language: license: source: installable:
  status: trust: since: until: log: label:KEY=VALUE config:KEY=VALUE"""


class _QueryCommand(click.Command):
    """A command whose QUERY may have words such as `-triton`, which are no options."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.get_params(context) if isinstance(each, click.Option)]
        names = {name for each in options for name in each.opts}
        with_value = {name for each in options if not each.is_flag for name in each.opts}

        def as_word(before: str, word: str) -> str:
            is_word = NEGATION.fullmatch(word) and word not in names and before not in with_value
            # With a space before it, click takes it for an argument.
            return f" {word}" if is_word and word.startswith("-") else word

        return super().parse_args(context, list(map(as_word, ["", *args], args)))


def query_command(function: Callable[..., int | None]) -> click.Command:
    """Make a command that takes a QUERY, and whose help explains the filters."""
    made = command(name_argument("query", nargs=-1)(function))
    return _QueryCommand(
        made.name, callback=made.callback, params=made.params, help=made.help, epilog=_QUERY_HELP
    )
