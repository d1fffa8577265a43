"""Formats results as text and as JSON, so that the terminal and the pages show the same."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

from .manifests.fields import UNIT_EXPONENTS, UNKNOWN_TIME, format_value
from .policy.facets import config_line
from .policy.groups import evident_direction
from .results import (
    Artifact,
    Comparison,
    Group,
    ImplementationRank,
    ManifestDossier,
    Measurement,
    Pair,
    Receipt,
    Record,
    Repeats,
    Run,
    RunDossier,
    Statement,
    to_json,
)

# Control characters, line separators, bidirectional overrides, and bytes of undecodable file names.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)

# The same kinds of character in UTF-8, as far as a JSON encoder leaves them unescaped.
_UNSAFE_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")

# Rows of a name and a value. A row without a value is not shown.
Facts = list[tuple[str, str | None]]

_STATEMENTS_SHOWN = 20

# Any other code reads well enough in lower case.
_CODES_IN_WORDS = {
    "MISSING_PRIMARY_METRIC": "no measurement",
    "UNKNOWN_DIRECTION": "its unit does not say which way is better",
    "NON_POSITIVE_VALUE": "a time of zero or less",
    "RERUN": "a rerun, which takes no place of its own",
    "BEYOND_FLOOR": "too good to believe",
    "STATUS_INCORRECT_NUMERICAL": "wrong values in its output",
    "STATUS_INCORRECT_SHAPE": "an output of the wrong shape",
    "STATUS_INCORRECT_DTYPE": "an output of the wrong dtype",
    "STATUS_TIMEOUT": "timed out",
    "STATUS_RESOURCE_EXCEEDED": "ran out of resources",
    "METRIC_NOT_REPORTED": "does not report that metric",
    "CONSTRAINT_NOT_MET": "misses a constraint",
    "UNIT_MISMATCH": "a time that is not in milliseconds",
    "NO_PUBLIC_SOURCE": "its source is not public",
    "NO_INSTALL_RECIPE": "it has no recipe to install it",
    "LICENSE_UNKNOWN": "its licence is unknown",
}


# Text and JSON that are safe to print


def safe(text: str) -> str:
    """Return the text with escapes for the characters that could control or garble a display."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def json_document(value: object) -> bytes:
    """Encode a value as one line of JSON that is safe to print."""
    return _safe_json(value) + b"\n"


def json_array(rows: Iterable[object]) -> Iterator[bytes]:
    """Yield a JSON array in pieces: one for each row, as it arrives, and one that closes it."""
    count = 0
    for count, row in enumerate(rows, 1):
        yield (b"[\n" if count == 1 else b",\n") + _safe_json(row)
    yield b"\n]\n" if count else b"[]\n"


def _safe_json(value: object) -> bytes:
    return _UNSAFE_IN_JSON.sub(lambda match: rb"\u%04x" % ord(match[0].decode()), to_json(value))


# Single values


def counted(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun, such as "1 run" or "1,200 runs"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def short(digest: str | None) -> str | None:
    """Return the first 12 hex digits of a digest."""
    return digest and digest.removeprefix("sha256:")[:12]


def size_of(size: int | None) -> str | None:
    """Format a number of bytes, such as "1.5 MiB"."""
    if size is None:
        return None
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> power:
            return f"{size / (1 << power):,.1f} {unit}"
    return counted(size, "byte")


def percent(share: float | None) -> str | None:
    """Format a share, such as "3.0%" for 0.03."""
    return None if share is None else f"{share:.1%}"


def day_of(instant: str) -> str | None:
    """Return the date of a timestamp, or None if the time is unknown."""
    return None if instant == UNKNOWN_TIME else instant[:10]


def range_of(low: float, high: float, unit: str) -> str:
    """Format two values as "low to high", with as many digits as it takes to tell them apart."""
    first, last = format_value(low, unit), format_value(high, unit)
    if low == high:
        return f"exactly {first}"
    if first == last:
        shown = first.partition(" ")[2]
        # A time is shown in a unit that suits it.
        is_time = unit in UNIT_EXPONENTS and shown.replace("µ", "u") in UNIT_EXPONENTS
        power = UNIT_EXPONENTS[unit] - UNIT_EXPONENTS[shown.replace("µ", "u")] if is_time else 0
        ends = [Decimal(repr(end)).scaleb(power) for end in (low, high)]
        places = max(-(ends[1] - ends[0]).adjusted(), 0)
        first, last = (f"{end:,.{places}f} {shown}" for end in ends)
    return f"{first} to {last}"


def joined(*parts: str | None) -> str:
    """Join the parts that are not empty, with a dot between them."""
    return " · ".join(part for part in parts if part)


def in_words(code: str) -> str:
    """Return a code such as MISSING_PRIMARY_METRIC as a visitor would say it."""
    return _CODES_IN_WORDS.get(code) or code.removeprefix("STATUS_").replace("_", " ").lower()


# Cells about a run, a group or a record


def task_of(operation: str | None, workload: str | None) -> str:
    """Return "operation · workload", or only the workload if its title has the operation in it."""
    return workload if workload and (operation or "") in workload else joined(operation, workload)


def shape_of(operation: str | None, workload: str | None) -> str | None:
    """Return a workload's title for use beside its operation's, which it often begins with."""
    return workload and workload.removeprefix(f"{operation} · ")


def name_of(run: Run) -> str:
    """Return the name under which a run is listed, marked if logs disagree about its credit."""
    name = run.implementation or run.title or run.name
    return f"{name} (credit contested)" if run.contested else name


def config_text(run: Run) -> str | None:
    """Format a run's config, such as "BLOCK=32, warps=4"."""
    return config_line(run.config) or None


def revision_of(run: Run) -> str | None:
    """Return a run's revision with a commit cut short, unless its name says as much."""
    revision = re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28}\b", r"\1", run.revision or "")
    words, name = (re.sub(r"[\W_]+", " ", f" {each} ") for each in (revision, name_of(run)))
    return None if not revision or words in name else revision


