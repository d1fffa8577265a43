"""One result file, and the way from its rows to manifests."""

import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ...errors import InputError
from ...manifests.drafts import checked, manifest, present, vendor_of
from ...manifests.instants import UNKNOWN_TIME
from ...manifests.manifest import Labelled
from ..items import Enclosed, Item, Notice
from ..measured import Measured
from ..trials import candidate_manifest, run_manifest, task_manifest, with_label
from ..units import as_instant, parse_time, parse_zone
from .given import Given

S = TypeVar("S")
T = TypeVar("T")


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


class Report:
    def __init__(self, text: str, path: str | None, given: Given) -> None:
        self.text, self.given = text, given
        self.path = Path(path) if path and path != "-" else None
        self._said = Counter[str]()
        self._yielded: set[bytes] = set()

    @property
    def stem(self) -> str:
        """Where nothing in a file names what it measured, its own name has to."""
        name = self.path.name.partition(".")[0] if self.path else ""
        return name.encode(errors="replace").decode() or "unnamed"

    def remark(self, text: str) -> None:
        """For one notice at the end, with a count."""
        self._said[text] += 1

    def notices(self) -> Iterator[Notice]:
        return (Notice(f"{text} ({count:,})") for text, count in self._said.items())

    def each(
        self, rows: Iterable[tuple[S, str | int]], read: Callable[[S], Iterable[Item]]
    ) -> Iterator[Item]:
        """A row gives all its items or one error. Its place is a line, or a path in words."""
        for row, place in rows:
            try:
                items = list(read(row))
            except InputError as error:
                yield error.at(line=place) if isinstance(place, int) else error.under(place)
                continue
            for item in items:
                if not isinstance(item, Labelled) or item.manifest.digest not in self._yielded:
                    yield item
                if isinstance(item, Labelled):
                    self._yielded.add(item.manifest.digest)

    def trials(
        self, rows: Iterable[tuple[S, str | int]], read: Callable[[S], Trial | None]
    ) -> Iterator[Item]:
        return self.each(rows, lambda row: self._items(trial) if (trial := read(row)) else ())

    def _items(self, trial: Trial) -> Iterator[Item]:
        revision = present(revision=self.given.get("revision"))
        candidate = candidate_manifest(trial.candidate, **{**trial.identity, **revision})
        task = task_manifest(trial.task, trial.parameters)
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
        facts = ("task", "candidate", "revision", "hardware", "observed_at", "tz", "unit")
        supplied = [fact.replace("_", " ") for fact in facts if self.given.get(fact)]
        yield from map(Enclosed, files)
        yield from references.values()
        yield with_label(run, supplied=supplied, notes=notes)

    def environment(self, hardware: Mapping[str, Any], software: Mapping[str, Any]) -> Labelled:
        if "product" not in hardware and (named := self.given.get("hardware")):
            hardware = {**hardware, "product": named}
        elif "product" not in hardware:
            self.remark("runs on unknown hardware, which rank with all such; --hardware names it")
        product = hardware.get("product", "unknown")
        known = {"vendor": vendor_of(product), "product": product, "architecture": "unknown"}
        spec = {"hardware": known | dict(hardware), "software": dict(software)}
        return checked(manifest("ExecutionEnvironment", product, spec))

    def _instant(self, observed: str | None, notes: list[str]) -> str:
        moment = parse_time(observed) if observed else self._given_time
        if moment is None:
            self.remark("runs whose time is unknown; --observed-at gives it")
            return UNKNOWN_TIME
        if moment.tzinfo is None:
            zone = self.given.get("tz")
            moment = moment.replace(tzinfo=parse_zone(zone) if zone else UTC)
            if not zone:
                self.remark("times without a zone, read as UTC; --tz names another")
                notes.append("its time had no zone, and was read as UTC")
        return as_instant(moment)

    @functools.cached_property
    def _given_time(self) -> datetime | None:
        given = self.given.get("observed_at")
        return parse_time(given) if isinstance(given, str) else given
