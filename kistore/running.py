"""`run`: runs a benchmark, adds its results with the time, machine and commit, and publishes."""

import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from . import limits
from . import store as stores
from .arguments import ImportOptions, PathLike
from .errors import ForkError, InputError, KistoreError, MirrorError, SigningError, quoted
from .importers.environment import capture_environment
from .importers.formats import check_import_options
from .importers.git import Repository
from .manifests.fields import now
from .results import AddResult, Synced
from .storage.folder import DEFAULT_NAME, is_store
from .storage.keys import Keyring
from .sync.layout import checkpoint_path
from .sync.sources import open_destination
from .tlog.note import VerifierKey

RESULT_VARIABLE = "KISTORE_RESULT"

# The options with which tools name their result file.
_RESULT_FLAGS = ("--export-json", "--benchmark-json", "--benchmark_out", "-rff")
# The option that makes a tool write one, by the tool's name.
_FLAGS_OF_TOOLS = {"hyperfine": "--export-json", "pytest": "--benchmark-json"}
# The ends of the notice about unused options, where those are only the ones that `run` supplies.
_SUPPLIED_OPTIONS = (": --hardware", ": --observed-at", ": --hardware, --observed-at")
_ATTEMPTS = 20
_LONGEST_PAUSE_SECONDS = 10
_STANDARD_ERROR = 2


def run(
    command: Sequence[str | os.PathLike[str]],
    store: PathLike = DEFAULT_NAME,
    *,
    result: PathLike | None = None,
    publish: PathLike | None = None,
    key_dir: PathLike | None = None,
    **given: Unpack[ImportOptions],
) -> AddResult:
    """Run a benchmark, and add its results to the store in the folder `store`, made if need be.

    They get the time, this machine, and the commit that is checked out, unless `git` is False.
    `result` is the file or folder that the command writes, or "-" for its standard output. It is
    not needed for hyperfine or pytest, or a command that writes to the path in `KISTORE_RESULT`.
    With `publish`, they also go to that mirror, where jobs that share `KISTORE_KEY` may race.
    """
    if isinstance(command, str | bytes) or not command:
        raise InputError("the command must be a list of a program and its arguments")
    check_import_options(given)
    notices = _add_machine_and_commit(given)
    keyring, path = Keyring(key_dir), Path(store)
    if publish is not None:
        _check_publishing(keyring, publish)
    keyring.check_outside(path)
    with tempfile.TemporaryDirectory(prefix="kistore-") as scratch:
        given["observed_at"] = given.get("observed_at") or now()
        file = _measure([os.fspath(word) for word in command], result, Path(scratch, "result"))

        def add(target: stores.Store) -> AddResult:
            added = target.add(file, **given)
            if not (added.added or added.known):
                raise InputError("the command's result file has no results")
            return added

        if publish is None:
            added = add(stores.open(path, create=True, key_dir=key_dir))
        else:
            added = _Publisher(path, keyring, publish, Path(scratch)).add(add)
    # The user did not give the time or the machine, and need not hear that the file had its own.
    kept = (each for each in added.notices if not each.endswith(_SUPPLIED_OPTIONS))
    return replace(added, notices=(*notices, *kept))


def _add_machine_and_commit(given: ImportOptions) -> list[str]:
    """Add the machine and the repository to the options, and return notices about them."""
    given["hardware"] = (
        given.get("hardware") or capture_environment()["spec"]["hardware"]["product"]
    )
    git = given.get("git")
    repository = Repository.at(git or True)
    if git is False or (git is None and given.get("revision") and not repository.resolve("HEAD")):
        return []
    # This is asked before the command runs, since that may change tracked files.
    given["git"], checkout = repository, repository.checkout
    if (revision := given.get("revision")) and not repository.resolve(revision):
        hint = "name a commit of this repository, or give --no-git"
        raise InputError(f"git does not know the revision {quoted(revision)}", hint=hint)
    notices = []
    if checkout.dirty:
        notices.append(
            "tracked files have uncommitted changes, so this is in no history or baseline"
        )
    if repository.is_shallow:
        notices.append("the clone is shallow, so few ancestors are stored; `gate` needs them")
    return notices


def _check_publishing(keyring: Keyring, destination: PathLike) -> None:
    """Raise now, and not after the benchmark, if publishing cannot work."""
    open_destination(destination, limits.FETCH_SECONDS)
    if "KISTORE_KEY" in os.environ and keyring.supplied() is None:
        hint = "a fork's job gets no secrets: there, clone the mirror and run without --publish"
        raise SigningError("KISTORE_KEY is set, but empty", hint=hint)


