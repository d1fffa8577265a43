"""Thieves, and owners with a recovery key."""

import shutil

import kistore
from kistore.policy.links import Link, recovery_suffix, sign_link
from kistore.tlog.merkle import TreeHead
from kistore.tlog.note import VerifierKey, decode_base64

from .forge import log_raw, second_copy


def names_by_rank(store):
    return [row.name for row in sorted(store.runs(), key=lambda row: row.value) if row.rank]


def steal(store, name="thief"):
    """A copy of the store with its keys, and with no record of what they have signed."""
    thief = second_copy(store, name)
    for record in thief._keyring.folder.glob("*.signed"):
        record.unlink()
    return thief


def offer_recovery_key(store, name="safe"):
    """Return the file of a recovery key that is kept apart from the store's keys."""
    key = kistore.keygen(f"{store.key().origin}-recovery", key_dir=name)
    store.trust_recovery(key)
    return key.key_file


def lose_keys(store):
    shutil.rmtree(store._keyring.folder)


def link_object(old, signer, *, new=None, recovery=0):
    """A link from the head of the store `old`, signed with a private key."""
    checkpoint = old.checkpoint()
    head = TreeHead(checkpoint.size, decode_base64(checkpoint.root))
    link = Link(
        VerifierKey.parse(checkpoint.key), head, VerifierKey.parse(new) if new else signer.verifier
    )
    return sign_link(
        link._replace(recovery_key=signer.verifier, number=recovery) if recovery else link, signer
    )


def private_key(store):
    return store._keyring.find(store.key().key)


def false_heir(old):
    """A store whose log claims to recover that of `old`, and the stranger's key that says so."""
    key = kistore.keygen("stranger", key_dir=old._keyring.folder)
    signer = old._keyring.find("stranger")
    heir = kistore.init("heir", origin="heir" + recovery_suffix(signer.verifier))
    log_raw(heir, ("recovery", link_object(old, signer, new=heir.key().key, recovery=1), None))
    heir.reindex()
    return heir, key
