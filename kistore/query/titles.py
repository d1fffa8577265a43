"""Gives each group a title that no other group of the store has.

A title is the group's operation, workload and hardware. Where other groups, its siblings, have the
same three, it goes on with the conditions in which the group differs from them.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import split_unit
from ..manifests.kinds import RUN_KINDS, Run
from ..manifests.serving import ServingRun
from ..policy.groups import primary_measurement, serving_objectives, standing_of
from ..policy.names import plain_name
from ..storage.manifests import read_manifest, with_value
from ..storage.standings import any_run
from ..wording import joined, task_of
from .context import group_names_of, linked, spec_of
from .facts import flattened
from .memo import remembered
from .snapshot import Snapshot
from .terms import terms_for

SEPARATOR = " · "

# Beyond this many groups of one workload's title, an id tells them apart and none of them is read.
_MOST_SIBLINGS = 300
_LONGEST_VALUE = 60
_ID_DIGITS = 12


class Title(NamedTuple):
    """A group's title in parts. As text, it is those parts with a dot between them."""

    operation: str | None
    workload: str | None
    hardware: str | None
    details: tuple[str, ...]

    def __str__(self) -> str:
        return joined(task_of(self.operation, self.workload), self.hardware, *self.details)


def group_title(view: Snapshot, group: bytes) -> Title:
    """Return a group's title. It may grow when a sibling is added."""
    return remembered(view, "title", group, lambda: _title(view, group))


def plain_title(view: Snapshot, group: bytes) -> Title:
    """Return the part of a group's title that does not depend on its siblings."""
    return remembered(view, "plain title", group, lambda: _plain_title(view, group)[0])


def groups_titled(view: Snapshot, text: str) -> list[bytes]:
    """Return the groups whose title is this text, in any letter case."""
    wanted = plain_name(text)
    parts = wanted.split(SEPARATOR)
    if ident := _id_in(parts[-1]):
        found = itertools.takewhile(lambda group: group.startswith(ident), view.groups(ident))
        candidates = set(found)
    else:
        spans = itertools.combinations(range(len(parts) + 1), 2)
        titles = {SEPARATOR.join(parts[start:end]) for start, end in spans}
        candidates = {group for title in titles for group in _groups_of_workloads(view, title)}
    alike = (g for g in candidates if wanted.startswith(plain_name(str(plain_title(view, g)))))
    return sorted(group for group in alike if plain_name(str(group_title(view, group))) == wanted)


def _id_in(part: str) -> bytes | None:
    """Return the start of the id that ends some titles, if this part of a title is one."""
    word, _, digits = part.partition(" ")
    is_id = word == "group" and len(digits) == _ID_DIGITS and not digits.strip("0123456789abcdef")
    return bytes.fromhex(digits) if is_id else None


def _plain_title(view: Snapshot, group: bytes) -> tuple[Title, str | None]:
    """Return `plain_title`, and the title under which the index has the group's workload."""
    run = any_run(view.tables, group)
    operation, workload, hardware, _ = group_names_of(view, run)
    details: tuple[str, ...]
    if not isinstance(run, ServingRun):
        details = () if primary_measurement(run) else ("no measurement",)
        return Title(operation, workload, hardware, details), workload or operation
    details = () if run.quality_policy in ("unknown", "unspecified") else (run.quality_policy,)
    return Title(operation, _with_benchmark(run, workload), hardware, details), workload


def _with_benchmark(run: ServingRun, workload: str | None) -> str | None:
    """Return a workload's title, with the name of the benchmark that the run is of.

    MLPerf's llama2-70b-99 and llama2-70b-99.9 have the same workload, which is titled as only one.
    """
    name, separator, rest = (workload or "").partition(SEPARATOR)
    benchmark = run.source_native.benchmark if run.source_native else ""
    is_variant = name and benchmark and (benchmark.startswith(name) or name.startswith(benchmark))
    return benchmark + separator + rest if is_variant and separator else workload


