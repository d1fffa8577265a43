"""Only an auditor's own chain meets a demand for its audit."""

import pytest

import kistore

from ..support.build import run
from ..support.keys import false_heir, offer_recovery_key
from ..support.league import follow, member


@pytest.mark.parametrize("how", ["rotated", "recovered", "usurped"])
def test_an_authority_cannot_give_its_auditor_a_successor(how):
    hub, heir = member("hub", run(100)), member("auditor")
    auditor, safe = heir.key(), offer_recovery_key(heir) if how == "recovered" else None
    follow(hub, heir)
    if how == "usurped":
        heir, stranger = false_heir(heir)
        hub.trust_recovery(stranger, log=auditor)
    else:
        heir.rotate(recover=safe)
    follow(hub, heir)
    hub.seal()
    kistore.Author(heir.key(), store=hub, log=True).audit()
    proof = bytes(hub.prove("run-100", rank=True))
    assert kistore.verify(proof, authority=hub.key(), audited_by=[heir.key()]).ok
    verdict = kistore.verify(proof, authority=hub.key(), audited_by=[auditor])
    assert verdict.ok == (how != "usurped")


@pytest.mark.parametrize("how", ["rotated", "capped"])
def test_a_store_refuses_an_audit_that_it_knows_to_lie_beyond_its_keys_power(how):
    hub, auditor, reader = member("hub", run(100)), member("auditor"), member("reader")
    key = auditor.key()
    follow(reader, auditor)
    hub.seal()
    if how == "capped":
        reader.trust_cap(key)
    kistore.Author(key, store=hub, log=True).audit()
    proof = bytes(hub.prove("run-100", rank=True))
    if how == "rotated":
        follow(auditor, hub)
        auditor.rotate()
        follow(reader, auditor)
    demands = {"authority": hub.key(), "audited_by": [key]}
    assert kistore.verify(proof, **demands).ok
    assert kistore.verify(proof, store="reader", **demands).ok == (how == "rotated")
