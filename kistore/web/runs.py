"""A run's page, its comparisons, and the files that it offers."""

import base64
import functools

import msgspec
from msgspec.structs import replace

from ..canonical import format_digest, parse_digest
from ..errors import NotComparableError, RefError
from ..policy.groups import standing_of
from ..policy.seals import LoggedSeal
from ..policy.statements import REPORT_REASONS
from ..query import refs
from ..query.artifacts import held_descriptor
from ..query.citation import citation_of
from ..query.compare import Comparer
from ..query.context import linked
from ..query.dossier import dossier_of, project_and_revision
from ..query.facts import flattened, measurements_of, source_metrics
from ..query.ranking import Ranking
from ..query.receipts import authority_for, make_receipt
from ..query.refs import resolve_run
from ..query.sealed import sealed_rank
from ..query.snapshot import Snapshot, StoredManifest
from ..query.titles import group_title
from ..results import Artifact, Comparison, RunDossier
from ..results import Run as Row
from ..sealing.prove import Prover
from ..tlog.note import VerifierKey
from ..wording import day_of, interval_of, measured_values, place_of, reasons_of, short
from . import browsing, paths
from .responses import Response, content, document, download
from .visits import Visit

# The run's page has rows of its own for these fields of the label.
_SHOWN_ELSEWHERE = (
    *("metadata.name", "metadata.title", "metadata.labels.", "id", "publishedAt", "notes"),
    *("supplied", "page.", "source.name", "source.attribution", "source.license", "source.slug"),
)
_SUFFIXES = {"application/json": ".json", "text/csv": ".csv", "text/plain": ".txt"}


def run(visit: Visit, ref: str) -> Response:
    """Render a run's page: what `show` prints, with its citation and downloads."""
    view = visit.view
    held = _run(visit, ref)
    address = visit.address
    dossier = _public_dossier(view, held)
    permalink = address and f"{address}/{paths.run(dossier.digest)}"
    sealed = sealed_rank(view, held)
    conditions = [
        (role, each.label.metadata.name, msgspec.json.decode(each.manifest.data))
        for role in ("protocol", "environment")
        if (each := linked(view, held.run, role))
    ]
    return visit.render(
        "run",
        run=dossier,
        operation=browsing.operation_of(view, held.run),
        citation=citation_of(dossier, permalink, sealed),
        label=[f for f in flattened(dossier.label) if not f[0].startswith(_SHOWN_ELSEWHERE)],
        conditions=conditions,
        reasons=REPORT_REASONS,
        authority=authority_for(view, sealed.logged if sealed else None),
        keys=_keys_to_verify(view, held, sealed.logged if sealed else None),
        has_rivals=Ranking(view, parse_digest(dossier.group)).counts.runs > 1,
        inline_receipt=_data_url(_receipt(view, held)) if visit.compact else None,
        inline_manifest=_data_url(held.manifest.data) if visit.compact else None,
        file_name=_file_name,
        is_run=functools.partial(browsing.is_run, view),
    )


def _keys_to_verify(
    view: Snapshot, held: StoredManifest, sealed: LoggedSeal | None
) -> list[VerifierKey]:
    """Return the keys that a reader must give, besides an authority, to see the run's names."""
    if sealed and sealed.seal.has_policy:
        return []
    signer = [sealed.key] if sealed else []
    return list(dict.fromkeys((*signer, *view.holders(held.manifest.digest))))


def _public_dossier(view: Snapshot, held: StoredManifest) -> RunDossier:
    """Return a run's dossier without the free text of its cancelled statements.

    A log keeps that text for good, but a page need not repeat what was taken back.
    """
    dossier = dossier_of(view, held)
    assert isinstance(dossier, RunDossier)
    blank = dict.fromkeys(("note", "link", "environment", "reason", "upstream_at"))
    statements = (replace(e, **blank) if e.cancelled_by else e for e in dossier.statements)
    return replace(dossier, statements=tuple(statements))


def run_json(visit: Visit, ref: str) -> Response:
    return document(_public_dossier(visit.view, _run(visit, ref)))


def manifest(visit: Visit, ref: str) -> Response:
    """Serve the run's canonical bytes, whose sha256 is its digest."""
    return content("application/json", _run(visit, ref).manifest.data)


