"""Resolve a REF: a digest or a unique prefix of one, a name, or an upstream id."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ..canonical import DIGEST_PREFIX, format_digest, parse_digest
from ..errors import InputError, RefError, quoted
from ..manifests.benchmarks import BenchmarkProtocol, ExecutionEnvironment
from ..manifests.fields import Strict
from ..manifests.kinds import IMPLEMENTATION_KINDS, RUN_KINDS, TASK_KINDS, links
from ..manifests.serving import ServingConfiguration, ServingWorkload
from ..policy.groups import standing_of
from ..policy.statements import Predicate, Statement
from ..storage.audits import places_of
from ..storage.manifests import (
    all_names,
    find_by_name,
    find_by_upstream_id,
    names_of,
    referrers,
    upstream_ids,
)
from ..storage.objects import read_indexed, read_object
from ..storage.standings import any_run, groups_naming, members
from ..storage.statements import find_statement
from ..storage.table import Row, Table
from ..storage.tables import NUMBER
from .snapshot import Snapshot, StoredManifest, contestant, setting_of

T = TypeVar("T")

SHORTEST_PREFIX = 4
_SHORTEST_ID_PREFIX = 8
_SUBMISSION = ("submission-", "submission/")
_LISTED = 10
_NAMES_SEARCHED_FOR_HINTS = 200_000

_KINDS: dict[str, tuple[type[Strict], ...]] = {
    "implementation": (*IMPLEMENTATION_KINDS, ServingConfiguration),
    "workload": (*TASK_KINDS, ServingWorkload),
    "protocol": (BenchmarkProtocol,),
    "environment": (ExecutionEnvironment,),
}


def resolve_object(view: Snapshot, ref: str) -> int:
    """A manifest, or by digest any object."""
    return _only_object(view, ref, _objects(view, ref), "an object")


def resolve_manifest(view: Snapshot, ref: str) -> StoredManifest:
    found = filter(view.is_manifest, _objects(view, ref))
    return view.held(_only_object(view, ref, found, "a manifest"))


def resolve_kind(
    view: Snapshot, ref: str, kinds: tuple[type[Strict], ...], what: str
) -> StoredManifest:
    """Only these kinds compete, so a run and its implementation may share a name."""
    manifests = filter(view.is_manifest, _objects(view, ref))
    found = _first_distinct(n for n in manifests if isinstance(view.held(n).manifest.spec, kinds))
    return view.held(_only_object(view, ref, found, what))


def resolve_statement(view: Snapshot, ref: str) -> Statement:
    found = (number for number in _objects(view, ref) if find_statement(view.tables, number))
    statement = find_statement(view.tables, _only_object(view, ref, found, "a statement"))
    assert statement is not None
    return statement


def resolve_seal_object(view: Snapshot, ref: str) -> int:
    found = (number for number in _objects(view, ref) if places_of(view.tables, number))
    return _only_object(view, ref, found, "a seal")


def resolve_shown(view: Snapshot, ref: str) -> StoredManifest | Statement:
    found = (
        n for n in _objects(view, ref) if view.is_manifest(n) or find_statement(view.tables, n)
    )
    numbers = _first_distinct(found)
    # A run and the implementation that it measured often share a name, and the run shows both.
    if len(numbers) == 2 and not _hex_prefix(ref) and all(map(view.is_manifest, numbers)):
        for run, other in itertools.permutations(map(view.held, numbers)):
            spec = run.manifest.spec
            if isinstance(spec, RUN_KINDS) and contestant(view, spec) == other:
                return run
    number = _only_object(view, ref, numbers, "a manifest or a statement")
    return find_statement(view.tables, number) or view.held(number)


def resolve_artifact(view: Snapshot, ref: str) -> bytes:
    """A logged artifact, by its sha256 or a prefix of that."""
    found = _first_distinct(_artifacts(view, ref))
    if len(found) > 1:
        raise _ambiguous(ref, [f"{format_digest(each)}  artifact" for each in found])
    if not found:
        raise RefError(
            f"no artifact in the store matches {quoted(ref)}",
            hint="name one by its sha256; `kistore artifact list RUN` shows which are held",
        )
    return found[0]


def whole_digest(ref: str) -> bytes | None:
    digits = _hex_prefix(ref) or ""
    return bytes.fromhex(digits) if len(digits) == 64 else None


def _artifacts(view: Snapshot, ref: str) -> Iterator[bytes]:
    return (key[:32] for key, _ in _by_prefix(view.tables.descriptors, ref))


def resolve_group(view: Snapshot, ref: str) -> bytes:
    """A group by its id, by its comparison key, or by any of its runs."""
    groups = _first_distinct(itertools.chain(_groups(view, ref), _groups_of_runs(view, ref)))
    if len(groups) == 1:
        return groups[0]
    if groups:
        raise _ambiguous(ref, [_describe_group(view, group) for group in groups])
    search = "`kistore groups WORD` lists the groups of an operation"
    for number in _objects(view, ref):
        raise RefError(
            f"{quoted(ref)} is neither a run nor a group: {_describe_object(view, number)}",
            hint=search,
        )
    error = _unknown(view, ref)
    error.hint = f"{search}; or {error.hint}"
    raise error


def _only_object(view: Snapshot, ref: str, numbers: Iterable[int], what: str) -> int:
    found = _first_distinct(numbers)
    if len(found) == 1:
        return found[0]
    if found:
        raise _ambiguous(ref, [_describe_object(view, number) for number in found])
    if any(_groups(view, ref)):
        raise RefError(f"{quoted(ref)} is a group", hint="`kistore rank` lists its runs")
    for number in _objects(view, ref):
        raise RefError(
            f"{quoted(ref)} is not {what}: {_describe_object(view, number)}",
            hint=None if view.is_manifest(number) else "`kistore cat` prints it",
        )
    if any(_artifacts(view, ref)):
        raise RefError(f"{quoted(ref)} is an artifact", hint="`kistore artifact get` prints it")
    raise _unknown(view, ref)


def _first_distinct(items: Iterable[T]) -> list[T]:
    """Enough to list, and one more to show that the list is incomplete."""
    found: dict[T, None] = {}
    for item in items:
        found[item] = None
        if len(found) > _LISTED:
            break
    return list(found)


def _objects(view: Snapshot, ref: str) -> Iterator[int]:
    ref = _text(ref).strip()
    # Whoever writes a label chooses its names, so no name may stand in for an explicit digest.
    if ref and len(_hex_prefix(ref) or "") < 64 and not ref.startswith(DIGEST_PREFIX):
        yield from _named(view, ref)
        # KernelIndex's pages put this word before an external id.
        if ref.startswith(_SUBMISSION) and not any(True for _ in _named(view, ref)):
            yield from _named(view, ref[len(_SUBMISSION[0]) :])
        whole = len(ref) < _SHORTEST_ID_PREFIX
        for number in find_by_upstream_id(view.tables, ref, whole=whole):
            if any(each.startswith(ref) for each in upstream_ids(view.held(number).label)):
                yield number
    for digest, value in _by_prefix(view.tables.digests, ref):
        (number,) = NUMBER.unpack(value)
        read_indexed(view.tables, digest, number)
        yield number


def _named(view: Snapshot, name: str) -> Iterator[int]:
    for number in find_by_name(view.tables, name):
        held = view.held(number)
        if name in names_of(held.manifest.spec, held.label):
            yield number


def _groups(view: Snapshot, ref: str) -> Iterator[bytes]:
    yield from (group for group, _ in _by_prefix(view.tables.groups, ref))
    yield from (group for _, group in _by_prefix(view.tables.comparisons, ref))


def _groups_of_runs(view: Snapshot, ref: str) -> Iterator[bytes]:
    for number in filter(view.is_manifest, _objects(view, ref)):
        if isinstance(spec := view.held(number).manifest.spec, RUN_KINDS):
            yield standing_of(spec).group


def _text(ref: object) -> str:
    if not isinstance(ref, str):
        raise InputError(
            f"a reference must be a str, not {type(ref).__name__}",
            hint="pass a field such as `run.digest` or `group.group`",
        )
    return ref


def _hex_prefix(ref: str) -> str | None:
    """Pages and tables end a shortened digest with an ellipsis, which may get copied along."""
    match = re.fullmatch(
        rf"(?:sha256:)?([0-9a-f]{{{SHORTEST_PREFIX},64}})…?", _text(ref).strip().lower()
    )
    return match[1] if match else None


def _by_prefix(table: Table, ref: str) -> Iterator[Row]:
    if digits := _hex_prefix(ref):
        whole_bytes = bytes.fromhex(digits[: len(digits) // 2 * 2])
        rows = table.scan(whole_bytes, start=bytes.fromhex(digits.ljust(64, "0")))
        yield from itertools.takewhile(lambda row: row[0].hex().startswith(digits), rows)


def _describe_object(view: Snapshot, number: int) -> str:
    if not view.is_manifest(number):
        statement = find_statement(view.tables, number)
        what = statement.type if statement else "a label, signature or descriptor"
        what = "a seal, as `kistore seals` lists" if places_of(view.tables, number) else what
        return f"{format_digest(read_object(view.tables, number)[0])}  {what}"
    held = view.held(number)
    return f"{format_digest(held.manifest.digest)}  {held.manifest.kind}  {held.label.title}"


def _describe_group(view: Snapshot, group: bytes) -> str:
    setting = setting_of(view, any_run(view.tables, group))
    names = " · ".join(filter(None, (setting.workload, setting.hardware)))
    return f"{format_digest(group)}  group  {names}".rstrip()


def _ambiguous(ref: str, candidates: list[str]) -> RefError:
    count = f"more than {_LISTED}" if len(candidates) > _LISTED else len(candidates)
    return RefError(
        f"{quoted(ref)} is ambiguous: it has {count} matches",
        hint="name one by the start of its digest",
        candidates=sorted(candidates[:_LISTED]),
    )


def _unknown(view: Snapshot, ref: str) -> RefError:
    hint = f"give a name, an upstream id, or at least {SHORTEST_PREFIX} hex digits of a digest"
    if len(word := ref.strip().lower()) >= SHORTEST_PREFIX and not whole_digest(ref):
        names = itertools.islice(all_names(view.tables), _NAMES_SEARCHED_FOR_HINTS)
        alike = (name for name in names if word in name.lower())
        if similar := _first_distinct(
            name for name in alike if list(itertools.islice(_named(view, name), 1))
        )[:3]:
            hint = f"did you mean {' or '.join(similar)}?"
    return RefError(f"nothing in the store matches {quoted(ref)}", hint=hint)


class Selection(NamedTuple):
    """Each is a REF. A run must match all that are given."""

    implementation: str | None = None
    workload: str | None = None
    protocol: str | None = None
    environment: str | None = None
    group: str | None = None

    def is_empty(self) -> bool:
        return all(ref is None for ref in self)


class StatementRequest(NamedTuple):
    """One statement of type `kind` per subject. `other` is a REF to the second run, if any."""

    kind: type[Predicate]
    refs: Sequence[str]
    fields: Mapping[str, object]
    other: str | None = None
    selection: Selection = Selection()
    dry_run: bool = False


def select_runs(view: Snapshot, selection: Selection) -> Iterator[StoredManifest]:
    wanted = {
        role: _digest(view, ref, role)
        for role in _KINDS
        if (ref := getattr(selection, role)) is not None
    }
    groups = [
        set(groups_naming(view.tables, d)) for r, d in wanted.items() if r != "implementation"
    ]
    if selection.group is not None:
        groups.append({resolve_group(view, selection.group)})
    if groups:
        numbers = (n for group in set.intersection(*groups) for n in members(view.tables, group))
    else:
        numbers = (n for n in referrers(view.tables, format_digest(wanted["implementation"])))
    for held in map(view.held, numbers):
        named = {link.role: parse_digest(link.digest) for link in links(held.manifest.spec)}
        named.setdefault("implementation", named.get("configuration", b""))
        if isinstance(held.manifest.spec, RUN_KINDS) and wanted.items() <= named.items():
            yield held


def _digest(view: Snapshot, ref: str, role: str) -> bytes:
    """A whole digest will do for a manifest that is not held."""
    try:
        return resolve_kind(view, ref, _KINDS[role], f"the {role} of a run").manifest.digest
    except RefError:
        digest = whole_digest(ref)
        if digest is None or view.find(format_digest(digest)):
            raise
        return digest


def resolve_run(view: Snapshot, ref: str) -> StoredManifest:
    return resolve_kind(view, ref, RUN_KINDS, "a run")
