"""`unfollow`: stop following a log, and drop all that only it brought."""

from ..errors import InputError, RefError, quoted
from ..ingest.redaction import erase_redacted
from ..ingest.trust import keep_unfollowed, remove_trust
from ..integrity.verify import reindex_store
from ..policy.trust import AUTHORITY, LOG
from ..progress import OnProgress
from ..results import Unfollowed
from ..storage.folder import Folder
from ..storage.logs import all_logs, log_named, own_log, was_own
from ..storage.repair import drop_log
from ..storage.tables import Tables
from .sources import forget_log


def unfollow(folder: Folder, which: str, progress: OnProgress, *, force: bool) -> Unfollowed:
    """Remove the logs of a chain, their place in the sources, their role and all they hold."""
    with folder.read() as tables:
        policy = folder.trust_policy(tables)
        keys = [*(log.key for log in all_logs(tables)), *policy.keys_with_role(LOG)]
        before = len(tables.entries), len(tables.standings), len(tables.checked)
    key = next((each for each in keys if which in (each.name, str(each))), None)
    if key is None:
        names = list(dict.fromkeys(each.name for each in keys))
        raise RefError(f"the store follows no log named {quoted(which)}", candidates=names)
    chain, local = policy.chain_of(key), folder.local_policy()

    def check(tables: Tables) -> None:
        if own_log(tables).key in chain:
            raise InputError(
                f"{key.name} is the log that this store signs, or one that it continues"
            )
        if any(log_named(tables, k.name) and was_own(tables, k) for k in chain) and not force:
            hint = "its runs may be nowhere else; publish or back it up, and then use --force"
            raise InputError(f"{key.name} is a log that this store once signed", hint=hint)

    def drop(tables: Tables) -> None:
        check(tables)
        for log in filter(None, (log_named(tables, each.name) for each in chain)):
            drop_log(tables, log)

    # What an authority has adopted can be read only as long as its log is there.
    if local.authority in chain:
        with folder.read() as tables:
            check(tables)
        remove_trust(folder, str(local.authority), [AUTHORITY])
    reindex_store(folder, progress, drop)
    for each in chain:
        forget_log(folder, each.name)
        keep_unfollowed(folder, each, is_linked=each in local.chained and len(chain) == 1)
        if folder.local_policy().has_role(each, LOG):
            remove_trust(folder, str(each), [LOG])
    erase_redacted(folder)
    with folder.read() as tables:
        after = len(tables.entries), len(tables.standings), len(tables.checked)
    entries, runs, artifacts = (max(old - new, 0) for old, new in zip(before, after, strict=True))
    return Unfollowed(origin=key.name, entries=entries, runs=runs, artifacts=artifacts)
