"""`site`: the pages as static files, found by following their own links from the home page.

It notes what it wrote, so that a later call renders only the parts that may have changed.
"""

import functools
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

import msgspec

from ..errors import InputError, KistoreError
from ..progress import OnProgress, Progress
from ..query.artifacts import artifacts_of
from ..query.authority import unsealed_policy_notices
from ..query.memo import share_memos
from ..query.snapshot import Snapshot, snapshot
from ..results import Site
from ..storage import settings
from ..storage.files import as_store_error
from ..storage.folder import Folder
from ..sync.layout import INDEX
from . import paths, search_index
from .responses import HTML, Response
from .routes import is_client_error, page_at
from .site_changes import StoreState, artifact_state, basis_of, changed_parts, part_of, store_state
from .site_folder import Checksum, SiteFolder, count_redacted_chunks, site_folder
from .visits import Request, Visit

# Stored text cannot forge a match, since its quotation marks are escaped.
_LINK = re.compile(rb' (?:href|src|action|data-index)="(\.[^"#]*)')
_MANIFEST_PAGE = re.compile("(?:run|operation)/([0-9a-f]{64})/")
_STARTING_PATHS = ("", "404.html")
# The limit of Cloudflare Pages without a paid plan.
_FILES_ON_A_FREE_HOST = 20_000


class _Part(msgspec.Struct, omit_defaults=True):
    """A part as it was written: its files, the paths it links to, and its artifacts' states."""

    files: dict[str, Checksum] = {}
    links: set[str] = set()
    artifacts: dict[str, str] = {}


class _Notes(msgspec.Struct):
    """What a call leaves for the next. `index` is the checksum of the search index."""

    state: StoreState
    parts: dict[str, _Part] = {}
    index: Checksum = (0, 0)


def write_site(
    folder: Folder, target: Path, progress: OnProgress, *, compact: bool, rebuild: bool
) -> Site:
    """Write every page into the folder `target`, and remove the stale ones of an earlier call."""
    site, store = target.resolve(), folder.path.resolve()
    if site.is_relative_to(store) or store.is_relative_to(site):
        reason = "a site cannot be inside its store, nor the store inside it"
        raise InputError(reason, hint="name a folder beside the store")
    with as_store_error("write the site"), site_folder(target) as files:
        with snapshot(folder) as view:
            share_memos(view)
            crawler = _Crawler(view, files, compact=compact)
            if not rebuild:
                crawler.find_unchanged(view)
        crawler.crawl(progress)
        removed = files.remove_stale()
        with snapshot(folder) as view:
            is_steady = basis_of(view, compact=compact) == crawler.notes.state.basis
        # A policy that changed meanwhile is in some pages, and may be changed back before the next
        # call. Without notes, that call renders everything.
        notes = msgspec.json.encode(crawler.notes, order="deterministic")
        files.write_notes(notes if is_steady else b"")
    notices = crawler.notices
    if len(files.kept) > _FILES_ON_A_FREE_HOST and not compact:
        notices.append(
            f"the site has {len(files.kept):,} files, and some free hosts take only "
            f"{_FILES_ON_A_FREE_HOST:,}; --compact writes one for each run"
        )
    if not (target / INDEX).exists():
        notices.append("for the clone command to work, `kistore publish` to the same folder")
    if mirrored := count_redacted_chunks(folder, target):
        notices.append(
            f"the mirror in this folder still has chunks of redacted artifacts: {mirrored:,}; "
            "`kistore publish` to it erases them"
        )
    if settings.base_url(folder) is None:
        notices.append("for permalinks in citations, set `kistore base-url` and run this again")
    return Site(
        path=str(target),
        pages=sum(name.endswith(".html") for name in files.kept),
        files=len(files.kept),
        written=files.written,
        removed=removed,
        notices=tuple(notices),
    )


