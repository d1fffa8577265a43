"""Changes to an input that keep most of its structure, so that they get past the first check."""

import json
import re

_NUMBERS = (0, -1, 1, 2, 0.5, -0.0, 2**31, 2**53, 2**63, -(2**63), 2**64, 10**400, 1e308, -1e308)
_NUMBERS += (1e299, 5e-324, float("nan"), float("inf"))
_TEXTS = ("", " ", "\0", "\n", "\ud800", "\U0001f600", "İß", "٣", "²", "..", "/", "a" * 600)
_TEXTS += ("9" * 5000, "1e999", "NaN", "-1", "sha256:", "0001-01-01T00:00+23:59", "9999-12-31")
_VALUES = (*_NUMBERS, *_TEXTS, None, True, [], {}, [[]], [None], [{}], {"": None}, {"\ud800": 1})
_TOKENS = (
    *(str(number).encode() for number in _NUMBERS),
    *(text.encode(errors="surrogatepass") for text in _TEXTS),
    *b'[ ] { } , : " \\ \\u \\ud800 &a *a <<: ! !!int !!binary ? | > # % --- ... ~ 0x 0o'.split(),
    *(b"\r", b"\t", b"\n  ", b"\n- ", b"\xff", b"\xef\xbb\xbf", b"\xc2\x85", b"[" * 3000),
)
_WORD = re.compile(rb"[\w.+-]+|.", re.S)


def mutated(data, rng):
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        data = (rng.random() < 0.7 and _as_json(data, rng)) or _as_text(data, rng)
    return data


def pumped(data, rng, size):
    """One short stretch, repeated to `size` bytes: what makes a quadratic reader show itself."""
    at = rng.choice((0, len(data), *(rng.randint(0, len(data)) for _ in range(6))))
    piece = data[at : at + rng.choice((1, 1, 2, 5, 40, 400))]
    if not piece or rng.random() < 0.4:
        piece = rng.choice((b" ", b"\n", b"1", *_TOKENS)) or b"a"
    return data[:at] + piece * (size // len(piece)) + rng.choice((b"", b"x")) + data[at:]


def _as_text(data, rng):
    word = _WORD.match(data, at := rng.randint(0, len(data)))
    end = rng.choice((at, word.end() if word else at, at + rng.randrange(40)))
    if rng.random() < 0.05:
        return data[:at]
    other = rng.randint(0, len(data))
    new = rng.choice((rng.choice(_TOKENS), rng.randbytes(1), data[other : other + 30], b""))
    return data[:at] + new + data[end:]


def _as_json(data, rng):
    """None unless the input, or the line that is picked from it, is JSON."""
    lines = data.split(b"\n")
    for parts, at in (([data], 0), (lines, rng.randrange(len(lines)))):
        try:
            holder = [json.loads(parts[at])]
            places = list(_places(holder))
            parent, key = rng.choice(places)
            donor, donated = rng.choice(places)
            value = rng.choice(_VALUES) if rng.random() < 0.8 else donor[donated]
            action = rng.random()
            if action < 0.1 and parent is not holder:
                del parent[key]
            elif action < 0.2 and isinstance(parent, dict):
                parent[rng.choice((*_TEXTS, str(donated)))] = parent.pop(key)
            else:
                parent[key] = json.loads(json.dumps(value))
            parts[at] = json.dumps(holder[0], separators=",:").encode()
        except (ValueError, RecursionError):
            continue
        return b"\n".join(parts)
    return None


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])
