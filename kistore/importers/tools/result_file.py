"""One result file, and the way from its rows to manifests."""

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
from ...manifests.drafts import checked, manifest, present, vendor_of
from ...manifests.fields import UNKNOWN_TIME
from ...manifests.manifest import Labelled
from ...policy.facets import value_text
from ..items import Enclosed, Item, Notice
from ..runs import (
    Measured,
    as_instant,
    candidate_manifest,
    parse_time,
    parse_zone,
    reference_to,
    run_manifest,
    task_manifest,
    with_label,
)

S = TypeVar("S")
T = TypeVar("T")

_FACTS = ("task", "candidate", "revision", "hardware", "observed_at", "tz", "unit")
_ASKED = {"hardware": ("where", "--hardware NAME"), "observed_at": ("when", "--observed-at TIME")}
_SUFFIXES = re.compile(r"(?i)(?:\.(?:jsonl?|ndjson|[ct]sv|txt|gz|zst|xz|bz2))+\Z")


@dataclass
class Trial:
    """A row of a file. `hardware` and `software` are as in an ExecutionEnvironment."""

    task: str
    candidate: str
    protocol: Labelled
    parameters: Mapping[str, Any] = field(default_factory=dict)
    identity: Mapping[str, Any] = field(default_factory=dict)
    hardware: Mapping[str, Any] = field(default_factory=dict)
    software: Mapping[str, Any] = field(default_factory=dict)
    status: str = "passed"
    measured: Measured | None = None
    more: list[dict[str, Any]] = field(default_factory=list)
    observed: str | None = None
    log: str | None = None
    notes: list[str] = field(default_factory=list)
    # Whether the case of its names is left out of its identity.
    any_case: bool = False


