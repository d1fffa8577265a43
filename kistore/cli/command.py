"""What all commands share: finding the store, `--json`, and turning errors into exit codes."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from ..errors import (
    ForkError,
    InputError,
    KistoreError,
    NotComparableError,
    RefError,
    StoreError,
    VerificationError,
)
from ..platforms import IS_WINDOWS, require_posix
from ..storage.folder import DEFAULT_NAME, find_store
from ..store import Store, suggestions
from .terminal import out_json, say

_Function = TypeVar("_Function", bound=Callable[..., Any])

FAILED, USAGE, NOT_VERIFIED, FORKED, REGRESSED, NOT_COMPARABLE = 1, 2, 3, 4, 5, 6
INTERRUPTED, PIPE_CLOSED = 130, 141
_EXIT_CODES = {
    ForkError: FORKED,
    VerificationError: NOT_VERIFIED,
    NotComparableError: NOT_COMPARABLE,
}


@dataclass
class Invocation:
    """The options that every command takes, before or after its name."""

    named_store: str | None = None
    json: bool = False

    def named(self) -> str | None:
        """Return the store's folder as --store or KISTORE_STORE names it, if either does."""
        return self.named_store or os.environ.get("KISTORE_STORE") or None

    def locate(self) -> Path | None:
        """Return the folder of the store that is named, or else of the nearest one, if any."""
        named = self.named()
        if named:
            return Path(named)
        # A store nearby may be WSL's, and must not get in the way of commands that need none.
        return None if IS_WINDOWS else find_store(Path.cwd())

    def store(self) -> Store:
        """Open the store that `locate` finds, or raise if there is none."""
        require_posix()
        path = self.locate()
        if path is None:
            raise StoreError(
                f"there is no {DEFAULT_NAME}/ in this folder or above it",
                hint="name a store with --store or KISTORE_STORE, or make one with `kistore add`",
            )
        return Store(path)


def shared_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add --store and --json to a command."""
    store_help = f"The store's folder. Default: KISTORE_STORE, else the nearest {DEFAULT_NAME}/."
    function = click.option("--store", "named_store", metavar="DIR", help=store_help)(function)
    return click.option("--json", is_flag=True, help="Print one JSON document.")(function)


def command(function: Callable[..., int | None]) -> click.Command:
    """Make a command of a function that takes an `Invocation` and may return an exit code.

    The function is named after the command, with its group's name first, and then `_command`.
    """

    @functools.wraps(function)
    def run(named_store: str | None, json: bool, **arguments: Any) -> NoReturn:
        outer: Invocation = click.get_current_context().obj
        call = Invocation(named_store or outer.named_store, json or outer.json)
        try:
            code = function(call, **arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            code = PIPE_CLOSED
            _abandon_stdout()
        except OSError as error:
            _abandon_stdout()
            say("error", f"{error.strerror or error} ({error.filename or 'standard output'})")
            code = FAILED
        except KeyboardInterrupt as interrupt:
            code = _fail(call, KistoreError("interrupted"), interrupt, INTERRUPTED)
        except MemoryError as exhausted:
            code = _fail(call, KistoreError("out of memory"), exhausted, FAILED)
        except KistoreError as error:
            codes = (code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
            code = _fail(call, error, error, next(codes, FAILED))
        except ImportError as error:
            hint = "raise the limit on address space (ulimit -v), or install kistore again"
            code = _fail(call, KistoreError(f"cannot load: {error}", hint=hint), error, FAILED)
        except RuntimeError as error:
            # Ctrl-C inside Python's `threading` can come out as an error about a lock.
            if not isinstance(error.__context__, KeyboardInterrupt):
                raise
            code = _fail(call, KistoreError("interrupted"), error, INTERRUPTED)
        sys.exit(code or 0)

    name = function.__name__.removesuffix("_command").replace("_", "-")
    return click.command(name)(shared_options(run))


def command_group(name: str, summary: str, *commands: click.Command) -> click.Group:
    """Return a command such as `trust`, whose subcommands are named without its prefix."""

    def enter(named_store: str | None, json: bool) -> None:
        call: Invocation = click.get_current_context().obj
        call.named_store, call.json = named_store or call.named_store, json or call.json

    for each in commands:
        each.name = (each.name or "").removeprefix(f"{name}-")
    return click.group(name, commands=commands, help=summary)(shared_options(enter))


def name_argument(name: str, **options: Any) -> Callable[[_Function], _Function]:
    """Return `click.argument` for a REF or a query, which a shell can complete."""
    return click.argument(name, shell_complete=_complete_name, **options)


def _complete_name(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    named = context.params.get("named_store") or context.find_root().params.get("named_store")
    with contextlib.suppress(KistoreError, OSError):
        return suggestions(Invocation(named).store(), start, with_filters=parameter.name == "query")
    return []


def _abandon_stdout() -> None:
    """Point stdout at /dev/null, so that Python's flush on exit prints no traceback."""
    with contextlib.suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(call: Invocation, error: KistoreError, cause: BaseException, code: int) -> int:
    """Print an error, with the notes that `cause` carries, and return the exit code."""
    notes = getattr(cause, "__notes__", [])
    candidates = error.candidates if isinstance(error, RefError) else ()
    say("error", error.message)
    for candidate in candidates:
        say("  candidate", candidate)
    if error.hint:
        say("hint", error.hint)
    for note in notes:
        say("note", note)
    if call.json:
        details: dict[str, Any] = {"type": type(error).__name__, "message": error.message}
        details |= {"hint": error.hint, "notes": notes, "candidates": candidates}
        if isinstance(error, InputError):
            details |= {"file": error.file, "line": error.line, "field": error.field}
        out_json({"error": details, **(error.result.to_dict() if error.result else {})})
    return code
