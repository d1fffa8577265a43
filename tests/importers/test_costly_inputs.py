"""Inputs that are shaped to make a reader take far too long."""

from pathlib import Path

import pytest

import kistore

from ..support.build import lines
from ..support.result_files import DEFINITION, hyperfine, read_results, trace
from ..support.watchdog import survives

_SKIPPED = {"device": -1, "is_skipped": True, "skip_reason": "Unexpected error"}
_POWERS = {
    f"a{n}": {"type": "expr", "expression": "*".join([f"a{n - 1}" if n else "n"] * 8)}
    for n in range(20)
}


# Each was quadratic or worse.
COSTLY = {
    "parameters inside parameters": lambda: hyperfine(
        "a", {f"{'a ' * 9}{n}": "a" for n in range(20)}
    ),
    "many parameters": lambda: hyperfine("1 " * 10**6, {f"p{n}": f"v{n}" for n in range(10**5)}),
    "powers of powers": lambda: lines(
        [DEFINITION | {"axes": DEFINITION["axes"] | _POWERS}, trace()]
    ),
    "digits": lambda: b"n,t (ms)\n1,2\n" + (b"2," + b"1" * 130_000 + b"x\n") * 4,
    "objects on one line": lambda: b'{"axes":1,"inputs":1}' + b"{}" * 20_000 + b" " * 10**7,
    "short rows under a wide header": lambda: b"\n".join(
        [b"n" + b"".join(b",%d (s)" % n for n in range(5000)), b"1" + b",1" * 5000, b"1\n" * 10**5]
    ),
    "failures of many benchmarks": lambda: (
        b"goarch: x\n"
        + b"".join(
            b"--- FAIL: BenchmarkA%d\nk%d: v\nBenchmarkB%d-2 1 1 ns/op\n" % (n, n, n)
            for n in range(4000)
        )
    ),
    "rows under a wide profile": lambda: (
        b"ID,Process ID,Kernel Name"
        + b"".join(b",m%d" % n for n in range(20_000))
        + b"\n1,1,k,1,1" * 50_000
    ),
    "asv's empty combinations": lambda: lines(
        [{"commit_hash": "a", "results": {"time_a": {"params": [["1"] * 9] * 99}}}]
    ),
    "names of secrets": lambda: hyperfine("--a-" * 10**5 + "token=1" * 10**5 + "://a:" * 10**5, {}),
    "many devices": lambda: lines(
        [
            {
                "devices": [{"id": n, "name": "x", "sm_version": 1} for n in range(200_000)],
                "benchmarks": [{"name": "a", "states": [_SKIPPED] * 30_000}],
            }
        ]
    ),
}


@pytest.mark.parametrize("name", COSTLY)
@pytest.mark.slow
def test_a_result_file_takes_time_in_proportion_to_its_size(name):
    Path("result.json").write_bytes(COSTLY[name]())
    survives(lambda: read_results("result.json"))


def test_blank_lines_take_time_in_proportion_to_their_count():
    survives(lambda: list(kistore.digest_files(*[b"\n" * 65_000 + b"x"] * 10)))
