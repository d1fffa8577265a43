"""Resolves references (REFs) to objects, artifacts and groups, and selections to runs.

A reference is a digest or a unique prefix of one, a name, or an upstream id. Each `resolve_`
function raises `RefError` unless exactly one thing matches.
"""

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
from ..storage.audits import seal_entries
from ..storage.manifests import (
    all_names,
    find_by_name,
    find_by_upstream_id,
    holdings_of,
    names_of,
    referrers,
    upstream_ids,
)
from ..storage.objects import read_indexed, read_object
from ..storage.standings import any_run
from ..storage.statements import find_statement
from ..storage.table import Row, Table
from ..storage.tables import NUMBER
from .context import contestant, group_names_of
from .filters import SHORTEST_ID
from .snapshot import Snapshot, StoredManifest

T = TypeVar("T")

_SHORTEST_PREFIX = 4
_SUBMISSION = ("submission-", "submission/")
_LISTED = 10
_NAMES_SEARCHED_FOR_HINTS = 200_000

# The kinds of manifest that each field of a `Selection` may name.
_KINDS: dict[str, tuple[type[Strict], ...]] = {
    "implementation": (*IMPLEMENTATION_KINDS, ServingConfiguration),
    "workload": (*TASK_KINDS, ServingWorkload),
    "protocol": (BenchmarkProtocol,),
    "environment": (ExecutionEnvironment,),
}


class Selection(NamedTuple):
    """Chooses runs by what they name. Each field is a reference, and all given must match."""

    implementation: str | None = None
    workload: str | None = None
    protocol: str | None = None
    environment: str | None = None
    group: str | None = None

    def is_empty(self) -> bool:
        return all(ref is None for ref in self)


class StatementRequest(NamedTuple):
    """A request to sign one statement of type `kind` for each subject.

    `refs` and `selection` choose the subjects. `other` is a reference to the second run of a rerun
    or a supersession. `accept_changes` lets an audit vouch for a seal whose policy has changed.
    """

    kind: type[Predicate]
    refs: Sequence[str]
    fields: Mapping[str, object]
    other: str | None = None
    selection: Selection = Selection()
    dry_run: bool = False
    accept_changes: bool = False


def resolve_object(view: Snapshot, ref: str) -> int:
    """Return the number of a manifest, or of any object if the reference is a digest."""
    return _only_object(view, ref, _objects(view, ref), "an object")


def resolve_manifest(view: Snapshot, ref: str) -> StoredManifest:
    """Return the manifest, of any kind, that a reference names."""
    found = filter(view.is_manifest, _objects(view, ref))
    return view.held(_only_object(view, ref, found, "a manifest"))


def resolve_kind(
    view: Snapshot, ref: str, kinds: tuple[type[Strict], ...], what: str
) -> StoredManifest:
    """Return the manifest of one of these kinds that a reference names.

    Other kinds are ignored, so a run and its implementation may share a name. `what` describes the
    kinds in an error, such as "a run".
    """
    manifests = filter(view.is_manifest, _objects(view, ref))
    found = _first_distinct(n for n in manifests if isinstance(view.held(n).manifest.spec, kinds))
    return view.held(_only_object(view, ref, found, what))


def resolve_run(view: Snapshot, ref: str) -> StoredManifest:
    """Return the benchmark or serving run that a reference names."""
    return resolve_kind(view, ref, RUN_KINDS, "a run")


def resolve_statement(view: Snapshot, ref: str) -> Statement:
    """Return the statement whose digest is, or begins with, the reference."""
    found = (number for number in _objects(view, ref) if view.numbered_statement(number))
    statement = view.numbered_statement(_only_object(view, ref, found, "a statement"))
    assert statement is not None
    return statement


def resolve_seal_object(view: Snapshot, ref: str) -> int:
    """Return the object number of the seal whose digest is, or begins with, the reference."""
    found = (number for number in _objects(view, ref) if seal_entries(view.tables, number))
    return _only_object(view, ref, found, "a seal")


def resolve_shown(view: Snapshot, ref: str) -> StoredManifest | Statement:
    """Return the manifest or statement that `show` displays for a reference."""
    found = (n for n in _objects(view, ref) if view.is_manifest(n) or view.numbered_statement(n))
    numbers = _first_distinct(found)
    # A run and the implementation that it measured often share a name, and the run shows both.
    if len(numbers) == 2 and not _hex_prefix(ref) and all(map(view.is_manifest, numbers)):
        for run, other in itertools.permutations(map(view.held, numbers)):
            spec = run.manifest.spec
            if isinstance(spec, RUN_KINDS) and contestant(view, spec) == other:
                return run
    number = _only_object(view, ref, numbers, "a manifest or a statement")
    return view.numbered_statement(number) or view.held(number)


