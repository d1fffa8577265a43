"""The calls that show a store to others."""

import os
from typing import TYPE_CHECKING

from .errors import InputError, quoted
from .front import Front
from .late import IMPORTING
from .offline import PathLike, absolute
from .progress import OnProgress, ignore_progress
from .results.sites import Site

if TYPE_CHECKING:
    from .web.server import Server


class Hosting(Front):
    def serve(self, *, host: str = "127.0.0.1", port: int = 0) -> "Server":
        """Offer the store as a mirror and as pages, from background threads. Port 0 is any."""
        with IMPORTING:
            from .web.app import Application
            from .web.server import Server
        return Server(Application(self._folder), host, port)

    def site(self, folder: PathLike, *, progress: OnProgress | None = None) -> Site:
        """Write the pages as static files, and remove those of an earlier call that are stale.

        Other files in the folder, such as a mirror's, are left alone.
        """
        with IMPORTING:
            from .web.extra import missing_extra
        if error := missing_extra():
            raise error
        with IMPORTING:
            from .web.site import write_site
        if not (name := os.fspath(folder)) or "://" in name or "\x00" in name:
            hint = "write the site to a folder, and upload that"
            raise InputError(f"{quoted(name)} is not the name of a folder", hint=hint)
        return write_site(self._folder, absolute(name), progress or ignore_progress)
