"""Manifests for tests. Digests come from `rfc8785`, never from the code under test."""

import json
import sys
from hashlib import sha256
from pathlib import Path

import rfc8785

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["zstd"]

ROOT = Path(__file__).parents[2]
OWN_KINDS = ("Task", "Candidate", "SourceTree")
KISTORE = [sys.executable, "-m", "kistore"]


def make(kind, name, spec, **metadata):
    header = {
        "apiVersion": "kistore/v1" if kind in OWN_KINDS else "kernelindex.dev/v1alpha1",
        "kind": kind,
    }
    return {**header, "metadata": {"name": name, **metadata}, "spec": spec}


def canonical(manifest):
    return rfc8785.dumps({key: manifest[key] for key in ("apiVersion", "kind", "spec")})


def digest(manifest):
    return "sha256:" + sha256(canonical(manifest)).hexdigest()


def j(value):
    return "sha256:" + sha256(rfc8785.dumps(value)).hexdigest()


def file_digest(data):
    return "sha256:" + sha256(data).hexdigest()


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


def with_one_value_changed(value):
    """Copies of a JSON value, each with one number, or one line of one string, altered."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: changed} for changed in with_one_value_changed(item))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            for changed in with_one_value_changed(item):
                yield [*value[:at], changed, *value[at + 1 :]]
    elif isinstance(value, str):
        parts = value.split("\n")
        for at, line in enumerate(parts):
            for spot in {len(line) // 2, max(len(line) - 1, 0)}:
                other = line[:spot] + ("2" if line[spot : spot + 1] == "1" else "1")
                yield "\n".join([*parts[:at], other + line[spot + 1 :], *parts[at + 1 :]])
    elif isinstance(value, bool):
        yield not value
    else:
        yield 1 if value is None else value + 1


def log_folder(store):
    return sha256(store.key().origin.encode()).hexdigest()


def files_in(folder):
    """Of a mirror, the files that readers ask for: not its drafts, nor those for git and Jekyll."""
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    others = {".drafts", ".gitattributes", ".nojekyll"}
    return {str(p.relative_to(folder)): p.read_bytes() for p in found if others.isdisjoint(p.parts)}


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def project(name="acme", **metadata):
    return make("SoftwareProject", name, {"name": name}, **metadata)


OPERATION = make(
    "OperationSpec",
    "scale",
    {
        "family": "elementwise",
        "axes": {"n": {"role": "variable", "type": "integer"}},
        "inputs": [{"name": "x", "tensor": {"shape": ["n"], "dtype": "fp32"}}],
        "outputs": [{"name": "y", "tensor": {"shape": ["n"], "dtype": "fp32"}}],
        "semantics": {"mutation": "none", "determinism": "deterministic"},
    },
)


def workload(n=64):
    spec = {
        "operationSpecDigest": digest(OPERATION),
        "axes": {"n": n},
        "tensors": {"x": {"shape": [n], "dtype": "fp32"}},
        "correctness": {"comparator": "close", "maxAbsoluteError": 1e-6},
    }
    return make("WorkloadCase", f"scale-{n}", spec)


def implementation(name="fast-scale", **fields):
    spec = {
        "projectRevision": {"version": name},
        "operation": {"specDigest": digest(OPERATION)},
        "callable": {"language": "cuda"},
        "support": {"hardwareArchitectures": ["sm_90"], "dtypes": ["fp32"]},
        "licensing": {},
    }
    return make("ImplementationRevision", name, spec | fields)


WORKLOAD = workload()
SOURCE = b'"source"'
IMPLEMENTATION = implementation(source={"contentDigest": j("source")})
PROTOCOL = make(
    "BenchmarkProtocol",
    "events",
    {"harness": {"name": "bench"}, "measurement": {"timer": "events", "primaryStatistic": "mean"}},
)
ENVIRONMENT = make(
    "ExecutionEnvironment",
    "box",
    {"hardware": {"vendor": "acme", "product": "Acme G1", "architecture": "g1"}, "software": {}},
    title="Boîte · µ",
)
CONTEXT = [OPERATION, WORKLOAD, IMPLEMENTATION, PROTOCOL, ENVIRONMENT]
REFERENCES = {
    "implementationDigest": digest(IMPLEMENTATION),
    "workloadDigest": digest(WORKLOAD),
    "protocolDigest": digest(PROTOCOL),
    "environmentDigest": digest(ENVIRONMENT),
}
LOGS = {"logs": {"uri": "run.log", "digest": j("log")}}


def run(mean=1000, interval=None, name=None, **fields):
    spec = {**REFERENCES, "status": "passed", "observedAt": "2026-03-04T05:06:07Z"}
    if mean is not None:
        latency = {"mean": mean} | ({"confidence95": list(interval)} if interval else {})
        spec["timing"] = {"primaryStatistic": "mean", "latencyNs": latency}
    return make("BenchmarkRun", name or f"run-{mean}".lower(), spec | fields)


def measurement(value, unit, metric="score", statistic="mean"):
    return {"metric": metric, "unit": unit, "statistic": statistic, "value": value}


def bundle(one_run):
    return {"run": one_run, "protocol": PROTOCOL, "environment": ENVIRONMENT}


MODEL = make("ModelRevision", "tiny", {"model": "Tiny"})
TRAFFIC = make("ServingWorkload", "chat", {"streaming": False, "loadGeneration": "offline"})


def serving_run(name, status="valid", **metrics):
    spec = {
        "modelDigest": digest(MODEL),
        "configurationDigest": j(name),
        "workloadDigest": digest(TRAFFIC),
        "topology": {"acceleratorModel": "G1", "acceleratorsPerNode": 8, "nodeCount": 1},
        "harness": {"name": "load", "version": "1"},
        "qualityPolicy": "exact",
        "status": status,
        "measurements": [measurement(value, "unit", metric) for metric, value in metrics.items()],
        "observedAt": "2026-03-04T05:06:07Z",
    }
    return make("ServingRun", name, spec)
