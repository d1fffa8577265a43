"""Import the text of `go test -bench`. The lines of one benchmark are the samples of one run."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...manifests.drafts import as_token, non_empty
from ...policy.statistics import median
from ..items import Item
from ..runs import usual_metric
from ..streams import ForeignError
from .documents import console_lines
from .result_file import ResultFile, Trial
from .units import known_unit
from .values import as_exact_parameter, as_name, commit_identity

_NAME = re.compile(r"Benchmark(?![a-z])\S*")
_FAILURE = re.compile(r"--- FAIL: (Benchmark\S*)")
_PACKAGE_END = re.compile(r"(?:ok|FAIL)\s+(\S+)\s+[0-9]")
_SETTING = re.compile(r"([a-z][^\sA-Z:]*):(?:[ \t](.*))?")
_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+(?:e[-+]?[0-9]+)?|Inf|NaN)")
_PROCESSORS = re.compile(r"-([0-9]{1,5})\Z")
# The settings that say what was measured, and where.
_KNOWN = ("pkg", "cpu", "goos", "goarch", "commit")


@dataclass
class _Benchmark:
    name: str
    settings: dict[str, str]
    line: int
    # The count of changes to other settings before its first line.
    changes: int
    samples: dict[str, list[float]] = field(default_factory=dict)
    has_failed: bool = False


def read_text(file: ResultFile) -> Iterator[Item]:
    """Yield the items of one run per benchmark and package."""
    benchmarks = _Output(file).read()
    if not benchmarks:
        raise ForeignError("it has no result of a Go benchmark", hint="use go test -bench .")
    return file.read_trials(((each, each.line) for each in benchmarks), lambda b: _trial(file, b))


class _Output:
    """Gathers the benchmarks from among whatever else the tests printed."""

    def __init__(self, file: ResultFile) -> None:
        self._file = file
        self._benchmarks: dict[tuple[str, ...], _Benchmark] = {}
        self._settings = dict.fromkeys(_KNOWN, "")
        self._other_settings: dict[str, str] = {}
        self._changes = 0
        # What this package has had so far: failures with their lines, and suffixes such as `-8`.
        self._failures: dict[str, int] = {}
        self._suffixes: dict[str, set[str]] = {}
        # The benchmarks without a `pkg:` line above them, since the last package ended.
        self._without_package: dict[tuple[str, ...], _Benchmark] = {}

    def read(self) -> list[_Benchmark]:
        """Return the benchmarks, in the order of their first lines."""
        # If a benchmark prints something, its numbers come on a later line than its name.
        waiting: str | None = None
        for text, number in console_lines(self._file.text):
            line = text.strip()
            fields = line.split()
            if failure := _FAILURE.search(line):
                self._failures[failure[1]], waiting = number, None
            elif fields and _NAME.fullmatch(fields[0]):
                self._note_unfinished(waiting)
                is_done = self._add_result(fields[0], fields[1:], number)
                # With -v, each name is first printed alone, without the tab that follows it here.
                waiting = None if is_done or text == fields[0] else fields[0]
            elif waiting and self._add_result(waiting, fields, number):
                waiting = None
            elif end := _PACKAGE_END.match(line):
                if waiting and line.startswith("FAIL"):
                    self._failures[waiting], waiting = number, None
                self._end_package(end[1])
            elif not waiting and text[:1] == line[:1] and (setting := _SETTING.fullmatch(line)):
                self._set(setting[1], (setting[2] or "").strip())
        self._note_unfinished(waiting)
        self._end_package(self._settings["pkg"])
        return sorted(self._benchmarks.values(), key=lambda each: each.line)

    def _note_unfinished(self, name: str | None) -> None:
        if name:
            self._file.count_notice(
                "lines with a benchmark's name but no result, which are left out"
            )

    def _set(self, key: str, value: str) -> None:
        if key in _KNOWN:
            self._settings = self._settings | {key: value}
        elif self._other_settings.get(key) != value:
            self._other_settings[key] = value
            self._changes += 1

    def _benchmark(self, name: str, settings: dict[str, str], line: int) -> _Benchmark:
        new = _Benchmark(name, settings, line, self._changes)
        known = self._benchmarks if settings["pkg"] else self._without_package
        return known.setdefault((name, *settings.values()), new)

    def _add_result(self, name: str, fields: list[str], line: int) -> bool:
        """Add a sample if the fields are a count and then pairs of value and unit. Say if so."""
        count, values, units = fields[:1], fields[1::2], fields[2::2]
        is_result = units and len(values) == len(units) and count[0].isdigit()
        if not (is_result and all(map(_NUMBER.fullmatch, values))):
            return False
        benchmark = self._benchmark(name, self._settings, line)
        if benchmark.changes != self._changes:
            benchmark.changes = self._changes
            self._file.count_notice(
                "benchmarks whose samples are pooled, although a `key: value` line between them "
                "differs; if it matters, add the parts as separate files"
            )
        for unit, value in zip(units, values, strict=True):
            benchmark.samples.setdefault(unit, []).append(float(value))
        plain = _PROCESSORS.sub("", name)
        self._suffixes.setdefault(plain, set()).add(name.removeprefix(plain))
        return True

    def _end_package(self, package: str) -> None:
        """Mark the package's failures. The first may precede the lines that name the machine."""
        settings = self._settings | {"pkg": package}
        parents = {name.rpartition("/")[0] for name in (*self._failures, *self._suffixes)}
        usual = set().union(*self._suffixes.values())
        for name, line in self._failures.items():
            if name not in parents:
                # A failure in the first iteration is reported without the suffix.
                lacks_suffix = len(usual) == 1 and not name.endswith(tuple(usual))
                full = name + next(iter(usual)) if lacks_suffix else name
                self._benchmark(full, settings, line).has_failed = True
        for each in self._without_package.values():
            each.settings = each.settings | {"pkg": package}
            earlier = self._benchmarks.setdefault((each.name, *each.settings.values()), each)
            if earlier is not each:
                earlier.has_failed |= each.has_failed
                for unit, samples in each.samples.items():
                    earlier.samples.setdefault(unit, []).extend(samples)
        self._failures, self._suffixes, self._without_package = {}, {}, {}


