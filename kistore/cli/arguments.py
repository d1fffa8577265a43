"""Arguments that several commands take: keys, queries, limits, standard input, and output files."""

import glob
import os
import re
import sys
from collections.abc import Iterable

import click

from ..errors import InputError, quoted
from ..input_files import decode_text_file
from ..platforms import IS_WINDOWS
from ..storage.files import as_store_error, replacing
from ..tlog.note import VerifierKey
from .command import Invocation
from .terminal import out_bytes

_ROWS_ON_A_TERMINAL = 50


limit_option = click.option(
    "--limit",
    type=click.IntRange(min=0),
    metavar="N",
    help=f"At most N rows. Default: all, or {_ROWS_ON_A_TERMINAL} as a table on a terminal.",
)

witnesses_option = click.option(
    "--witnesses", metavar="FILE", help="Demand the quorum of this policy on witnesses."
)


class StandardInput:
    """Standard input as a source. Errors call it "-", and it is empty if stdin is closed."""

    name = "-"

    def read(self, size: int, /) -> bytes:
        return sys.stdin.buffer.read(size) if sys.stdin else b""


def sources_of(paths: Iterable[str]) -> list[str | StandardInput]:
    """Return the paths as sources for the library, with "-" as standard input."""
    if IS_WINDOWS:
        # Its shells leave wildcards to the program.
        found = ((path, [] if os.path.exists(path) else sorted(glob.glob(path))) for path in paths)
        paths = [each for path, matches in found for each in matches or [path]]
    return [StandardInput() if path == "-" else path for path in paths]


def read_key(argument: str) -> str:
    """Return the verifier key that an argument gives, as itself or as a file that holds it."""
    text, file = argument, None
    if os.path.exists(argument) and not os.path.isdir(argument):
        file = argument
        with open(file, "rb") as stream:
            text = decode_text_file(stream.read(4096))
    try:
        return str(VerifierKey.parse(text.strip()))
    except InputError as error:
        if file is None and "+" not in argument:
            error.reason = f"{quoted(argument)} is neither a file nor a verifier key"
        error.hint = (
            error.hint or "give what `kistore key` or `kistore keygen NAME` prints, or a file of it"
        )
        raise error.at(file=file) from None


def parse_min_sizes(arguments: Iterable[str], option: str = "--min-size") -> int | dict[str, int]:
    """Parse the values of --min-size into one size for all logs, or a size for each origin."""
    sizes: dict[str, int] = {}
    for text in arguments:
        origin, _, number = text.rpartition("=")
        if not (number.isascii() and number.isdigit() and len(number) < 20):
            raise click.UsageError(f"{option} takes a number, or ORIGIN=NUMBER")
        sizes[origin] = max(int(number), sizes.get(origin, 0))
    if "" in sizes and len(sizes) > 1:
        raise click.UsageError("give --min-size one number, or a number for each log")
    return sizes.get("", sizes)


def parse_percent(text: str, option: str) -> float:
    """Return the number in a percentage such as "3%", or raise a usage error about the option."""
    if not re.fullmatch(r"[0-9]{1,5}(?:\.[0-9]+)?%", text):
        raise click.UsageError(f"{option} takes a percentage with its sign, such as 3%")
    return float(text[:-1])


def check_output(call: Invocation, path: str | None) -> None:
    """Raise a usage error if -o is empty, or names stdout while --json needs it."""
    if path == "":
        raise click.UsageError("-o needs the name of a file")
    if path == "-" and call.json:
        raise click.UsageError("--json needs standard output, so -o must name a file")


def write_output(path: str, data: bytes) -> None:
    """Replace a file with the data, or write it to stdout if the path is "-"."""
    if path == "-":
        out_bytes(data)
    else:
        with as_store_error("write the file"), replacing(path) as file:
            file.write(data)


def default_limit(call: Invocation, limit: int | None) -> int | None:
    """Return the cap on a table's rows on a terminal, or None if no cap applies.

    None applies with --limit, with --json, or in a pipe.
    """
    return _ROWS_ON_A_TERMINAL if limit is None and not call.json and sys.stdout.isatty() else None


def query_of(words: Iterable[str]) -> str:
    """Join the arguments into one query.

    The shell has removed the quotes of a filter such as gpu:"RTX 4090", so they are put back.
    """
    one_filter = re.compile(r'([a-z]+:(?:\w+=)?|\w+=)([^:="]* [^:="]*)')

    def requote(word: str) -> str:
        match = one_filter.fullmatch(word)
        return f'{match[1]}"{match[2]}"' if match else word

    return " ".join(map(requote, words))
