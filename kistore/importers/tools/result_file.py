"""What every tool's importer builds on: the file that is being read, and its rows as manifests."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ... import limits
from ...arguments import ImportOptions
from ...errors import InputError
from ...manifests.drafts import draft_manifest, non_empty, validate_draft, vendor_of
from ...manifests.fields import UNKNOWN_TIME
from ...manifests.manifest import Labelled
from ...policy.facets import value_text
from ..items import EnclosedArtifact, Item, Notice
from ..runs import (
    Measured,
    artifact_reference,
    as_instant,
    candidate_manifest,
    parse_time,
    parse_zone,
    run_manifest,
    task_manifest,
    with_label,
)

S = TypeVar("S")
T = TypeVar("T")

# The options that supply a fact that a file lacks.
_FACT_OPTIONS = ("task", "candidate", "revision", "hardware", "observed_at", "tz", "unit")
# The facts that every run needs, each with its word in the error and its flag.
_REQUIRED_FACTS = {
    "hardware": ("where", "--hardware NAME"),
    "observed_at": ("when", "--observed-at TIME"),
}
_SUFFIXES = re.compile(r"(?i)(?:\.(?:jsonl?|ndjson|[ct]sv|txt|gz|zst|xz|bz2))+\Z")


@dataclass
class Trial:
    """One measurement in a tool's file, from which a run and the manifests that it names are made.

    `identity` holds further fields of the Candidate. `hardware` and `software` are as in an
    ExecutionEnvironment; without `hardware["product"]`, the user is asked for --hardware.
    `observed` is the time as the file has it; without it, the user is asked for --observed-at.
    `status` is one of a BenchmarkRun's, and only a run that "passed" ranks.
    """

    task: str
    candidate: str
    protocol: Labelled
    parameters: Mapping[str, Any] = field(default_factory=dict)
    identity: Mapping[str, Any] = field(default_factory=dict)
    hardware: Mapping[str, Any] = field(default_factory=dict)
    software: Mapping[str, Any] = field(default_factory=dict)
    status: str = "passed"
    measured: Measured | None = None
    other_measurements: list[dict[str, Any]] = field(default_factory=list)
    observed: str | None = None
    log: str | None = None
    notes: list[str] = field(default_factory=list)
    # Whether the case of the candidate's and the parameters' names is ignored in digests.
    any_case: bool = False


def parse(value: object, shape: type[T]) -> T:
    """Convert a decoded value to `shape`. Unknown members are ignored, and numbers may be text."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(str(error)) from None


