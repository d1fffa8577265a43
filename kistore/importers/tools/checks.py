"""Recognise a table's columns that say whether a row passed, such as `correct` or `exit_code`."""

import re
from collections.abc import Set
from typing import NamedTuple

from .documents import is_missing

_CORRECT_HEADING = re.compile(r"(?i)(?:is[_ ])?(?:correct(?:ness)?|passed|verified|allclose|valid)")
_STATUS_HEADING = re.compile(r"(?i)status|result|outcome|check|success|ok")
_FAULT_HEADING = re.compile(r"(?i)(?:has[_ ])?(?:failed|crashed|error)|timed[_ ]?out|oom")
_EXIT_HEADING = re.compile(r"(?i)(?:exit|return)[_ ]?(?:code|status)")
_PASSED = frozenset(("pass", "passed", "ok", "success", "succeeded", "correct", "✓", "✅"))
# These say that a row passed, but do not show that their column is a check.
_ENDED = frozenset(("done", "completed", "finished", "valid"))
_FAILED = frozenset(("fail", "failed", "error", "incorrect", "wrong", "timeout", "oom", "✗", "❌"))
_TRUE = frozenset(("true", "yes", "y", "1", "1.0"))
_FALSE = frozenset(("false", "no", "n", "0", "0.0"))


class Check(NamedTuple):
    """The words with which a column says that a row passed, and the status of one that did not."""

    good_words: frozenset[str]
    status: str

    def has_failed(self, cell: str) -> bool:
        """Whether a cell says anything but that its row passed."""
        return not (is_missing(cell) or cell.lower() in self.good_words)


def check_of(heading: str, cells: Set[str], numbers: list[float]) -> Check | None:
    """Return the check that a column is, or None. `numbers` are those among its `cells`."""
    words = {cell.lower() for cell in cells}
    # An `error` of 0 or 1 may also be a distance from the reference.
    is_flag = words and words <= _TRUE | _FALSE and not (numbers and heading.lower() == "error")
    if _EXIT_HEADING.fullmatch(heading) or (_FAULT_HEADING.fullmatch(heading) and is_flag):
        return Check(_FALSE, "runtime_error")
    if any(number not in (0, 1) for number in numbers):
        return None
    has_verdicts = words & (_PASSED | _FAILED)
    has_booleans = words & (_TRUE | _FALSE)
    if _CORRECT_HEADING.fullmatch(heading) and (has_verdicts or has_booleans):
        return Check(_PASSED | _ENDED | _TRUE, "incorrect_numerical")
    # A status of 0 may be an exit code, and `check` may be a switch.
    is_boolean = has_booleans and heading.lower() in ("success", "ok")
    if _STATUS_HEADING.fullmatch(heading) and (has_verdicts or is_boolean):
        return Check(_PASSED | _ENDED | _TRUE, "runtime_error")
    return None
