"""Results in words, for both the terminal and the pages."""

import re
from collections.abc import Iterable, Iterator, Sequence

from .manifests.fields import UNKNOWN_TIME, format_value
from .results import (
    Artifact,
    Comparison,
    Group,
    ImplementationRank,
    ManifestDossier,
    Measurement,
    Pair,
    Record,
    Run,
    RunDossier,
    Statement,
    to_json,
)

# Controls, line separators, bidirectional overrides, and the bytes of undecodable file names.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)

_UNSAFE_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")

# A name and its value. One without a value is not shown.
Facts = list[tuple[str, str | None]]

_STATEMENTS_SHOWN = 20


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def short(digest: str | None) -> str | None:
    return digest and digest.removeprefix("sha256:")[:12]


def size_of(size: int | None) -> str | None:
    if size is None:
        return None
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> power:
            return f"{size / (1 << power):,.1f} {unit}"
    return counted(size, "byte")


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def task_of(operation: str | None, workload: str | None) -> str:
    """Workloads are often titled after their operation, which then need not be said twice."""
    return workload if workload and (operation or "") in workload else joined(operation, workload)


def day_of(instant: str) -> str | None:
    return None if instant == UNKNOWN_TIME else instant[:10]


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def json_document(value: object) -> bytes:
    return _encoded(value) + b"\n"


def json_array(rows: Iterable[object]) -> Iterator[bytes]:
    """A piece for each row, as it comes, and one more that ends the array."""
    count = 0
    for count, row in enumerate(rows, 1):
        yield (b"[\n" if count == 1 else b",\n") + _encoded(row)
    yield b"\n]\n" if count else b"[]\n"


def _encoded(value: object) -> bytes:
    return _UNSAFE_IN_JSON.sub(lambda match: rb"\u%04x" % ord(match[0].decode()), to_json(value))


def value_of(run: Run) -> str | None:
    if run.value is not None and run.unit:
        return format_value(run.value, run.unit)
    return ", ".join(
        f"{each.metric} {each.statistic} {format_value(each.value, each.unit)}"
        for each in run.objectives or ()
    )


def interval_of(run: Run | ImplementationRank) -> str | None:
    return run.interval and " to ".join(format_value(end, run.unit or "") for end in run.interval)


def place_of(run: Run) -> str | None:
    if run.rank is None and run.frontier is not None:
        return "frontier" if run.frontier else "dominated"
    corrections = (each for each in run.reasons or () if each in ("RETRACTED", "SUPERSEDED"))
    return str(run.rank) if run.rank else next(corrections, "").lower()


def name_of(run: Run) -> str:
    return (run.implementation or run.title or run.name) + " (credit contested)" * run.contested


def metric_of(row: Run | Group) -> str | None:
    return row.metric and f"{row.metric} ({row.statistic})"


def best_of(group: Group) -> str | None:
    if group.best is None:
        return None if group.ranked else "none ranks"
    return format_value(group.best, group.unit or "")


def workload_of(group: Group) -> str:
    """For use beside the name of its operation, which a workload's title often begins with."""
    return (group.workload or f"group {short(group.group)}").removeprefix(f"{group.operation} · ")


def record_note(record: Record) -> str:
    voided = (
        f"{short(each.digest)} had {format_value(each.value, record.unit)} until its "
        f"{each.correction.type} on {each.correction.at[:10]}"
        for each in record.voided
    )
    return joined(
        "margin within noise" * record.within_noise,
        "rank 1 is shared" * record.shared,
        "through a correction" * (record.cause == "correction"),
        *voided,
    )


def change_of(pair: Pair) -> str:
    """Its sign is that of the value, whichever way is better."""
    if pair.change is None or not (pair.baseline and pair.candidate):
        return ""
    rose = (pair.candidate.value or 0) >= (pair.baseline.value or 0)
    change = f"{abs(pair.change) if rose else -abs(pair.change):+.1%}"
    return f"{change} ({_times(pair.speedup, pair.metric)})" if pair.speedup else change


def remarks_on(result: Comparison) -> list[str]:
    remarks = []
    if result.looser:
        remarks.append("LOOSER COMPARISON: these runs were measured under different conditions.")
    if result.speedup and (shapes := sum(p.metric == result.metric for p in result.pairs)) > 1:
        mean = _times(result.speedup, result.metric)
        remarks.append(f"Geometric mean of {result.metric} over {shapes} shapes: {mean}.")
    sides = (side for pair in result.pairs for side in (pair.baseline, pair.candidate) if side)
    if earlier := sum(side.earlier for side in sides):
        remarks.append(f"Left out: {counted(earlier, 'run')} of earlier revisions.")
    if any(pair.verdict.startswith("too few") for pair in result.pairs):
        remarks.append("A verdict needs an interval on both sides: six samples, or six repeats.")
    if not result.comparable:
        remarks.append("Not comparable: a baseline or candidate is missing, or in another group.")
    if result.threshold is not None and (result.regressions or result.comparable):
        remarks.append(f"{counted(result.regressions, 'regression')} beyond {result.threshold:g}%.")
    return remarks