def _measure(words: list[str], result: PathLike | None, spare: Path) -> Path:
    """Run the command, and return its result file. `spare` is for one that has no other path."""
    is_output = result == "-"
    named = None if is_output else result or _result_named_in(words)
    if named is None and not is_output:
        words = _with_result_option(words, spare)
    file = Path(named or spare)
    before = _versions(file)
    # The benchmark has no use for the log's key, and might print it.
    variables = {name: value for name, value in os.environ.items() if name != "KISTORE_KEY"}
    variables[RESULT_VARIABLE] = str(file.absolute())
    with open(spare if is_output else os.devnull, "wb") as captured:
        try:
            # Standard output is kept free for kistore's own, which may be JSON.
            code = subprocess.call(
                words,
                stdout=captured if is_output else _STANDARD_ERROR,
                env=variables,
            )
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            raise InputError(f"cannot run {quoted(words[0])}: {why}") from None
    if code:
        how = f"was killed by signal {-code}" if code < 0 else f"failed with exit code {code}"
        raise KistoreError(f"the command {how}, so nothing was added: {words[0]}")
    if not (after := _versions(file)):
        where = f" at {file}" if named else ""
        hint = f"name it with --result FILE, or have the command write to ${RESULT_VARIABLE}"
        raise InputError(f"the command wrote no result file{where}", hint=hint)
    if stale := sorted(name for name in after if after[name] == before.get(name)):
        hint = "it would be taken for this commit's; delete old results first"
        raise InputError(f"the result file {stale[0]} is from before the command", hint=hint)
    return file


def _result_named_in(words: list[str]) -> str | None:
    """Return the result file that an option of the command names, if one does."""
    for word, following in zip(words, [*words[1:], None], strict=True):
        flag, equals, value = word.partition("=")
        if flag in _RESULT_FLAGS:
            return value if equals else following
    return None


def _with_result_option(words: list[str], file: Path) -> list[str]:
    """Return the command with the option that makes it write the file, if its tool is known."""
    # The tool may follow a launcher, as in `python -m pytest` or `uv run pytest`.
    for at, word in enumerate(words[:4], 1):
        if flag := _FLAGS_OF_TOOLS.get(os.path.basename(word)):
            return [*words[:at], f"{flag}={file}", *words[at:]]
    return words


def _versions(path: Path) -> dict[Path, tuple[int, int]]:
    """Return what changes when a file is written, for this one or all in this folder.

    An empty file counts as none.
    """
    files = filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])
    states = {file: file.stat() for file in files}
    return {file: (s.st_ino, s.st_ctime_ns) for file, s in states.items() if s.st_size}


class _Publisher:
    """Adds to a store and publishes, so that losing a race leaves no second history behind."""

    def __init__(self, path: Path, keyring: Keyring, destination: PathLike, scratch: Path) -> None:
        self._path, self._keyring = path, keyring
        self._destination, self._scratch = destination, scratch

    def add(self, add: Callable[[stores.Store], AddResult]) -> AddResult:
        """Call `add` on the store and publish. After a lost race, call it again."""
        key = self._shared_key()
        if key is None:
            store = stores.open(self._path, create=True, key_dir=self._keyring.folder)
            return _with_notices(add(store), store.publish(self._destination), lost_races=0)
        for attempt in range(_ATTEMPTS):
            # A fork that shows here is a real one, and ends the attempts.
            store = self._caught_up(key)
            # The entries are signed in a copy, which nobody sees if another job gets in first.
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                store.backup(folder)
                with stores.open(folder, key_dir=self._keyring.folder) as copy:
                    added = add(copy)
                    try:
                        published = copy.publish(self._destination)
                    except ForkError:
                        published = None
            if published:
                self._caught_up(key)
                return _with_notices(added, published, lost_races=attempt)
            time.sleep(random.uniform(0, min(0.1 * 2**attempt, _LONGEST_PAUSE_SECONDS)))
        raise MirrorError(f"other jobs published first, {_ATTEMPTS} times; nothing was added")

    def _shared_key(self) -> VerifierKey | None:
        """Return the key in `KISTORE_KEY`, if the store signs with it and other jobs may too."""
        supplied = self._keyring.supplied()
        # A key with a file on this machine is guarded against signing a second history at all.
        if supplied is None or self._keyring.key_file(supplied.verifier).exists():
            return None
        logs = stores.open(self._path).logs() if is_store(self._path) else []
        is_another = any(log.own and log.key != str(supplied.verifier) for log in logs)
        return None if is_another else supplied.verifier

    def _caught_up(self, key: VerifierKey) -> stores.Store:
        """Return the store, with all that the mirror has of the key's log."""
        destination, key_dir = self._destination, self._keyring.folder
        if not open_destination(destination, limits.FETCH_SECONDS).has(checkpoint_path(key)):
            return stores.open(self._path, create=True, key_dir=key_dir)
        if not is_store(self._path):
            return stores.clone(
                destination, self._path, keys=str(key), artifacts=False, key_dir=key_dir
            )
        store = stores.open(self._path, key_dir=key_dir)
        store.pull(destination, keys=str(key))
        return store


def _with_notices(added: AddResult, published: Synced, *, lost_races: int) -> AddResult:
    """Return the result of the `add`, with notices about how publishing went."""
    notices = [*added.notices, *published.notices]
    if lost_races:
        notices.append(
            f"another job published first, so the results were added after its ({lost_races}×)"
        )
    notices += (f"published {log.size:,} entries to {log.mirror}" for log in published.logs[:1])
    return replace(added, notices=tuple(notices))
