"""Envelopes, against `securesystemslib` and the published vector."""

import base64
import json

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError as OutsideRefusal
from securesystemslib.signer import SSlibKey

from kistore.tlog import dsse

from ..support import build
from ..support.build import digest
from ..support.statements import CLAIM, SECOND, author


def test_securesystemslib_verifies_every_type_of_envelope():
    ada, one, other = author("ada"), digest(CLAIM), digest(SECOND)
    public = base64.b64decode(ada.key.split("+", 2)[2])[1:]
    key = SSlibKey(ada.key, "ed25519", "ed25519", {"public": public.hex()})
    for issued in (
        ada.attest(one, type="reproduced", note="µ 🚀", value=1e-7, unit="s"),
        ada.report(one, reason="other", note="odd"),
        ada.rerun(one, other),
        ada.retract(one, reason="hack"),
        ada.supersede(one, other),
        ada.cancel(one),
        ada.redact(one, reason="secret"),
    ):
        envelope = Envelope.from_dict(json.loads(bytes(issued)))
        assert envelope.verify([key], 1) == {ada.key: key}
        payload = json.loads(envelope.payload)
        assert payload["subject"] == [{"digest": {"sha256": one[7:]}}]
        assert issued.statements[0].digest == build.j(payload)
        envelope.payload += b" "
        with pytest.raises(OutsideRefusal):
            envelope.verify([key], 1)


def test_the_published_dsse_vector(data):
    envelope = dsse.parse_envelope(json.loads((data / "vectors/dsse/envelope.json").read_text()))
    expected = (data / "vectors/dsse/pae.bin").read_bytes()
    assert dsse.signed_bytes(envelope.payload_type, envelope.payload) == expected
