"""Read a KernelIndex run page that was saved as text.

The page holds a run bundle, below a summary that must agree with it.
"""

import re
from fractions import Fraction

from msgspec import UNSET

from .. import limits
from ..canonical import format_digest
from ..errors import InputError, quoted
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.fields import UNIT_EXPONENTS, format_value
from ..manifests.labels import Page
from ..manifests.manifest import Labelled
from ..manifests.validation import not_utf8
from ..policy.groups import Primary, primary_measurement
from .items import line_of, with_facts
from .json_documents import next_value, too_long
from .kernelindex import read_run_bundle
from .streams import Text

MANIFEST_HEADING = rb"(?mi)^[ \t]*Canonical manifest[ \t]*$"
_BUNDLE_START = re.compile(MANIFEST_HEADING + rb"[^{]{0,200}(?=\{)")
_QUANTITY = re.compile(r"(-?[0-9][0-9,]*(?:\.([0-9]+))?)\s*(.*)")

# The terms of the Identity section in the page's order, and the label fact that each gives.
# A browser puts a tab, a line break or nothing between a term and its value.
_IDENTITY_TERMS = {
    "implementation": "implementation",
    "project": "project",
    "revision": "revision",
    "workload": "workload",
    "comparison key": None,
    "source": "source",
    "external id": "external_id",
}
_EDITED_HINT = "the page was changed after it was published; save it again"


def read_page(text: Text) -> list[Labelled]:
    """Return the page's run, protocol and environment. Raise if its summary contradicts them."""
    if not text.ended or len(text.buffer) > limits.DOCUMENT_BYTES:
        raise too_long()
    text.check_complete()
    text.buffer = normalize_whitespace(text.buffer)
    start = _BUNDLE_START.search(text.buffer)
    if start is None:
        hint = 'open "Show manifest" before saving it, or use its JSON link'
        raise InputError("the page was saved without its manifest", hint=hint)
    summary = _decode(text.buffer[: start.start()])
    text.advance(start.end())
    document = next_value(text, ())
    try:
        run, *companions = read_run_bundle(document.node)
    except InputError as error:
        raise error.at(line=line_of(document, error.path)) from None
    footer = text.buffer[text.position :]
    if _BUNDLE_START.search(footer):
        raise InputError("holds more than one page", hint="save each page to a file of its own")
    if re.search(r'apiVersion"?\s*:', summary + _decode(footer)):
        raise InputError("holds a page and other manifests", hint="give the page a file of its own")

    spec = run.manifest.spec
    assert isinstance(spec, BenchmarkRun)
    _check_headline(summary, primary_measurement(spec))
    _check_digest(summary, format_digest(run.manifest.digest))
    _check_details(summary, spec)
    return [with_facts(run, page=_facts(summary, _decode(footer))), *companions]


def normalize_whitespace(data: bytes) -> bytes:
    """Undo what a browser's copying does: other line ends, and no-break spaces as indentation."""
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return re.sub(rb"(?m)^(?: |\xc2\xa0)+", b" ", data)


def _decode(data: bytes) -> str:
    """Decode UTF-8, and strip each line."""
    try:
        return "\n".join(line.strip() for line in data.decode().split("\n"))
    except UnicodeDecodeError as error:
        raise not_utf8(error) from None


def _edited_error(summary: str, position: int, reason: str) -> InputError:
    """Return the error for a summary that contradicts the manifest at `position`."""
    return InputError(reason, hint=_EDITED_HINT, line=summary.count("\n", 0, position) + 1)


def _check_digest(summary: str, digest: str) -> None:
    """Raise unless the summary shows the run's digest, or at least its first 16 digits."""
    shown = [
        match
        for match in re.finditer(r"(?mi)^(comparison key\s*)?(?:digest\s*)?(sha256:\w*)", summary)
        if not match[1]
    ]
    if not shown or len(shown[0][2]) < len("sha256:") + 16:
        raise InputError(
            "the page shows no digest to check its manifest against", hint=_EDITED_HINT
        )
    if not digest.startswith(shown[0][2]):
        reason = f"the page shows the digest {shown[0][2][:71]}…, but its manifest has {digest}"
        raise _edited_error(summary, shown[0].start(), reason)


