"""What every tool's importer builds on: the file that is being read, and its rows as manifests."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path
from typing import Any, TypeVar

from ... import limits
from ...arguments import ImportOptions
from ...errors import InputError
from ...input_files import open_input
from ...manifests.drafts import (
    make_manifest,
    non_empty,
    vendor_of,
)
from ...manifests.fields import UNKNOWN_TIME
from ...manifests.kinds import RUN_KINDS
from ...manifests.manifest import Labelled
from ...manifests.places import NOWHERE, Place, with_place
from ...phrases import first_few
from ...policy.facets import value_text
from ...policy.groups import unit_direction
from ..items import EnclosedArtifact, ImportedFile, Item, Notice, SharedName
from ..placing import Placer, is_branch_name
from ..runs import (
    Measured,
    artifact_reference,
    as_instant,
    candidate_manifest,
    parse_time,
    parse_zone,
    protocol_manifest,
    run_manifest,
    task_manifest,
    usual_metric,
    with_label,
)
from ..streams import Text, unreadable
from .documents import json_values
from .privacy import has_secret, personal_details, without_secrets
from .units import Unit, free_unit

S = TypeVar("S")

# The options that supply a fact that a file lacks.
_FACT_OPTIONS = (
    "task",
    "candidate",
    "revision",
    "branch",
    "git",
    "hardware",
    "observed_at",
    "tz",
    "unit",
    "protocol",
    "better",
)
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
    # The branch and the time of the commit, if the file has them.
    branch: str | None = None
    committed: str | None = None
    # Whether the case of the candidate's and the parameters' names is ignored in digests.
    any_case: bool = False


class ResultFile:
    """A tool's result file, with the user's import options (`given`) and the notices so far."""

    def __init__(self, text: str, path: str | None, given: ImportOptions, original: bytes) -> None:
        self.text = text
        self.given = given
        self._placer = Placer(given.get("branch"), given.get("git"))
        self._original = EnclosedArtifact(original, is_original=True)
        # A store is made to be published, so a file with a secret never enters it.
        self._digest = None if has_secret(text) else artifact_reference(original)["digest"]
        self._runs: list[bytes] = []
        # See `ImportedFile`.
        self.shared_name: SharedName | None = None
        self._occurrences = Counter[Hashable]()
        self._left_out: dict[Hashable, Mapping[str, object]] = {}
        self._other_files: dict[Path, tuple[ResultFile, dict[str, Any]]] = {}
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

    def counted_notices(self) -> list[str]:
        """Return each notice that was counted, with its count."""
        return [f"{text} ({count:,})" for text, count in self._notice_counts.items()]

    def without_secrets(self, text: str) -> str:
        """Return a command or an address as it may be stored, and note if it held a secret."""
        hidden = text if self._digest else without_secrets(text)
        if hidden != text:
            self.count_notice("names with a key or a password, which is stored as ***")
        return hidden

    def revision(self) -> str | None:
        """Return `--revision`, or with `--git` the commit, for code that is not a Candidate."""
        given = self.given.get("revision")
        commit: str | None = self._placer.identity({}, given).get("commit")
        return commit or given

    def task(self, name: str) -> str:
        """Return the task for a benchmark that the file names, with `--task` as a prefix."""
        return " ".join(filter(None, (self.use_option("task"), name)))

    def program(self, name: str) -> str:
        """Return the candidate for a program that named its own benchmarks, or `--candidate`."""
        if not (self.given.get("task") or self.given.get("candidate")):
            self.shared_name = "program"
        return self.use_option("candidate") or name

    def unnamed_candidate(self, stand_in: str = "project") -> str:
        """Return `--candidate`, or else a name that files of other code may get too."""
        if not self.given.get("candidate"):
            self.shared_name = "candidate"
        return self.use_option("candidate") or stand_in

    def protocol(
        self, harness: str, version: str | None, timer: str, statistic: str, settings: str = ""
    ) -> Labelled:
        """Return a BenchmarkProtocol, in which `--protocol` takes the place of the version."""
        version = self.use_option("protocol") or version
        return protocol_manifest(harness, version, timer, statistic, settings)

    def free_unit(self, text: str, better: str | None = None) -> Unit:
        """Return the unit of a value that may measure anything, and note if it cannot rank.

        `better` is the direction that the file gives, if any. Otherwise `--better` gives it.
        """
        better = better or self.use_option("better")
        unit = free_unit(text, better)
        if unit_direction(unit.name) is None and better:
            self.count_notice(
                f"values that are kept but not ranked, since their unit never ranks {better} first"
            )
        elif unit_direction(unit.name) is None:
            self.count_notice(
                "values that are kept but not ranked, since nothing says which way is better; "
                "for a size, --better lower does"
            )
        return unit

    def occurrence(self, key: Hashable) -> int:
        """Return how often this has been called with the key, counting this call."""
        self._occurrences[key] += 1
        return self._occurrences[key]

    def note_if_pooled(self, key: Hashable, left_out: Mapping[str, object], remedy: str) -> None:
        """Note if a row counts as a repeat of the first with its key, but differs in `left_out`."""
        first = self._left_out.setdefault(key, left_out)
        names = sorted(
            name for name in {*first, *left_out} if first.get(name) != left_out.get(name)
        )
        if names:
            self.count_notice(
                f"results that are pooled although they differ in {first_few(names)}; {remedy}"
            )

    def namesake(self, key: Hashable) -> dict[str, int]:
        """Return the parameter that keeps a benchmark apart from earlier ones with this key."""
        number = self.occurrence(key)
        if number == 1:
            return {}
        self.count_notice("benchmarks with the name of an earlier one, kept apart as namesakes")
        return {"namesake": number}

    def other_file(self, path: Path) -> tuple["ResultFile", dict[str, Any]]:
        """Return a JSON file that belongs with this one, under the same options, and its object."""
        if path not in self._other_files:
            try:
                with open_input(path) as stream:
                    content = Text(stream).rest(limits.RESULT_FILE_BYTES, "a result file")
                other = decode_result_file(content, str(path), self.given)
                value, _ = next(json_values(other.text), (InputError("it is empty"), 0))
                if isinstance(value, InputError):
                    raise value
            except OSError as error:
                raise unreadable(error).at(file=str(path)) from None
            except InputError as error:
                raise error.at(file=str(path)) from None
            self._other_files[path] = other, value
        return self._other_files[path]

    def closing_items(self) -> Iterator[Notice | ImportedFile]:
        """Yield the file's notices, and a summary of its runs if it gave any."""
        if self._runs:
            name = str(self.path) if self.path else None
            details = personal_details(self.text) if self._digest else []
            yield ImportedFile(name, self._digest, self._runs, self.shared_name, details)
            if not self._digest:
                yield Notice("the file itself is not kept, since it holds a key or a password")
        yield from map(Notice, self.counted_notices())
        unused = [
            fact
            for fact in (*_FACT_OPTIONS, "name_column")
            if self.given.get(fact) and fact not in self._ever_used
        ]
        if unused and self._runs:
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
                items = [
                    self._placer.placed(item) if isinstance(item, Labelled) else item
                    for item in read(row)
                ]
            except (InputError, OverflowError) as fault:
                too_large = InputError("a number is too large")
                error = fault if isinstance(fault, InputError) else too_large
                yield error.at(line=place) if isinstance(place, int) else error.under(place)
                continue
            if not self._digest and any(map(_holds_secret, items)):
                self.count_notice(
                    "runs whose names, sources or logs seem to hold a key, which is stored with "
                    "them; if it is a real one, revoke it before you publish"
                )
            for item in items:
                if isinstance(item, Labelled):
                    if item.manifest.digest in self._yielded:
                        continue
                    self._yielded.add(item.manifest.digest)
                    if isinstance(item.manifest.spec, RUN_KINDS):
                        if self._digest and not self._runs:
                            yield self._original
                        self._runs.append(item.manifest.digest)
                yield item

    def read_trials(
        self, rows: Iterable[tuple[S, str | int]], read: Callable[[S], Trial | None]
    ) -> Iterator[Item]:
        """Yield the items of the trial that `read` makes of each row. None skips a row."""

        def items_of(row: S) -> Iterable[Item]:
            trial = read(row)
            return self.trial_items(trial) if trial else ()

        return self.read_rows(rows, items_of)

    def trial_items(self, trial: Trial) -> Iterator[Item]:
        """Return the items of one trial, which end with its run."""
        name = trial.candidate
        parameters = dict(trial.parameters)
        name_column = self.given.get("name_column")
        if name_column in parameters:
            name = value_text(parameters.pop(name_column))
            self.use_option("name_column")
        revision = self.use_option("revision")
        identity = {**trial.identity, **non_empty(revision=revision)}
        identity |= self._placer.identity(trial.identity, revision)
        candidate = candidate_manifest(name, any_case=trial.any_case, **identity)
        task = task_manifest(trial.task, parameters, any_case=trial.any_case)
        self.require_options(
            hardware="product" not in trial.hardware, observed_at=not trial.observed
        )
        references = {
            "implementation": candidate,
            "workload": task,
            "protocol": trial.protocol,
            "environment": self.environment(trial.hardware, trial.software),
        }
        if measured := trial.measured:
            setting = b"".join(each.manifest.digest for each in references.values())
            metric = measured.metric or usual_metric(measured.unit)
            if self.occurrence((setting, metric, trial.observed)) > 1:
                self.count_notice(
                    "rows with the name and parameters of an earlier row, which count as its "
                    "repeats; if they measure something else, name them apart"
                )
        return self.run_items(
            references,
            trial.observed,
            trial.log,
            trial.notes,
            _place_in_file(trial),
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
        place: Place = NOWHERE,
        **fields: Any,
    ) -> Iterator[Item]:
        """Yield a run's artifacts, the manifests that it names, and then the run itself."""
        files: list[bytes] = []
        notes = list(notes)
        run = run_manifest(
            references,
            files,
            observed_at=self.instant(observed, notes),
            log=log.encode(errors="replace") if log else None,
            labels=self.given.get("labels"),
            **fields,
        )
        yield from map(EnclosedArtifact, files)
        yield from references.values()
        self.use_option("branch")
        self.use_option("git")
        if place != NOWHERE:
            run = Labelled(run.manifest, with_place(run.label, place))
        yield self.labelled_run(run, notes)

    def labelled_run(self, run: Labelled, notes: list[str]) -> Labelled:
        """Return a run whose label has the notes, names this file, and lists the options used."""
        supplied = [fact.replace("_", " ") for fact in _FACT_OPTIONS if fact in self._used]
        return with_label(run, supplied=supplied, notes=notes, original=self._digest)

    def environment(self, hardware: Mapping[str, Any], software: Mapping[str, Any]) -> Labelled:
        """Return an ExecutionEnvironment, taking the product from `--hardware` if it is missing."""
        self.require_options(hardware="product" not in hardware)
        product = hardware.get("product") or self.use_option("hardware")
        known = {"vendor": vendor_of(product), "product": product, "architecture": "unknown"}
        spec = {"hardware": known | dict(hardware), "software": dict(software)}
        return make_manifest("ExecutionEnvironment", product, spec)

    def instant(self, observed: str | None, notes: list[str]) -> str:
        """Return a run's `observedAt`. If a time zone had to be assumed, add that to `notes`."""
        self.require_options(observed_at=not observed)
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

    def require_options(self, **lacking: bool) -> None:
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


def _place_in_file(trial: Trial) -> Place:
    """Return a trial's branch and commit time, leaving out what is not of that form."""
    when = None
    with suppress(InputError):
        moment = parse_time(trial.committed) if trial.committed else None
        when = as_instant(moment) if moment and moment.tzinfo else None
    is_named = trial.branch is not None and is_branch_name(trial.branch)
    return Place(branch=trial.branch if is_named else None, committed_at=when)


def _holds_secret(item: Item) -> bool:
    if isinstance(item, Labelled):
        return has_secret(item.manifest.data.decode())
    return isinstance(item, EnclosedArtifact) and has_secret(item.data.decode(errors="replace"))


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
