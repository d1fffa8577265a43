"""Rehash the chunks of every held artifact, and check that redacted ones are erased."""

import struct
from collections.abc import Iterator

from ..canonical import format_digest
from ..errors import DamagedStoreError, InputError, StoreError
from ..progress import OnProgress, Progress
from ..query.artifacts import redacted_artifacts
from ..query.snapshot import Snapshot
from ..storage.artifacts import (
    checked_descriptor,
    checked_table_sum,
    held_descriptors_naming,
    sum_of_digests,
)
from ..storage.chunks import RE_ADD, FalseDescriptorError, describe_chunk
from ..storage.folder import Folder
from ..storage.repair import stray_chunks
from ..storage.tables import Tables
from .report import REINDEX, DamageReport


def check_artifacts(
    folder: Folder, tables: Tables, report: DamageReport, progress: OnProgress, *, quick: bool
) -> tuple[int, list[str]]:
    """Check all artifacts. Returns how many are held, and the digests of the redacted ones."""
    _check_marks(tables, report)
    tables = tables.unchecked()
    if not (tables.descriptors or tables.checked):
        return 0, []
    try:
        redacted = list(_check_redacted(folder, tables, report))
        gone = set(redacted)
        held, total = 0, len(tables.checked)
        for artifact, _ in tables.checked.scan():
            if artifact not in gone or not checked_descriptor(tables, artifact):
                held += 1
                progress(Progress("rehashing artifacts", held, total))
                _check_artifact(folder, tables, artifact, report, quick=quick)
    except (InputError, StoreError, DamagedStoreError, struct.error) as error:
        if report.findings:
            report.warn("the artifacts cannot be checked until the damage is repaired")
        else:
            remedy = "run `kistore verify` without --quick and --key, to find the cause"
            report.damage("chunk", "artifacts", f"they cannot be checked: {error}", remedy)
        return 0, []
    return held, list(map(format_digest, redacted))


def warn_of_stray_chunks(folder: Folder, report: DamageReport) -> None:
    """Warn if there are chunks on disk that no descriptor lists."""
    with folder.read() as tables:
        suspects = stray_chunks(folder, tables.unchecked())
    if suspects:
        # A writer puts its chunks in place before it commits, so look again while none is at work.
        with folder.without_writers(), folder.read() as tables:
            strays = stray_chunks(folder, tables.unchecked())
        if strays:
            report.warn(
                f"chunks that a failed write left, and no artifact names: {len(strays):,}; "
                "`kistore reindex` erases them"
            )


def _check_marks(tables: Tables, report: DamageReport) -> None:
    """Check the `checked` table against its checksum in `meta`, and each row against its own."""
    try:
        if checked_table_sum(tables) != sum_of_digests(key for key, _ in tables.checked.scan()):
            problem = "its rows do not match the table's checksum"
            report.damage("index", "table `checked`", problem, REINDEX)
    except DamagedStoreError:
        report.damage("index", "table `checked`", "a row does not match its checksum", REINDEX)


def _check_redacted(folder: Folder, tables: Tables, report: DamageReport) -> Iterator[bytes]:
    """Yield each redacted artifact, and warn if chunks that only it uses are still on disk."""
    for artifact, status in redacted_artifacts(Snapshot(folder, tables)):
        yield artifact
        chunk_names = (name for each in status.redacted for name in each.hashes)
        if any(
            folder.chunks.path(name).exists()
            and all(user.artifact == artifact for user in held_descriptors_naming(tables, name))
            for name in chunk_names
        ):
            report.warn(
                f"{format_digest(artifact)} is redacted, but its bytes are still on disk; "
                "`kistore reindex` erases them"
            )


def _check_artifact(
    folder: Folder, tables: Tables, artifact: bytes, report: DamageReport, *, quick: bool
) -> None:
    """Check a held artifact's chunks against their hashes, and its sha256 too unless `quick`."""
    where = f"artifact {format_digest(artifact)}"
    descriptor = checked_descriptor(tables, artifact)
    if descriptor is None:
        report.damage("index", where, "it is marked as held, but has no such descriptor", REINDEX)
        return
    try:
        if not quick:
            for _ in folder.chunks.stream(descriptor):
                pass
            return
    except FalseDescriptorError as error:
        report.damage("chunk", where, error.reason, RE_ADD)
        return
    except DamagedStoreError:
        pass
    if faults := folder.chunks.faults(descriptor):
        # No snapshot covers chunk files, so a redaction may have erased them during this check.
        with folder.read() as latest:
            if not latest.unchecked().checked.get(artifact):
                return
    for number, fault in faults:
        report.damage("chunk", describe_chunk(descriptor, number), fault, RE_ADD)
