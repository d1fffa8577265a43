"""Remembers what is costly to work out from a view of a store."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..caching import RecentValues
from ..storage.folder import Folder
from .snapshot import Snapshot

T = TypeVar("T")

_Memos = dict[str, RecentValues[Hashable, Any]]

_VALUES_PER_KIND = 4096

_of_folder: WeakKeyDictionary[Folder, tuple[object, _Memos]] = WeakKeyDictionary()
_of_view: WeakKeyDictionary[Snapshot, _Memos] = WeakKeyDictionary()


def remembered(view: Snapshot, kind: str, key: Hashable, compute: Callable[[], T]) -> T:
    """Return what `compute` gave before in this view for this kind and key, or else call it.

    The value must not refer to the view, since `share_memos` lets it outlive the transaction.
    """
    memos = _of_view.setdefault(view, {})
    value: T = memos.setdefault(kind, RecentValues(_VALUES_PER_KIND)).get(key, compute)
    return value


def share_memos(view: Snapshot) -> None:
    """Let a view use what earlier ones remembered, if the store and its policy are as they were.

    The view must be of a commit. Within a write, tables change before the checkpoints do.
    """
    tables = view.tables
    numbering = tables.holdings.last_key(), len(tables.objects), tables.is_format_2
    state = view.logs, view.policy, view.counted_sizes, numbering
    known = _of_folder.get(view.folder)
    if known is None or known[0] != state:
        known = _of_folder[view.folder] = state, {}
    _of_view[view] = known[1]
