"""Maps paths to pages. `serve` and `site` both use it, and so show the same pages."""

import re
from collections.abc import Callable
from importlib.resources import files
from urllib.parse import quote

from ..errors import InputError, KistoreError, NotComparableError, RefError
from ..query.memo import share_memos
from ..query.snapshot import snapshot
from ..storage.folder import Folder
from . import histories, overviews, paths, rankings, runs
from .missing import missing_page
from .render import POLICY
from .responses import Response, content, plain
from .search_index import search_index
from .verifier import verifier_page
from .visits import MovedError, Request, Visit

_ASSETS = {
    "assets/style.css": "text/css; charset=utf-8",
    "assets/search.js": "text/javascript; charset=utf-8",
    "assets/query.js": "text/javascript; charset=utf-8",
    "assets/icon.svg": "image/svg+xml",
}

_REF, _PAGE = "(?P<ref>[^/]+)", "(?:(?P<number>[1-9][0-9]{0,5})/)?"
_ROUTES: dict[str, Callable[..., Response]] = {
    "": overviews.home,
    f"log/{_REF}[.]json": overviews.checkpoint_json,
    "search/": overviews.search,
    f"operations/{_PAGE}": overviews.operations,
    f"groups/{_PAGE}": overviews.groups,
    "groups/index[.]json": overviews.groups_json,
    f"operation/{_REF}/{_PAGE}": rankings.operation,
    f"operation/{_REF}/index[.]json": rankings.operation_json,
    f"group/{_REF}/{_PAGE}": rankings.group,
    f"group/{_REF}/index[.]json": rankings.group_json,
    f"group/{_REF}/records/{_PAGE}": rankings.records,
    f"group/{_REF}/records/index[.]json": rankings.records_json,
    f"run/{_REF}/": runs.run,
    f"run/{_REF}/index[.]json": runs.run_json,
    f"run/{_REF}/manifest[.]json": runs.manifest,
    f"run/{_REF}/receipt[.]json": runs.receipt,
    f"run/{_REF}/compare/": runs.compare,
    f"run/{_REF}/compare/index[.]json": runs.compare_json,
    "artifact/(?P<ref>[0-9a-f]{64})[.]bin": runs.artifact,
    **histories.ROUTES,
}
_SERVED = _ROUTES | {"search/index[.]json": overviews.search_json}
_STATIC = _ROUTES | {
    "search/groups[.]json": search_index,
    "404[.]html": missing_page,
}
_PAGES_OF_KINDS = {
    "group": paths.group,
    **dict.fromkeys(("BenchmarkRun", "ServingRun"), paths.run),
    **dict.fromkeys(("OperationSpec", "ModelRevision", "Task"), paths.operation),
}


def page_at(folder: Folder, request: Request) -> Response:
    """Return the response for a path, or raise `MovedError` or the error that prevents it."""
    if media_type := _ASSETS.get(request.path):
        return content(media_type, files(__package__).joinpath(request.path).read_bytes())
    if request.path == paths.VERIFIER:
        return verifier_page()
    routes = _SERVED if request.live else _STATIC
    for pattern, page in routes.items():
        if match := re.fullmatch(pattern, request.path):
            found = ((name, text) for name, text in match.groupdict().items() if text)
            arguments = {name: int(text) if name == "number" else text for name, text in found}
            with snapshot(folder) as view:
                share_memos(view)
                visit = Visit(request.path, request.fields, request.server, request.compact, view)
                return page(visit, **arguments)
    if any(re.fullmatch(pattern, f"{request.path}/") for pattern in routes):
        raise MovedError(f"{quote(request.path)}/", request.fields)
    if f"/{request.path}".endswith("/index.html"):
        raise MovedError(quote(request.path.removesuffix("index.html")), request.fields)
    raise RefError("there is no page at this address")


def answer(folder: Folder, request: Request) -> Response:
    """Return the response for a path, with redirects and error pages.

    Only errors that are the store's fault are raised.
    """
    try:
        response = page_at(folder, request)
    except MovedError as moved:
        # The redirect is temporary, since a prefix or a name may become ambiguous.
        response = plain(302, "found", Location=paths.root_from(request.path) + moved.target)
    except KistoreError as error:
        if not is_client_error(error):
            raise
        status = 400 if isinstance(error, InputError) else 404
        response = request.render("error", status, error=error, candidates=_candidates(error))
        response.headers["Cache-Control"] = "no-store"
    policy = response.headers.get("Content-Security-Policy", POLICY)
    response.headers["Content-Security-Policy"] = f"{policy}; frame-ancestors 'none'"
    return response


def is_client_error(error: KistoreError) -> bool:
    """Whether the request was at fault, and not the store.

    An `InputError` that names a file is about one of the store's own files.
    """
    if isinstance(error, InputError):
        return error.file is None
    return isinstance(error, RefError | NotComparableError)


def _candidates(error: KistoreError) -> list[tuple[str, str | None]]:
    """Return the candidates of an ambiguous reference, each with its page's path, if any."""
    if not isinstance(error, RefError):
        return []
    found = []
    for line in error.candidates:
        digest, kind = line.split()[:2]
        path_of = _PAGES_OF_KINDS.get(kind)
        found.append((line, path_of(digest) if path_of else None))
    return found
