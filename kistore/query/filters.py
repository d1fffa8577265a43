"""Parses a query into filters.

Each filter can test a run, and most can also look up likely runs in an index.
"""

import datetime
import functools
import re
from collections.abc import Callable
from typing import NamedTuple, get_args

from ..canonical import format_number
from ..errors import InputError, quoted
from ..manifests.benchmarks import Status
from ..manifests.fields import instant_order
from ..phrases import did_you_mean
from ..policy.facets import DTYPE_ALIASES, GROUP_FACETS, dtype_name, is_permissive, license_ids
from ..policy.levels import LEVELS

_LONGEST_QUERY, _MOST_FILTERS = 4096, 64
_WORD = re.compile(r'(?:"[^"]*"|\[[^\]]*\]|\S)+')
# A word that matches one of these patterns is a filter even without `gpu:`, `arch:` or `dtype:`.
BARE_GPU = re.compile(r"g?b[123]00|g?h[128]00|h20|a[18]00|a10g?|l4|l40s?|v100|t4|mi[0-9]{3}[xa]?")
BARE_ARCH = re.compile(r"sm_?[0-9]+a?")
BARE_DTYPE = re.compile(r"(?:bf|fp|nvfp|mxfp|tf|u?int)(?:4|8|16|32|64)(?:_e[0-9]m[0-9])?")
_CORRECTED = ("retracted", "superseded")
_STATUSES = (*get_args(Status), "valid", "invalid", "failed", *_CORRECTED)


class Filter(NamedTuple):
    """One condition of a query.

    It holds if `matches` is true of some value of `facet`, or if `negated`, of none. `text` is the
    word as it was typed, and `wanted` the value that it asks for. Two fields narrow the lookup in
    an index: every value that matches begins with `prefix`, and `only` lists all the values that
    match, where those are known.
    """

    text: str
    facet: str
    wanted: str
    matches: Callable[[str], object]
    prefix: str = ""
    negated: bool = False
    only: tuple[str, ...] = ()

    @property
    def is_about_groups(self) -> bool:
        """Whether the filter gives the same answer for all runs of a group."""
        return self.facet in GROUP_FACETS

    @property
    def names_the_work(self) -> bool:
        """Whether the filter says what is computed, rather than where or at what size.

        A group that fails such a filter is something else altogether, and not a near match.
        """
        return self.facet in ("word", "op", "family", "model")

    @property
    def field(self) -> str:
        """The name to show for what is filtered: the axis, or else the facet."""
        return self.prefix.partition("=")[0] if self.facet == "axis" else self.facet


def parse_query(query: object) -> list[Filter]:
    """Return a filter for each word of a query, or raise `InputError`."""
    if not isinstance(query, str):
        raise InputError(f"a query must be a str, not {type(query).__name__}")
    if len(query) > _LONGEST_QUERY or len(words := _WORD.findall(query)) > _MOST_FILTERS:
        raise InputError(f"a query may have {_LONGEST_QUERY} characters and {_MOST_FILTERS} words")
    if re.search("[\ud800-\udfff]", query):
        raise InputError(f"the query {quoted(query)} is not valid UTF-8")
    return [_parse(word) for word in words if word.strip('"')]


def _parse(text: str) -> Filter:
    word = text.replace('"', "").lower()
    if text[0] == text[-1] == '"' and text.count('"') == 2:
        return _contains(text, word)
    match = re.fullmatch(r'((?:"[^"]*"|[^:="])*)([:=])(.*)', text.lower(), re.S)
    if match is None:
        if BARE_GPU.fullmatch(word):
            return _gpu(text, word)
        if word in DTYPE_ALIASES or BARE_DTYPE.fullmatch(word):
            return _dtype(text, word)
        return _arch(text, word) if BARE_ARCH.fullmatch(word) else _contains(text, word)
    name, value = match[1].replace('"', ""), match[3].replace('"', "")
    if match[2] == ":" and name not in FILTERS:
        name = SYNONYMS.get(name, name)
    if match[2] == ":" and name not in FILTERS:
        hint = (
            did_you_mean(f"{name}:", [f"{each}:" for each in FILTERS])
            + " (quote a word with a colon)"
        )
        raise InputError(f"unknown filter {quoted(text)}", hint=hint)
    if not (name and value) or (match[2] == "=" and (name[-1] in "<>!" or value[0] == "=")):
        hint = "write NAME:VALUE or AXIS=VALUE, without spaces; axes match only exactly"
        raise InputError(f"the filter {quoted(text)} is incomplete", hint=hint)
    return _axis(text, name, value) if match[2] == "=" else FILTERS[name](text, value)


def _loosely(text: str) -> str:
    """Return text with one spelling for hyphens, underscores and spaces."""
    return re.sub(r"[-_ ]", "-", text)


def _contains(text: str, word: str) -> Filter:
    return Filter(text, "word", word, lambda value: _loosely(word) in _loosely(value))


def _named(facet: str, text: str, name: str) -> Filter:
    """Return a filter for a whole name, in which hyphens, underscores and spaces are alike.

    The index is sorted by exact spelling, so only the part before the first separator is a prefix.
    """
    start = re.split(r"[-_ ]", name)[0]
    loose = _loosely(name)
    return Filter(text, facet, name, lambda value: _loosely(value) == loose, start)


def _exactly(facet: str, text: str, wanted: str) -> Filter:
    return Filter(text, facet, wanted, wanted.__eq__, wanted, only=(wanted,))


def _model(text: str, start: str) -> Filter:
    return Filter(text, "model", start, lambda value: value.startswith(start), start)