class _Crawler:
    """Writes every page and file that links lead to, except those of unchanged parts.

    Each is read in a snapshot of its own, since a long one would make a busy store grow. The notes
    have the state from before the first, so the next call sees what was written meanwhile as new.
    """

    def __init__(self, view: Snapshot, files: SiteFolder, *, compact: bool) -> None:
        self._folder, self._files, self._compact = view.folder, files, compact
        self._runs = len(view.tables.standings)
        self._unchanged: dict[str, _Part] = {}
        self._index_entries: dict[str, msgspec.Raw] = {}
        self.notes = _Notes(store_state(view, compact=compact))
        self.notices = unsealed_policy_notices(view)

    def find_unchanged(self, view: Snapshot) -> None:
        """Find the parts of the last call that are still right, and whose files are whole."""
        try:
            old = msgspec.json.decode(self._files.read_notes(), type=_Notes)
        except msgspec.DecodeError:
            return
        changed = changed_parts(view, old.state, self.notes.state)
        if changed is None:
            return
        state_of = functools.cache(functools.partial(artifact_state, view))
        for path, part in old.parts.items():
            with suppress(InputError):
                is_current = all(state_of(d) == state for d, state in part.artifacts.items())
                is_whole = all(self._files.is_whole(*file) for file in part.files.items())
                if path not in changed and is_current and is_whole:
                    self._unchanged[path] = part
        if self._files.is_whole(search_index.PATH, old.index):
            entries = search_index.entries_in(self._files.read(search_index.PATH))
            self._index_entries = {
                g: e for g, e in entries.items() if paths.group(g) not in changed
            }

    def crawl(self, progress: OnProgress) -> None:
        waiting, seen = list(_STARTING_PATHS), set(_STARTING_PATHS)
        failed = set()
        runs = 0
        while waiting:
            path = waiting.pop()
            owner = part_of(path)
            if owner in self._unchanged:
                part = self.notes.parts[owner] = self._unchanged[owner]
                self._files.kept.update(part.files)
                links = part.links
            elif (written := self._write(path, owner)) is not None:
                links = written
            else:
                failed.add(owner)
                continue
            waiting += sorted(links - seen)
            seen |= links
            runs += path == owner and path.startswith("run/") and path.endswith("/")
            progress(Progress("writing pages", runs, self._runs))
        self.notes.parts = {path: p for path, p in self.notes.parts.items() if path not in failed}

    def _write(self, path: str, owner: str | None) -> set[str] | None:
        """Write a path's file. Return the paths that it links to, or None if it is left out."""
        artifacts = self._artifact_states(path)
        try:
            response = self._render(path)
        except KistoreError as error:
            if not is_client_error(error):
                raise
            self.notices.append(f"{path} is left out: {error.message}")
            return None
        name = f"{path}index.html" if f"/{path}".endswith("/") else path
        checksum = self._files.put(name, response.body)
        links = set()
        if response.headers["Content-Type"] == HTML and isinstance(response.body, bytes):
            found = set(_LINK.findall(response.body))
            links = {urljoin(f"/{path}", link.decode())[1:] for link in found}
        if path == search_index.PATH:
            self.notes.index = checksum
        if owner:
            part = self.notes.parts.setdefault(owner, _Part())
            part.files[name] = checksum
            part.artifacts |= artifacts
            # The links of the frame around every page are reached from the home page too.
            part.links.update(link for link in links if part_of(link) not in (owner, None))
        return links

    def _render(self, path: str) -> Response:
        if path != search_index.PATH:
            return page_at(self._folder, Request(path, {}, None, self._compact))
        with snapshot(self._folder) as view:
            share_memos(view)
            visit = Visit(path, {}, None, self._compact, view)
            return search_index.search_index(visit, self._index_entries)

    def _artifact_states(self, path: str) -> dict[str, str]:
        """Return the state of each artifact that a run or operation has, given its page."""
        if not (page := _MANIFEST_PAGE.fullmatch(path)):
            return {}
        with snapshot(self._folder) as view:
            held = view.find(f"sha256:{page[1]}")
            digests = [each.digest for each in artifacts_of(view, held)] if held else []
            return {digest: artifact_state(view, digest) for digest in digests}
