"""Works out which parts of a static site may have changed since it was written.

A part is a run's pages, its receipt, a group's pages, an operation's pages, or an artifact. The new
log entries say which runs and groups they touch. Anything that could touch them all, such as a
seal, the policy or kistore itself, makes the whole site new.
"""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from ..canonical import format_digest, parse_digest
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import RUN_KINDS
from ..manifests.software import Task
from ..policy.groups import shared_inputs, standing_of
from ..policy.statements import ABOUT_RUNS, Rerun, Supersession
from ..query.artifacts import artifact_row
from ..query.dossier import stale_before
from ..query.filters import Filter, loosely
from ..query.forks import holds_prefix
from ..query.lineage import lineage
from ..query.logs import unfinished_pulls
from ..query.matcher import FilterMatcher
from ..query.sealed import usable_seals
from ..query.snapshot import Snapshot
from ..query.titles import group_title
from ..storage import manifests, settings, standings
from ..storage.logs import read_entry
from ..storage.standings import any_run
from ..storage.statements import subjects_of
from ..tlog.entry import ARTIFACT, MANIFEST, STATEMENT, Entry, parse_entry
from ..tlog.merkle import TreeHead
from . import paths
from .browsing import Operation, as_operation, group_ids, operation_of

_PART = re.compile(
    r"run/[0-9a-f]{64}/receipt\.json|(?:run|group|operation)/[0-9a-f]{64}/|artifact/.*"
)
_RUN_KINDS = [kind.__name__ for kind in RUN_KINDS]


class StoreState(msgspec.Struct, frozen=True):
    """The store as a site shows it.

    `basis` is a digest of all that every page depends on. `heads` has each log's size and root, by
    its key, and `titles` a digest of each group's title, by its id.
    """

    basis: str
    heads: dict[str, tuple[int, bytes]]
    titles: dict[str, str]
    stale_before: str


def part_of(path: str) -> str | None:
    """Return the path of the part that a path belongs to, or None if it is rendered each time."""
    match = _PART.match(path)
    return match[0] if match else None


def basis_of(view: Snapshot, *, compact: bool) -> str:
    """Return a digest of all that every page depends on."""
    logs = [view.logs[ident] for ident in view.log_order]
    basis = (
        _code_digest(),
        compact,
        settings.base_url(view.folder),
        _in_one_order(view.policy),
        [(str(log.key), view.counted_sizes and view.counted_sizes[log.ident]) for log in logs],
        # Receipts carry the cosignatures of these witnesses.
        [re.findall("(?m)^— (\\S+)", log.checkpoint.decode()) for log in logs],
        [each.seal.digest for each in usable_seals(view)],
        unfinished_pulls(logs),
    )
    return _digest(basis)


def store_state(view: Snapshot, *, compact: bool) -> StoreState:
    """Return what a later call needs to know of this view."""
    heads = {str(log.key): log.history().start for log in view.logs.values()}
    return StoreState(
        basis_of(view, compact=compact),
        {key: (head.size, head.root) for key, head in heads.items()},
        {group.hex(): _digest(group_title(view, group)) for group in view.groups()},
        stale_before()[:10],
    )


def artifact_state(view: Snapshot, digest: str) -> str:
    """Return a digest of what a run's page says of an artifact. Fetching one logs nothing."""
    return _digest(artifact_row(view, parse_digest(digest)))


def changed_parts(view: Snapshot, old: StoreState, new: StoreState) -> set[str] | None:
    """Return the paths of the parts that may differ between two states, or None if all may."""
    touched = _touched_runs(view, old) if old.basis == new.basis else None
    if touched is None:
        return None
    parts = {f"{paths.run(format_digest(run))}receipt.json" for run in touched}
    groups = {bytes.fromhex(g) for g, title in new.titles.items() if old.titles.get(g) != title}
    operations: dict[str, Operation] = {}
    for digest in (*touched, *_runs_gone_stale(view, old, new)):
        held = view.find(format_digest(digest))
        if held and isinstance(held.manifest.spec, RUN_KINDS):
            groups.add(standing_of(held.run).group)
        elif held and isinstance(held.manifest.spec, Task):
            # A task without runs may still be the one that stands for all of its name.
            task = as_operation(view, held)
            operations[task.digest] = task
    for group in {near for each in groups for near in _of_one_setting(view, each)}:
        parts.add(paths.group(group.hex()))
        parts.update(paths.run(view.held(n).manifest.digest.hex()) for n in view.members(group))
        if operation := operation_of(view, any_run(view.tables, group)):
            operations[operation.digest] = operation
    namesakes = _tasks_named_like(view, operations.values())
    return parts | {paths.operation(each) for each in (*operations, *namesakes)}


