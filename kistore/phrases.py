"""Phrases that several messages share: a short list of names, and hints for common mistakes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .late import lazy_module

if TYPE_CHECKING:
    import difflib
else:
    difflib = lazy_module("difflib")


def first_few(names: Iterable[str], count: int | None = None) -> str:
    """Return the first three distinct names as text, and how many more there are.

    `count` is the total, if that is not the number of distinct names.
    """
    distinct = list(dict.fromkeys(names))
    more = (count or len(distinct)) - len(distinct[:3])
    return ", ".join(distinct[:3]) + (f" and {more:,} more" if more > 0 else "")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a hint for a misspelt word: the closest known word, or else a list of them all."""
    choices = {_fold(choice): choice for choice in known}
    close = difflib.get_close_matches(_fold(word[:100]), choices, n=1, cutoff=0.7)
    return f"did you mean {choices[close[0]]}?" if close else f"use {', '.join(choices.values())}"


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def how_to_install(extra: str) -> str:
    """Return the hint for installing one of the package's optional extras."""
    return f"in a clone of its repository, run: pip install '.[{extra}]'"
