"""Walks from a manifest or artifact to all that it rests on, or to all that rests on it."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from ..canonical import format_digest, parse_digest
from ..errors import InputError, RefError, quoted
from ..manifests.custom import Custom
from ..manifests.kinds import CLAIM_KINDS, KINDS
from ..manifests.lineage import Input, inputs_of
from ..policy.corrections import withdrawals_of
from ..policy.explanations import StatementExplainer
from ..policy.statements import CORRECTIONS
from ..results import Related
from ..storage.manifests import all_manifests, of_users_kind, read_label, referrers, with_input
from ..storage.statements import has_any
from . import refs
from .artifacts import ABSENT, REDACTED, artifact_row
from .snapshot import Snapshot, StoredManifest

_STATES = {"retraction": "retracted", "supersession": "superseded"}

# Yields the role and digest of each neighbour of a digest, in one direction.
_Neighbours = Callable[[str], Iterator[tuple[str, str]]]


def lineage(view: Snapshot, ref: str, direction: str, depth: int | None) -> list[Related]:
    """Return what a reference leads to in a direction, nearest first, and each only once."""
    if direction not in ("up", "down"):
        raise InputError(f'the direction must be "up" or "down", and is {quoted(str(direction))}')
    if depth is not None and not (isinstance(depth, int) and depth >= 0):
        raise InputError(f"the depth must be a whole number from 0 up, and is {depth!r}")
    start = _resolve(view, ref)
    neighbours = _inputs(view) if direction == "up" else _users(view)
    depths = {start: 0}
    edges: defaultdict[str, dict[str, str]] = defaultdict(dict)
    waiting = deque([start])
    while waiting and depths[waiting[0]] != depth:
        current = waiting.popleft()
        for role, digest in neighbours(current):
            edges[digest][current] = role
            if digest not in depths:
                depths[digest] = depths[current] + 1
                waiting.append(digest)
    del depths[start]
    return [_row(view, digest, steps, edges[digest]) for digest, steps in depths.items()]


def starting_point(view: Snapshot, ref: str) -> Related:
    """Return the row of what a reference names, which `lineage` leaves out."""
    return _row(view, _resolve(view, ref), 0, {})


def of_kind(view: Snapshot, kind: str, api_version: str | None) -> list[Related]:
    """Return the manifests of a user's kind, in the order in which they arrived."""
    if kind in KINDS:
        raise InputError(f"{kind} is a built-in kind", hint="`runs` and `groups` list results")
    return [
        _row(view, format_digest(held.manifest.digest), 0, {})
        for held in view.held_among(of_users_kind(view.tables, kind))
        if isinstance(spec := held.manifest.spec, Custom)
        and spec.kind == kind
        and api_version in (None, spec.api_version)
    ]


def withdrawn_inputs(view: Snapshot, digest: bytes) -> list[Related]:
    """Return what a manifest rests on that is retracted, superseded or disputed."""
    if not has_any(view.tables, CORRECTIONS):
        return []
    found = lineage(view, format_digest(digest), "up", None)
    return [each for each in found if each.withdrawal and each.state != REDACTED]


def _resolve(view: Snapshot, ref: str) -> str:
    """Return the digest of a manifest or an artifact, or a whole digest that something names."""
    try:
        return format_digest(refs.resolve_manifest(view, ref).manifest.digest)
    except RefError:
        with suppress(RefError):
            return format_digest(refs.resolve_artifact(view, ref))
        whole = refs.whole_digest(ref)
        if whole and any(_users(view)(format_digest(whole))):
            return format_digest(whole)
        raise


def _inputs_of(view: Snapshot, held: StoredManifest) -> list[Input]:
    """Return a manifest's inputs by the label of every log, so that none can hide another's."""
    others = (read_label(view.tables, each.label) for each in held.holdings[1:])
    return inputs_of(held.manifest.spec, (held.label, *others))


def _inputs(view: Snapshot) -> _Neighbours:
    def inputs(digest: str) -> Iterator[tuple[str, str]]:
        if held := view.find(digest):
            yield from ((each.role, each.digest) for each in _inputs_of(view, held))

    return inputs


def _users(view: Snapshot) -> _Neighbours:
    """Return a function that yields the manifests that name a digest, in order of arrival."""
    tables = view.tables
    # Format 1 has no index of these, so there all manifests are read, once.
    unindexed: defaultdict[str, set[int]] = defaultdict(set)
    for held in () if tables.is_format_2 else view.held_among(all_manifests(tables)):
        for each in _inputs_of(view, held):
            unindexed[each.digest].add(held.number)

    def users(digest: str) -> Iterator[tuple[str, str]]:
        numbers = {*referrers(tables, digest), *with_input(tables, digest), *unindexed[digest]}
        for group in view.groups_naming(parse_digest(digest)):
            numbers.update(view.members(group))
        for held in view.held_among(sorted(numbers)):
            for each in _inputs_of(view, held):
                if each.digest == digest:
                    yield each.role, format_digest(held.manifest.digest)

    return users


def _row(view: Snapshot, digest: str, depth: int, via: dict[str, str]) -> Related:
    if held := view.find(digest):
        return _manifest_row(view, held, depth, via)
    artifact = artifact_row(view, parse_digest(digest))
    is_known = artifact.size is not None
    return Related(
        digest=digest,
        kind="artifact" if is_known else None,
        name=None,
        state=artifact.state if is_known else ABSENT,
        withdrawal=artifact.redaction if artifact.state == REDACTED else None,
        depth=depth,
        via=via,
    )


def _manifest_row(view: Snapshot, held: StoredManifest, depth: int, via: dict[str, str]) -> Related:
    manifest = held.manifest
    can_be_withdrawn = isinstance(manifest.spec, CLAIM_KINDS)
    withdrawals = withdrawals_of(view, manifest.digest) if can_be_withdrawn else []
    withdrawal = StatementExplainer(view).explain(withdrawals[0]) if withdrawals else None
    state = "held"
    if withdrawal:
        state = _STATES[withdrawal.type] if withdrawal.effective else "disputed"
    return Related(
        digest=format_digest(manifest.digest),
        kind=manifest.kind,
        name=held.label.title,
        state=state,
        withdrawal=withdrawal,
        depth=depth,
        via=via,
    )
