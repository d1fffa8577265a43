"""Writes the exports that `add` can read back: JSON Lines, and KernelIndex's submission bundle."""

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
from ..query.context import linked, with_references
from ..query.filters import Filter
from ..query.matches import Match, matching
from ..query.refs import whole_digest
from ..query.snapshot import Snapshot, StoredManifest, snapshot
from ..results import to_json
from ..storage.folder import Folder
from ..storage.manifests import find_by_name
from ..storage.objects import read_object
from ..storage.tables import NUMBER

Write = Callable[[bytes], object]

_PAGE = 1000
_CORRECTED = "runs whose retraction or supersession is not in the export (`publish` carries those)"


class ManifestExport:
    """One export of manifests, with counts of what it has written.

    `notice_counts` maps the text of each notice to the number of runs that it applies to.
    """

    def __init__(self, folder: Folder, filters: Sequence[Filter], write: Write) -> None:
        self._folder, self._filters, self._write = folder, filters, write
        self._seen: set[int] = set()
        self.runs = self.manifests = 0
        self.notice_counts = Counter[str]()

    def write_lines(self) -> None:
        """Write JSON Lines: the matching runs and all that they lead to.

        Without a query, it writes every manifest in the store.
        """

        def lines(view: Snapshot, match: Match) -> Iterator[bytes]:
            for run in match.held(view):
                for held in self._with_unseen_references(view, run):
                    yield self._encode(view, held, with_facts=True)

        for text in (
            matching(self._folder, self._filters, lines) if self._filters else self._all_manifests()
        ):
            self._write(text + b"\n")

    def _all_manifests(self) -> Iterator[bytes]:
        """Yield the JSON of every manifest in the store, reading a page per snapshot."""
        start: bytes | None = b""
        while start is not None:
            with snapshot(self._folder) as view:
                rows = itertools.islice(view.tables.holdings.scan(start=start), _PAGE)
                numbers = list(dict.fromkeys(int.from_bytes(key[:8]) for key, _ in rows))
                del rows
                page = [self._encode(view, e, with_facts=True) for e in view.held_among(numbers)]
            start = NUMBER.pack(numbers[-1] + 1) if numbers else None
            yield from page

    def write_submission(self, project: str | None) -> None:
        """Write a submission bundle. `project` is the slug for implementations that have none.

        The runs go first, so that only the manifests that they share have to be kept in memory.
        """
        sections: dict[str, list[bytes]] = {
            name: [] for name in ("projects", "operations", "workloads", "implementations")
        }

        def bundles(view: Snapshot, match: Match) -> Iterator[bytes]:
            for run in match.held(view):
                if reason := _why_left_out(view, run, project):
                    self.notice_counts[f"runs left out, since {reason}"] += 1
                    continue
                for held in self._with_unseen_references(view, run)[1:]:
                    if section := _section_of(held):
                        text = self._encode(view, held)
                        if section == "implementations":
                            slug = held.label.project.slug if held.label.project else project
                            text = b'{"projectSlug":%b,"manifest":%b}' % (to_json(slug), text)
                        sections[section].append(text)
                parts = (
                    linked(view, run.manifest.spec, role) for role in ("protocol", "environment")
                )
                texts = (self._encode(view, each) for each in (run, *parts) if each)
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

    def _with_unseen_references(self, view: Snapshot, run: StoredManifest) -> list[StoredManifest]:
        """Return a run, then the manifests and projects that it leads to and that are new.

        Those count as exported from then on.
        """
        found = with_references(view, run)[1:]
        found += filter(
            None, [_project_of(view, each) for each in found if each.number not in self._seen]
        )
        new = {each.number: each for each in found if each.number not in self._seen}
        self._seen.update(new)
        return [run, *new.values()]

    def _encode(self, view: Snapshot, held: StoredManifest, *, with_facts: bool = False) -> bytes:
        """Return a manifest's JSON with its label's `metadata`, and count it as exported.

        `with_facts` adds the label's other facts, in a member of their own.
        """
        label = msgspec.json.decode(
            read_object(view.tables, held.holdings[0].label)[1], type=dict[str, msgspec.Raw]
        )
        members = b',"metadata":%b' % bytes(label.pop("metadata"))
        if with_facts and label:
            members += b',"%b":%b' % (EXTRA_FACTS.encode(), to_json(label))
        self.manifests += 1
        if isinstance(held.manifest.spec, RUN_KINDS):
            self.runs += 1
            self.notice_counts[_CORRECTED] += bool(corrections_of(view, held.manifest.digest))
        # The members go inside the closing brace, so that the stored bytes need no decoding.
        return held.manifest.data[:-1] + members + b"}"


def _project_of(view: Snapshot, held: StoredManifest) -> StoredManifest | None:
    """Return the project that a manifest's label names by digest or by slug, if it is held."""
    if (project := held.label.project) is None:
        return None
    if digest := whole_digest(project.digest or ""):
        return view.find(format_digest(digest))
    named = view.held_among(find_by_name(view.tables, project.slug))
    return next((each for each in named if _section_of(each) == "projects"), None)


def _section_of(held: StoredManifest) -> str | None:
    """Return the name of the bundle's list for this kind of manifest, or None if it has none."""
    for name, kinds in (
        ("projects", SoftwareProject),
        ("operations", OperationSpec),
        ("workloads", WORKLOAD_KINDS),
        ("implementations", ImplementationRevision),
    ):
        if isinstance(held.manifest.spec, kinds):
            return name
    return None


def _why_left_out(view: Snapshot, held: StoredManifest, project: str | None) -> str | None:
    """Return why a run cannot go into a submission bundle, or None if it can."""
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
    if corrections_of(view, held.manifest.digest):
        return "they were retracted or superseded"
    return None
