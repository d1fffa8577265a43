"""Works out what the words of a query may name.

A query has several readings, which `matches.interpret` tries in turn. web/assets/query.js has the
same ones, and tests/support/searches.py the cases that both must pass.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS
from ..manifests.serving import ServingConfiguration, ServingRun, ServingStackRevision
from ..policy.names import plain_name, tokens_of
from ..storage import manifests
from .filters import (
    NEGATION,
    NOTHING,
    SHORTEST_ID,
    Filter,
    Query,
    at_both_levels,
    gpu_filter,
    group_filter,
    id_filters,
    in_any_name,
    parse_word,
    word_filter,
)
from .refs import by_prefix, groups_by_prefix
from .snapshot import Snapshot
from .terms import terms_for
from .titles import SEPARATOR, groups_titled

_OF_ONE_RUN = (*RUN_KINDS, *IMPLEMENTATION_KINDS, ServingConfiguration, ServingStackRevision)
_HOLDERS_ASKED = 20

# What tables print between names, and after one.
PUNCTUATION = re.compile(r"[·,;:@&/-]+|\|")
REMARK = re.compile(r" \((?:one of [0-9,]+|credit contested)\)$")
# The steps of a Google Benchmark's name that are no part of its task.
SETTING = re.compile(
    r"(?:repeats|iterations|min_time|min_warmup_time):.*|(?:manual|real|process)_time"
)
_CUT = "…"


class Readings:
    """The readings of one query in one store. Each is a list of filters that must all hold."""

    def __init__(self, view: Snapshot, query: Query) -> None:
        self._view, self._query = view, query
        self._text = REMARK.sub("", " ".join(each.text for each in query))
        # For each word, the whole names that it is part of, with their lengths in words.
        self._names: list[list[tuple[int, Filter]]] = [[] for _ in query]
        for start, end, name in self._whole_names():
            for at in range(start, end):
                self._names[at].append((end - start, name))

    def narrow(self) -> list[Filter]:
        """Return the reading in which a word is part of an operation's name.

        It may also be a word of the hardware's name, or belong to a name that was given whole.
        """

        def widened(each: Filter, names: list[tuple[int, Filter]]) -> Filter:
            given = [name for size, name in names if size > 1 or size == len(self._query)]
            if each.is_word and not each.error and not each.text.startswith('"'):
                each = each.or_else([gpu_filter(each.text, each.wanted)])
            return _or_named(each, given)

        return list(map(widened, self._query, self._names))

    def titled(self) -> list[Filter]:
        """Return the reading in which the query is a group's title, if it is one."""
        may_be_one = SEPARATOR in self._text or self._text.lower().startswith("group ")
        groups = groups_titled(self._view, self._text) if may_be_one else []
        if not groups:
            return []
        first, *others = (group_filter(self._text, group.hex()) for group in groups)
        return [first.or_else(others)]

    def wide(self) -> list[Filter]:
        """Return the reading in which a word may be in any name."""
        words = zip(self._query, self._names, strict=True)
        found = [_or_named(_widened(each), [name for _, name in names]) for each, names in words]
        return self._without_filler(found)

    def split(self) -> list[Filter]:
        """Return the wide reading, with names such as `Loop/64` and `test[0]` taken apart."""
        cases = {each.text: _case(each) for each in self._query if not each.negated}
        if not any(cases.values()):
            return []
        return [part for each in self.wide() for part in cases.get(each.text) or [each]]

    def shortened(self) -> list[Filter]:
        """Return the reading in which the query is a name whose middle a table has cut out."""
        start, cut, end = plain_name(self._text).partition(_CUT)
        tokens = tuple(tokens_of(start.partition(SEPARATOR)[0]))
        if not (cut and tokens):
            return []

        def matches(name: str) -> bool:
            return name.startswith(start) and name[len(start) :].endswith(end)

        name = Filter(self._text, "name", start, matches, tokens[-1], tokens=tokens[:-1])
        return [name.or_else([name._replace(of_group=True), name._replace(facet="heading")])]

    def exact(self) -> list[Filter]:
        """Return filters for the longest whole names in the query, which are listed first."""
        found = []
        for names in filter(None, self._names):
            longest = max(size for size, _ in names)
            first, *others = (name for size, name in names if size == longest)
            found.append(first.or_else(others))
        return found

    def _without_filler(self, filters: list[Filter]) -> list[Filter]:
        """Leave out the remark that a table put after a name, and punctuation between names."""
        ends = itertools.accumulate(len(each.text) + 1 for each in filters)
        kept = (f for f, end in zip(filters, ends, strict=True) if end <= len(self._text) + 1)
        return [each for each in kept if not PUNCTUATION.fullmatch(each.text)] or filters

    def _whole_names(self) -> Iterator[tuple[int, int, Filter]]:
        """Yield each stretch of words that is a name in the store, with a filter for that name."""
        words = [each.text for each in self._query]
        for start, end in itertools.combinations(range(len(words) + 1), 2):
            text = " ".join(words[start:end])
            is_whole = end - start == len(words)
            # A filter is taken for a name only if the query has nothing else.
            if end - start == 1 and not (is_whole or self._query[start].is_word):
                continue
            # The command line puts quotes into an argument such as `n=4 tiled`.
            for spelling in {text, text.replace('"', "")}:
                names = self._names_spelt(spelling, with_ids=is_whole or end - start == 1)
                yield from ((start, end, name) for name in names)

    def _names_spelt(self, text: str, *, with_ids: bool) -> Iterator[Filter]:
        """Yield a filter for each kind of name that something in the store has this text as."""
        view, name = self._view, plain_name(text)
        for facet in ("name", "title"):
            numbers = manifests.with_value(terms_for(view, facet), facet, name)
            yield from self._at_levels(
                Filter(text, facet, name, name.__eq__, only=(name,)), numbers
            )
        if with_ids:
            for each in id_filters(text):
                yield from self._at_levels(each, numbers_with_id(view, each))
                if each.facet == "id" and _is_group_id(view, each.wanted):
                    yield group_filter(text, each.wanted)

    def _at_levels(self, name: Filter, numbers: Iterable[int]) -> Iterator[Filter]:
        """Yield a filter as one on groups, on runs, or both, by the manifests that may match it.

        One that is only on groups is much cheaper, since it is tested once for each.
        """
        holders = list(itertools.islice(self._view.held_among(numbers), _HOLDERS_ASKED))
        specs = [each.manifest.spec for each in holders]
        may_be_any = len(specs) == _HOLDERS_ASKED or any(isinstance(s, ServingRun) for s in specs)
        if may_be_any or not all(isinstance(spec, _OF_ONE_RUN) for spec in specs):
            yield name._replace(of_group=True)
        if may_be_any or any(isinstance(spec, _OF_ONE_RUN) for spec in specs):
            yield name