def _times(speedup: float, metric: str | None) -> str:
    return f"{speedup:.2f}× {'speed' if metric in ('latency', 'throughput') else 'as good'}"


def corrections_in(run: RunDossier) -> list[Statement]:
    return [s for s in run.statements if s.effective and s.type in ("retraction", "supersession")]


def standing_of(run: RunDossier) -> str:
    if run.reasons:
        place = f"not ranked: {', '.join(run.reasons)}"
    elif run.rank:
        place = f"rank {run.rank} in a group of {run.ranked:,}"
    else:
        place = f"{'on' if run.frontier else 'behind'} the frontier of {counted(run.ranked, 'run')}"
    return joined(place, run.profile and run.profile.replace("_", "-") + " comparison")


def status_facts(run: RunDossier) -> Facts:
    observed = (
        day_of(run.observed_at) and run.observed_at + " (stale: over 180 days ago)" * run.stale
    )
    obstacles = f"no: {', '.join(run.deployment_obstacles)}" if run.deployment_obstacles else None
    return [
        ("status", run.status),
        ("gap to #1", f"{run.gap:.1%} behind {short(run.leader)}" if run.gap else None),
        ("95% interval", interval_of(run)),
        ("evidence", f"{run.evidence}: {run.evidence_basis}"),
        ("next level", run.evidence_next),
        ("deployable", "yes" if run.deployable else obstacles),
        ("observed", observed),
        ("published", run.published_at),
    ]


def identity_facts(run: RunDossier) -> Facts:
    unknown_key = "none while its workload is not held, or is a Task"
    return [
        ("implementation", run.implementation),
        ("project", run.project),
        ("revision", run.revision),
        ("operation" if run.kind == "BenchmarkRun" else "model", run.operation),
        ("workload", run.workload),
        ("shape", run.workload_summary if run.workload_summary != run.workload else None),
        ("hardware", run.hardware),
        ("protocol", run.protocol),
        ("source", run.source),
        ("attribution", run.attribution),
        ("license", run.license),
        ("external id", run.external_id),
        ("upstream id", run.upstream_id),
        *_page_names(run),
        *((f"label {k}", v) for k, v in run.label["metadata"].get("labels", {}).items()),
        ("group", run.group),
        ("comparison key", run.comparison_key or unknown_key),
        *entry_facts(run),
    ]


def _page_names(run: RunDossier) -> Iterator[tuple[str, str]]:
    """What a saved page called things, where their own manifests now call them otherwise."""
    page = run.label.get("page") or {}
    for fact in ("implementation", "project", "revision", "operation", "source"):
        if page.get(fact) and page[fact] != getattr(run, fact):
            yield "on its page", f"{fact}: {page[fact]}"


def entry_facts(dossier: RunDossier | ManifestDossier) -> Facts:
    return [
        ("name", dossier.name),
        ("digest", dossier.digest),
        *(("logged", f"entry {log.index} of {log.origin}, {log.at}") for log in dossier.logs),
        *(("warning", warning) for warning in dossier.warnings),
    ]


def amounts(measurements: Sequence[Measurement]) -> Facts:
    return [(f"{m.metric} · {m.statistic}", format_value(m.value, m.unit)) for m in measurements]


def measurement_facts(run: RunDossier) -> Facts:
    return [*amounts(run.measurements), ("samples", f"{run.samples:,}" if run.samples else None)]


def statement_facts(said: Statement) -> Facts:
    return [
        ("type", said.attestation),
        ("reason", said.reason),
        ("run", said.run),
        ("measured", None if said.value is None else format_value(said.value, said.unit or "")),
        ("environment", said.environment),
        ("note", said.note),
        ("link", said.link),
        ("upstream", said.upstream_at),
    ]


def worth_showing(statements: Sequence[Statement]) -> list[Statement]:
    """Anyone can sign any number, so those that count are never crowded out."""
    others = [each for each in statements if not (each.effective or each.roles)]
    hidden = {each.digest for each in others[:-_STATEMENTS_SHOWN]}
    return [each for each in statements if each.digest not in hidden]


def state_of(artifact: Artifact) -> str:
    if said := artifact.redaction:
        return f"{artifact.state} by {said.author_name} on {said.at[:10]}: {said.reason}"
    return artifact.state