def as_parameter(value: object) -> str | float | bool:
    """Return a value as a Task's parameter.

    A number becomes a number even if it is written as text, provided that a double can hold it.
    """
    if isinstance(value, str) and re.fullmatch(
        r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?", value
    ):
        return float(value)
    if isinstance(value, int | float):
        return value if abs(value) < 2**53 else str(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


class ResultFile:
    """A tool's result file, with the user's import options (`given`) and the notices so far."""

    def __init__(self, text: str, path: str | None, given: ImportOptions, original: bytes) -> None:
        self.text = text
        self.given = given
        self._original = EnclosedArtifact(original, is_original=True)
        self._digest = artifact_reference(original)["digest"]
        self._yielded_original = False
        # The options that the current row has used, and those that any row has used.
        self._used: set[str] = set()
        self._ever_used: set[str] = set()
        self.path = Path(path) if path and path != "-" else None
        self._notice_counts = Counter[str]()
        self._yielded: set[bytes] = set()

    @property
    def stem(self) -> str:
        """Return the file's name without suffixes, to name what its content leaves unnamed."""
        name = _SUFFIXES.sub("", self.path.name) if self.path else ""
        return name.encode(errors="replace").decode() or "unnamed"

    def use_option(self, fact: str) -> Any:
        """Return an import option, and note for the run's label that the user supplied it.

        Call this only where the file itself does not give the fact.
        """
        if value := self.given.get(fact):
            self._used.add(fact)
            self._ever_used.add(fact)
        return value

    def count_notice(self, text: str) -> None:
        """Count one case of something, to be reported in a single notice at the end."""
        self._notice_counts[text] += 1

    def notices(self) -> Iterator[Notice]:
        """Yield the counted notices, and one about options that were given but not used."""
        yield from (Notice(f"{text} ({count:,})") for text, count in self._notice_counts.items())
        unused = [
            fact for fact in _FACT_OPTIONS if self.given.get(fact) and fact not in self._ever_used
        ]
        if unused and self._yielded_original:
            flags = ", ".join(f"--{fact.replace('_', '-')}" for fact in unused)
            yield Notice(f"not used, since the file says it or has no place for it: {flags}")

    def read_rows(
        self, rows: Iterable[tuple[S, str | int]], read: Callable[[S], Iterable[Item]]
    ) -> Iterator[Item]:
        """Yield the items that `read` makes of each row, or else one error for that row.

        Each row comes with its place, for errors: a line number, or a path in words. No manifest is
        yielded twice, and the file itself is yielded as an artifact before its first run.
        """
        used_by_file = set(self._used)
        for row, place in rows:
            self._used = set(used_by_file)
            try:
                items = list(read(row))
            except InputError as error:
                yield error.at(line=place) if isinstance(place, int) else error.under(place)
                continue
            for item in items:
                if (
                    isinstance(item, Labelled)
                    and item.label.original
                    and not self._yielded_original
                ):
                    self._yielded_original = True
                    yield self._original
                if not isinstance(item, Labelled) or item.manifest.digest not in self._yielded:
                    yield item
                if isinstance(item, Labelled):
                    self._yielded.add(item.manifest.digest)

    def read_trials(
        self, rows: Iterable[tuple[S, str | int]], read: Callable[[S], Trial | None]
    ) -> Iterator[Item]:
        """Yield the items of the trial that `read` makes of each row. None skips a row."""

        def items_of(row: S) -> Iterable[Item]:
            trial = read(row)
            return self._trial_items(trial) if trial else ()

        return self.read_rows(rows, items_of)

    def _trial_items(self, trial: Trial) -> Iterator[Item]:
        name = trial.candidate
        parameters = dict(trial.parameters)
        name_column = self.given.get("name_column")
        if name_column in parameters:
            name = value_text(parameters.pop(name_column))
        identity = {**trial.identity, **non_empty(revision=self.use_option("revision"))}
        candidate = candidate_manifest(name, any_case=trial.any_case, **identity)
        task = task_manifest(trial.task, parameters, any_case=trial.any_case)
        self._require_options(
            hardware="product" not in trial.hardware, observed_at=not trial.observed
        )
        return self.run_items(
            {
                "implementation": candidate,
                "workload": task,
                "protocol": trial.protocol,
                "environment": self.environment(trial.hardware, trial.software),
            },
            trial.observed,
            trial.log,
            trial.notes,
            status=trial.status,
            measured=trial.measured,
            measurements=trial.other_measurements,
        )

    def run_items(
        self,
        references: Mapping[str, Labelled],
        observed: str | None,
        log: str | None,
        notes: list[str],
        **fields: Any,
    ) -> Iterator[Item]:
        """Yield a run's artifacts, the manifests that it names, and then the run itself."""
        files: list[bytes] = []
        notes = list(notes)
        run = run_manifest(
            references,
            files,
            observed_at=self._instant(observed, notes),
            log=log.encode(errors="replace") if log else None,
            labels=self.given.get("labels"),
            **fields,
        )
        supplied = [fact.replace("_", " ") for fact in _FACT_OPTIONS if fact in self._used]
        yield from map(EnclosedArtifact, files)
        yield from references.values()
        yield with_label(run, supplied=supplied, notes=notes, original=self._digest)

    def environment(self, hardware: Mapping[str, Any], software: Mapping[str, Any]) -> Labelled:
        """Return an ExecutionEnvironment, taking the product from `--hardware` if it is missing."""
        self._require_options(hardware="product" not in hardware)
        product = hardware.get("product") or self.use_option("hardware")
        known = {"vendor": vendor_of(product), "product": product, "architecture": "unknown"}
        spec = {"hardware": known | dict(hardware), "software": dict(software)}
        return validate_draft(draft_manifest("ExecutionEnvironment", product, spec))

    def _instant(self, observed: str | None, notes: list[str]) -> str:
        """Return a run's `observedAt`. If a time zone had to be assumed, add that to `notes`."""
        self._require_options(observed_at=not observed)
        when = observed or self.use_option("observed_at")
        if when == "unknown":
            return UNKNOWN_TIME
        moment = parse_time(when) if isinstance(when, str) else when
        if moment.tzinfo is None:
            zone = self.use_option("tz")
            moment = moment.replace(tzinfo=parse_zone(zone) if zone else UTC)
            if not zone:
                self.count_notice("times without a zone, read as UTC; --tz names another")
                notes.append("its time had no zone, and was read as UTC")
        return as_instant(moment)

    def _require_options(self, **lacking: bool) -> None:
        """Raise if the file lacks the hardware or the time, and no option supplies it.

        Both are part of a run's digest, so they cannot be added once it is stored.
        """
        asked = [
            _REQUIRED_FACTS[fact]
            for fact, lacks in lacking.items()
            if lacks and not self.given.get(fact)
        ]
        if asked:
            what, flags = (" and ".join(each) for each in zip(*asked, strict=True))
            hint = f"give {flags}; the value `unknown` will do"
            raise InputError(f"the file does not say {what} this ran", hint=hint)


def decode_result_file(content: bytes, path: str | None, given: ImportOptions) -> ResultFile:
    """Return the result file with this decompressed content. Raise unless it is UTF-8."""
    try:
        return ResultFile(content.decode(), path, given, _bytes_on_disk(path) or content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError("it is not UTF-8", hint="save it as UTF-8", line=line) from None


def _bytes_on_disk(path: str | None) -> bytes | None:
    """Return the file's bytes as they are on disk, or None for a stream, which cannot be reread."""
    with suppress(OSError, ValueError):
        if path and os.path.isfile(path) and os.path.getsize(path) <= limits.RESULT_FILE_BYTES:
            return Path(path).read_bytes()
    return None
