"""Parses a query into filters.

Each filter can test a run, and most can also look up likely runs in an index.
"""

import datetime
import functools
import operator
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, get_args

from ..canonical import format_number
from ..errors import InputError, quoted
from ..manifests.benchmarks import Status
from ..manifests.fields import instant_order
from ..phrases import did_you_mean
from ..policy.facets import DTYPE_ALIASES, GROUP_FACETS, dtype_name, is_permissive, license_ids
from ..policy.levels import LEVELS
from ..policy.names import plain_name, tokens_of

LONGEST_QUERY, MOST_WORDS = 4096, 64
# A shorter start of a digest or an upstream id would be met by chance.
SHORTEST_ID = 8
SHORTEST_COMMIT = 7
# These facets have names, and exist both for a group and for a run.
NAME_FACETS = ("name", "title", "alias", "id")
_SHARED_FACETS = frozenset((*GROUP_FACETS, "group", "heading"))
NEGATION = re.compile(r'(?:-(?!-)|[Nn][Oo][Tt]:)(.*[^"].*)', re.S)
NUMBER = re.compile(r"-?[0-9]{1,20}(?:\.[0-9]*)?(?:e[-+]?[0-9]{1,2})?")
SHAPE = re.compile(r"[\[(]?\s*[0-9]{1,16}(?:\s*[,x×]\s*[0-9]{1,16})*\s*,?[\])]?")
_STORED_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?")
RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_CONNECTIVES = ("AND", "OR", "NOT", "||")
_WORD = re.compile(r'(?:"[^"]*"|\[[^\]]*\]|\S)+')
# A word that matches one of these patterns is a filter even without `gpu:`, `arch:` or `dtype:`.
BARE_GPU = re.compile(r"g?b[123]00|g?h[128]00|h20|a[18]00|a10g?|l4|l40s?|v100|t4|mi[0-9]{3}[xa]?")
BARE_ARCH = re.compile(r"sm_?[0-9]+a?")
BARE_DTYPE = re.compile(r"(?:bf|fp|nvfp|mxfp|tf|u?int)(?:4|8|16|32|64)(?:_e[0-9]m[0-9])?")
_CORRECTED = ("retracted", "superseded")
STATUSES = (*get_args(Status), "valid", "invalid", "failed", *_CORRECTED)


class Filter(NamedTuple):
    """One condition of a query.

    It holds if `matches` is true of some value of `facet`, or one of the filters in `also` holds;
    or if `negated`, none of that. `text` is the word as it was typed, and `wanted` the value that
    it asks for. A filter on names reads those that a group's runs share if it is `of_group`, and
    else those of a run.

    Three fields narrow the lookup in an index: every value that matches begins with `prefix`, and
    `only` lists all the values that match, where those are known. For a part of a name, every name
    that matches has all of `tokens`, and a token that begins with `prefix`.

    A word that is no valid filter has an `error`, which is raised unless some name has that word.
    """

    text: str
    facet: str
    wanted: str
    matches: Callable[[str], object]
    prefix: str = ""
    negated: bool = False
    only: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()
    of_group: bool = False
    also: tuple["Filter", ...] = ()
    error: InputError | None = None

    @property
    def tests(self) -> tuple["Filter", ...]:
        """The filter and its alternatives, of which one must match a value."""
        return self, *self.also

    def or_else(self, others: Iterable["Filter"]) -> "Filter":
        """Return the filter with more alternatives."""
        return self._replace(also=(*self.also, *(test for f in others for test in f.tests)))

    @property
    def reads_the_group(self) -> bool:
        """Whether all runs of a group have the same values for the filter's own facet."""
        return self.of_group or self.facet in _SHARED_FACETS

    @property
    def is_about_groups(self) -> bool:
        """Whether the filter gives the same answer for all runs of a group."""
        return all(each.reads_the_group for each in self.tests)

    def part(self, *, of_group: bool) -> "Filter":
        """Return the filter with only its tests of a group, or only those of a run."""
        tests = [each._replace(also=()) for each in self.tests if each.reads_the_group == of_group]
        first, *others = tests or [NOTHING]
        return first._replace(text=self.text, negated=self.negated, also=tuple(others))

    @property
    def is_word(self) -> bool:
        """Whether the query leaves open what this word is the name of."""
        return self.facet == "word" and not (self.also or self.negated)

    @property
    def names_the_work(self) -> bool:
        """Whether the filter says what is computed, rather than where or at what size.

        A group that fails such a filter is something else altogether, and not a near match.
        """
        return self.facet in ("word", "op", "family", "model") and not self.negated

    @property
    def field(self) -> str:
        """The name to show for what is filtered: the axis, or else the facet."""
        return self.prefix.partition("=")[0] if self.facet == "axis" else self.facet


NOTHING = Filter("", "word", "", lambda _: False)


class Query(list[Filter]):
    """The filters of a query as it was typed. What its words name depends on the store."""