def _title(view: Snapshot, group: bytes) -> Title:
    title, indexed_as = _plain_title(view, group)
    ident = f"group {group.hex()[:_ID_DIGITS]}"
    siblings = _siblings(view, title, indexed_as) if indexed_as else None
    if siblings is None:
        return title._replace(details=(*title.details, ident))
    siblings.discard(group)
    if not siblings:
        return title
    ours = _conditions(view, group)
    others = [_conditions(view, each) for each in siblings]
    details = list(title.details)
    # All siblings go through the conditions in one order, so any two part at the same one.
    for condition in sorted({*ours, *itertools.chain(*others)}):
        alike = [each for each in others if each.get(condition) == ours.get(condition)]
        if len(alike) < len(others):
            details.append(ours.get(condition) or f"no {condition[1]}")
            others = alike
    return title._replace(details=(*details, ident) if others else tuple(details))


def _siblings(view: Snapshot, title: Title, indexed_as: str) -> set[bytes] | None:
    """Return the groups that have this plain title, or None if too many might."""
    # A workload's title may or may not begin with its operation's, and both read the same.
    parts = task_of(title.operation, title.workload).split(SEPARATOR)
    found: set[bytes] = set()
    for name in {indexed_as, *(SEPARATOR.join(parts[start:]) for start in range(len(parts)))}:
        by_title = _by_plain_title(view, plain_name(name))
        if by_title is None:
            return None
        found.update(by_title.get(str(title), ()))
    return found


def _by_plain_title(view: Snapshot, workload: str) -> dict[str, list[bytes]] | None:
    """Return the groups of the workloads with this title, or None if there are too many."""

    def read() -> dict[str, list[bytes]] | None:
        groups = set()
        for group in _groups_of_workloads(view, workload):
            groups.add(group)
            if len(groups) > _MOST_SIBLINGS:
                return None
        found: dict[str, list[bytes]] = {}
        for group in groups:
            found.setdefault(str(plain_title(view, group)), []).append(group)
        return found

    return remembered(view, "siblings", workload, read)


def _groups_of_workloads(view: Snapshot, title: str) -> Iterator[bytes]:
    """Yield the groups whose workload may have this title, perhaps more than once."""
    for number in view.counted(with_value(terms_for(view, "workload"), "workload", title)):
        manifest = read_manifest(view.tables, number)
        if isinstance(manifest.spec, RUN_KINDS):
            yield standing_of(manifest.spec).group
        else:
            yield from view.groups_naming(manifest.digest)


def _conditions(view: Snapshot, group: bytes) -> dict[tuple[int, str], str]:
    """Return what a group's runs share, each in the words for a title.

    A key is a rank and a name, and the most telling conditions have the lowest rank.
    """

    def read() -> dict[tuple[int, str], str]:
        run = any_run(view.tables, group)
        found = dict(_headlines(view, run))
        for rank, part in enumerate(_parts(view, run), start=3):
            for path, value in flattened(part) if part else ():
                name = path.removeprefix("software.").removeprefix("libraries.")
                found[rank, name] = f"{name} {_brief(value)}"
        return found

    return remembered(view, "conditions", group, read)


def _headlines(view: Snapshot, run: Run) -> Iterator[tuple[tuple[int, str], str]]:
    yield (0, "protocol"), group_names_of(view, run).protocol or "unknown protocol"
    if not isinstance(run, BenchmarkRun):
        objectives = (f"{each.metric} ({each.statistic})" for each in serving_objectives(run))
        yield (1, "metric"), _brief(", ".join(objectives)) or "no objective"
    elif primary := primary_measurement(run):
        yield (1, "metric"), f"{primary.metric} ({primary.statistic})"
        unit, better = split_unit(primary.unit)
        yield (2, "unit"), f"in {unit}, {better} is better" if better else f"in {unit}"


def _parts(view: Snapshot, run: Run) -> list[object]:
    """Return the manifests and values in whose fields two groups can differ."""
    if isinstance(run, BenchmarkRun):
        return [spec_of(linked(view, run, r)) for r in ("environment", "protocol", "workload")]
    placement = {"placement": run.placement} if run.placement else None
    manifests = (spec_of(linked(view, run, role)) for role in ("workload", "model"))
    return [run.topology, placement, *manifests]


def _brief(value: str) -> str:
    """Return a value short enough for a title."""
    if value.startswith("sha256:"):
        return value.removeprefix("sha256:")[:_ID_DIGITS]
    return value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}..."