def parse(value: object, shape: type[T]) -> T:
    """Members that the shape lacks are passed over, and numbers may come as text."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(str(error)) from None


def scalar(value: object) -> str | float | bool:
    """A task's parameter. A number is one however it is written, if a double can hold it."""
    if isinstance(value, str) and re.fullmatch(
        r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?", value
    ):
        return float(value)
    if isinstance(value, int | float):
        return value if abs(value) < 2**53 else str(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


class ResultFile:
    def __init__(self, text: str, path: str | None, given: ImportOptions, original: bytes) -> None:
        self.text, self.given = text, given
        self._original = Enclosed(original, is_original=True)
        self._digest = reference_to(original)["digest"]
        self._is_kept = False
        # The options that the current row has drawn on, and those that any has.
        self._used: set[str] = set()
        self._ever_used: set[str] = set()
        self.path = Path(path) if path and path != "-" else None
        self._said = Counter[str]()
        self._yielded: set[bytes] = set()

    @property
    def stem(self) -> str:
        """Where nothing in a file names what it measured, its own name has to."""
        name = _SUFFIXES.sub("", self.path.name) if self.path else ""
        return name.encode(errors="replace").decode() or "unnamed"

    def supplied(self, fact: str) -> Any:
        """An option, which the label then names. Ask only where the file is silent."""
        if value := self.given.get(fact):
            self._used.add(fact)
            self._ever_used.add(fact)
        return value

    def remark(self, text: str) -> None:
        """For one notice at the end, with a count."""
        self._said[text] += 1

    def notices(self) -> Iterator[Notice]:
        yield from (Notice(f"{text} ({count:,})") for text, count in self._said.items())
        unused = [fact for fact in _FACTS if self.given.get(fact) and fact not in self._ever_used]
        if unused and self._is_kept:
            flags = ", ".join(f"--{fact.replace('_', '-')}" for fact in unused)
            yield Notice(f"not used, since the file says it or has no place for it: {flags}")

    def each(
        self, rows: Iterable[tuple[S, str | int]], read: Callable[[S], Iterable[Item]]
    ) -> Iterator[Item]:
        """A row gives all its items or one error. Its place is a line, or a path in words."""
        of_file = set(self._used)
        for row, place in rows:
            self._used = set(of_file)
            try:
                items = list(read(row))
            except InputError as error:
                yield error.at(line=place) if isinstance(place, int) else error.under(place)
                continue
            for item in items:
                if isinstance(item, Labelled) and item.label.original and not self._is_kept:
                    self._is_kept = True
                    yield self._original
                if not isinstance(item, Labelled) or item.manifest.digest not in self._yielded:
                    yield item
                if isinstance(item, Labelled):
                    self._yielded.add(item.manifest.digest)

    def trials(
        self, rows: Iterable[tuple[S, str | int]], read: Callable[[S], Trial | None]
    ) -> Iterator[Item]:
        return self.each(rows, lambda row: self._items(trial) if (trial := read(row)) else ())

    def _items(self, trial: Trial) -> Iterator[Item]:
        name, parameters = trial.candidate, dict(trial.parameters)
        if (contender := self.given.get("name_column")) in parameters:
            name = value_text(parameters.pop(contender))
        identity = {**trial.identity, **present(revision=self.supplied("revision"))}
        candidate = candidate_manifest(name, any_case=trial.any_case, **identity)
        task = task_manifest(trial.task, parameters, any_case=trial.any_case)
        self._ask_for(hardware="product" not in trial.hardware, observed_at=not trial.observed)
        return self.run(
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
            measurements=trial.more,
        )

    def run(
        self,
        references: Mapping[str, Labelled],
        observed: str | None,
        log: str | None,
        notes: list[str],
        **fields: Any,
    ) -> Iterator[Item]:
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
        supplied = [fact.replace("_", " ") for fact in _FACTS if fact in self._used]
        yield from map(Enclosed, files)
        yield from references.values()
        yield with_label(run, supplied=supplied, notes=notes, original=self._digest)

    def environment(self, hardware: Mapping[str, Any], software: Mapping[str, Any]) -> Labelled:
        self._ask_for(hardware="product" not in hardware)
        product = hardware.get("product") or self.supplied("hardware")
        known = {"vendor": vendor_of(product), "product": product, "architecture": "unknown"}
        spec = {"hardware": known | dict(hardware), "software": dict(software)}
        return checked(manifest("ExecutionEnvironment", product, spec))

    def _instant(self, observed: str | None, notes: list[str]) -> str:
        self._ask_for(observed_at=not observed)
        if (when := observed or self.supplied("observed_at")) == "unknown":
            return UNKNOWN_TIME
        moment = parse_time(when) if isinstance(when, str) else when
        if moment.tzinfo is None:
            zone = self.supplied("tz")
            moment = moment.replace(tzinfo=parse_zone(zone) if zone else UTC)
            if not zone:
                self.remark("times without a zone, read as UTC; --tz names another")
                notes.append("its time had no zone, and was read as UTC")
        return as_instant(moment)

    def _ask_for(self, **lacking: bool) -> None:
        """Before anything is stored: both are part of a run's digest, and cannot be added later."""
        asked = [
            _ASKED[fact] for fact, lacks in lacking.items() if lacks and not self.given.get(fact)
        ]
        if asked:
            what, flags = (" and ".join(each) for each in zip(*asked, strict=True))
            hint = f"give {flags}; the value `unknown` will do"
            raise InputError(f"the file does not say {what} this ran", hint=hint)


def decode_result_file(content: bytes, path: str | None, given: ImportOptions) -> ResultFile:
    """Return the result file with this decompressed content. Raise unless it is UTF-8."""
    try:
        return ResultFile(content.decode(), path, given, _as_saved(path) or content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError("it is not UTF-8", hint="save it as UTF-8", line=line) from None


def _as_saved(path: str | None) -> bytes | None:
    """Return the file's bytes as they are on disk, or None for a stream, which cannot be reread."""
    with suppress(OSError, ValueError):
        if path and os.path.isfile(path) and os.path.getsize(path) <= limits.RESULT_FILE_BYTES:
            return Path(path).read_bytes()
    return None
