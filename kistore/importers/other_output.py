"""Recognise output of a known tool that is not read, to say which of its outputs is."""

import re

from .streams import ForeignError

# A pattern, what the text is, and how to get a file that is read.
_OUTPUTS = (
    (rb'"Action": ?"output"', "the output of go test -json", "run go test -bench without -json"),
    (
        rb"\sBenchmark\S{0,500}+(?:[ \t]++[0-9.]++){2} ns/op",
        "Go's benchmark text with something before each line",
        "save the output of go test itself, without time stamps or indentation",
    ),
    (
        rb"(?m)^Benchmark ++Time ++CPU ++Iterations",
        "Google Benchmark's console text",
        "write a file with --benchmark_out=FILE",
    ),
    (
        rb"(?m)^Benchmark .{0,500}?Mode ++Cnt ++Score",
        "JMH's console text",
        "write a file with -rf json",
    ),
    (rb"Mean \+- std dev: ", "pyperf's console text", "write a file with -o FILE"),
    (
        rb"  Time \((?:mean \xc2\xb1|abs )",
        "hyperfine's console text",
        "write a file with --export-json FILE",
    ),
    (
        rb"(?m)^Name \(time in \S{1,3}\) ",
        "pytest-benchmark's console text",
        "write a file with --benchmark-json FILE",
    ),
    (
        rb"(?m)^\| model .{0,2000}\| ++t/s \|",
        "llama-bench's Markdown table",
        "write a file with -o json",
    ),
    (
        rb"= Serving Benchmark Result =",
        "a serving benchmark's console text",
        "write a file with vLLM's --save-result, or SGLang's --output-file",
    ),
    (
        rb"(?m)^MLPerf Results Summary",
        "one log of MLPerf's load generator",
        "add the summary_results.json of the round",
    ),
    (
        rb"(?m)^test .{1,500} \.\.\. bench: ",
        "the text of Rust's own benchmark harness",
        "use criterion, or the data.js that github-action-benchmark makes of it",
    ),
)


def refuse_other_output(top: bytes) -> None:
    """Raise if the start of a file is such output."""
    for pattern, what, hint in _OUTPUTS:
        if re.search(pattern, top):
            raise ForeignError(f"this is {what}, which is not read", hint=hint)
