"""Import MLPerf Inference's summary_results.json, as serving runs.

A row that KernelIndex's catalog also has gets the same digest here, and so joins its group.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ...manifests.drafts import make_manifest, non_empty
from ...manifests.manifest import Labelled
from ..items import Item
from ..runs import digest_text, finite_number
from .result_file import ResultFile
from .values import parse


class _Rules(NamedTuple):
    """What MLPerf's rules say of a model. A scenario's bounds are on TTFT and TPOT, in ms."""

    model: str
    dataset: str
    server: tuple[int, int]
    interactive: tuple[int, int] | None = None


# The names and dates are worded as in KernelIndex, since they are part of its digests.
_RULES = {
    "llama2-70b": _Rules("Llama-2-70B", "OpenOrca (max_seq_len=1024)", (2000, 200), (450, 40)),
    "llama3.1-8b": _Rules(
        "Llama-3.1-8B", "CNN DailyMail v3.0.0 (max_seq_len=2048)", (2000, 100), (500, 30)
    ),
    "llama3.1-405b": _Rules(
        "Llama-3.1-405B",
        "LongBench/LongDataCollections/Ruler/GovReport subset",
        (6000, 175),
        (4500, 80),
    ),
    "mixtral-8x7b": _Rules("Mixtral-8x7B", "OpenOrca + GSM8K + MBXP (5k each)", (2000, 200)),
    "deepseek-r1": _Rules("DeepSeek-R1", "mlperf_deepseek_r1", (2000, 80), (1500, 15)),
    "gpt-oss-120b": _Rules(
        "GPT-OSS-120B", "AIME25 + GPQA Diamond + LiveCodeBench v6", (3000, 80), (2000, 20)
    ),
}
_PUBLISHED = {"v5.1": "2025-09-04T19:30:14Z", "v6.0": "2026-03-26T19:39:54Z"}
_VENDORS = ("nvidia", "amd", "intel", "google", "cerebras")
_METRICS = {
    "tokens/s": ("output_token_throughput_tps", "tokens_s"),
    "samples/s": ("request_throughput_rps", "samples_s"),
    "queries/s": ("request_throughput_rps", "queries_s"),
    "latency (ms)": ("e2e_latency_ms", "ms"),
}


class _Row(msgspec.Struct, rename="pascal"):
    submitter: str
    category: str
    suite: str
    system: str
    model: str
    scenario: str
    result: float = msgspec.field(name="Performance_Result")
    units: str = msgspec.field(name="Performance_Units")
    version: str = msgspec.field(name="version")
    id: str = msgspec.field(name="ID", default="")
    availability: str = ""
    used_model: str | None = None
    software: str = ""
    notes: str | None = None
    processor: str | None = None
    accelerator: str | None = None
    # A count that does not apply is written as 0, or as text such as "N/A".
    nodes: float | str | None = None
    accelerators: float | str | None = msgspec.field(name="a#", default=None)
    processors: float | str | None = msgspec.field(name="host_processors_per_node", default=None)
    weights: str | None = msgspec.field(name="weight_data_types", default=None)
    errors: int = msgspec.field(name="errors", default=0)
    compliance: Any = msgspec.field(name="compliance", default=1)
    inferred: int | bool = msgspec.field(name="inferred", default=0)


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is a row of the summary."""
    return value.keys() >= {"Performance_Result", "Performance_Units"}


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one serving run."""
    place = f"row {file.occurrence('row')}"
    return file.read_rows([(value, place)], lambda row: _items(file, parse(row, _Row)))


def _items(file: ResultFile, row: _Row) -> Iterator[Item]:
    if row.units.lower() not in _METRICS:
        file.count_notice(f"results in {row.units[:50]}, which are left out")
        return
    metric, unit = _METRICS[row.units.lower()]
    # The end of a benchmark's name is the share of the reference's accuracy that it must reach.
    name = re.sub(r"-99(?:\.9)?\Z", "", row.model)
    target = "99_9" if row.model.endswith("-99.9") else "99"
    division = _token(row.category)
    is_datacenter = "datacenter" in row.suite.lower()
    is_listed = division == "closed" and is_datacenter and row.version in _PUBLISHED
    rules = _RULES.get(name) if is_listed else None
    model_name = f"{rules.model if rules else name} (MLPerf reference)"
    if division == "open" and row.used_model not in (None, "", name, row.model):
        model_name = f"{row.used_model} (for MLPerf's {name})"[:200]
    model = make_manifest("ModelRevision", model_name, {"model": model_name})
    stack, configuration = _configuration(row)
    workload = _workload(row, name, rules)
    notes = ["its result was inferred from another scenario"] if row.inferred else []
    caveats = [] if row.availability == "available" else [f"Availability: {row.availability}"]
    is_valid = not row.errors and str(row.compliance).lower() not in ("0", "0.0", "false")
    if not is_valid:
        caveats.append("MLPerf's checker found errors, or a compliance test failed")
        file.count_notice("results with errors or without compliance, which do not rank")
    result = finite_number(row.result, "Performance_Result")
    spec = non_empty(
        modelDigest=digest_text(model),
        configurationDigest=digest_text(configuration),
        workloadDigest=digest_text(workload),
        topology=_topology(file, row),
        harness={"name": "mlperf_loadgen", "version": row.version},
        placement=None if is_datacenter else _token(row.suite),
        qualityPolicy=f"mlperf_{division}_{target}",
        status="valid" if is_valid else "invalid",
        measurements=[{"metric": metric, "unit": unit, "statistic": "reported", "value": result}],
        sourceNative={
            "source": "mlperf-inference",
            "benchmark": row.model,
            "scenario": _token(row.scenario),
            "division": division,
            "category": "datacenter" if is_datacenter else _token(row.suite),
            "externalId": f"{row.version}/{row.id}",
            "metrics": {"performance_result": result, "performance_units": row.units},
        },
        caveats=caveats,
        observedAt=_PUBLISHED.get(row.version) or file.instant(None, notes),
    )
    title = f"{row.submitter} · {row.model} · {row.scenario}"
    run = make_manifest("ServingRun", title, spec, labels=dict(file.given.get("labels") or {}))
    yield from (model, stack, configuration, workload, file.labelled_run(run, notes))


def _token(text: str) -> str:
    """Return the text as a token, in the way of KernelIndex's importer for MLPerf."""
    words = re.sub("[^a-z0-9]+", "_", text.lower())
    return words.lstrip("_0123456789").rstrip("_") or "unknown"


