"""The public functions that need no store."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .canonical import format_digest
from .late import IMPORTING
from .manifests.manifest import parse_quickly
from .results import FileDigest, Key, Verdict
from .tlog.note import VerifierKey

if TYPE_CHECKING:
    from .importers.sources import Source

PathLike = str | os.PathLike[str]
Keys = str | Key | Iterable[str | Key]


def parse_keys(keys: Keys) -> list[VerifierKey]:
    texts = [keys] if isinstance(keys, str | Key) else keys
    return [VerifierKey.parse(str(key).strip()) for key in texts]


def digest(manifest: Mapping[str, Any] | str | bytes) -> str:
    """The digest of one manifest, given as a dict or as JSON or YAML text."""
    if isinstance(manifest, str):
        manifest = manifest.encode(errors="surrogatepass")
    found = parse_quickly(manifest) if type(manifest) is bytes else None
    if found is None:
        with IMPORTING:
            from .digests import read_one_manifest

        found = read_one_manifest(manifest)
    return format_digest(found.manifest.digest)


def digest_files(*sources: "Source") -> Iterator[FileDigest]:
    """The digest of each manifest in the sources that `add` takes, or the problem with it."""
    with IMPORTING:
        from .digests import digest_sources

    return digest_sources(sources)


def verify(source: "Source", *, keys: Keys = (), trust: PathLike | None = None) -> Verdict:
    """Check a receipt, signed statements, a run bundle or a saved page. Look at `ok`.

    `keys` are the verifier keys of the logs that you trust. `trust` is a policy file, which can
    also name runners and maintainers.
    """
    with IMPORTING:
        from .file_checks import check_file

    return check_file(source, parse_keys(keys), trust)
