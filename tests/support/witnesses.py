"""A scripted witness that shares no code with kistore, and a real one."""

import base64
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from tlog_scales import signing, tlog

from .servers import Server, free_port, program, running


def key_text(name, kind, public):
    material = bytes([kind]) + public
    key_id = sha256(name.encode() + b"\n" + material).hexdigest()[:8]
    return f"{name}+{key_id}+{base64.b64encode(material).decode()}"


def policy_file(*witnesses, quorum="all", logs=(), name="witnesses.txt"):
    lines = [f"log {key}" for key in logs]
    lines += (f"witness {each.name} {each.key} {each.url}" for each in witnesses)
    lines += [f"group some {quorum} {' '.join(each.name for each in witnesses)}", "quorum some"]
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def _node(left, right):
    return sha256(b"\x01" + left + right).digest()


def is_consistent(old, new, proof):
    """RFC 6962's SUBPROOF, run backwards."""

    def roots(size, total, hashes, is_whole):
        if size == total:
            root = old[1] if is_whole else hashes.pop()
            return root, root
        half, last = 1 << (total - 1).bit_length() - 1, hashes.pop()
        if size <= half:
            before, after = roots(size, half, hashes, is_whole)
            return before, _node(after, last)
        before, after = roots(size - half, total - half, hashes, False)
        return _node(last, before), _node(last, after)

    try:
        return roots(old[0], new[0], hashes := list(proof), True) == (old[1], new[1]) and not hashes
    except IndexError:
        return False


class ScriptedWitness(Server):
    """Follows the protocol for any log, unless `script` is set. Its clock is `time`.

    `script` gets the request's handler, and returns a status and a body, or None to go on.
    """

    def __init__(self, name, *, time=1_800_000_000, post_quantum=False):
        super().__init__(_Handler, None)
        self.name, self.time, self.script, self.heads, self.requests = name, time, None, {}, 0
        self._private = ed25519.Ed25519PrivateKey.generate()
        self.key = key_text(name, 4, self._private.public_key().public_bytes_raw())
        self._signer = post_quantum and signing.MLDSA44CosignatureSigner(name, os.urandom(32))
        if self._signer:
            self.key = self._signer.vkey.serialize()

    def cosign(self, note):
        if self._signer:
            return self._signer.sign(tlog.Checkpoint.from_text(note)).serialize() + "\n"
        text = note.split("\n\n")[0] + "\n"
        signature = self._private.sign(f"cosignature/v1\ntime {self.time}\n{text}".encode())
        raw = bytes.fromhex(self.key.split("+")[1]) + self.time.to_bytes(8) + signature
        return f"— {self.name} {base64.b64encode(raw).decode()}\n"

    def answer(self, body):
        request, note = body.split("\n\n", 1)
        first, *proof = request.split("\n")
        origin, size, root = note.split("\n")[:3]
        new, old = (int(size), base64.b64decode(root)), self.heads.get(origin, (0, b""))
        if (claimed := int(first.removeprefix("old "))) > new[0]:
            return 400, "too old"
        if claimed != old[0]:
            return 409, f"{old[0]}\n"
        if not (is_consistent(old, new, map(base64.b64decode, proof)) if claimed else not proof):
            return 422, "bad proof"
        self.heads[origin] = new
        return 200, self.cosign(note)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/add-checkpoint"
        witness, body = self.server, self.rfile.read(int(self.headers["Content-Length"])).decode()
        witness.requests += 1
        status, text = (witness.script and witness.script(self)) or witness.answer(body)
        data = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Litewitness:
    def __init__(self, name, key, url, control):
        self.name, self.key, self.url, self._control = name, key, url, control

    def accept(self, key):
        self._control("add-log", "-origin", key.origin)
        self._control("add-key", "-origin", key.origin, "-key", key.key)


@contextmanager
def litewitness():
    """Its package comes from a suite that moves, so this alone may skip in CI."""
    binary = shutil.which("litewitness")
    if binary is None:
        pytest.skip("LITEWITNESS IS ABSENT, so no real witness was tried; see .ci/get-litewitness")
    # A socket's path may not be long.
    with tempfile.TemporaryDirectory() as folder:
        socket, database, secret = (f"{folder}/{name}" for name in ("agent", "db", "key"))
        private = ed25519.Ed25519PrivateKey.generate()
        form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
        Path(secret).touch(0o600)
        Path(secret).write_bytes(private.private_bytes(*form, serialization.NoEncryption()))
        agent = [program("ssh-agent"), "-D", "-a", socket]
        with subprocess.Popen(agent, stdout=subprocess.DEVNULL) as process:
            try:
                while not os.path.exists(socket):
                    assert process.poll() is None
                    time.sleep(0.02)
                options = {"env": os.environ | {"SSH_AUTH_SOCK": socket}, "check": True}
                subprocess.run(["ssh-add", "-q", secret], **options)
                listed = subprocess.run(
                    ["ssh-add", "-l"], capture_output=True, text=True, **options
                )
                name, address = "witness.example", f"127.0.0.1:{free_port()}"
                command = [binary, "-db", database, "-name", name, "-listen", address]
                command += [
                    "-ssh-agent",
                    socket,
                    "-key",
                    re.search(r"SHA256:\S+", listed.stdout)[0],
                ]

                def control(verb, *arguments):
                    subprocess.run(["witnessctl", verb, "-db", database, *arguments], check=True)

                with running(command, f"http://{address}/", stderr=subprocess.DEVNULL):
                    key = key_text(name, 4, private.public_key().public_bytes_raw())
                    yield Litewitness(name, key, f"http://{address}", control)
            finally:
                process.terminate()