def parse_query(query: object) -> Query:
    """Return a filter for each word of a query, or raise `InputError` if it is no text to parse."""
    if not isinstance(query, str):
        raise InputError(f"a query must be a str, not {type(query).__name__}")
    if len(query) > LONGEST_QUERY or len(words := _WORD.findall(query)) > MOST_WORDS:
        raise InputError(f"a query may have {LONGEST_QUERY} characters and {MOST_WORDS} words")
    if re.search("[\ud800-\udfff]", query):
        raise InputError(f"the query {quoted(query)} is not valid UTF-8")
    return Query(parse_word(word) for word in words if word.strip('"'))


def parse_word(text: str) -> Filter:
    """Return the filter for one word of a query."""
    negation = NEGATION.fullmatch(text)
    word = negation[1] if negation else text
    try:
        found = _parse(word)
    except InputError as error:
        found = word_filter(word, word.replace('"', "").lower())._replace(error=error)
    if word in _CONNECTIVES or re.fullmatch("[<>=!]+", word):
        hint = "all words must hold; exclude one with -WORD, and write n>32 without spaces"
        found = NOTHING._replace(error=InputError(f"{quoted(word)} means nothing here", hint=hint))
    if negation:
        if found.is_word:
            found = found.or_else(at_both_levels(in_any_name(found)))
        found = found._replace(negated=not found.negated)
    return found._replace(text=text)


def in_every_name(query: str) -> str:
    """Return a query with `any:` before each of its plain words."""
    words = parse_query(query)
    return " ".join(f"any:{f.text}" if f.is_word and not f.error else f.text for f in words)


def _parse(text: str) -> Filter:
    word = text.replace('"', "").lower()
    if text[0] == text[-1] == '"' and text.count('"') == 2:
        return word_filter(text, word)
    match = re.fullmatch(r'((?:"[^"]*"|[^:=<>"])*?)([<>!]=|[:=<>])(.*)', text.lower(), re.S)
    if match is None:
        # A word in a name needs no punctuation, so `!B200` would find just what it should exclude.
        if re.match("!|--", word):
            hint = "exclude a word with one minus: -WORD"
            raise InputError(f"no name has {quoted(text)}", hint=hint)
        if BARE_GPU.fullmatch(word):
            return gpu_filter(text, word)
        if word in DTYPE_ALIASES or BARE_DTYPE.fullmatch(word):
            return _dtype(text, word)
        return _arch(text, word) if BARE_ARCH.fullmatch(word) else word_filter(text, word)
    name, sign, value = match[1].replace('"', ""), match[2], match[3].replace('"', "")
    if sign == ":" and name not in FILTERS:
        name = SYNONYMS.get(name, name)
    if sign == ":" and name not in FILTERS:
        hint = did_you_mean(f"{name}:", [f"{each}:" for each in FILTERS])
        raise InputError(f"unknown filter {quoted(text)}, and no name has that word", hint=hint)
    if not (name and value) or (sign != ":" and value[0] == "="):
        hint = "write NAME:VALUE, AXIS=VALUE or AXIS>=NUMBER, without spaces"
        raise InputError(f"the filter {quoted(text)} is incomplete", hint=hint)
    if sign == ":":
        return FILTERS[name](text, value)
    return _axis(text, name, value) if sign == "=" else _comparison(text, name, sign, value)


def loosely(text: str) -> str:
    """Return text with one spelling for hyphens, underscores and spaces."""
    return text.replace("_", "-").replace(" ", "-")


def word_filter(text: str, word: str) -> Filter:
    """Return a filter for a part of the name of an operation, a task or a model."""
    loose = loosely(word)
    return Filter(text, "word", word, lambda value: loose in loosely(value))


def in_any_name(word: Filter) -> Filter | None:
    """Return a filter for the names in which a word's tokens follow each other, if it has any.

    The last may be only the start of a token, unless it is a number too short for a commit. A word
    that is no valid filter must be there as it was typed, or `gpu:` would find "GPU MODE".
    """
    wanted = plain_name(word.wanted)
    tokens = tuple(tokens_of(wanted))
    if not tokens:
        return None
    is_whole = tokens[-1].isascii() and tokens[-1].isdigit() and len(tokens[-1]) < SHORTEST_COMMIT
    phrase = f" {' '.join(tokens)}{' ' if is_whole else ''}"

    def matches(name: str) -> bool:
        if tokens[0] not in name or (word.error and wanted not in name):
            return False
        return phrase in f" {' '.join(tokens_of(name))} "

    if is_whole:
        return Filter(word.text, "name", wanted, matches, tokens=tokens)
    return Filter(word.text, "name", wanted, matches, tokens[-1], tokens=tokens[:-1])


def at_both_levels(name: Filter | None) -> list[Filter]:
    """Return a filter on names as one on a group's names and one on a run's."""
    return [name._replace(of_group=True), name] if name else []