def value_of(run: Run) -> str | None:
    """Format a run's value with its unit, or else a serving run's objectives."""
    if run.value is not None and run.unit:
        return format_value(run.value, run.unit)
    return ", ".join(
        f"{each.metric} {each.statistic} {format_value(each.value, each.unit)}"
        for each in run.objectives or ()
    )


def interval_of(run: Run | ImplementationRank) -> str | None:
    """Format the 95% interval as "low to high", if there is one, and say if it is ignored."""
    if not run.interval:
        return None
    text = range_of(*run.interval, run.unit or "")
    return f"{text} (ignored)" if isinstance(run, Run) and run.interval_ignored else text


def metric_of(row: Run | Group) -> str | None:
    """Return the metric with its statistic, such as "latency (median)"."""
    is_evident = row.unit is None or row.better is None or evident_direction(row.unit)
    direction = "" if is_evident or row.kind != "BenchmarkRun" else f", {row.better} is better"
    return row.metric and f"{row.metric} ({row.statistic}{direction})"


def place_of(run: Run) -> str | None:
    """Return the text of a run's rank column.

    That is its rank, "frontier", "dominated", "retracted", "superseded", "rerun", or nothing.
    """
    if run.rank is None and run.frontier is not None:
        return "frontier" if run.frontier else "dominated"
    if run.rank:
        return str(run.rank)
    shown = (each for each in run.reasons or () if each in ("RETRACTED", "SUPERSEDED", "RERUN"))
    return next(shown, "").lower()


def reasons_of(run: Run) -> str:
    """Say in words why a run cannot rank, or return nothing if it can."""
    return ", ".join(map(in_words, run.reasons or ()))


def repeats_note(repeats: Repeats | None, unit: str | None) -> str | None:
    """Describe an implementation's runs, such as "4 runs, median 40 ms, 35 µs to 44 ms"."""
    if repeats is None:
        return None
    parts = [f"WRONG OUTPUT in {counted(repeats.incorrect, 'run')}"] if repeats.incorrect else []
    if failed := repeats.failed - repeats.incorrect:
        parts.append(f"{failed} failed")
    if repeats.runs > 1:
        values = (repeats.median, repeats.minimum, repeats.maximum)
        median, low, high = (format_value(each or 0, unit or "") for each in values)
        spread = f"median {median}, {low} to {high}" if low != high else f"all {low}"
        parts.append(f"{repeats.runs} runs, {spread}")
    return "; ".join(parts)


def match_of(run: Run) -> str:
    """Describe the run that a search matched: its name, revision, value and place."""
    place = f"rank {run.rank:,}" if run.rank else reasons_of(run) or place_of(run)
    return joined(name_of(run), config_text(run), revision_of(run), value_of(run), place)


def best_of(group: Group) -> str | None:
    """Format a group's best value, or say that none of its runs ranks."""
    if group.best is None:
        return None if group.ranked else "none ranks"
    return format_value(group.best, group.unit or "")


def leader_of(group: Group) -> str | None:
    """Return the name of a group's leader, and say if it shares its rank."""
    if group.leader_name and group.leaders > 1:
        return f"{group.leader_name} (one of {group.leaders})"
    return group.leader_name


