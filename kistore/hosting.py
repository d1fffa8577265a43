"""The calls that show a store to others."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from .late import IMPORTING
from .storage.folder import Folder

if TYPE_CHECKING:
    from .web.server import Server


class Hosting(ABC):
    @property
    @abstractmethod
    def _folder(self) -> Folder: ...

    def serve(self, *, host: str = "127.0.0.1", port: int = 0) -> "Server":
        """Offer the store as a mirror, from background threads. Port 0 is any that is free."""
        with IMPORTING:
            from .web.app import Application
            from .web.server import Server
        return Server(Application(self._folder), host, port)
