"""A run page of KernelIndex, as a browser saves its text."""

import json

from . import build

RUN = build.run(41_250)
PAGE = f"""\
Run 0badcafe · KernelIndex
Primary measurement
41.3µsmean
Rank 4 in its comparison group · observed 2026-03-04
Identity
implementationproject zero
projectsource code club
revisionv3
workload64 elements
comparison keysha256:0123456789abcdef…
sourceExample Board
external identry/12
{build.digest(RUN)[:30]}…
Correctness
Measurements
latency · mean41.3 µs
Canonical manifest
Show manifest
{json.dumps(build.bundle(RUN), indent=2, ensure_ascii=False)}
Published 2026-03-09 · Example BoardAll results for Scaling →JSON"""
