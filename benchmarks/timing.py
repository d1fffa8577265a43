"""Timing a job beside its peer, and measuring a process's memory."""

import gc
import os
import statistics
import subprocess
import sys
import time

KISTORE = [sys.executable, "-m", "kistore"]


def seconds(work):
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeated(work, count=100):
    return lambda: [work() for _ in range(count)]


def race(job, peer_name, ours, peer, *, rounds, per=1, unit="µs", peer_times_itself=False):
    """Alternating rounds expose both sides to the same drift of a shared machine."""
    times = [(seconds(ours), peer() if peer_times_itself else seconds(peer)) for _ in range(rounds)]
    mine, theirs = (statistics.median(side) / per for side in zip(*times, strict=True))
    ratios = sorted(b / a for a, b in times)
    scale = {"µs": 1e6, "ms": 1e3, "s": 1}[unit]
    print(
        f"| {job} | {mine * scale:,.1f} {unit} | {peer_name} | {theirs * scale:,.1f} {unit} "
        f"| {theirs / mine:.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f}) |",
        flush=True,
    )


def peak_mib(*command, **options):
    """The most anonymous memory that a command and its children had at once, sampled."""
    peak = 0
    with subprocess.Popen(
        list(map(os.fspath, command)), stdout=subprocess.DEVNULL, **options
    ) as process:
        while process.poll() is None:
            peak = max(peak, _anonymous_kib(process.pid))
            time.sleep(0.005)
    assert process.returncode == 0, command
    return peak / 1024


def _anonymous_kib(pid):
    try:
        with (
            open(f"/proc/{pid}/status") as status,
            open(f"/proc/{pid}/task/{pid}/children") as more,
        ):
            own = sum(int(line.split()[1]) for line in status if line.startswith("RssAnon"))
            return own + sum(map(_anonymous_kib, more.read().split()))
    except OSError:
        return 0