def _configuration(row: _Row) -> tuple[Labelled, Labelled]:
    """Return the submitter's stack, and its configuration."""
    spec = {
        "project": {"name": f"{row.submitter} (MLPerf submitter)"},
        "revision": {"version": row.software.strip()[:120]},
        "apiProtocol": "loadgen_sut",
    }
    stack = make_manifest("ServingStackRevision", f"{row.submitter} · {row.software}", spec)
    options = {"system": row.system, "software": row.software, "availability": row.availability}
    spec = non_empty(
        stackDigest=digest_text(stack),
        dtype=row.weights and _token(row.weights),
        options={key: text[:500] for key, text in (options | non_empty(notes=row.notes)).items()},
    )
    return stack, make_manifest("ServingConfiguration", f"{row.submitter} · {row.system}", spec)


def _workload(row: _Row, name: str, rules: _Rules | None) -> Labelled:
    scenario = _token(row.scenario)
    is_open = scenario in ("server", "interactive")
    unpaced = "offline" if scenario == "offline" else "closed_loop"
    bounds = rules and {"server": rules.server, "interactive": rules.interactive}.get(scenario)
    # Without its bounds, only the dataset's name can tell one scenario from another.
    is_known = rules and (bounds or scenario == "offline")
    spec = non_empty(
        dataset={"name": rules.dataset if rules and is_known else f"MLPerf {name}, {scenario}"},
        streaming=scenario != "offline",
        loadGeneration="open_loop" if is_open else unpaced,
        arrival="poisson" if is_open else None,
        slo=[
            {"metric": metric, "statistic": "p99", "operator": "<=", "value": bound, "unit": "ms"}
            for metric, bound in zip(("ttft_ms", "tpot_ms"), bounds or (), strict=False)
        ],
    )
    return make_manifest("ServingWorkload", f"{name} · {row.scenario}", spec)


def _count(value: float | str | None) -> int:
    text = str(value).removesuffix(".0")
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else 0


def _topology(file: ResultFile, row: _Row) -> dict[str, Any]:
    """Return the accelerators, or for a system without any, the processors."""
    name, count = (row.accelerator or "").strip(), _count(row.accelerators)
    if name.lower() in ("", "n/a", "none", "-") or not count:
        name, count = row.processor or "", _count(row.processors)
    file.require_options(hardware=not name)
    name = re.sub(r"\(x[0-9]+\)\Z", "", name).strip() or file.use_option("hardware") or name
    first_word = name.partition(" ")[0].lower()
    return non_empty(
        acceleratorModel=name,
        acceleratorVendor=first_word if first_word in _VENDORS else None,
        acceleratorsPerNode=count or 1,
        nodeCount=_count(row.nodes) or 1,
    )
