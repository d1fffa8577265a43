"""What the parts of `Store` share."""

from abc import ABC, abstractmethod

from .storage.folder import Folder
from .storage.keys import Keyring


class Front(ABC):
    _keyring: Keyring

    @property
    @abstractmethod
    def _folder(self) -> Folder: ...