def receipt(visit: Visit, ref: str) -> Response:
    """Serve the run's receipt, which is a rank proof if a seal covers the run."""
    return download("application/json", _receipt(visit.view, _run(visit, ref)))


def _receipt(view: Snapshot, held: StoredManifest) -> bytes:
    if sealed := sealed_rank(view, held):
        return bytes(Prover(view, sealed.logged).receipt([held]))
    return bytes(make_receipt(view, [_digest(held)], None))


def _data_url(document: bytes) -> str:
    """Return an address that holds a JSON document itself, so that it needs no file."""
    return f"data:application/json;base64,{base64.b64encode(document).decode()}"


def _file_name(artifact: Artifact) -> str:
    """Return the name under which an artifact is saved: its own, or else its role and digest."""
    if artifact.name and artifact.digest not in artifact.name:
        return artifact.name
    if artifact.role == "original":
        return f"imported-file-{short(artifact.digest)}.txt"
    suffix = _SUFFIXES.get(artifact.media_type or "", "")
    return f"{artifact.role}-{short(artifact.digest)}{suffix}"


def artifact(visit: Visit, ref: str) -> Response:
    """Serve an artifact as a download of unknown type.

    Its own media type is only its author's claim, and could make a browser run it.
    """
    descriptor = held_descriptor(visit.view, refs.resolve_artifact(visit.view, ref))
    response = download("application/octet-stream", visit.view.folder.chunks.stream(descriptor))
    response.headers["Content-Length"] = str(descriptor.size)
    return response


def compare(visit: Visit, ref: str) -> Response:
    """Render a run side by side with its baseline."""
    view = visit.view
    try:
        named, comparison = _comparison(visit, ref)
    except (RefError, NotComparableError):
        held = _run(visit, ref)
        ranking = Ranking(view, standing_of(held.run).group)
        if "with" in visit.fields or ranking.counts.runs < 2:
            raise
        # Someone may have linked to this page while the run still had a rival.
        operation = browsing.operation_of(view, held.run)
        return visit.render("unrivalled", run=ranking.row_of(held), operation=operation)
    (pair,) = comparison.pairs
    sides = [resolve_run(view, side.runs[0]) for side in (pair.baseline, pair.candidate) if side]
    rows, (old, new) = zip(*(_side_by_side(view, held) for held in sides), strict=True)
    facts = [(name, (old.get(name), new.get(name))) for name in old | new]
    return visit.render(
        "compare",
        named=named,
        titles=list(dict.fromkeys(str(group_title(view, parse_digest(r.group))) for r in rows)),
        comparison=comparison,
        pair=pair,
        runs=rows,
        facts=[(name, values) for name, values in facts if any(values)],
        operation=browsing.operation_of(view, sides[-1].run),
    )


def compare_json(visit: Visit, ref: str) -> Response:
    return document(_comparison(visit, ref)[1])


def _comparison(visit: Visit, ref: str) -> tuple[list[str], Comparison]:
    """Compare a run with the one in the field `with`, or else with its group's leader.

    Return the digests of the runs that were named, and the comparison.
    """
    runs = [_run(visit, ref)]
    if other := visit.fields.get("with"):
        runs.insert(0, resolve_run(visit.view, other))
    named = list(map(_digest, runs))
    return named, Comparer(visit.view, (), None).compare(named)


def _side_by_side(view: Snapshot, held: StoredManifest) -> tuple[Row, dict[str, str | None]]:
    """Return a run's row in its ranking, and its column of the comparison's table."""
    spec = held.run
    row = Ranking(view, standing_of(spec).group).row_of(held)
    project, revision = project_and_revision(view, spec)
    facts = {
        "rank": place_of(row) or reasons_of(row),
        **dict(measured_values(measurements_of(spec))),
        "95% interval": interval_of(row),
        "source's metrics": source_metrics(spec),
        "project": project,
        "revision": revision,
        "evidence": row.evidence,
        "observed": day_of(row.observed_at),
    }
    return row, facts


def _run(visit: Visit, ref: str) -> StoredManifest:
    """Return the run that `ref` names, or redirect to its permalink."""
    held = resolve_run(visit.view, ref)
    visit.redirect_to_permalink(paths.run(_digest(held)))
    return held


def _digest(held: StoredManifest) -> str:
    return format_digest(held.manifest.digest)
