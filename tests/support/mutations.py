"""Random changes to a JSON value, to its text, and to the entries of a receipt."""

import base64
import json
import re

from .build import j

ODD_NUMBERS = [
    *(0, -0.0, 1, -1, 0.5, 1e-7, 5e-324, 1e21, 1.7e308, 2**31, 2**32, 2**53 - 1, 2.0**53),
    *(0.1 + 0.2, 999.95, 1234.5, 100000.5, 0.0001, 1e15, 1e18),
]
ODD_TEXTS = [
    *("", " ", "a", "A", "a\n", "\x00", "\x7f", "\x85", "\xa0", "\u2028", "\u202e", "\ufeff"),
    *("é", "e\u0301", "\u0665", "ß", "ﬁ", "\uffff", "\N{ROCKET}", "\U000e0001", "\U0010ffff"),
    *("it's", "\"'\\", "<b>&amp;", "__proto__", "constructor", "toString", "0", "7 ns", j(0)),
    *("x" * 100, "x" * 200, "x" * 201, "\N{ROCKET}" * 100, "\N{ROCKET}" * 101, "x" * 2001),
    *("https://a.test", "HTTPS://a.test:443/é", "https://", "https://a b", "https://[::1]"),
    *("https://[:1]", "https://a.test:65536", " https://u:p@a.test ", "http://a.test"),
    *("2024-02-29T00:00Z", "2100-02-29T00:00Z", "0000-01-01T23:59:59.5Z", "2026-01-01T24:00Z"),
]
_ODD_VALUES = [*ODD_NUMBERS, *ODD_TEXTS, None, True, False, [], {}, [[]], [None], {"a": None}]
_NUMBER_SPELLINGS = [
    *("{}.0", "{}e0", "{}E+0", "{}0e-1", "{}.00000000000000000001", "-{}", "0{}", "+{}", "{}."),
    *("{}e400", "{}e-400", "{}00000000000000000", '"{}"', "NaN", "Infinity", "-0", "0x{}"),
]
_CHARACTERS = [*'"\\,:{}[]\n\t\x00 0=A', "\ufeff", "\xa0", "\N{ROCKET}", "\\ud83d", "\\u0000"]
# The order of Ed25519's group. A signature plus this is the same number modulo it.
_ORDER = 2**252 + 27742317777372353535851937790883648493


def _places(value):
    """Yield each container in a value with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def changed_value(rng, value):
    """Return a copy in which one part is replaced, lengthened, removed, repeated or added."""
    copy = json.loads(json.dumps(value))
    places = list(_places(copy))
    parent, key = rng.choice(places)
    old, way = parent[key], rng.randrange(8)
    if way == 0:
        del parent[key]
    elif way == 1 and isinstance(parent, list):
        parent.insert(key, old)
    elif way == 1:
        parent[rng.choice(ODD_TEXTS)] = rng.choice([old, *_ODD_VALUES])
    elif way == 2:
        other, name = rng.choice(places)
        parent[key] = json.loads(json.dumps(other[name]))
    elif way < 6 and isinstance(old, str):
        parent[key] = rng.choice(["", old]) + rng.choice(ODD_TEXTS)
    elif way < 6 and isinstance(old, int | float):
        parent[key] = rng.choice(ODD_NUMBERS)
    else:
        parent[key] = rng.choice(_ODD_VALUES)
    return copy


def _replace_one(rng, pattern, text, change):
    match = rng.choice(list(re.finditer(pattern, text)))
    return text[: match.start()] + change(match[0]) + text[match.end() :]


def _escaped(name):
    return f'"\\u{ord(name[1]):04x}{name[2:]}'


def _past_the_order(encoded):
    raw = base64.b64decode(encoded)
    scalar = (int.from_bytes(raw[-32:], "little") + _ORDER) % 2**256
    return base64.b64encode(raw[:-32] + scalar.to_bytes(32, "little")).decode()


def changed_text(rng, value):
    """Return the bytes of a value, spelled with a repeated name, an odd number or a stray byte."""
    text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
    name, number = r'(?<!\\)"\w+": ', r'(?<=": )\d+(?=[,}])'
    pattern, change = rng.choice(
        [
            (name, lambda old: f"{rng.choice([old, _escaped(old)])}0, {old}"),
            (r'(?<!\\)"\w+": "\w+"', lambda old: f"{old}, {old}"),
            (name, _escaped),
            (number, lambda old: rng.choice(_NUMBER_SPELLINGS).format(old)),
            (number, lambda old: rng.choice(_NUMBER_SPELLINGS[:5]).format(old)),
            (r'["\\,:{}]', lambda old: rng.choice(["", old]) + rng.choice(_CHARACTERS)),
            (r"\\n", lambda _: rng.choice(["", "\\r\\n", "\\n\\n", " \\n", "\\u000a"])),
            (r"(?<= )[\w+/]{91}=", _past_the_order),
            (r"^|$", lambda _: rng.choice([" \r\n", "\xa0", "x", "{}", ","])),
            (r"^", lambda _: "\ufeff"),
        ]
    )
    if re.search(pattern, text):
        text = _replace_one(rng, pattern, text, change)
    return text.encode(rng.choice(["utf-8"] * 9 + ["utf-16"]))


def spliced(rng, file, other):
    """Return a file with entries dropped or shuffled, or with a part of another file."""
    entries, theirs = list(file["entries"]), rng.choice(other["entries"])
    at, way = rng.randrange(len(entries)), rng.randrange(7)
    if way == 0:
        rng.shuffle(entries)
    elif way < 3:
        del entries[at]
    elif way == 3:
        member = rng.choice(list(theirs))
        entries[at] = entries[at] | {member: theirs[member]}
    elif way == 4:
        logs = list(dict.fromkeys(file["logs"] + other["logs"]))
        return file | {"entries": [*entries, theirs], "logs": rng.choice([logs, file["logs"]])}
    elif way == 5:
        entries[at] = theirs
    else:
        member = rng.choice(list(other))
        return file | {member: other[member]}
    return file | {"entries": entries}