def _tasks_named_like(view: Snapshot, operations: Iterable[Operation]) -> set[str]:
    """Return the digests of the tasks whose JSON, `groups op:NAME`, lists these operations too."""
    matcher, any_name = FilterMatcher(view), Filter("", "op", "", bool)
    names: set[str] = set()
    for operation in operations:
        for group in itertools.islice(group_ids(view, operation), 1):
            names.update(matcher.values(any_name, view.held(next(view.members(group)))))
    alike = {loosely(name) for name in names}
    numbers = manifests.with_values(view.tables, "op", lambda name: loosely(name) in alike)
    found = view.held_among(number for number in numbers if number is not None)
    tasks = {e.manifest.spec.name: e for e in found if isinstance(e.manifest.spec, Task)}
    return {as_operation(view, each).digest for each in tasks.values()}


def _of_one_setting(view: Snapshot, group: bytes) -> set[bytes]:
    """Return the groups whose pages show a group's runs: itself, and those it has failures of."""
    run = any_run(view.tables, group)
    if not isinstance(run, BenchmarkRun):
        return {group}
    workload, *others = map(parse_digest, shared_inputs(run))
    alike = view.groups_naming(workload)
    return {g for g in alike if all(standings.names(view.tables, g, each) for each in others)}


def _touched_runs(view: Snapshot, old: StoreState) -> set[bytes] | None:
    """Return the digests of the runs that the entries since a state bear on, or None for all."""
    runs: set[bytes] = set()
    for log in view.logs.values():
        head = TreeHead(*old.heads.get(str(log.key), (-1, b"")))
        if not holds_prefix(view, log.key, head):
            return None
        for index in range(head.size, view.sizes[log.key]):
            entry = parse_entry(read_entry(view.tables, log, index))
            found = _runs_of_entry(view, entry) if entry else set()
            if found is None:
                return None
            runs |= found
    pairs = list(_linked_runs(view)) if runs else []
    while more := {run for pair in pairs if not runs.isdisjoint(pair) for run in pair} - runs:
        runs |= more
    return runs


def _runs_of_entry(view: Snapshot, entry: Entry) -> set[bytes] | None:
    """Return the digests of the runs that an entry bears on, or None if that may be any."""
    if entry.type == ARTIFACT:
        return set()
    if entry.type == MANIFEST:
        return _runs_resting_on(view, entry.subject)
    statement = view.statement(entry.subject) if entry.type == STATEMENT else None
    if statement and isinstance(statement.predicate, ABOUT_RUNS):
        return _runs_resting_on(view, statement.subject)
    return None


def _runs_resting_on(view: Snapshot, digest: bytes) -> set[bytes]:
    """Return a manifest's digest, and those of the runs whose references or labels lead to it."""
    if not view.find(format_digest(digest)):
        return set()
    users = lineage(view, format_digest(digest), "down", None)
    return {digest, *(parse_digest(each.digest) for each in users if each.kind in _RUN_KINDS)}


def _linked_runs(view: Snapshot) -> Iterator[tuple[bytes, bytes]]:
    """Yield the pairs of runs that a rerun or a supersession joins. Each bears on the other."""
    for kind in (Rerun, Supersession):
        for subject in subjects_of(view.tables, kind):
            for statement in view.statements(kind, subject):
                assert isinstance(statement.predicate, Rerun | Supersession)
                yield subject, parse_digest(statement.predicate.run)


def _runs_gone_stale(view: Snapshot, old: StoreState, new: StoreState) -> Iterator[bytes]:
    """Yield the digests of the runs that may have become stale between two states."""
    first, last = sorted((old.stale_before, new.stale_before))
    if first < last:
        days = manifests.with_values(view.tables, "day", lambda day: first <= day <= last)
        numbers = (number for number in days if number is not None)
        yield from (held.manifest.digest for held in view.held_among(numbers))


def _code_digest() -> str:
    """Return a digest of the package's files, any of which may change a page."""
    files = sorted(Path(__file__).parents[1].rglob("*.*"))
    sources = (file for file in files if file.is_file() and file.suffix != ".pyc")
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()


def _in_one_order(value: object) -> object:
    """Return a value with its sets sorted, so that its `repr` is the same in every process."""
    if isinstance(value, frozenset | set):
        return sorted(map(repr, value))
    if isinstance(value, Mapping):
        return sorted((repr(key), repr(_in_one_order(item))) for key, item in value.items())
    return list(map(_in_one_order, value)) if isinstance(value, tuple) else value


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
