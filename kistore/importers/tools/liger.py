"""Liger-Kernel's benchmark CSV. Speed and memory rows fall into different groups."""

import json
from collections.abc import Iterator

from ...errors import InputError, quoted
from ...manifests.drafts import present, token
from ..items import Item
from ..runs import NANOSECONDS, Measured, parse_unit, protocol_manifest
from .documents import csv_rows, decimal_marks, is_missing, number_in
from .result_file import ResultFile, Trial, parse, scalar

_NEEDED = ("kernel_name", "kernel_provider", "metric_unit", "x_name", "x_value", "y_value_50")
_STATISTICS = {"median": "y_value_50", "p20": "y_value_20", "p80": "y_value_80"}


def recognises(top: str, *, loosely: bool) -> bool:
    return "kernel_provider" in top.lower() and "y_value_50" in top.lower()


def read(report: ResultFile) -> Iterator[Item]:
    rows = csv_rows(report.text)
    header = [name.lower() for name in next(rows, ([], 0))[0]]
    if missing := [name for name in _NEEDED if name not in header]:
        raise InputError(f"the table has no column {', '.join(missing)}")

    numeric = [n for n, name in enumerate(header) if name.startswith(("x_value", "y_value"))]
    marks = decimal_marks(cells[n] for cells, _ in csv_rows(report.text) for n in numeric)

    def trial(cells: list[str]) -> Trial | None:
        if len(cells) > len(header):
            raise InputError(f"the row has {len(cells)} cells, and the header {len(header)}")
        is_header = [cell.lower() for cell in cells] == header
        return None if is_header else _trial(dict(zip(header, cells, strict=True)), marks)

    return report.trials(rows, trial)


def _trial(row: dict[str, str], marks: str) -> Trial:
    try:
        config = parse(json.loads(row.get("extra_benchmark_config_str") or "{}"), dict[str, object])
    except (ValueError, RecursionError):
        raise InputError("extra_benchmark_config_str is not valid JSON") from None
    x = number_in(row["x_value"], marks)
    own = present(operation_mode=row.get("kernel_operation_mode"))
    own[row["x_name"]] = row["x_value"] if x is None else x
    others = {f"config.{key}" if key in own else key: scalar(v) for key, v in config.items()}
    provider, unit = row["kernel_provider"], parse_unit(row["metric_unit"])
    trial = Trial(
        task=row["kernel_name"],
        candidate=provider,
        protocol=protocol_manifest("Liger-Kernel", None, "harness_reported", "median"),
        parameters=own | others,
        identity=present(revision=row.get("liger_version") if "liger" in provider else None),
        hardware=present(product=row.get("gpu_name")),
        observed=row.get("timestamp"),
    )
    values = {}
    for statistic, column in _STATISTICS.items():
        if not is_missing(cell := row.get(column, "")):
            if (number := number_in(cell, marks)) is None:
                raise InputError(f"expected a number, found {quoted(cell)}", path=(column,))
            values[statistic] = number
    if "median" in values:
        metric = None if unit in NANOSECONDS else token(row.get("metric_name") or "memory")
        trial.measured = Measured(unit, "median", values, metric=metric)
    else:
        trial.status, trial.notes = "incomplete_evidence", ["its row has no value"]
    return trial