def _check_headline(summary: str, primary: Primary | None) -> None:
    """Raise unless the summary's headline is the run's primary measurement."""
    # The number, its unit and its statistic may be on one line or on three.
    match = re.search(r"(?mi)^Primary measurement\n+(.*(?:\n+.*){0,2})", summary)
    headline = match[1] if match else ""
    if primary is None:
        actual = "no measurement"
        agrees = not _QUANTITY.match(headline)
    else:
        actual = f"{format_value(primary.value, primary.unit)} {primary.statistic}"
        rest = _after_value(headline.replace("\n", " "), primary.value, primary.unit)
        agrees = rest is not None and rest.startswith(primary.statistic)
    if not agrees:
        shown = quoted(headline.partition("\n")[0])
        reason = f"the page's headline is {shown}, but its manifest has {actual}"
        raise _edited_error(summary, match.start(1) if match else 0, reason)


def _check_details(summary: str, run: BenchmarkRun) -> None:
    """Raise unless the date and the latencies elsewhere in the summary agree with the run."""
    observed = re.search(r"· observed ([0-9]{4}-[0-9]{2}-[0-9]{2})", summary)
    if observed and observed[1] != run.observed_at[:10]:
        reason = f"the page says observed {observed[1]}, but its manifest has {run.observed_at}"
        raise _edited_error(summary, observed.start(), reason)
    if run.timing is UNSET:
        return
    for row in re.finditer(r"(?m)^latency · (mean|median)\s*([0-9].*)", summary):
        value = getattr(run.timing.latency_ns, row[1])
        if value is not UNSET and _after_value(row[2], value, "ns") is None:
            actual = format_value(value, "ns")
            reason = (
                f"the page's {row[1]} latency is {quoted(row[2])}, but its manifest has {actual}"
            )
            raise _edited_error(summary, row.start(), reason)


def _after_value(shown: str, value: float, unit: str) -> str | None:
    """Return what follows the number and unit in `shown`, or None if they are not `value`.

    They must agree with it to three digits or more.
    """
    match = _QUANTITY.match(shown[:200])
    if match is None:
        return None
    units = list(UNIT_EXPONENTS) if unit in UNIT_EXPONENTS else [unit]
    shown_unit = next((each for each in units if match[3].startswith(each)), None)
    if shown_unit is None:
        return None
    scale = Fraction(10) ** (UNIT_EXPONENTS.get(unit, 0) - UNIT_EXPONENTS.get(shown_unit, 0))
    actual = Fraction(repr(value)) * scale
    last_place = Fraction(1, 10 ** len(match[2] or ""))
    tolerance = min(last_place / 2, abs(actual) / 200)
    if abs(Fraction(match[1].replace(",", "")) - actual) > tolerance:
        return None
    return match[3].removeprefix(shown_unit).lstrip()


def _facts(summary: str, footer: str) -> Page:
    """Return the names and the date that the page shows, for the run's label."""
    facts = {}
    identity = re.search(r"(?msi)^Identity$(.*?)(?:^Correctness$|\Z)", summary)
    rest = identity[1] if identity else ""
    for term, name in _IDENTITY_TERMS.items():
        if match := re.search(rf"(?mi)^{term}\s*(.+)", rest):
            rest = rest[match.end() :]
            if name:
                facts[name] = match[1]
    for name, pattern, where in (
        ("id", r"(?m)^Run ([0-9a-f-]{8,36})\b", summary),
        ("published", r"Published ([0-9]{4}-[0-9]{2}-[0-9]{2})", footer),
        ("operation", r"All results for (.{1,200}?) ?→", footer),
    ):
        if match := re.search(pattern, where):
            facts[name] = match[1]
    return Page(**facts)
