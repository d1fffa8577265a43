"""Checks what a file of format 2 shows of its logs' pasts: earlier trees, and links."""

from collections.abc import Collection, Mapping
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from ..errors import InputError, VerificationError
from ..manifests.fields import Natural, Strict
from ..manifests.validation import validate
from ..policy.chains import HoldsPrefix, LinkedLogs, PlacedKeyEntry
from ..policy.links import Link
from ..tlog.entry import SUCCESSION
from ..tlog.merkle import Prefix, TreeHead, check_consistency
from ..tlog.note import VerifierKey, decode_base64, encode_base64, open_checkpoint
from .entries import ShownLog


class WrittenPrefix(Strict):
    """An earlier tree of a log, the proof that the file's extends it, and any checkpoint of it."""

    key: str
    size: Natural
    root: str
    proof: list[str]
    checkpoint: str | UnsetType = UNSET


class _Prefixes(Strict):
    prefixes: Annotated[list[WrittenPrefix], Meta(min_length=1)]


def format_prefix(key: VerifierKey, prefix: Prefix, checkpoint: bytes | None) -> WrittenPrefix:
    """Return a prefix as a file has it."""
    (size, root), proof = prefix
    note = checkpoint.decode() if checkpoint else UNSET
    return WrittenPrefix(str(key), size, encode_base64(root), list(map(encode_base64, proof)), note)


def open_prefixes(
    written: object,
    heads: Mapping[VerifierKey, TreeHead],
    named: Collection[tuple[VerifierKey, TreeHead]],
) -> tuple[set[tuple[VerifierKey, TreeHead]], list[ShownLog]]:
    """Return the trees that a file's logs are proved to extend, and the checkpoints among them.

    A proof does not fix its own size and root. So each must be signed, or be among those `named`.
    """
    prefixes, checkpoints = set(), []
    for number, each in enumerate(validate({"prefixes": written}, _Prefixes).prefixes):
        try:
            key, head = (
                VerifierKey.parse(each.key),
                TreeHead(each.size, decode_base64(each.root) or b""),
            )
            if key not in heads or (key, head) in prefixes or head == heads[key]:
                raise InputError("expected an earlier tree of one of the file's logs, once")
            proof = [decode_base64(text) or b"" for text in each.proof]
            check_consistency(proof, old=head, new=heads[key])
            if each.checkpoint is not UNSET:
                note = each.checkpoint.encode(errors="surrogatepass")
                if open_checkpoint(note, key) != head:
                    raise InputError("its checkpoint has another size or root")
                checkpoints.append(ShownLog(key, note, head, []))
            elif (key, head) not in named:
                raise InputError("it has no checkpoint, and no link or cap names it")
        except (InputError, VerificationError) as error:
            raise InputError(error.reason, path=("prefixes", number)) from None
        prefixes.add((key, head))
    return prefixes, checkpoints


def check_key_entries(entries: list[PlacedKeyEntry], holds: HoldsPrefix) -> None:
    """Raise unless each entry about keys is in its place, and each link is shown at both ends."""
    linked = LinkedLogs(entries, {}, holds)
    if len(entries) != len(linked.openings) + len(linked.successions) + len(linked.offers):
        raise InputError("an entry about keys is out of place, or repeated", path=("entries",))
    for key, _, (entry_type, _, link) in entries:
        if not isinstance(link, Link):
            continue
        if not (
            linked.successor_of(key) if entry_type == SUCCESSION else holds(link.old, link.head)
        ):
            reason = f"the file does not show the other end of the {entry_type} in {key.name}"
            raise InputError(reason, path=("entries",))
