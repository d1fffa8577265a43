"""Advises on result files that `add` has read, by comparing their runs with those in the store."""

import functools
import itertools
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256

from msgspec import UNSET
from msgspec.structs import replace

from ..canonical import format_digest, parse_digest
from ..errors import DamagedStoreError
from ..importers.items import ImportedFile
from ..manifests.benchmarks import BenchmarkProtocol, BenchmarkRun
from ..phrases import first_few
from ..policy.corrections import corrections_of
from ..policy.groups import (
    contestant_digest,
    hardware_of,
    metric_key,
    shown_measurement,
    standing_of,
)
from ..query.context import group_names_of
from ..query.dossier import project_and_revision
from ..query.implementations import contestant_name
from ..query.snapshot import Snapshot, StoredManifest, snapshot
from ..storage.artifacts import descriptors_of
from ..storage.folder import Folder
from ..storage.manifests import with_value

# Advice looks at a sample, so that its cost does not grow with the store.
_RUNS_OF_A_FILE = 1000
_RUNS_OF_A_GROUP = 100
_GROUPS_OF_A_TASK = 20
_LISTED = 10


class FileAdviser:
    """Gathers the result files of one call, to advise on them once their runs are committed."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._held_before: set[str] = set()
        self.files: list[ImportedFile] = []

    def note_original(self, data: bytes) -> None:
        """Note whether a file was added before. Call this before its runs are committed."""
        digest = sha256(data).digest()
        with suppress(DamagedStoreError), self._folder.read() as tables:
            if descriptors_of(tables, digest):
                self._held_before.add(format_digest(digest))

    def notices(self) -> list[str]:
        """Return the advice on all files. Damage ends it early, and is for `verify` to report."""
        notices: dict[str, None] = {}
        if self.files:
            with suppress(DamagedStoreError), snapshot(self._folder) as view:
                notices |= dict.fromkeys(_personal_details(view, self.files))
                review = _Review(view)
                for file in self.files:
                    if file.original in self._held_before:
                        notices |= dict.fromkeys(review.older_runs(file))
                notices |= dict.fromkeys(review.shared_names(self.files))
                notices |= dict.fromkeys(review.new_versions(self.files))
        return list(notices)


def _name_of(file: ImportedFile) -> str:
    return file.name or "the input"


def _personal_details(view: Snapshot, files: list[ImportedFile]) -> Iterator[str]:
    """Yield one notice about the files that are kept with personal details in them."""
    found = [
        file
        for file in files
        if file.personal_details and view.tables.checked.get(parse_digest(str(file.original)))
    ]
    if found:
        kinds = " and ".join(sorted({kind for file in found for kind in file.personal_details}))
        originals = list(dict.fromkeys(str(file.original)[7:19] for file in found))
        others = "; `show RUN` names each other original" if len(originals) > _LISTED else ""
        yield (
            f"{first_few(map(_name_of, found))}: kept as it is, with {kinds}; to erase it before "
            f"you publish: kistore redact {' '.join(originals[:_LISTED])} --reason personal{others}"
        )


class _Review:
    """Compares files' runs with other runs in one snapshot."""

    def __init__(self, view: Snapshot) -> None:
        self._view = view
        self._members = functools.lru_cache(maxsize=_RUNS_OF_A_FILE)(self._read_members)
        self._by_original = functools.cache(self._read_day)

    def older_runs(self, file: ImportedFile) -> Iterator[str]:
        """Yield a notice if the file once gave other runs for its measurements, which still count.

        That happens when an importer is mended, and when options such as `--task` change.
        """
        view, current = self._view, set(file.runs)
        runs = list(self._held(file.runs))
        numbers = {
            number
            for day in {held.run.observed_at[:10] for held in runs}
            for number in self._by_original(day).get(file.original, ())
        }
        older = [
            held
            for held in view.held_among(sorted(numbers))
            if held.manifest.digest not in current
            and not corrections_of(view, held.manifest.digest)
        ]
        newer = {key: held for held in runs for key in self._likenesses(held)} if older else {}
        commands = []
        for old in older:
            if new := next(filter(None, map(newer.get, self._likenesses(old))), None):
                pair = " ".join(each.manifest.digest.hex()[:12] for each in (old, new))
                commands.append(f"kistore supersede {pair}")
        if commands:
            more = "; adding it again then lists the rest" if len(commands) > _LISTED else ""
            yield (
                f"{_name_of(file)}: older runs from this file are held, and still count "
                f"({len(commands):,}): another version or other options read it differently; "
                f"to supersede them, run: {'; '.join(commands[:_LISTED])}{more}"
            )

    def shared_names(self, files: list[ImportedFile]) -> Iterator[str]:
        """Yield notices about groups that runs of other work may have joined by name alone."""
        view = self._view
        tasks: dict[str, None] = {}
        candidates: dict[str, None] = {}
        programs: dict[str, None] = {}
        benchmarks: dict[str, None] = {}
        for file in files:
            sample = self._held(file.runs[:_RUNS_OF_A_FILE] if file.shared_name else ())
            for group, held in {standing_of(held.run).group: held for held in sample}.items():
                name, revision = contestant_name(view, held), self._revision(held)
                others = [each for each in self._members(group) if each[0] != held.label.original]
                rivals = sorted({other for _, other, _ in others} - {name})
                if file.shared_name == "program" and rivals:
                    programs |= dict.fromkeys((name, *rivals))
                    benchmarks[str(group_names_of(view, held.run).operation)] = None
                elif file.shared_name == "file" and any(each[2] == revision for each in others):
                    tasks[str(group_names_of(view, held.run).operation)] = None
                elif (
                    file.shared_name == "candidate"
                    and any(each[1:] == (name, None) for each in others)
                    and not revision
                ):
                    candidates[name] = None
        if candidates:
            yield (
                f"runs from different files count as repeats of {first_few(candidates)}; if they "
                "measure different code, add each with a --revision or --candidate of its own"
            )
        remedy = "if they do different work, add each with a --task of its own"
        if tasks:
            yield (
                f"different files share the name {first_few(tasks)}, which is taken as their "
                f"task, so their runs rank together; {remedy}"
            )
        if programs:
            yield (
                f"the programs {first_few(programs)} share the benchmark name "
                f"{first_few(benchmarks)}, so they rank against each other; {remedy}"
            )

    def new_versions(self, files: list[ImportedFile]) -> Iterator[str]:
        """Yield a notice for a tool whose version alone has started new groups."""
        seen = set()
        for held in self._held(digest for file in files for digest in file.runs[:3]):
            run = held.run
            if not isinstance(run, BenchmarkRun) or "protocol" in (held.label.supplied or ()):
                continue
            originals = {original for original, _, _ in self._members(standing_of(run).group)}
            if len(originals) == 1 and (versions := self._other_version(run)):
                tool, ours, theirs = versions
                if tool not in seen:
                    seen.add(tool)
                    yield (
                        f"{tool} {ours} starts new groups, apart from the runs of {tool} {theirs}; "
                        f"if both measure alike, add with --protocol {shlex.quote(theirs)}"
                    )

    def _other_version(self, run: BenchmarkRun) -> tuple[str, str, str] | None:
        """Return the run's tool, its version, and that of a group which differs in nothing else."""
        view = self._view
        ours = view.find_spec(run.protocol_digest)
        if not (isinstance(ours, BenchmarkProtocol) and ours.harness.version is not UNSET):
            return None
        groups = view.groups_naming(parse_digest(run.workload_digest))
        for group in itertools.islice(groups, _GROUPS_OF_A_TASK):
            other = view.held(next(view.members(group))).run
            if (
                isinstance(other, BenchmarkRun)
                and other.environment_digest == run.environment_digest
            ):
                theirs = view.find_spec(other.protocol_digest)
                if isinstance(theirs, BenchmarkProtocol) and theirs != ours:
                    version = theirs.harness.version
                    harness = replace(ours.harness, version=version)
                    if version is not UNSET and replace(ours, harness=harness) == theirs:
                        return ours.harness.name, ours.harness.version, version
        return None

    def _held(self, digests: Iterable[bytes]) -> Iterator[StoredManifest]:
        """Yield those of the runs that are held, which in a dry run may be none."""
        return filter(None, (self._view.find(format_digest(each)) for each in digests))

    def _revision(self, held: StoredManifest) -> str | None:
        return project_and_revision(self._view, held.run)[1]

    def _likenesses(self, held: StoredManifest) -> list[tuple[object, ...]]:
        """Return keys, strongest first, of which two readings of one measurement share some.

        A file that is added for another time, revision or machine gives other measurements.
        """
        run = held.run
        occasion = run.observed_at, self._revision(held), hardware_of(run, self._view.find_spec)
        task, candidate = run.workload_digest, contestant_digest(run)
        primary = shown_measurement(run)
        value = primary and primary.value
        keys = [(task, candidate, value), (task, None, value), (None, candidate, value)]
        if value is None:
            del keys[1:]
        return [(*occasion, *key) for key in (*keys, (task, candidate, metric_key(primary), None))]

    def _read_members(self, group: bytes) -> set[tuple[str | None, str, str | None]]:
        """Return the original file, candidate and revision of some of a group's imported runs."""
        view = self._view
        runs = map(view.held, itertools.islice(view.members(group), _RUNS_OF_A_GROUP))
        return {
            (held.label.original, contestant_name(view, held), self._revision(held))
            for held in runs
            if held.label.original and not corrections_of(view, held.manifest.digest)
        }

    def _read_day(self, day: str) -> dict[str | None, list[int]]:
        """Return the numbers of a day's runs by their original file, which no index has."""
        found: dict[str | None, list[int]] = {}
        for number in self._view.counted(with_value(self._view.tables, "day", day)):
            if original := self._view.held(number).label.original:
                found.setdefault(original, []).append(number)
        return found