def leader_note(group: Group) -> str:
    """Return what the leader's other runs say, and how many runs of the group's setting failed."""
    failed = f"{group.failed:,} failed in all" if group.failed else None
    return joined(repeats_note(group.leader_repeats, group.unit), failed)


def record_note(record: Record) -> str:
    """Return the remarks on a record: a narrow margin, a tie, a correction or a late entry."""
    voided = (
        f"{short(each.digest)} had {format_value(each.value, record.unit)} until its "
        f"{each.correction.type} on {each.correction.at[:10]}"
        for each in record.voided
    )
    return joined(
        "margin within noise" if record.within_noise else None,
        "rank 1 is shared" if record.shared else None,
        "through a correction" if record.cause == "correction" else None,
        _late_note(record),
        *voided,
    )


def _late_note(record: Record) -> str | None:
    if not (record.displaced and record.logged_at):
        return None
    displaced = counted(len(record.displaced), "record")
    return f"logged on {record.logged_at[:10]}, after {displaced} that it displaced"


# Comparisons


def change_of(pair: Pair) -> str:
    """Format the change from baseline to candidate, such as "-20.0% (1.25× speed)".

    The sign says whether the value rose or fell, not whether that is better.
    """
    if pair.change is None or not (pair.baseline and pair.candidate):
        return ""
    rose = (pair.candidate.value or 0) >= (pair.baseline.value or 0)
    change = f"{abs(pair.change) if rose else -abs(pair.change):+.1%}"
    return f"{change} ({_format_speedup(pair.speedup, pair.metric)})" if pair.speedup else change


def comparison_remarks(result: Comparison) -> list[str]:
    """Return the sentences that follow a comparison's table: its summary and its caveats."""
    remarks = []
    if result.looser:
        remarks.append("LOOSER COMPARISON: these runs were measured under different conditions.")
    shapes = sum(pair.metric == result.metric for pair in result.pairs)
    if result.speedup and shapes > 1:
        mean = _format_speedup(result.speedup, result.metric)
        remarks.append(f"Geometric mean of {result.metric} over {shapes} shapes: {mean}.")
    sides = (side for pair in result.pairs for side in (pair.baseline, pair.candidate) if side)
    if earlier := sum(side.earlier for side in sides):
        remarks.append(f"Left out: {counted(earlier, 'run')} of earlier revisions.")
    if any(pair.verdict.startswith("too few") for pair in result.pairs):
        remarks.append(
            "A side has no usable interval: it has fewer than six samples, only their summary, "
            "or samples that scatter too widely."
        )
    if not result.comparable:
        remarks.append("Not comparable: a baseline or candidate is missing, or in another group.")
        old = {pair.operation for pair in result.pairs if pair.baseline}
        new = {pair.operation for pair in result.pairs if pair.candidate}
        if old and new and not old & new:
            remarks.append("If both sides did the same work, add their files with one --task NAME.")
    if result.threshold is not None and (result.regressions or result.comparable):
        remarks.append(f"{counted(result.regressions, 'regression')} beyond {result.threshold:g}%.")
    return remarks


def _format_speedup(speedup: float, metric: str | None) -> str:
    return f"{speedup:.2f}× {'speed' if metric in ('latency', 'throughput') else 'as good'}"


# Dossiers


def corrections_in(run: RunDossier) -> list[Statement]:
    """Return the retractions and supersessions of a run that are in effect."""
    return [s for s in run.statements if s.effective and s.type in ("retraction", "supersession")]


def standing_of(run: RunDossier, spell: Callable[[str], str] = str) -> str:
    """Describe a run's place in its group, such as "rank 2 in a group of 14".

    `spell` gives the text of a code.
    """
    if run.reasons:
        place = f"not ranked: {', '.join(map(spell, run.reasons))}"
    elif run.rank:
        place = f"rank {run.rank} in a group of {run.ranked:,}"
    else:
        place = f"{'on' if run.frontier else 'behind'} the frontier of {counted(run.ranked, 'run')}"
    return joined(place, run.profile and run.profile.replace("_", "-") + " comparison")


def status_facts(run: RunDossier, spell: Callable[[str], str] = str) -> Facts:
    """Return the rows about a run's status, its gap to the leader, and its evidence level."""
    stale = " (stale: over 180 days ago)" if run.stale else ""
    observed = run.observed_at + stale if day_of(run.observed_at) else None
    lacking = ", ".join(map(spell, run.deployment_obstacles or ()))
    return [
        ("status", run.status),
        ("gap to #1", f"{run.gap:.1%} behind {short(run.leader)}" if run.gap else None),
        ("95% interval", interval_of(run)),
        ("repeats", repeats_note(run.repeats, run.unit)),
        ("evidence", f"{run.evidence}: {run.evidence_basis}"),
        ("next level", run.evidence_next),
        ("deployable", "yes" if run.deployable else lacking and f"no: {lacking}"),
        ("observed", observed),
        ("published", run.published_at),
    ]


