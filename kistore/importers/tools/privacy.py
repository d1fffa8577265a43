"""Find the secrets and personal details in a result file, since the file itself is published."""

import re

_SECRET = re.compile(
    r"""(?i)(?:api[-_]?key|password|secret(?:_key)?|(?:"|hf_|access_|auth_)token|authorization)"""
    r"""\\?["']\s*+:\s*+\[?\s*+\\?["'][^"'\\]"""
    r"""|--api-key[= "',]{1,9}\w|api_key=\\?["']?(?!None)\w|\bBearer [\w.-]{8}"""
    r"""|\b(?:sk-[\w-]{20}|hf_[a-z0-9]{30})|://[^\s/:@"]{1,99}:[^\s/@"]{1,199}@"""
)
_PERSONAL_DETAILS = {
    "email addresses": re.compile(r"@(?<=\w@)(?:[A-Za-z0-9-]{1,63}\.){1,6}[A-Za-z]{2}"),
    "a host name": re.compile(r'"(?:host_?name|node|machine)"\s{0,9}:\s{0,9}"[^"]|"Host Name"'),
    "a home folder": re.compile(r"/home/\w|/Users/\w|\\Users\\{1,2}\w"),
}


def has_secret(text: str) -> bool:
    """Whether the text gives a value to an API key, a password or the like."""
    return bool(_SECRET.search(text))


def personal_details(text: str) -> list[str]:
    """Return the kinds of personal detail that the text has, in words."""
    return [kind for kind, pattern in _PERSONAL_DETAILS.items() if pattern.search(text)]
