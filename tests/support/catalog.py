"""A small export in the form of KernelIndex's catalog, and facts from the real one."""

from . import build
from .build import digest

RUN = build.run(900)
POLICY = {"license": "CC-BY-4.0", "attribution": "The Example Board", "freshnessDays": 3}
ROWS = [
    {"table": table, "row": row}
    for table, row in [
        ("sources", {"id": "s1", "slug": "board", "name": "Board", "policy": POLICY}),
        ("projects", {"id": "p1", "slug": "acme-inc", "manifest": build.project()}),
        ("operations", {"id": "o1", "tags": ["model:tiny"], "manifest": build.OPERATION}),
        ("operation_aliases", {"operationId": "o1", "alias": "multiply"}),
        ("workloads", {"id": "w1", "manifest": build.WORKLOAD}),
        ("implementations", {"id": "i1", "projectId": "p1", "manifest": build.IMPLEMENTATION}),
        (
            "benchmark_runs",
            {
                "id": "0123abcd-0000-7000-8000-000000000001",
                "sourceId": "s1",
                "runDigest": digest(RUN),
                "primaryValue": 900,
                "publishedAt": "2026-04-01T00:00:00.000Z",
                "reproducedByKernelindex": True,
                "independentReplicationCount": 4.0,
                "retractedAt": None,
                "manifest": build.bundle(RUN),
            },
        ),
        ("measurements", {"runId": "r1", "value": 1}),
    ]
]


PAGE_FACTS = (
    *("133.7 µs", "mean", "rank 2", "source-native comparison", "2026-07-09", "01a0032f"),
    *("SOL 0.6702 · 1.89× reference · 16/16 cases faster", "Proud Wren @ NVIDIA"),
    *("submission-19107", "suite of 16 cases · mean latency", "sha256:d7ea79ac7c3f6a9c"),
    *("NVIDIA SOL-ExecBench", "sha256:c70a62a0df73d152e3cb632", "sol_execbench_eval"),
    "Marked passed by the source; the correctness policy was not published.",
    "Correctness must pass on every case in the SOL evaluation stack.",
    *("latency · mean", "SOL-ExecBench evaluation stack v1.0", "harness_reported"),
    *("definition reference implementation", "sol_execbench_leaderboard", "NVIDIA B200"),
    *("sm_100", "No artifacts", "No attestations yet", "2026-08-15"),
    "conformer_relative_position_attention",
)