def resolve_artifact(view: Snapshot, ref: str) -> bytes:
    """Return the sha256 of a logged artifact, given that or a prefix of it."""
    found = _first_distinct(_artifacts(view, ref))
    if len(found) > 1:
        raise _ambiguous_error(ref, [f"{format_digest(each)}  artifact" for each in found])
    if not found:
        raise RefError(
            f"no artifact in the store matches {quoted(ref)}",
            hint="name one by its sha256; `kistore artifact list RUN` shows which are held",
        )
    return found[0]


def resolve_group(view: Snapshot, ref: str) -> bytes:
    """Return a group's id, given that id, its comparison key, or any of its runs."""
    groups = _first_distinct(
        itertools.chain(groups_by_prefix(view, ref), _groups_of_runs(view, ref))
    )
    if len(groups) == 1:
        return groups[0]
    if groups:
        raise _ambiguous_error(ref, [_describe_group(view, group) for group in groups])
    search = "`kistore groups WORD` lists the groups of an operation"
    number = next(_objects(view, ref), None)
    if number is not None:
        raise RefError(
            f"{quoted(ref)} is neither a run nor a group: {_describe_object(view, number)}",
            hint=search,
        )
    error = _unknown_error(view, ref)
    error.hint = f"{search}; or {error.hint}"
    raise error


def select_runs(view: Snapshot, selection: Selection) -> Iterator[StoredManifest]:
    """Yield the runs that match a selection, which must not be empty."""
    wanted = {
        role: _selected_digest(view, ref, role)
        for role in _KINDS
        if (ref := getattr(selection, role)) is not None
    }
    groups = [set(view.groups_naming(d)) for r, d in wanted.items() if r != "implementation"]
    if selection.group is not None:
        groups.append({resolve_group(view, selection.group)})
    if groups:
        numbers = (n for group in set.intersection(*groups) for n in view.members(group))
    else:
        numbers = (n for n in referrers(view.tables, format_digest(wanted["implementation"])))
    for held in view.held_among(numbers):
        named = {link.role: parse_digest(link.digest) for link in links(held.manifest.spec)}
        named.setdefault("implementation", named.get("configuration", b""))
        if isinstance(held.manifest.spec, RUN_KINDS) and wanted.items() <= named.items():
            yield held


def whole_digest(ref: str) -> bytes | None:
    """Return the digest that a reference spells out in full, or None if it is anything else."""
    digits = _hex_prefix(ref) or ""
    return bytes.fromhex(digits) if len(digits) == 64 else None


def _selected_digest(view: Snapshot, ref: str, role: str) -> bytes:
    """Return the digest of the manifest that a field of a selection names.

    A whole digest is accepted even if its manifest is not held.
    """
    try:
        return resolve_kind(view, ref, _KINDS[role], f"the {role} of a run").manifest.digest
    except RefError:
        digest = whole_digest(ref)
        if digest is None or view.find(format_digest(digest)):
            raise
        return digest


def _only_object(view: Snapshot, ref: str, numbers: Iterable[int], what: str) -> int:
    """Return the one distinct number, or raise an error that says what `ref` matches instead."""
    found = _first_distinct(numbers)
    if len(found) == 1:
        return found[0]
    if found:
        raise _ambiguous_error(ref, [_describe_object(view, number) for number in found])
    if any(groups_by_prefix(view, ref)):
        raise RefError(f"{quoted(ref)} is a group", hint="`kistore rank` lists its runs")
    number = next(_objects(view, ref), None)
    if number is not None:
        raise RefError(
            f"{quoted(ref)} is not {what}: {_describe_object(view, number)}",
            hint=None if view.is_manifest(number) else "`kistore cat` prints it",
        )
    if any(_artifacts(view, ref)):
        raise RefError(f"{quoted(ref)} is an artifact", hint="`kistore artifact get` prints it")
    raise _unknown_error(view, ref)


def _first_distinct(items: Iterable[T]) -> list[T]:
    """Return as many distinct items as an error lists, and one more to show that there are more."""
    found: dict[T, None] = {}
    for item in items:
        found[item] = None
        if len(found) > _LISTED:
            break
    return list(found)


def _objects(view: Snapshot, ref: str) -> Iterator[int]:
    """Yield the number of every object that a reference could mean, perhaps more than once."""
    ref = _require_text(ref).strip()
    # Whoever writes a label chooses its names, so no name may stand in for an explicit digest.
    if ref and len(_hex_prefix(ref) or "") < 64 and not ref.startswith(DIGEST_PREFIX):
        yield from _named(view, ref)
        # KernelIndex's pages put this word before an external id.
        if ref.startswith(_SUBMISSION) and not any(True for _ in _named(view, ref)):
            yield from _named(view, ref[len(_SUBMISSION[0]) :])
        whole = len(ref) < SHORTEST_ID
        for number in view.counted(find_by_upstream_id(view.tables, ref, whole=whole)):
            if any(each.startswith(ref) for each in upstream_ids(view.held(number).label)):
                yield number
    for digest, value in by_prefix(view.tables.digests, ref):
        (number,) = NUMBER.unpack(value)
        read_indexed(view.tables, digest, number)
        yield number


