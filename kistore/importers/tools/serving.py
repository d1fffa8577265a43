"""Import what the serving benchmarks of vLLM and SGLang write, as serving runs."""

import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ...errors import InputError
from ...manifests.drafts import as_token, make_manifest, non_empty, vendor_of
from ...manifests.manifest import Labelled
from ...policy.facets import value_text
from ..items import Item
from ..runs import digest_text, finite_number
from .privacy import has_secret
from .result_file import ResultFile
from .values import as_name, as_parameter, parse

_RATES = {
    "output_throughput": ("output_token_throughput_tps", "tokens_s"),
    "total_token_throughput": ("token_throughput_tps", "tokens_s"),
    "total_throughput": ("token_throughput_tps", "tokens_s"),
    "request_throughput": ("request_throughput_rps", "requests_s"),
    "request_goodput": ("goodput", "requests_s"),
    "request_goodput:": ("goodput", "requests_s"),
}
_LATENCY = re.compile(
    r"(mean|median|p[0-9]{1,3}(?:\.[0-9]{1,3})?)_(ttft|tpot|itl|e2el|e2e_latency)_ms"
)
# Of a server's settings that are text, only these are stored. Others hold its keys and addresses.
_TEXT_SETTINGS = re.compile(r"\w+_(?:backend|dtype|policy|mode|algorithm|method)|torchao_config")
# Numbers and switches are stored, except those that are no choice or may change with each launch.
_INCIDENTAL = re.compile(
    r"(?:\w+_)?(?:port|seed|id|rank|pid|key|token|password|secret|throughput|time)"
    r"|max_total_num_tokens|max_req_input_len"
)


class _Result(msgspec.Struct):
    completed: int
    output_throughput: float
    num_prompts: int | None = None
    failed: int = 0
    errors: list[str | None] | None = None
    model_id: str | None = None
    tokenizer_id: str | None = None
    server_info: dict[str, Any] | None = None
    label: str | None = None
    tag: str | None = None
    date: str | None = None
    dataset_name: str | None = None
    random_output_len: int | None = None
    random_range_ratio: float | None = None
    # This may also be "inf", or SGLang's "trace".
    request_rate: float | str = math.inf
    burstiness: float | None = None
    max_concurrency: int | None = None
    ramp_up_strategy: str | None = None
    ramp_up_start_rps: float | None = None
    ramp_up_end_rps: float | None = None
    total_input_tokens: float = 0
    total_output_tokens: float = 0


class _Server(msgspec.Struct):
    model_path: str | None = None
    version: str | None = None
    dtype: str | None = None
    quantization: str | None = None
    tp_size: int | None = None
    pp_size: int = 1
    dp_size: int = 1
    nnodes: int = 1
    enable_dp_attention: bool = False


def recognises(value: dict[str, Any]) -> bool:
    """Whether the object is one run of either benchmark."""
    return value.keys() >= {"output_throughput", "completed"}


