"""What a signed checkpoint says about the beginning of its log. Two that disagree are a fork."""

from typing import NamedTuple

from .merkle import Frontier, ReadNode, TreeHead, check_consistency, prove_consistency


class Prefix(NamedTuple):
    """The first entries of a larger tree, with the proof that it extends them."""

    head: TreeHead
    proof: list[bytes]


def prefix_of(larger: int, size: int, read: ReadNode) -> Prefix:
    proof = prove_consistency(old_size=size, new_size=larger, read=read)
    return Prefix(Frontier.at(size, read).head(), proof)


class History(NamedTuple):
    """A checkpoint, its tree head, and ever shorter prefixes of that tree."""

    checkpoint: bytes
    head: TreeHead
    prefixes: tuple[Prefix, ...] = ()

    @property
    def start(self) -> TreeHead:
        return self.prefixes[-1].head if self.prefixes else self.head

    def back_to(self, size: int, read: ReadNode) -> "History":
        """`size` must not be 0, and `read` must know the nodes of `start`."""
        if size >= self.start.size:
            return self
        return self._replace(prefixes=(*self.prefixes, prefix_of(self.start.size, size, read)))

    def check(self) -> None:
        larger = self.head
        for prefix in self.prefixes:
            check_consistency(prefix.proof, old=prefix.head, new=larger)
            larger = prefix.head
