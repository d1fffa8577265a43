"""The rules for finding documents in JSON text that both of the splitters follow.

There are two splitters, because their inputs need opposite things:

- `json_documents` reads manifests. Those files have no limit on size and their bytes decide
  digests. So it streams bytes, refuses a document that is too large or too deep, and finds where
  each one ends without decoding it, which leaves that to the fast path.
- `tools.documents.json_values` reads tools' results. Those files are read whole, may be one value
  of 256 MiB, and often have a bare NaN or Infinity. So it decodes text with the standard library,
  which also finds where each value ends.

The patterns are returned as text. The first splitter encodes them, to match UTF-8.
"""

from ..errors import InputError

# Files joined with `cat` leave byte-order marks between documents, and DOS's `copy` leaves Ctrl-Z.
_BYTE_ORDER_MARK = "\ufeff"
_CTRL_Z = r"\x1a"


def gap_pattern(white_space: str, *others: str) -> str:
    """Return a pattern for what is skipped between documents.

    `white_space` is the contents of a character class, and `others` are further patterns to skip.
    """
    choices = (f"[{white_space}{_CTRL_Z}]++", _BYTE_ORDER_MARK, *others)
    return f"(?:{'|'.join(choices)})*+"


def resume_pattern(opening: str) -> str:
    """Return a pattern for where reading resumes after a bad document.

    It matches the line break before the next line that begins with the pattern `opening`.
    """
    return rf"[\r\n](?=(?:{_BYTE_ORDER_MARK})?{opening})"


def invalid_json(reason: str, line: int) -> InputError:
    """Return the error for a fault in JSON syntax."""
    return InputError(f"not valid JSON: {reason}", line=line)