def read(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    """Yield the items of one serving run."""
    return file.read_rows([(value, f"run {file.occurrence('run')}")], lambda row: _items(file, row))


def _items(file: ResultFile, value: dict[str, Any]) -> Iterator[Item]:
    result = parse(value, _Result)
    server = parse(result.server_info or {}, _Server)
    tool = "vllm" if result.model_id else "sglang"
    name = result.model_id or server.model_path or file.use_option("task")
    if not name:
        reason = "this result of a serving benchmark does not say which model was served"
        raise InputError(reason, hint="give --task MODEL")
    file.require_options(hardware=True, observed_at=not result.date)
    name = file.without_secrets(name)
    tokenizer_name = file.without_secrets(result.tokenizer_id or name)
    tokenizer = non_empty(name=None if tokenizer_name == name else tokenizer_name)
    model = make_manifest("ModelRevision", name, non_empty(model=name, tokenizer=tokenizer))
    stack, configuration = _configuration(file, result, server)
    failed = max(
        result.failed,
        (result.num_prompts or 0) - result.completed,
        sum(map(bool, result.errors or ())),
    )
    workload = _workload(result, result.num_prompts or result.completed + failed)
    # vLLM writes each pair of its --metadata as a member of the result.
    file.note_if_pooled(
        tuple(map(digest_text, (model, configuration, workload))),
        {key: text for key, text in value.items() if isinstance(text, str) and key != "date"},
        "to tell them apart, add each from its own file with a --candidate",
    )
    notes: list[str] = []
    caveats = []
    if failed or not result.completed:
        # Only the requests that succeeded are timed, and those were served with less competition.
        caveats.append(f"{failed} requests failed and {result.completed} were completed")
        file.count_notice("runs with failed requests, which do not rank")
    elif result.num_prompts is None and result.errors is None and "failed" not in value:
        notes.append("its file does not say whether any request failed")
        file.count_notice(
            "runs that do not say whether a request failed; SGLang's --output-details does"
        )
    date = result.date and re.sub(r"\A([0-9]{8})-([0-9]{6})\Z", r"\1T\2", result.date)
    spec = {
        "modelDigest": digest_text(model),
        "configurationDigest": digest_text(configuration),
        "workloadDigest": digest_text(workload),
        "topology": _topology(file, server, notes),
        "harness": {"name": f"{tool}_bench", "version": file.use_option("protocol") or "unknown"},
        "qualityPolicy": "unchecked",
        "status": "invalid" if caveats else "valid",
        "measurements": _measurements(value),
        "observedAt": file.instant(date, notes),
        **non_empty(caveats=caveats),
    }
    title = f"{configuration.label.title} on {name}"
    run = make_manifest("ServingRun", title, spec, labels=dict(file.given.get("labels") or {}))
    yield from (model, stack, configuration, workload, file.labelled_run(run, notes))


def _configuration(file: ResultFile, result: _Result, server: _Server) -> tuple[Labelled, Labelled]:
    """Return the stack and its configuration.

    The file's `backend` is only the protocol that the client spoke, and does not name the server.
    """
    name = file.use_option("candidate") or result.label or result.tag
    if not (name or server.model_path):
        file.count_notice("runs whose server is not described; --candidate NAME names it")
    project = "SGLang" if server.model_path else name or "unnamed server"
    revision = non_empty(version=file.use_option("revision") or server.version)
    stack = make_manifest(
        "ServingStackRevision", project, {"project": {"name": project}, "revision": revision}
    )
    options = {
        as_token(key): as_name(value_text(as_parameter(value)))
        for key, value in (result.server_info or {}).items()
        if _is_setting(key, value)
    }
    spec = non_empty(
        stackDigest=digest_text(stack),
        dtype=server.dtype and as_token(server.dtype),
        quantization=server.quantization and as_token(server.quantization),
        options=options | non_empty(name=name, version=server.version),
    )
    return stack, make_manifest("ServingConfiguration", name or project, spec)


def _is_setting(key: str, value: object) -> bool:
    if isinstance(value, str):
        return bool(value and _TEXT_SETTINGS.fullmatch(key)) and not has_secret(value)
    return isinstance(value, int | float) and value is not False and not _INCIDENTAL.fullmatch(key)


def _workload(result: _Result, requests: int) -> Labelled:
    """Return the ServingWorkload. Its dataset's name has the facts that it has no field for."""
    rate = result.request_rate
    if isinstance(rate, str) and re.fullmatch(r"(?i)inf(?:inity)?|[0-9]+(?:\.[0-9]+)?", rate):
        rate = float(rate)
    is_paced = rate != math.inf or result.ramp_up_strategy
    traffic = non_empty(
        arrivals=rate if isinstance(rate, str) else None,
        concurrency=result.max_concurrency,
        burstiness=result.burstiness if is_paced and result.burstiness != 1 else None,
        ramp=result.ramp_up_strategy,
        ramp_from=result.ramp_up_start_rps,
        ramp_to=result.ramp_up_end_rps,
    )
    # SGLang writes these whatever the dataset. The mean of the outputs is only roughly compared.
    if (result.dataset_name or "").startswith("random"):
        traffic |= non_empty(
            output_len=result.random_output_len, range_ratio=result.random_range_ratio
        )
    words = [f"{key}={value}" for key, value in traffic.items()]
    name = ", ".join((result.dataset_name or "unnamed dataset", *words))
    tokens = {}
    if result.completed > 0:
        prompt, output = (
            finite_number(total, "a count of tokens") / finite_number(result.completed, "completed")
            for total in (result.total_input_tokens, result.total_output_tokens)
        )
        if prompt > 0:
            tokens["prompt"] = {"distribution": "observed", "mean": prompt}
        # Unless its length was fixed, the output varies between runs of one workload.
        if output.is_integer() and output > 0:
            tokens["output"] = {"distribution": "observed", "mean": output}
        elif output > 0:
            tokens["output"] = {"distribution": "roughly", "mean": float(f"{output:.1g}")}
    per_second = rate if isinstance(rate, float) and math.isfinite(rate) else None
    unpaced = "closed_loop" if result.max_concurrency else "offline"
    spec = non_empty(
        streaming=True,
        loadGeneration="open_loop" if is_paced else unpaced,
        dataset={"name": as_name(name, 200)},
        tokens=tokens,
        requestRatePerSecond=per_second,
        requestCount=requests or None,
    )
    sizes = [f"{each['mean']:.0f} {kind} tokens" for kind, each in tokens.items()]
    pace = [f"{per_second:g} a second"] if per_second else []
    return make_manifest(
        "ServingWorkload", ", ".join((name, f"{requests} requests", *pace, *sizes)), spec
    )


def _topology(file: ResultFile, server: _Server, notes: list[str]) -> dict[str, Any]:
    """Return the accelerators, from `--hardware`, which may begin with their count as in 8xH100."""
    name = file.use_option("hardware")
    nodes = max(server.nnodes, 1)
    if counted := re.fullmatch(r"([1-9][0-9]{0,3}) ?[x×] ?(\S.*)", name):
        count, name = int(counted[1]), counted[2]
    elif server.tp_size:
        # With data-parallel attention, the replicas share the tensor-parallel devices.
        replicas = 1 if server.enable_dp_attention else server.dp_size
        count = server.tp_size * server.pp_size * replicas
    else:
        count = 1
        notes.append("its count of accelerators was not given, and is taken as 1")
        file.count_notice("runs taken to have one accelerator; --hardware 8xH100 gives a count")
    vendor = vendor_of(name)
    return non_empty(
        acceleratorModel=name,
        acceleratorsPerNode=max(count // nodes, 1),
        nodeCount=nodes,
        acceleratorVendor=None if vendor == "unknown" else vendor,
    )


def _measurements(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the rates, and the latencies that were measured. One that was not is written as 0."""
    found = [
        (metric, unit, "reported", finite_number(parse(value[key], float), key))
        for key, (metric, unit) in _RATES.items()
        if value.get(key) is not None
    ]
    for key in sorted(value):
        if (latency := _LATENCY.fullmatch(key)) and value[key] is not None:
            metric = "e2e_latency" if latency[2] == "e2el" else latency[2]
            if 0 < (number := parse(value[key], float)) < math.inf:
                found.append((f"{metric}_ms", "ms", as_token(latency[1]), number))
    return [dict(zip(("metric", "unit", "statistic", "value"), row, strict=True)) for row in found]
