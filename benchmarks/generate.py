"""A seeded generator of realistic manifests.

    python -m benchmarks.generate 100000 > runs.jsonl

One group holds a tenth of the runs. The others follow a power law, as on real leaderboards: a few
hold thousands of runs and most a handful, so that there is one group for about every five runs.
Half the runs are imported from a source, with its metrics; half are strict, with intervals. Three
in a hundred failed. Digests come from `rfc8785`, so the data does not depend on kistore.
"""

import itertools
import json
import random
import sys
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import rfc8785

GPUS = [("NVIDIA B200", "sm_100"), ("NVIDIA H100 SXM", "sm_90"), ("NVIDIA A100", "sm_80")]
FAMILIES = ["rmsnorm", "gemm", "softmax", "layernorm", "rope", "swiglu", "topk", "attention"]
FAILURES = ["compile_error", "runtime_error", "incorrect_numerical", "timeout"]
RUNS_PER_WORKLOAD = 12
LARGEST_GROUP = 0.1
RUNS_PER_IMPLEMENTATION = 100


def manifest(kind, name, spec, **metadata):
    return {
        "apiVersion": "kernelindex.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def digest(value):
    stored = {key: value[key] for key in ("apiVersion", "kind", "spec")}
    return "sha256:" + sha256(rfc8785.dumps(stored)).hexdigest()


def generate(runs, seed=0):
    """The manifests that the runs refer to, and then the runs."""
    rng = random.Random(seed)
    protocol = _protocol()
    environments = [_environment(*gpu) for gpu in GPUS]
    operations = [_operation(family) for family in FAMILIES]
    cycle = itertools.cycle([(each["spec"]["family"], digest(each)) for each in operations])
    workloads = [_workload(n, *next(cycle)) for n in range(runs // RUNS_PER_WORKLOAD + 1)]
    cycle = itertools.cycle([(each["spec"]["family"], digest(each)) for each in operations])
    count = max(runs // RUNS_PER_IMPLEMENTATION // len(FAMILIES), 1) * len(FAMILIES)
    implementations = [_implementation(rng, n, *next(cycle)) for n in range(count)]
    yield from (protocol, *environments, *operations, *workloads, *implementations)

    protocol_digest = digest(protocol)
    digests = [
        [digest(each) for each in kind] for kind in (workloads, implementations, environments)
    ]
    weights = list(itertools.accumulate((n + 1) ** -0.7 for n in range(len(workloads))))
    for number in range(runs):
        (workload,) = rng.choices(range(len(workloads)), cum_weights=weights)
        environment = rng.choice(digests[2])
        if rng.random() < LARGEST_GROUP:
            workload, environment = 0, digests[2][0]
        family = workload % len(FAMILIES)
        references = {
            "workloadDigest": digests[0][workload],
            "implementationDigest": digests[1][rng.randrange(family, count, len(FAMILIES))],
            "environmentDigest": environment,
            "protocolDigest": protocol_digest,
        }
        yield _run(rng, number, FAMILIES[family], 5000 + 97 * workload, references)


def all_distinct(runs):
    """One group in which each run has a value of its own, and an interval."""
    *context, template = generate(1)
    yield from context
    references = {key: value for key, value in template["spec"].items() if key.endswith("Digest")}
    for number in range(runs):
        median = 10_000 + 10 * number
        latency = {"median": median, "confidence95": [median - 12, median + 12]}
        timing = {"primaryStatistic": "median", "latencyNs": latency}
        spec = {"status": "passed", "observedAt": "2026-01-01T00:00:00.000Z", "timing": timing}
        yield manifest("BenchmarkRun", f"run-{number}", references | spec)


def write(path, manifests):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(map(as_line, manifests))


def as_line(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n"


def _protocol():
    measurement = {"timer": "cuda_events", "warmupIterations": 25, "primaryStatistic": "median"}
    spec = {"harness": {"name": "generated", "version": "1.0"}, "measurement": measurement}
    return manifest("BenchmarkProtocol", "cuda-events", spec)


def _environment(product, architecture):
    hardware = {"vendor": "nvidia", "product": product, "architecture": architecture}
    software = {"driver": "580.65", "cudaToolkit": "13.0", "libraries": {"triton": "3.5.0"}}
    spec = {"hardware": hardware, "software": software}
    return manifest("ExecutionEnvironment", architecture.replace("_", "-"), spec, title=product)


def _operation(family):
    tensor = {"shape": ["tokens", 4096], "dtype": "bf16"}
    spec = {
        "family": family,
        "axes": {"tokens": {"role": "variable", "type": "integer"}},
        "inputs": [{"name": "x", "tensor": tensor}],
        "outputs": [{"name": "y", "tensor": tensor}],
        "semantics": {"mutation": "none", "determinism": "deterministic"},
    }
    return manifest("OperationSpec", family, spec)


def _workload(number, family, operation):
    tokens = 16 * (number + 1)
    spec = {
        "operationSpecDigest": operation,
        "axes": {"tokens": tokens},
        "tensors": {"x": {"shape": [tokens, 4096], "dtype": "bf16"}},
        "correctness": {"comparator": "elementwise_close", "maxAbsoluteError": 0.01},
    }
    return manifest("WorkloadCase", f"{family}-{tokens}", spec, title=f"{family} · tokens={tokens}")


def _implementation(rng, number, family, operation):
    spec = {
        "projectRevision": {"commit": rng.randbytes(20).hex()},
        "operation": {"specDigest": operation},
        "callable": {"language": rng.choice(["triton", "cuda", "python"])},
        "support": {"hardwareArchitectures": sorted(gpu[1] for gpu in GPUS), "dtypes": ["bf16"]},
        "source": {"contentDigest": "sha256:" + rng.randbytes(32).hex(), "fileName": "kernel.py"},
        "licensing": {"declared": "Apache-2.0"},
    }
    return manifest("ImplementationRevision", f"{family}-kernel-{number}", spec)


def _run(rng, number, family, best, references):
    observed = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number * 7 + rng.random())
    spec = {
        **references,
        "status": "passed",
        "observedAt": observed.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    }
    median = round(best * (1 + rng.lognormvariate(-1, 1)))
    latency = {"median": median}
    if rng.random() < 0.03:
        spec["status"] = rng.choice(FAILURES)
    elif rng.random() < 0.5:
        spec["timing"] = {"primaryStatistic": "median", "latencyNs": latency}
        metrics = {"latency_ms": median / 1e6, "speedup_factor": round(2 * best / median, 4)}
        spec["sourceNative"] = {
            "source": "generated",
            "benchmark": family,
            "externalId": f"submission/{number}",
            "metrics": metrics,
        }
    else:
        noise = round(median * rng.uniform(0.001, 0.02))
        latency |= {"mean": median + noise, "confidence95": [median - noise, median + noise]}
        spec["timing"] = {"primaryStatistic": "median", "samples": 100, "latencyNs": latency}
        spec["correctness"] = {
            "comparator": "elementwise_close",
            "maximumAbsoluteError": rng.random() / 1000,
        }
        logs = {"uri": f"logs/{number}.txt", "digest": "sha256:" + rng.randbytes(32).hex()}
        spec["evidence"] = {"logs": logs}
    metadata = {"title": f"{family} · run {number}", "labels": {"worker": f"w{rng.randrange(64)}"}}
    return manifest("BenchmarkRun", f"{family}-run-{number}", spec, **metadata)


if __name__ == "__main__":
    sys.stdout.writelines(map(as_line, generate(*map(int, sys.argv[1:]))))
