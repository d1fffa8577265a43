"""Results as text for people."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..manifests.durations import format_value
from ..results import Group, LogEntry, ManifestDossier, Run, RunDossier, to_json
from .terminal import Column, counted, out, out_fields, out_table


def short(digest: str | None) -> str | None:
    return digest and digest.removeprefix("sha256:")[:12]


def _value(run: Run) -> str | None:
    if run.value is not None and run.unit:
        return format_value(run.value, run.unit)
    return ", ".join(
        f"{each.metric} {each.statistic} {format_value(each.value, each.unit)}"
        for each in run.objectives or ()
    )


def _interval(run: Run) -> str | None:
    return run.interval and " to ".join(format_value(end, "ns") for end in run.interval)


def _place(run: Run) -> str | None:
    if run.rank is None and run.frontier is not None:
        return "frontier" if run.frontier else "dominated"
    return str(run.rank) if run.rank else None


def _who(run: Run) -> str:
    return run.implementation or run.title or run.name


def _joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def _task(operation: str | None, workload: str | None) -> str:
    """Workloads are often titled after their operation, which then need not be said twice."""
    return workload if workload and (operation or "") in workload else _joined(operation, workload)


def entries(rows: Iterable[LogEntry]) -> int:
    columns = (
        Column("INDEX", right=True),
        Column("AT"),
        Column("KIND"),
        Column("DIGEST"),
        Column("NAME", flexible=True),
    )
    cells = (
        (str(e.index), e.at, e.kind or e.type or "malformed", short(e.subject), e.name)
        for e in rows
    )
    return out_table(columns, cells)


def runs(rows: Iterable[Run]) -> int:
    columns = (
        Column("RUN"),
        Column("GROUP"),
        Column("RANK", right=True),
        Column("VALUE", right=True),
        Column("IMPLEMENTATION", flexible=True),
        Column("WORKLOAD", flexible=True),
        Column("HARDWARE", flexible=True),
    )
    cells = (
        (
            short(run.digest),
            short(run.group),
            _place(run),
            run.status if run.reasons and run.status not in ("passed", "valid") else _value(run),
            _who(run),
            _task(run.operation, run.workload),
            run.hardware,
        )
        for run in rows
    )
    return out_table(columns, cells)


def groups(rows: Iterable[Group]) -> int:
    columns = (
        Column("GROUP"),
        Column("RUNS", right=True),
        Column("BEST", right=True),
        Column("WORKLOAD", flexible=True),
        Column("HARDWARE", flexible=True),
        Column("LEADER", flexible=True),
    )
    cells = (
        (
            short(group.group),
            f"{group.runs:,}",
            None if group.best is None else format_value(group.best, group.unit or ""),
            _task(group.operation, group.workload),
            group.hardware,
            group.leader_name,
        )
        for group in rows
    )
    return out_table(columns, cells)


def ranking(rows: Iterable[Run]) -> int:
    shown = list(rows)
    if not shown:
        return 0
    first = shown[0]
    out(_joined(_task(first.operation, first.workload), first.hardware) or "(unnamed)", bold=True)
    metric = first.metric and f"{first.metric} ({first.statistic})"
    key = first.comparison_key and f"comparison key {short(first.comparison_key)}"
    out(_joined(metric, f"group {short(first.group)}", key))
    out()
    table: list[tuple[Column, list[str | None]]] = [
        (Column("RANK", right=True), [_place(run) for run in shown]),
        (Column("VALUE", right=True), [_value(run) for run in shown]),
        (Column("95% INTERVAL"), [_interval(run) for run in shown]),
        (Column("IMPLEMENTATION", flexible=True), [_who(run) for run in shown]),
        (Column("EVIDENCE"), [run.evidence for run in shown]),
        (Column("OBSERVED"), [run.observed_at[:10] for run in shown]),
        (Column("RUN"), [short(run.digest) for run in shown]),
        (Column("REASONS"), [", ".join(run.reasons or ()) for run in shown]),
    ]
    columns, cells = zip(*(column for column in table if any(column[1])), strict=True)
    return out_table(columns, zip(*cells, strict=True))


def run_dossier(run: RunDossier) -> None:
    out(run.title or run.name, bold=True)
    if run.reasons:
        place = f"not ranked: {', '.join(run.reasons)}"
    elif run.rank:
        place = f"rank {run.rank} in a group of {run.ranked:,}"
    else:
        place = f"{'on' if run.frontier else 'behind'} the frontier of {counted(run.ranked, 'run')}"
    measured = " ".join(filter(None, (_value(run), run.statistic)))
    out(_joined(measured, place, run.profile and run.profile.replace("_", "-") + " comparison"))
    out()
    out_fields(
        [
            ("status", run.status),
            ("evidence", run.evidence),
            ("95% interval", _interval(run)),
            ("implementation", run.implementation),
            ("project", run.project),
            ("revision", run.revision),
            ("operation" if run.kind == "BenchmarkRun" else "model", run.operation),
            ("workload", run.workload),
            ("hardware", run.hardware),
            ("protocol", run.protocol),
            ("observed", run.observed_at),
            ("source", run.source),
            ("attribution", run.attribution),
            ("license", run.license),
            ("external id", run.external_id),
            ("upstream id", run.upstream_id),
            ("published", run.published_at),
            *_page_names(run),
            ("group", run.group),
            (
                "comparison key",
                run.comparison_key or "unknown until the missing manifests are added",
            ),
            *_identity(run),
        ]
    )


def _page_names(run: RunDossier) -> Iterator[tuple[str, str]]:
    """What a saved page called things, where their own manifests now call them otherwise."""
    page = run.label.get("page") or {}
    for fact in ("implementation", "project", "revision", "operation", "workload", "source"):
        if page.get(fact) and page[fact] != getattr(run, fact):
            yield "on its page", f"{fact}: {page[fact]}"


def manifest_dossier(dossier: ManifestDossier) -> None:
    out(dossier.title or dossier.name, bold=True)
    out(dossier.kind)
    out()
    references = ((each.role, _joined(each.name, each.digest)) for each in dossier.references)
    out_fields([*references, *_identity(dossier)])
    facts = {key: value for key, value in dossier.label.items() if key != "metadata"}
    metadata = {k: v for k, v in dossier.label["metadata"].items() if k not in ("name", "title")}
    for heading, tree in (("label", metadata | facts), ("spec", dossier.manifest["spec"])):
        if tree:
            out()
            out(heading, bold=True)
            out_fields(_flattened(tree, ""))


def _identity(dossier: RunDossier | ManifestDossier) -> list[tuple[str, str]]:
    return [
        ("name", dossier.name),
        ("digest", dossier.digest),
        *(("logged", f"entry {log.index} of {log.origin}, {log.at}") for log in dossier.logs),
        *(("warning", warning) for warning in dossier.warnings),
    ]


def _flattened(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        for index, item in enumerate(value):
            yield from _flattened(item, f"{path}[{index}]")
    else:
        yield path, value if isinstance(value, str) else to_json(value).decode()