def numbers_with_id(view: Snapshot, wanted: Filter) -> Iterator[int]:
    """Yield the numbers of the manifests that may pass a filter on `alias` or `id`."""
    tables, text = view.tables, wanted.wanted
    if wanted.facet == "alias":
        yield from manifests.find_by_name(tables, text)
        return
    yield from manifests.find_by_upstream_id(tables, text, whole=len(text) < SHORTEST_ID)
    if len(text) >= SHORTEST_ID:
        numbers = (int.from_bytes(number) for _, number in by_prefix(tables.digests, text))
        yield from filter(view.is_manifest, numbers)


def _is_group_id(view: Snapshot, digits: str) -> bool:
    """Whether some group's id or comparison key begins with these hex digits."""
    return len(digits) >= SHORTEST_ID and any(groups_by_prefix(view, digits))


def _or_named(each: Filter, names: list[Filter]) -> Filter:
    """Return a filter that also holds for the whole names of which its word is a part."""
    # In a name such as `gcc -O3`, the sign negates nothing.
    if names and NEGATION.fullmatch(each.text):
        return NOTHING._replace(text=each.text).or_else(names)
    return each if each.negated else each.or_else(names)


def _widened(each: Filter) -> Filter:
    """Return a filter as the wide reading has it."""
    if each.is_word:
        return each.or_else(at_both_levels(in_any_name(each)))
    # A list of axes is printed with commas.
    if each.facet == "axis" and each.text.endswith(",") and not each.negated:
        return each.or_else([parse_word(each.text.removesuffix(","))])
    return each


def _case(each: Filter) -> list[Filter]:
    """Return filters for the task and parameters in a name as a benchmark tool prints it, or none.

    Google Benchmark and Go put the parameters after slashes, and pytest puts them in brackets.
    """
    text = each.text.lower()
    if pytest := re.fullmatch(r"([^\[]+)\[(.+)\]", text):
        values = (_axis_test(each, _has_part(part)) for part in pytest[2].split("-") if part)
        return [word_filter(each.text, pytest[1]), *values]
    task, *steps = text.split("/")
    steps = [step for step in steps if not SETTING.fullmatch(step)]
    if not (task and "/" in text and all(steps)):
        return []
    found = [word_filter(each.text, task)]
    for at, step in enumerate(steps):
        axis = step.replace(":", "=", 1) if re.search("[:=]", step) else f"arg{at}={step}"
        test = _axis_test(each, axis.__eq__)._replace(only=(axis,))
        # A task's own name may have slashes too.
        found.append(test if step.isdigit() else word_filter(each.text, step).or_else([test]))
    return found


def _has_part(part: str) -> Callable[[str], bool]:
    return lambda axis: part in axis.partition("=")[2].split("-")


def _axis_test(each: Filter, matches: Callable[[str], bool]) -> Filter:
    return Filter(each.text, "axis", each.text, matches)