def id_filters(text: str) -> list[Filter]:
    """Return filters for what has this text as its name or id, or as the start of a long id."""
    # KernelIndex's pages write the external id submission/181 as "submission 181".
    aliases = dict.fromkeys((text, text.replace(" ", "/")))
    digest = re.fullmatch("(?:sha256:)?([0-9a-f]+)…?", text.lower())
    start = digest[1] if digest else text

    def matches(ident: str) -> bool:
        return ident.startswith(start) if len(start) >= SHORTEST_ID else ident == start

    found = [Filter(text, "alias", alias, alias.__eq__) for alias in aliases]
    return [*found, Filter(text, "id", start, matches)]


def group_filter(text: str, ref: str) -> Filter:
    """Return a filter for the group whose id or comparison key begins with these hex digits."""
    digits = ref.removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{4,64}", digits):
        raise InputError(f"{quoted(text)} names no group", hint="give 4 or more digits of its id")
    return Filter(text, "group", digits, lambda value: value.startswith(digits))


def _any(text: str, word: str) -> Filter:
    found = word_filter(text, word)
    return found.or_else(at_both_levels(in_any_name(found)) or [NOTHING])


def _named(facet: str, text: str, name: str) -> Filter:
    """Return a filter for a whole name, in which hyphens, underscores and spaces are alike.

    The index is sorted by exact spelling, so only the part before the first separator is a prefix.
    """
    start = re.split(r"[-_ ]", name)[0]
    loose = loosely(name)
    return Filter(text, facet, name, lambda value: loosely(value) == loose, start)


def _exactly(facet: str, text: str, wanted: str) -> Filter:
    return Filter(text, facet, wanted, wanted.__eq__, wanted, only=(wanted,))


def _model(text: str, start: str) -> Filter:
    return Filter(text, "model", start, lambda value: value.startswith(start), start)


def gpu_filter(text: str, name: str) -> Filter:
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
    if not SHAPE.fullmatch(shape):
        raise InputError(f"{quoted(text)} is not a valid shape", hint="write shape:[2048,4096]")
    return _exactly("shape", text, ",".join(str(int(n)) for n in re.findall("[0-9]+", shape)))


def _axis(text: str, name: str, value: str) -> Filter:
    """Return a filter for an axis that has this value, or one from LOW..HIGH."""
    spellings = {value}
    if NUMBER.fullmatch(value):
        spellings.add(format_number(float(value)))
    wanted = tuple(f"{name}={each}" for each in spellings)
    found = Filter(text, "axis", value, wanted.__contains__, f"{name}=", only=wanted)
    low, dots, high = value.partition("..")
    if dots and not (low and high) and NUMBER.fullmatch(low + high):
        hint = f"write {name}>={low}" if low else f"write {name}<={high}"
        raise InputError(f"the range {quoted(text)} has only one end", hint=hint)
    if not (dots and NUMBER.fullmatch(low) and NUMBER.fullmatch(high)):
        return found
    if float(low) > float(high):
        raise InputError(f"the range {quoted(text)} is empty", hint=f"write {name}={high}..{low}")
    return found.or_else([_numeric(text, name, value, lambda n: float(low) <= n <= float(high))])


def _comparison(text: str, name: str, sign: str, value: str) -> Filter:
    """Return a filter such as `n>32` or `n!=4`, which holds only where there is such an axis."""
    if sign == "!=":
        equal = _axis(text, name, value).tests

        def differs(pair: str) -> bool:
            return pair.startswith(f"{name}=") and not any(each.matches(pair) for each in equal)

        return Filter(text, "axis", f"not {value}", differs, f"{name}=")
    if not NUMBER.fullmatch(value):
        raise InputError(f"{quoted(text)} compares with no number", hint=f"write {name}{sign}32")
    found = _numeric(text, name, sign + value, lambda n: RELATIONS[sign](n, float(value)))
    # It may also be a part of a name, such as that of `Tile<32>`.
    return found.or_else([word_filter(text, text.lower())])


def _numeric(text: str, name: str, wanted: str, test: Callable[[float], bool]) -> Filter:
    """Return a filter for an axis whose value is a number that passes a test."""

    def matches(pair: str) -> bool:
        value = pair.removeprefix(f"{name}=")
        return value != pair and bool(_STORED_NUMBER.fullmatch(value)) and test(float(value))

    return Filter(text, "axis", wanted, matches, f"{name}=")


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
        return value == name or (
            len(value) == 40 and len(name) >= SHORTEST_COMMIT and value.startswith(name)
        )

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
    _check_choice(text, status, STATUSES)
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
    "gpu": gpu_filter,
    "arch": _arch,
    "dtype": _dtype,
    "shape": _shape,
    "framework": _framework,
    "revision": _revision,
    "license": _license,
    **{name: functools.partial(_pair, name) for name in ("label", "config")},
    "status": _status,
    "trust": _trust,
    "scenario": functools.partial(_named, "scenario"),
    "group": group_filter,
    "any": _any,
}
SYNONYMS = {"implementation": "impl", "operation": "op", "task": "op", "hardware": "gpu"}