def _gpu(text: str, name: str) -> Filter:
    """Return a filter that matches whole words of a product name, so that B200 is not GB200."""
    words = set(re.findall(r"[^\W_]+", name)) or {name}
    return Filter(text, "gpu", name, lambda value: words.issubset(re.findall(r"[^\W_]+", value)))


def _arch(text: str, name: str) -> Filter:
    return Filter(text, "arch", name, lambda value: value.replace("_", "") == name.replace("_", ""))


def _dtype(text: str, name: str) -> Filter:
    wanted = dtype_name(name)
    forms = {wanted, f"nv{wanted}", f"mx{wanted}"}
    return Filter(text, "dtype", wanted, lambda v: v == wanted or v.partition("_")[0] in forms)


def _shape(text: str, shape: str) -> Filter:
    if not re.fullmatch(r"[\[(]?\s*[0-9]{1,16}(?:\s*[,x×]\s*[0-9]{1,16})*\s*,?[\])]?", shape):
        raise InputError(f"{quoted(text)} is not a valid shape", hint="write shape:[2048,4096]")
    return _exactly("shape", text, ",".join(str(int(n)) for n in re.findall("[0-9]+", shape)))


def _axis(text: str, name: str, value: str) -> Filter:
    spellings = {value}
    if re.fullmatch(r"-?[0-9]{1,20}(?:\.[0-9]*)?(?:e[-+]?[0-9]{1,2})?", value):
        spellings.add(format_number(float(value)))
    wanted = tuple(f"{name}={each}" for each in spellings)
    return Filter(text, "axis", value, wanted.__contains__, f"{name}=", only=wanted)


def _framework(text: str, name: str) -> Filter:
    names = {"torch", "pytorch"} if name in ("torch", "pytorch") else {name}
    return Filter(text, "framework", name, names.__contains__)


def _version(facet: str, text: str, version: str) -> Filter:
    """Return a filter that matches the leading parts of a version: 12 matches 12.4, but not 120."""
    return Filter(
        text, facet, version, lambda value: f"{value}.".startswith(f"{version}."), version
    )


def _revision(text: str, name: str) -> Filter:
    def matches(value: str) -> bool:
        return value == name or (len(value) == 40 and len(name) >= 7 and value.startswith(name))

    return Filter(text, "revision", name, matches, name)


def _license(text: str, name: str) -> Filter:
    if name == "permissive":
        return Filter(text, "license", name, is_permissive)
    return Filter(text, "license", name, lambda value: name in license_ids(value))


def _flag(facet: str, text: str, word: str) -> Filter:
    _check_choice(text, word, ("true", "false"))
    return Filter(text, facet, word, "true".__eq__, negated=word == "false")


def _pair(facet: str, text: str, pair: str) -> Filter:
    """Return a filter for KEY=VALUE, or for any value of KEY."""
    if "=" in pair:
        return _exactly(facet, text, pair)
    return Filter(text, facet, pair, lambda value: value.startswith(f"{pair}="), f"{pair}=")


def _status(text: str, status: str) -> Filter:
    """Return the filter for `status:`. A run that passed has no `status` facet at all."""
    _check_choice(text, status, _STATUSES)
    if status in _CORRECTED:
        return _exactly("correction", text, status)
    if status in ("passed", "valid", "failed"):
        return Filter(text, "status", status, bool, negated=status != "failed")
    return _exactly("status", text, status)


def _trust(text: str, level: str) -> Filter:
    """Return a filter for this evidence level or a higher one."""
    _check_choice(text, level, LEVELS)
    return Filter(text, "trust", level, LEVELS[LEVELS.index(level) :].__contains__)


def _time(name: str, text: str, when: str) -> Filter:
    """Return the filter for `since:` or `until:`. A date after `until:` includes that whole day."""
    try:
        if ago := re.fullmatch(r"([0-9]{1,4})([hdw])", when):
            hours = int(ago[1]) * {"h": 1, "d": 24, "w": 168}[ago[2]]
            moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=hours)
        else:
            moment = datetime.datetime.fromisoformat(when.upper())
            if name == "until" and len(when) <= 10:
                moment += datetime.timedelta(days=1, microseconds=-1)
        if moment.tzinfo:
            moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        hint = f"write {name}:2026-07-01, {name}:2026-07-01T12:00Z or {name}:7d"
        raise InputError(f"{quoted(text)} is not a valid time", hint=hint) from None
    bound = instant_order(moment.isoformat() + "Z")

    def matches(value: str) -> bool:
        """Whether a run's instant, or its day as the index has it, is within the bound."""
        ours, theirs = (
            ((value,), (bound[0][:10],)) if len(value) == 10 else (instant_order(value), bound)
        )
        return ours >= theirs if name == "since" else ours <= theirs

    return Filter(text, "day", when, matches)


def _check_choice(text: str, word: str, choices: tuple[str, ...]) -> None:
    if word not in choices:
        raise InputError(f"{quoted(text)} has an unknown value", hint=did_you_mean(word, choices))


FILTERS: dict[str, Callable[[str, str], Filter]] = {
    **{name: functools.partial(_named, name) for name in ("op", "family", "impl", "project")},
    **{name: functools.partial(_exactly, name) for name in ("layout", "language", "log")},
    **{name: functools.partial(_flag, name) for name in ("source", "installable")},
    **{name: functools.partial(_time, name) for name in ("since", "until")},
    "cuda": functools.partial(_version, "cuda"),
    "model": _model,
    "gpu": _gpu,
    "arch": _arch,
    "dtype": _dtype,
    "shape": _shape,
    "framework": _framework,
    "revision": _revision,
    "license": _license,
    **{name: functools.partial(_pair, name) for name in ("label", "config")},
    "status": _status,
    "trust": _trust,
}
SYNONYMS = {"implementation": "impl", "operation": "op", "task": "op", "hardware": "gpu"}