def _trial(file: ResultFile, benchmark: _Benchmark) -> Trial:
    settings = benchmark.settings
    family, *steps = _PROCESSORS.sub("", benchmark.name).split("/")
    parameters: dict[str, Any] = {}
    if processors := _PROCESSORS.search(benchmark.name):
        parameters["gomaxprocs"] = int(processors[1])
    for n, step in enumerate(steps):
        key, _, value = step.partition("=")
        if not (key and value) or key in parameters:
            key, value = f"arg{n}", step
        parameters[key] = as_exact_parameter(as_name(value))
    trial = Trial(
        task=file.task(".".join(filter(None, (settings["pkg"], family)))),
        candidate=file.unnamed_candidate(),
        protocol=file.protocol("go test", None, "wall_clock", "median"),
        parameters=parameters,
        identity=commit_identity(settings["commit"]),
        hardware=non_empty(
            product=settings["cpu"], architecture=as_token(settings["goarch"] or "unknown")
        ),
        software=non_empty(operatingSystem=settings["goos"]),
    )
    if benchmark.has_failed:
        trial.status = "runtime_error"
        return trial
    primary = "ns/op" if "ns/op" in benchmark.samples else next(iter(benchmark.samples))
    unit = known_unit(primary) or file.free_unit(primary)
    trial.measured = unit.sampled(benchmark.samples[primary], "median")
    trial.other_measurements = [
        _measurement(text, samples)
        for text, samples in benchmark.samples.items()
        if text != primary and all(map(math.isfinite, samples))
    ]
    return trial


def _measurement(text: str, samples: list[float]) -> dict[str, Any]:
    """Return the median of a further column, such as `B/op`, as one of a run's measurements."""
    unit = known_unit(text)
    is_usual = text in ("B/op", "MB/s")
    return {
        "metric": usual_metric(unit.name) if unit and is_usual else as_token(text),
        "unit": unit.name if unit else as_token(text.partition("/")[0]),
        "statistic": "median",
        "value": median(samples) * (unit.scale if unit else 1),
    }
