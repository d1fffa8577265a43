"""Find the secrets and personal details in a result file, since the file itself is published."""

import re

_NAME = (
    r"(?:(?:api|access|private|secret)[-_]?keys?|(?-i:_KEY)|passw(?:or)?d|secret|credentials?"
    r"|authorization|(?:hf|access|auth)[-_]?token)"
)
_QUOTE = r"""\\?["']"""
# A value that begins with anything else is a placeholder, such as $KEY or {key}.
_WORD = r"""(?!(?:None|null|true|false)\b)\w[^\s"'\\&;]*+"""
# Other things are called tokens too, so their value must look like a key.
_LONG_WORD = r"(?=[0-9_-]{0,99}[a-z])[\w-]{8}[\w.~+/=-]*+"
_IN_JSON = rf"{_QUOTE}\s*+:\s*+\[?\s*+{_QUOTE}"
_ANY_TEXT = r"""[^"'\\*][^"'\\]*+"""
# In each of these, the one group that takes part is the secret itself.
_SECRET_PATTERNS = (
    rf"{_NAME}(?:{_IN_JSON}({_ANY_TEXT})|=(?:{_QUOTE})?({_WORD}))",
    rf"token(?:{_IN_JSON}|=(?:{_QUOTE})?)({_LONG_WORD})",
    rf'"token{_IN_JSON}({_ANY_TEXT})',
    rf"[?&]key=({_LONG_WORD})",
    rf"""--(?:\w{{1,20}}-){{0,2}}{_NAME}[ "',\\]{{1,9}}({_WORD})""",
    rf"""--token[ "',\\]{{1,9}}({_LONG_WORD})""",
    rf"(?:authorization: ?(?:Basic|token)|api-key:|-token:) ?({_LONG_WORD})",
    r"\bBearer ([\w.-]{8,})",
    r"\b((?:sk-|github_pat_|glpat-)[\w-]{20,}|(?:hf|gh[pos])_[a-z0-9]{30,})",
    r"""://[^\s/:@"]{0,99}:([^\s/@"*$][^\s/@"]{0,199})@""",
)
# A look at the first two characters spares most places in a large file all of the patterns.
_FIRST_TWO = r"""(?=[as][cepku]|p[ar]|cr|hf|to|be|g[ihl]|[_?&]k|["-][-t]|:/)"""
_SECRET = re.compile(f"(?i){_FIRST_TWO}(?:{'|'.join(_SECRET_PATTERNS)})")
_PERSONAL_DETAILS = {
    "email addresses": re.compile(r"@(?<=\w@)(?:[A-Za-z0-9-]{1,63}\.){1,6}[A-Za-z]{2}"),
    "a host name": re.compile(r'"(?:host_?name|node|machine)"\s{0,9}:\s{0,9}"[^"]|"Host Name"'),
    "a home folder": re.compile(r"/home/\w|/Users/\w|\\Users\\{1,2}\w"),
}


def has_secret(text: str) -> bool:
    """Whether the text gives a value to an API key, a password or the like."""
    return bool(_SECRET.search(text))


def without_secrets(text: str) -> str:
    """Return the text with `***` in place of each secret, for a name that is stored for good."""

    def hidden(found: re.Match[str]) -> str:
        start, end = found.span(found.lastindex or 0)
        return f"{text[found.start() : start]}***{text[end : found.end()]}"

    return _SECRET.sub(hidden, text)


def personal_details(text: str) -> list[str]:
    """Return the kinds of personal detail that the text has, in words."""
    return [kind for kind, pattern in _PERSONAL_DETAILS.items() if pattern.search(text)]
