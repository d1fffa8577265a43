"""Signed notes, checkpoints and keys."""

import base64

import pytest

from kistore import InputError, VerificationError
from kistore.tlog.merkle import Frontier, TreeHead
from kistore.tlog.note import SigningKey, VerifierKey, open_checkpoint, open_note, sign_checkpoint


def test_published_note(data):
    key = VerifierKey.parse((data / "vectors/note/example.vkey").read_text().strip())
    note = (data / "vectors/note/example.note").read_bytes()
    assert open_note(note, [key]) == "This is an example message.\n"


def test_published_checkpoints(data):
    key = VerifierKey.parse((data / "vectors/tessera-log.vkey").read_text().strip())
    leaves = (data / "vectors/tessera-log/tile/0/000.p/15").read_bytes()
    frontier = Frontier()
    for size in range(16):
        note = (data / f"vectors/tessera-log/checkpoint.{size}").read_bytes()
        assert open_checkpoint(note, key) == frontier.head()
        frontier.extend([leaves[32 * size : 32 * size + 32]])


KEY = SigningKey("example.org/log", bytes(32))
HEAD = TreeHead(5, bytes(range(32)))
NOTE = sign_checkpoint(HEAD, KEY)


def test_no_bit_of_a_checkpoint_can_change():
    assert open_checkpoint(NOTE, KEY.verifier) == HEAD
    for bit in range(8 * len(NOTE)):
        changed = bytearray(NOTE)
        changed[bit // 8] ^= 1 << bit % 8
        with pytest.raises(VerificationError):
            open_checkpoint(bytes(changed), KEY.verifier)


def test_lines_of_other_keys_are_ignored_but_a_false_line_of_ours_is_not():
    text, line = NOTE.split(b"\n\n")
    foreign = "\u2014 witness ".encode() + base64.b64encode(bytes(5000)) + b"\n"
    assert open_checkpoint(text + b"\n\n" + foreign * 16 + line, KEY.verifier) == HEAD
    false_line = KEY.sign_note("other\n").split(b"\n\n")[1]
    for note in (NOTE + false_line, text + b"\n\n" + foreign, NOTE + foreign * 100):
        with pytest.raises(VerificationError):
            open_checkpoint(note, KEY.verifier)


@pytest.mark.parametrize(
    "body",
    [
        "other\n5\n{}\n",
        "example.org/log\n05\n{}\n",
        "example.org/log\n0\n{}\n",
        "example.org/log\n5\nAA==\n",
    ],
)
def test_a_signed_note_must_still_be_a_checkpoint_of_that_log(body):
    with pytest.raises(VerificationError):
        open_checkpoint(
            KEY.sign_note(body.format(base64.b64encode(HEAD.root).decode())), KEY.verifier
        )


def test_key_text_round_trips_and_is_checked():
    assert SigningKey.parse(KEY.secret_text()).verifier == VerifierKey.parse(str(KEY.verifier))
    for text in ("", "a+b+c", str(KEY.verifier).replace("log", "dog"), KEY.secret_text()):
        with pytest.raises(InputError) as caught:
            VerifierKey.parse(text)
        assert KEY.secret_text()[-20:] not in str(caught.value)
