"""`backup`: a consistent copy of a store that is in use."""

import os
import shutil
from pathlib import Path

from ..errors import InputError, StoreError
from ..progress import OnProgress, Progress
from ..results import Backup
from ..storage import folder as layout
from ..storage.artifacts import checked_descriptor
from ..storage.database import DATA_FILE
from ..storage.files import as_store_error, make_folder, sync_path, write_durably
from ..storage.folder import Folder
from ..storage.writer import erase_artifacts
from .local import held_chunk

_SMALL_FILES = (
    *(layout.TRUST_FILE, layout.WITNESSES_FILE, layout.SOURCES_FILE),
    *(layout.BASE_URL_FILE, layout.IGNORE_FILE),
)


def back_up(folder: Folder, path: Path, progress: OnProgress) -> Backup:
    """Copy the store into a new folder. If that fails, the folder is left empty."""
    if path.resolve().is_relative_to(folder.path.resolve()):
        raise InputError("a backup cannot lie inside the store")
    with as_store_error(f"back up to {path}"):
        make_folder(path)
        if os.listdir(path):
            raise StoreError(f"{path} is not empty", hint="name a new folder for each backup")
        try:
            return _copy(folder, Folder(path), progress)
        except BaseException:
            for left in path.iterdir():
                if left.is_dir():
                    shutil.rmtree(left, ignore_errors=True)
                else:
                    left.unlink()
            raise


def _copy(folder: Folder, copy: Folder, progress: OnProgress) -> Backup:
    """Copy the database, the chunks and the small files.

    The format file comes last, so that a backup that was cut short is never taken for a store.
    """
    progress(Progress("copying the database", 0, None))
    # `read_latest` refuses a store that has lost commits. A copy of one would hide the loss.
    with folder.read_latest():
        folder.database.copy_to(copy.path)
    sync_path(copy.path / DATA_FILE)
    with copy.read() as tables:
        entries = len(tables.entries)
        held = [key for key, _ in tables.checked.scan()]
    gone = []
    with copy.chunks.staging() as staging:
        for done, artifact in enumerate(held):
            progress(Progress("copying artifacts", done, len(held)))
            with copy.read() as tables:
                descriptor = checked_descriptor(tables, artifact)
            if descriptor is None:
                continue
            for name in descriptor.hashes:
                if (data := held_chunk(folder, name)) is None:
                    gone.append(artifact)
                    break
                staging.put(name, data)
                staging.install([name])
    if gone:
        # They were redacted after the database was copied.
        erase_artifacts(copy, lambda _: dict.fromkeys(gone, ()))
    if (evidence := folder.path / layout.EVIDENCE_FOLDER).is_dir():
        shutil.copytree(evidence, copy.path / layout.EVIDENCE_FOLDER)
    for name_of_file in (*_SMALL_FILES, layout.FORMAT_FILE):
        if (file := folder.path / name_of_file).exists():
            mode = file.stat().st_mode & 0o666 | 0o600
            write_durably(copy.path / name_of_file, file.read_bytes(), mode=mode)
    return Backup(path=str(copy.path), entries=entries, artifacts=len(held) - len(gone))
