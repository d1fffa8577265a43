"""Exports that `add` reads back: JSON Lines, and KernelIndex's submission bundle."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from ..canonical import format_digest
from ..manifests.benchmarks import BenchmarkRun
from ..manifests.kinds import OWN_KINDS, RUN_KINDS, WORKLOAD_KINDS, links
from ..manifests.labels import EXTRA_FACTS
from ..manifests.software import ImplementationRevision, SoftwareProject
from ..manifests.workloads import OperationSpec
from ..policy.corrections import corrections_of
from ..query.filters import Filter
from ..query.refs import whole_digest
from ..query.search import Match, matching
from ..query.snapshot import Snapshot, StoredManifest, linked, snapshot, with_references
from ..results import to_json
from ..storage.folder import Folder
from ..storage.manifests import find_by_name
from ..storage.objects import read_object
from ..storage.tables import NUMBER

Write = Callable[[bytes], object]

_PAGE = 1000
_CORRECTED = "runs whose retraction or supersession is not in the export (`publish` carries those)"


class ManifestExport:
    def __init__(self, folder: Folder, filters: Sequence[Filter], write: Write) -> None:
        self._folder, self._filters, self._write = folder, filters, write
        self._seen: set[int] = set()
        self.runs = self.manifests = 0
        self.remarks = Counter[str]()

    def as_lines(self) -> None:
        """Without a query, every manifest; with one, its runs and all that they lead to."""

        def lines(view: Snapshot, match: Match) -> Iterator[bytes]:
            for run in match.held(view):
                for held in self._unseen(view, run):
                    yield self._text(view, held, with_facts=True)

        for text in matching(self._folder, self._filters, lines) if self._filters else self._all():
            self._write(text + b"\n")

    def _all(self) -> Iterator[bytes]:
        start: bytes | None = b""
        while start is not None:
            with snapshot(self._folder) as view:
                rows = itertools.islice(view.tables.holdings.scan(start=start), _PAGE)
                numbers = list(dict.fromkeys(int.from_bytes(key[:8]) for key, _ in rows))
                del rows
                page = [self._text(view, view.held(n), with_facts=True) for n in numbers]
            start = NUMBER.pack(numbers[-1] + 1) if numbers else None
            yield from page

    def as_submission(self, project: str | None) -> None:
        """The runs go first, so that only what they share has to be remembered."""
        sections: dict[str, list[bytes]] = {
            name: [] for name in ("projects", "operations", "workloads", "implementations")
        }

        def bundles(view: Snapshot, match: Match) -> Iterator[bytes]:
            for run in match.held(view):
                if obstacle := _obstacle(view, run, project):
                    self.remarks[f"runs left out, since {obstacle}"] += 1
                    continue
                for held in self._unseen(view, run)[1:]:
                    if section := _section_of(held):
                        text = self._text(view, held)
                        if section == "implementations":
                            slug = held.label.project.slug if held.label.project else project
                            text = b'{"projectSlug":%b,"manifest":%b}' % (to_json(slug), text)
                        sections[section].append(text)
                parts = (
                    linked(view, run.manifest.spec, role) for role in ("protocol", "environment")
                )
                texts = (self._text(view, each) for each in (run, *parts) if each)
                yield b'{"run":%b,"protocol":%b,"environment":%b}' % tuple(texts)

        self._write(b"{")
        self._write_list("runs", matching(self._folder, self._filters, bundles))
        for name, items in sections.items():
            self._write(b",")
            self._write_list(name, items)
        self._write(b"}\n")

    def _write_list(self, name: str, items: Iterable[bytes]) -> None:
        self._write(b'"%b":[' % name.encode())
        for number, item in enumerate(items):
            self._write((b",\n" if number else b"\n") + item)
        self._write(b"\n]")

    def _unseen(self, view: Snapshot, run: StoredManifest) -> list[StoredManifest]:
        """A run, then what it leads to and has not been exported; projects too."""
        found = with_references(view, run)[1:]
        found += filter(
            None, [_project_of(view, each) for each in found if each.number not in self._seen]
        )
        new = {each.number: each for each in found if each.number not in self._seen}
        self._seen.update(new)
        return [run, *new.values()]

    def _text(self, view: Snapshot, held: StoredManifest, *, with_facts: bool = False) -> bytes:
        label = msgspec.json.decode(
            read_object(view.tables, held.holdings[0].label)[1], type=dict[str, msgspec.Raw]
        )
        members = b',"metadata":%b' % bytes(label.pop("metadata"))
        if with_facts and label:
            members += b',"%b":%b' % (EXTRA_FACTS.encode(), to_json(label))
        self.manifests += 1
        if isinstance(held.manifest.spec, RUN_KINDS):
            self.runs += 1
            self.remarks[_CORRECTED] += bool(corrections_of(view, held.manifest.digest))
        return held.manifest.data[:-1] + members + b"}"


def _project_of(view: Snapshot, held: StoredManifest) -> StoredManifest | None:
    if (project := held.label.project) is None:
        return None
    if digest := whole_digest(project.digest or ""):
        return view.find(format_digest(digest))
    named = map(view.held, find_by_name(view.tables, project.slug))
    return next((each for each in named if _section_of(each) == "projects"), None)


def _section_of(held: StoredManifest) -> str | None:
    for name, kinds in (
        ("projects", SoftwareProject),
        ("operations", OperationSpec),
        ("workloads", WORKLOAD_KINDS),
        ("implementations", ImplementationRevision),
    ):
        if isinstance(held.manifest.spec, kinds):
            return name
    return None


def _obstacle(view: Snapshot, held: StoredManifest, project: str | None) -> str | None:
    run = held.manifest.spec
    if not isinstance(run, BenchmarkRun):
        return "a bundle has no place for serving runs"
    found = {link.role: linked(view, run, link.role) for link in links(run)}
    if any(each and isinstance(each.manifest.spec, OWN_KINDS) for each in found.values()):
        return "KernelIndex knows no Task or Candidate"
    if not (found["protocol"] and found["environment"]):
        return "their protocol or environment is not held"
    if found["implementation"] and not (project or found["implementation"].label.project):
        return "their implementation has no project (--project names one)"
    return (
        "they were retracted or superseded" if corrections_of(view, held.manifest.digest) else None
    )