def _named(view: Snapshot, name: str) -> Iterator[int]:
    """Yield the numbers of the manifests that have this name under the label that is shown."""
    for number in view.counted(find_by_name(view.tables, name)):
        held = view.held(number)
        if name in names_of(held.manifest.spec, held.label):
            yield number


def _artifacts(view: Snapshot, ref: str) -> Iterator[bytes]:
    return (key[:32] for key, _ in by_prefix(view.tables.descriptors, ref))


def groups_by_prefix(view: Snapshot, ref: str) -> Iterator[bytes]:
    """Return the groups whose id or comparison key begins with the hex digits of a reference."""
    by_id = (group for group, _ in by_prefix(view.tables.groups, ref))
    by_key = (group for _, group in by_prefix(view.tables.comparisons, ref))
    return filter(view.has_group, itertools.chain(by_id, by_key))


def _groups_of_runs(view: Snapshot, ref: str) -> Iterator[bytes]:
    for number in filter(view.is_manifest, _objects(view, ref)):
        if isinstance(spec := view.held(number).manifest.spec, RUN_KINDS):
            yield standing_of(spec).group


def _require_text(ref: object) -> str:
    """Return a reference unchanged, or raise `InputError` if it is not a string."""
    if not isinstance(ref, str):
        raise InputError(
            f"a reference must be a str, not {type(ref).__name__}",
            hint="pass a field such as `run.digest` or `group.group`",
        )
    return ref


def _hex_prefix(ref: str) -> str | None:
    """Return the hex digits of a reference that looks like a digest or its start, or else None.

    Pages and tables end a shortened digest with an ellipsis, which is accepted in case it was
    copied along.
    """
    match = re.fullmatch(
        rf"(?:sha256:)?([0-9a-f]{{{_SHORTEST_PREFIX},64}})…?", _require_text(ref).strip().lower()
    )
    return match[1] if match else None


def by_prefix(table: Table, ref: str) -> Iterator[Row]:
    """Yield the rows whose keys begin with the hex digits of a reference."""
    if digits := _hex_prefix(ref):
        whole_bytes = bytes.fromhex(digits[: len(digits) // 2 * 2])
        rows = table.scan(whole_bytes, start=bytes.fromhex(digits.ljust(64, "0")))
        yield from itertools.takewhile(lambda row: row[0].hex().startswith(digits), rows)


def _describe_object(view: Snapshot, number: int) -> str:
    if not view.is_manifest(number):
        statement = view.numbered_statement(number)
        what = statement.type if statement else "a label, signature, descriptor or policy"
        if holdings_of(view.tables, number) or find_statement(view.tables, number) != statement:
            what = "held only by a log that does not count, as `kistore logs` lists"
        if seal_entries(view.tables, number):
            what = "a seal, as `kistore seals` lists"
        return f"{format_digest(read_object(view.tables, number)[0])}  {what}"
    held = view.held(number)
    return f"{format_digest(held.manifest.digest)}  {held.manifest.kind}  {held.label.title}"


def _describe_group(view: Snapshot, group: bytes) -> str:
    setting = group_names_of(view, any_run(view.tables, group))
    names = " · ".join(filter(None, (setting.workload, setting.hardware)))
    return f"{format_digest(group)}  group  {names}".rstrip()


def _ambiguous_error(ref: str, candidates: list[str]) -> RefError:
    count = f"more than {_LISTED}" if len(candidates) > _LISTED else len(candidates)
    return RefError(
        f"{quoted(ref)} is ambiguous: it has {count} matches",
        hint="name one by the start of its digest",
        candidates=sorted(candidates[:_LISTED]),
    )


def _unknown_error(view: Snapshot, ref: str) -> RefError:
    """Return the error for a reference that matches nothing, with similar names as its hint."""
    hint = f"give a name, an upstream id, or at least {_SHORTEST_PREFIX} hex digits of a digest"
    word = ref.strip().lower()
    if len(word) >= _SHORTEST_PREFIX and not whole_digest(ref):
        names = itertools.islice(all_names(view.tables), _NAMES_SEARCHED_FOR_HINTS)
        alike = (name for name in names if word in name.lower())
        # The index also has names from labels that are no longer shown, which would not resolve.
        usable = (name for name in alike if next(_named(view, name), None) is not None)
        if similar := _first_distinct(usable)[:3]:
            hint = f"did you mean {' or '.join(similar)}?"
    return RefError(f"nothing in the store matches {quoted(ref)}", hint=hint)
