"""Import Nsight Compute's CSV. A kernel's launches of one shape are the samples of one run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import InputError, quoted
from ...manifests.drafts import non_empty
from ..items import Item
from ..runs import NANOSECONDS, from_samples
from .documents import CsvTable, decimal_marks, is_missing, number_in
from .result_file import ResultFile, Trial
from .values import as_name

_TOTAL_TIME = "gpu__time_duration.sum"
_LAUNCH_KEY = ("id", "process id", "kernel name")
# ncu's own times are whole nanoseconds, so a mark in one can only separate thousands.
_GROUPED_DIGITS = re.compile(r"[1-9][0-9]{0,2}(?:[,.][0-9]{3})+")


class _Kernel(NamedTuple):
    """What the launches of one run share."""

    name: str
    grid: str
    block: str
    program: str
    device: str
    architecture: str | None


@dataclass
class _Launch:
    row: dict[str, str]
    line: int
    # Each metric's value and unit, by its name.
    metrics: dict[str, tuple[str, str]] = field(default_factory=dict)

    def shape(self, name: str) -> str:
        """Return the size of the grid or block, which older versions have only as a metric."""
        size = self.row.get(name) or self.metrics.get(name, ("", ""))[0]
        return "x".join(re.findall("[0-9]+", size)) if "(" in size else re.sub("[^0-9]", "", size)

    def kernel(self) -> _Kernel:
        """Return what was launched, and where."""
        row, shapes = self.row, (self.shape("grid size"), self.shape("block size"))
        capability = number_in(row["cc"], ".")
        architecture = f"sm_{capability * 10:.0f}" if capability and capability < 100 else None
        return _Kernel(
            row["kernel name"], *shapes, row["process name"], row["device"], architecture
        )


def read_text(file: ResultFile) -> Iterator[Item]:
    """Yield the items of one run per kernel, shape of launch and device."""
    table = CsvTable(file.text, heading="Process ID")
    table.require(*_LAUNCH_KEY)
    if not (launches := list(_launches(table))):
        raise InputError("no row has the ID and the name of a kernel's launch")
    marks = decimal_marks(value for each in launches for value, _ in each.metrics.values())
    kernels: dict[_Kernel, list[_Launch]] = {}
    for launch in launches:
        kernels.setdefault(launch.kernel(), []).append(launch)
    rows = ((each, each[1][0].line) for each in kernels.items())
    return file.read_trials(rows, lambda row: _trial(file, *row, marks))


def _launches(table: CsvTable) -> Iterator[_Launch]:
    """Yield the launches. Each has a row per metric, or with `--page raw` a column per metric."""
    launch: _Launch | None = None
    units: dict[str, str] = {}
    is_raw = "metric name" not in table.lowered
    has_total_time = _TOTAL_TIME in table.lowered
    for cells, line in table.rows:
        row = table.by_heading(cells[: len(table.header)])
        if not (row["id"][:1].isdigit() and row["kernel name"]):
            # The raw page has its units in a row without an id. Anything else is the program's.
            units = units if row["id"] else row
            continue
        try:
            table.check_width(cells)
        except InputError as error:
            raise error.at(line=line) from None
        name = row.get("metric name", "").lower()
        key = f"{row.get('section name')}/{name}" if name in ("duration", _TOTAL_TIME) else None
        is_same = launch and all(launch.row.get(n) == row.get(n) for n in _LAUNCH_KEY)
        # Files that were joined may give two launches one id.
        if launch is None or not is_same or key in launch.metrics or is_raw:
            launch = _Launch(row, line)
            yield launch
        if not is_raw:
            metric = row.get("metric value", ""), row.get("metric unit", "")
            launch.metrics |= {name: metric, key or name: metric}
        elif has_total_time:
            launch.metrics[_TOTAL_TIME] = row[_TOTAL_TIME], units.get(_TOTAL_TIME, "")


def _nanoseconds(launch: _Launch, marks: str) -> float | None:
    """Return a launch's duration, or None if ncu could not measure it."""
    found = launch.metrics.get("duration") or launch.metrics.get(_TOTAL_TIME)
    if found is None:
        hint = f"profile with --metrics {_TOTAL_TIME}, or with the default sections"
        raise InputError("the launch has no duration", hint=hint, line=launch.line)
    cell, unit = found[0], re.sub("[µμ]", "u", found[1].lower()).replace("second", "s")
    if is_missing(cell):
        return None
    if unit not in NANOSECONDS:
        raise InputError(f"a duration has the unit {quoted(found[1])}", line=launch.line)
    if unit == "ns" and _GROUPED_DIGITS.fullmatch(cell):
        cell = re.sub("[,.]", "", cell)
    number = number_in(cell, marks)
    if number is None:
        raise InputError(f"expected a duration, found {quoted(cell)}", line=launch.line)
    return number * NANOSECONDS[unit]


def _trial(file: ResultFile, kernel: _Kernel, launches: list[_Launch], marks: str) -> Trial:
    trial = Trial(
        task=as_name(file.task(kernel.name)),
        candidate=file.program(kernel.program or "program"),
        protocol=file.protocol("Nsight Compute", None, "profiler", "median"),
        parameters=non_empty(grid=kernel.grid, block=kernel.block),
        hardware=non_empty(
            vendor="nvidia",
            product=launches[0].row.get("device__attribute_display_name"),
            architecture=kernel.architecture,
        ),
    )
    times = [_nanoseconds(launch, marks) for launch in launches]
    if None in times:
        trial.status = "incomplete_evidence"
        trial.notes = ["some of its launches have no duration"]
    else:
        trial.measured = from_samples(times, "ns")
    return trial
