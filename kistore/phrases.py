"""Phrases that messages share: a short list of names, and a suggestion for a misspelt one."""

from collections.abc import Iterable

from .late import IMPORTING


def some(names: Iterable[str], count: int | None = None) -> str:
    """The first few distinct names, and how many more there are."""
    distinct = list(dict.fromkeys(names))
    more = (count or len(distinct)) - len(distinct[:3])
    return ", ".join(distinct[:3]) + (f" and {more:,} more" if more > 0 else "")


def nearest(word: str, known: Iterable[str]) -> str:
    """A hint for a misspelt word: the one that was probably meant, or else all of them."""
    with IMPORTING:
        import difflib

    choices = {_fold(choice): choice for choice in known}
    close = difflib.get_close_matches(_fold(word[:100]), choices, n=1, cutoff=0.7)
    return f"did you mean {choices[close[0]]}?" if close else f"use {', '.join(choices.values())}"


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")
