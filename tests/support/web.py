"""A store with something for every kind of page."""

from . import build
from .build import digest, run, serving_run

LOG = b'"log"'
FAST, TIED = run(100, (90, 110)), run(105, (95, 115))
SLOW = run(400, observedAt="2026-01-01T00:00:00Z", evidence=build.LOGS)
FAILED = run(7, status="timeout")
SERVING = [
    serving_run("lean", ttft_ms=100, output_token_throughput_tps=10),
    serving_run("big", ttft_ms=900, output_token_throughput_tps=90),
    serving_run("poor", ttft_ms=950, output_token_throughput_tps=5),
]


def fill(store):
    store.add(build.CONTEXT, SLOW, FAST, TIED, FAILED, build.MODEL, build.TRAFFIC, SERVING)
    store.add(run(3, workloadDigest=build.j("not held")))
    store.artifact_add(LOG)
    for rows in (1024, 64):
        store.record("sort", "quick", parameters={"rows": rows}, samples=[rows] * 6, unit="ms")


def path_of(manifest):
    return f"run/{digest(manifest)[7:]}/"
