"""Import JMH's JSON. The iterations of all forks are the samples of one run."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from ...manifests.drafts import non_empty
from ..items import Item
from .result_file import ResultFile, Trial
from .units import read_unit
from .values import as_exact_parameter, as_name, parse


class _Metric(msgspec.Struct, rename="camel"):
    # JMH writes the text "NaN" where there is no number.
    score: float
    score_unit: str
    # The mode `sample` has a histogram instead.
    raw_data: list[list[float]] = []


class _Result(msgspec.Struct, rename="camel"):
    benchmark: str
    mode: str
    primary_metric: _Metric
    threads: int = 1
    measurement_batch_size: int = 1
    params: dict[str, Any] = {}
    jvm_args: list[str] = []
    jdk_version: str | None = None
    vm_name: str | None = None


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is one of JMH's results."""
    return "primaryMetric" in value


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one run."""
    rows = [(value, str(value.get("benchmark")))]
    return file.read_trials(rows, lambda row: _trial(file, parse(row, _Result)))


def _trial(file: ResultFile, result: _Result) -> Trial:
    parameters = {key: as_exact_parameter(value) for key, value in result.params.items()}
    own: dict[str, Any] = {"mode": result.mode, "threads": result.threads}
    if result.measurement_batch_size != 1:
        own["batch_size"] = result.measurement_batch_size
    parameters |= {f"jmh.{key}" if key in parameters else key: v for key, v in own.items()}
    # Options such as the heap and the collector change the result. Others hold paths and ports.
    options = as_name(" ".join(each for each in result.jvm_args if each.startswith("-X")), 1000)
    trial = Trial(
        task=file.task(result.benchmark),
        candidate=file.unnamed_candidate(),
        protocol=file.protocol("JMH", None, "harness_reported", "mean", options),
        parameters=parameters,
        software=non_empty(libraries=non_empty(jdk=result.jdk_version, vm=result.vm_name)),
    )
    metric = result.primary_metric
    unit = read_unit(metric.score_unit)
    samples = [each for fork in metric.raw_data for each in fork]
    if math.isnan(metric.score):
        trial.status = "incomplete_evidence"
        trial.notes = ["its score is not a number"]
    elif samples and math.isclose(sum(samples) / len(samples), metric.score):
        trial.measured = unit.sampled(samples, "mean")
    else:
        trial.measured = unit.measured("mean", {"mean": metric.score})
    return trial
