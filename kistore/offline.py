"""The public functions that need no store."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .arguments import Keys, PathLike
from .canonical import format_digest
from .errors import StoreError
from .late import IMPORTING
from .manifests.manifest import parse_quickly
from .results import FileDigest, Key, Verdict
from .tlog.note import VerifierKey

if TYPE_CHECKING:
    from .arguments import Source


def parse_keys(keys: Keys) -> list[VerifierKey]:
    texts = [keys] if isinstance(keys, str | Key) else keys
    return [VerifierKey.parse(str(key).strip()) for key in texts]


def absolute(path: PathLike) -> Path:
    if "\x00" in os.fspath(path):
        raise StoreError("a path cannot contain the character NUL")
    return Path(os.path.abspath(os.path.expanduser(path)))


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


def verify(
    source: "Source",
    *,
    keys: Keys = (),
    trust: PathLike | None = None,
    min_size: int | Mapping[str, int] = 0,
    audited_by: Keys = (),
    store: PathLike | None = None,
) -> Verdict:
    """Check a receipt, a rank proof, evidence, statements, a run bundle or a page. Look at `ok`.

    `keys` are the verifier keys of the logs that you trust. `trust` is a policy file, which can
    also name runners and maintainers. `store` is the folder of one that can confirm evidence
    of a false seal; no other file needs it.
    """
    with IMPORTING:
        from .file_checks import check_file
        from .proofs.verdicts import Demands

    demands = Demands(min_size or 0, tuple(parse_keys(audited_by)))
    folder = None if store is None else absolute(store)
    return check_file(source, parse_keys(keys), trust, demands, folder)
