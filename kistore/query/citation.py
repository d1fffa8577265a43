"""Words a run as a citation for `cite`, in plain text and in BibTeX."""

import re

from ..canonical import format_digest
from ..manifests.fields import UNKNOWN_TIME, format_value, now
from ..results import Citation, RunDossier
from ..wording import reasons_of, run_path
from .dossier import dossier_of
from .refs import resolve_run
from .sealed import SealedRank, sealed_rank
from .snapshot import Snapshot

_TEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_TEX |= {"{": r"\textbraceleft{}", "}": r"\textbraceright{}", "µ": r"\textmu{}", "×": r"$\times$"}
_TEX |= {"·": r"\textperiodcentered{}", "<": r"\textless{}", ">": r"\textgreater{}"}
_TEX |= {special: "\\" + special for special in "&%$#_"}


def cite(view: Snapshot, ref: str, base_url: str | None) -> Citation:
    """Return the citation of the run that a reference names. A permalink needs `base_url`."""
    held = resolve_run(view, ref)
    dossier = dossier_of(view, held)
    assert isinstance(dossier, RunDossier)
    permalink = base_url and f"{base_url}/{run_path(dossier.digest)}"
    return citation_of(dossier, permalink, sealed_rank(view, held))


def citation_of(run: RunDossier, permalink: str | None, sealed: SealedRank | None) -> Citation:
    """Return the citation of a run. `sealed` is a seal and the run's rank in it, if it has one."""
    accessed = now()[:10]
    who = run.implementation or run.title or run.name
    if run.value is not None:
        result = f"{format_value(run.value, run.unit or '')} ({run.statistic} {run.metric})"
    else:
        values = (
            f"{m.metric} {m.statistic} {format_value(m.value, m.unit)}"
            for m in run.objectives or ()
        )
        result = ", ".join(values) or "no measurement"
    if run.reasons:
        result += f", not ranked: {reasons_of(run)}"
    # A workload's title need not give its axes.
    shape = run.workload_summary or ""
    is_given = all(part in run.group_title for part in shape.split(", "))
    place = run.group_title if is_given else f"{run.group_title} ({shape})"
    title = f"{who} on {place}: {result}"
    source = run.attribution or run.source or run.logs[0].origin
    notes = [] if run.observed_at == UNKNOWN_TIME else [f"Observed {run.observed_at[:10]}"]
    seal = format_digest(sealed.logged.seal.digest) if sealed else None
    if sealed:
        tie = " (tied with a better value by overlapping intervals)" if sealed.is_behind else ""
        notes.append(f"Rank {sealed.rank:,}{tie} as of seal {seal} of {sealed.logged.key.name}")
    notes += [run.digest, f"Accessed {accessed}"]
    fields = {
        "title": f"{{{_tex(title)}}}",
        "author": f"{{{_tex(run.project or source)}}}",
        "year": None if run.observed_at == UNKNOWN_TIME else run.observed_at[:4],
        "howpublished": _tex(source),
        "note": _tex(". ".join(notes)),
        "url": permalink,
        "urldate": permalink and accessed,
    }
    body = ",\n".join(f"  {name} = {{{value}}}" for name, value in fields.items() if value)
    return Citation(
        digest=run.digest,
        permalink=permalink,
        seal=seal,
        rank=sealed.rank if sealed else None,
        accessed=accessed,
        text=". ".join(filter(None, (title, source, *notes[:-1], permalink, notes[-1]))) + ".",
        bibtex=f"@misc{{kistore-{run.digest[7:19]},\n{body}\n}}",
    )


def _tex(text: str) -> str:
    """Return text on one line, with TeX's special characters escaped."""
    return "".join(_TEX.get(char, char) for char in re.sub(r"[\x00-\x20\x7f]+", " ", text))
