"""Import Liger-Kernel's benchmark CSV. Speed rows and memory rows fall into different groups."""

import json
from collections.abc import Iterator

from ...errors import InputError, quoted
from ...manifests.drafts import as_token, non_empty
from ..items import Item
from ..runs import NANOSECONDS, Measured, parse_unit
from .documents import CsvTable, decimal_marks, is_missing, number_in
from .result_file import ResultFile, Trial
from .values import as_parameter, parse

_REQUIRED_COLUMNS = (
    "kernel_name",
    "kernel_provider",
    "metric_unit",
    "x_name",
    "x_value",
    "y_value_50",
)
_STATISTICS = {"median": "y_value_50", "p20": "y_value_20", "p80": "y_value_80"}


def read_text(file: ResultFile) -> Iterator[Item]:
    """Yield the items of one run per row."""
    table = CsvTable(file.text)
    table.require(*_REQUIRED_COLUMNS)
    header = table.lowered
    numeric = [n for n, name in enumerate(header) if name.startswith(("x_value", "y_value"))]
    marks = decimal_marks(cell for n in numeric for cell in table.column(n))
    return file.read_trials(table.rows, lambda cells: _trial(file, table.by_heading(cells), marks))


def _trial(file: ResultFile, row: dict[str, str], marks: str) -> Trial:
    try:
        config = parse(json.loads(row.get("extra_benchmark_config_str") or "{}"), dict[str, object])
    except (ValueError, RecursionError):
        raise InputError("extra_benchmark_config_str is not valid JSON") from None
    x = number_in(row["x_value"], marks)
    own = non_empty(operation_mode=row.get("kernel_operation_mode"))
    own[row["x_name"]] = row["x_value"] if x is None else x
    others = {f"config.{key}" if key in own else key: as_parameter(v) for key, v in config.items()}
    provider = row["kernel_provider"]
    unit = parse_unit(row["metric_unit"])
    trial = Trial(
        task=row["kernel_name"],
        candidate=provider,
        protocol=file.protocol("Liger-Kernel", None, "harness_reported", "median"),
        parameters=own | others,
        identity=non_empty(revision=row.get("liger_version") if "liger" in provider else None),
        hardware=non_empty(product=row.get("gpu_name")),
        observed=row.get("timestamp"),
    )
    values = {}
    for statistic, column in _STATISTICS.items():
        cell = row.get(column, "")
        if not is_missing(cell):
            number = number_in(cell, marks)
            if number is None:
                raise InputError(f"expected a number, found {quoted(cell)}", path=(column,))
            values[statistic] = number
    if "median" in values:
        metric = None if unit in NANOSECONDS else as_token(row.get("metric_name") or "memory")
        trial.measured = Measured(unit, "median", values, metric=metric)
    else:
        trial.status = "incomplete_evidence"
        trial.notes = ["its row has no value"]
    return trial
