"""The methods of `Store` that exchange logs with mirrors, and `backup`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec.structs import replace

from . import limits
from .evidence import Evidence
from .late import IMPORTING
from .offline import Keys, PathLike, absolute, parse_keys
from .progress import OnProgress, ignore_progress
from .results import (
    Artifact,
    Backup,
    Log,
    Synced,
    Unfollowed,
)

if TYPE_CHECKING:
    from .sync.following import AcceptKeys


class Mirroring(Evidence):
    def publish(
        self,
        destination: PathLike,
        *,
        seal: bool = False,
        repair: bool = False,
        timeout: float = limits.FETCH_SECONDS,
        progress: OnProgress | None = None,
    ) -> Synced:
        """Write what is new of every log to a folder, a `.zip` file or an `s3://` URL.

        `seal` seals first. `repair` compares every published file, and mends the wrong ones.
        """
        with IMPORTING:
            from .sync.addresses import open_destination
            from .sync.publishing import Publication
            from .web.site_folder import redacted_copies
        target = open_destination(destination, timeout)
        sealed = self.seal(progress=progress) if seal else None
        result = Publication(self._folder, target, progress or ignore_progress, repair=repair).run()
        if "://" not in target.name and redacted_copies(self._folder, absolute(target.name)):
            warning = "the site there still has a redacted artifact; `kistore site` removes it"
            result = replace(result, notices=(*result.notices, warning))
        return replace(result, seals=(sealed.seal,)) if sealed and sealed.appended else result

    def pull(
        self,
        source: PathLike | None = None,
        *,
        keys: Keys = (),
        accept_keys: "AcceptKeys" = False,
        artifacts: bool | None = None,
        min_size: int | Mapping[str, int] = 0,
        repair: bool = False,
        rejoin: bool = False,
        timeout: float = limits.FETCH_SECONDS,
        progress: OnProgress | None = None,
    ) -> Synced:
        """Fetch what is new of the trusted logs at a mirror; by default at all that are remembered.

        Every log is tried. Then the gravest failure is raised, with the whole `result` on it.
        """
        with IMPORTING:
            from .sync.following import Options, Pull
        progress, chosen = progress or ignore_progress, parse_keys(keys)
        options = Options(
            chosen, accept_keys, artifacts, min_size, timeout, progress, repair, rejoin
        )
        return Pull(self._folder, self._keyring, options).run(source)

    def artifact_fetch(
        self, ref: str, source: PathLike | None = None, *, progress: OnProgress | None = None
    ) -> list[Artifact]:
        """Fetch one artifact that a pull left out, or those that a manifest leads to."""
        with IMPORTING:
            from .sync.following import fetch_named
        return fetch_named(self._folder, ref, source, progress or ignore_progress)

    def logs(self) -> list[Log]:
        """The logs that the store holds, with the mirrors that they came from."""
        with IMPORTING:
            from .sync.sources import list_logs
        return list_logs(self._folder)

    def unfollow(
        self, origin: str, *, force: bool = False, progress: OnProgress | None = None
    ) -> Unfollowed:
        """Drop a followed log, and all that no other log holds. A former own one needs `force`."""
        with IMPORTING:
            from .sync.unfollowing import unfollow
        return unfollow(self._folder, origin, progress or ignore_progress, force=force)

    def forget(self, source: PathLike) -> None:
        """Stop pulling from a mirror. What came from it stays."""
        with IMPORTING:
            from .sync.sources import forget_source
        forget_source(self._folder, source)

    def backup(self, folder: PathLike, *, progress: OnProgress | None = None) -> Backup:
        """Copy the store, as it is at one moment, into a new folder. The key is not copied."""
        with IMPORTING:
            from .sync.backup import back_up
        return back_up(self._folder, absolute(folder), progress or ignore_progress)
