"""The public functions that need no store, and the parsing of key and path arguments."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .arguments import Keys, PathLike, Source
from .canonical import format_digest
from .errors import StoreError
from .input_files import parse_file
from .late import lazy_module
from .manifests.manifest import parse_quickly
from .results import FileDigest, Key, Verdict
from .tlog.note import VerifierKey

if TYPE_CHECKING:
    from . import verify_file
    from .importers import digests
    from .policy import witnesses as witness_policies
    from .proofs import verdicts
else:
    digests = lazy_module("kistore.importers.digests")
    witness_policies = lazy_module("kistore.policy.witnesses")
    verdicts = lazy_module("kistore.proofs.verdicts")
    verify_file = lazy_module("kistore.verify_file")


def digest(manifest: Mapping[str, Any] | str | bytes) -> str:
    """Return the digest of one manifest, given as a dict or as JSON or YAML text."""
    if isinstance(manifest, str):
        manifest = manifest.encode(errors="surrogatepass")
    found = parse_quickly(manifest) if type(manifest) is bytes else None
    if found is None:
        found = digests.read_one_manifest(manifest)
    return format_digest(found.manifest.digest)


def digest_files(*sources: Source) -> Iterator[FileDigest]:
    """Yield the digest of each manifest in the sources, or the problem with it.

    The sources are those that `Store.add` takes.
    """
    return digests.digest_sources(sources)


def verify(
    source: Source,
    *,
    keys: Keys = (),
    trust: PathLike | None = None,
    min_size: int | Mapping[str, int] = 0,
    audited_by: Keys = (),
    store: PathLike | None = None,
    authority: str | Key | None = None,
    witnesses: PathLike | None = None,
) -> Verdict:
    """Check a receipt, a rank proof, a checkpoint, evidence, statements, a run bundle or a page.

    A failed check raises nothing: look at the verdict's `ok`. `keys` are the verifier keys of the
    logs that you trust. `trust` is a policy file, which can also name runners and maintainers.
    `authority` is a key whose word you also take for maintainers, runners and evidence levels.
    `store` is the folder of a store: the file must agree with the logs that it holds, and it
    confirms evidence of a false seal. `witnesses` is a policy file, whose quorum must have
    cosigned.
    """
    demands = verdicts.Demands(
        min_size or 0, tuple(parse_keys(audited_by)), parse_witnesses(witnesses)
    )
    folder = None if store is None else absolute(store)
    given = parse_keys(keys), parse_authority(authority)
    return verify_file.check_file(source, *given, trust, demands, folder)


def parse_witnesses(file: PathLike | None) -> "witness_policies.WitnessPolicy | None":
    """Read a `witnesses` argument, which is the path of a policy file."""
    return None if file is None else parse_file(file, witness_policies.parse_witness_policy)


def parse_authority(key: str | Key | None) -> VerifierKey | None:
    """Parse an `authority` argument."""
    return None if key is None else parse_keys(key)[0]


def parse_keys(keys: Keys) -> list[VerifierKey]:
    """Parse a `keys` argument, which is one verifier key or several."""
    texts = [keys] if isinstance(keys, str | Key) else keys
    return [VerifierKey.parse(str(key).strip()) for key in texts]


def absolute(path: PathLike) -> Path:
    """Return the path as an absolute one, with `~` expanded."""
    if "\x00" in os.fspath(path):
        raise StoreError("a path cannot contain the character NUL")
    return Path(os.path.abspath(os.path.expanduser(path)))
