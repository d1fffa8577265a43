"""`site`: the pages as static files, found by following their own links from the home page."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urljoin

from ..errors import InputError, KistoreError
from ..progress import OnProgress, Progress
from ..query.authority import unsealed_policy_notices
from ..query.snapshot import snapshot
from ..results import Site
from ..storage import settings
from ..storage.files import as_store_error
from ..storage.folder import Folder
from ..sync.layout import INDEX
from .responses import HTML, Response
from .routes import is_client_error, page_at
from .site_folder import count_redacted_chunks, site_folder
from .visits import Request

# Stored text cannot forge a match, since its quotation marks are escaped.
_LINK = re.compile(rb' (?:href|src|action|data-index)="(\.[^"#]*)')
_STARTING_PATHS = ("", "404.html")


def write_site(folder: Folder, target: Path, progress: OnProgress) -> Site:
    """Write every page into the folder `target`, and remove the stale ones of an earlier call."""
    site, store = target.resolve(), folder.path.resolve()
    if site.is_relative_to(store) or store.is_relative_to(site):
        reason = "a site cannot be inside its store, nor the store inside it"
        raise InputError(reason, hint="name a folder beside the store")
    with snapshot(folder) as view:
        total, notices = len(view.tables.standings), unsealed_policy_notices(view)
    pages = runs = 0
    with as_store_error("write the site"), site_folder(target) as files:
        for path, response in _crawl(folder, notices):
            is_folder = f"/{path}".endswith("/")
            files.put(f"{path}index.html" if is_folder else path, response.body)
            pages += response.headers["Content-Type"] == HTML
            runs += path.endswith("/manifest.json")
            progress(Progress("writing pages", runs, total))
        removed = files.remove_stale()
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
        pages=pages,
        files=len(files.kept),
        written=files.written,
        removed=removed,
        notices=tuple(notices),
    )


def _crawl(folder: Folder, notices: list[str]) -> Iterator[tuple[str, Response]]:
    """Yield the path and response of every page and file that links lead to.

    Each is read in a snapshot of its own, since a long one would make a busy store grow.
    """
    waiting, seen = list(_STARTING_PATHS), set(_STARTING_PATHS)
    while waiting:
        path = waiting.pop()
        try:
            response = page_at(folder, Request(path, {}, None))
        except KistoreError as error:
            if not is_client_error(error):
                raise
            notices.append(f"{path} is left out: {error.message}")
            continue
        if response.headers["Content-Type"] == HTML and isinstance(response.body, bytes):
            links = set(_LINK.findall(response.body))
            found = {urljoin(f"/{path}", link.decode())[1:] for link in links} - seen
            seen |= found
            waiting += sorted(found)
        yield path, response