def identity_facts(run: RunDossier) -> Facts:
    """Return the rows that say what was measured, where, and where the result came from."""
    unknown_key = "none while its workload is not held, or is a Task"
    return [
        ("implementation", run.implementation),
        ("config", config_text(run)),
        ("project", run.project),
        ("revision", run.revision),
        ("operation" if run.kind == "BenchmarkRun" else "model", run.operation),
        # A serving workload's title may name a sibling benchmark. Only the group's is then right.
        ("workload", run.workload if (run.workload or "") in run.group_title else None),
        ("shape", run.workload_summary if run.workload_summary != run.workload else None),
        ("hardware", run.hardware),
        ("protocol", run.protocol),
        ("source", run.source),
        ("attribution", run.attribution),
        ("license", run.license),
        ("external id", run.external_id),
        ("upstream id", run.upstream_id),
        *_page_names(run),
        *((f"label {k}", v) for k, v in run.label["metadata"].get("labels", {}).items()),
        ("group title", run.group_title),
        ("group", run.group),
        ("comparison key", run.comparison_key or unknown_key),
        *entry_facts(run),
    ]


def _page_names(run: RunDossier) -> Iterator[tuple[str, str]]:
    """Yield the names on the run's saved page that differ from those in the held manifests."""
    page = run.label.get("page") or {}
    for fact in ("implementation", "project", "revision", "operation", "source"):
        if page.get(fact) and page[fact] != getattr(run, fact):
            yield "on its page", f"{fact}: {page[fact]}"


def entry_facts(dossier: RunDossier | ManifestDossier) -> Facts:
    """Return the rows for a manifest's name, digest, log entries and warnings."""
    return [
        ("name", dossier.name),
        ("digest", dossier.digest),
        *(("logged", f"entry {log.index} of {log.origin}, {log.at}") for log in dossier.logs),
        *(("warning", warning) for warning in dossier.warnings),
    ]


def measured_values(measurements: Sequence[Measurement]) -> Facts:
    """Return a row for each measurement, with its value and unit."""
    return [(f"{m.metric} · {m.statistic}", format_value(m.value, m.unit)) for m in measurements]


def measurement_facts(run: RunDossier) -> Facts:
    """Return the rows for a run's measurements and its number of samples."""
    return [
        *measured_values(run.measurements),
        ("samples", f"{run.samples:,}" if run.samples else None),
    ]


def statement_facts(statement: Statement) -> Facts:
    """Return the rows for the content of a statement."""
    value = statement.value
    return [
        ("type", statement.attestation),
        ("reason", statement.reason),
        ("run", statement.run),
        ("measured", None if value is None else format_value(value, statement.unit or "")),
        ("environment", statement.environment),
        ("note", statement.note),
        ("link", statement.link),
        ("upstream", statement.upstream_at),
    ]


def statements_to_show(statements: Sequence[Statement]) -> list[Statement]:
    """Return all statements that are in effect or by a trusted key, and the latest of the rest.

    Anyone can sign any number of statements, and those must not crowd out the ones that count.
    """
    others = [each for each in statements if not (each.effective or each.roles)]
    hidden = {each.digest for each in others[:-_STATEMENTS_SHOWN]}
    return [each for each in statements if each.digest not in hidden]


def state_of(artifact: Artifact) -> str:
    """Return an artifact's state, and for a redacted one who redacted it, when and why."""
    if redaction := artifact.redaction:
        who, day = redaction.author_name, redaction.at[:10]
        return f"{artifact.state} by {who} on {day}: {redaction.reason}"
    return artifact.state


# Commands and links to hand to a reader


def key_options(authority: object, keys: Iterable[object]) -> list[str]:
    """Return the options with which a command trusts an authority, if there is one, and logs."""
    options = ["--authority", str(authority)] if authority else []
    return options + [w for key in keys if key != authority for w in ("--key", str(key))]


def verify_options(receipt: Receipt) -> list[str]:
    """Return the options with which `verify` says of a receipt what its store does."""
    has_sealed_policy = receipt.seal and receipt.seal.policy
    return key_options(receipt.authority, () if has_sealed_policy else receipt.keys)


def run_path(digest: str) -> str:
    """Return the path of a run's page, relative to the base URL."""
    return f"run/{digest.removeprefix('sha256:')}/"
