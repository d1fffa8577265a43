"""Servers on loopback: a mirror and a bucket that can be told to misbehave, nginx, and MinIO."""

import ipaddress
import os
import re
import shutil
import socket
import ssl
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def lacking(what):
    """CI sets the variable, so that a missing program can never pass for a success there."""
    (pytest.fail if os.environ.get("KISTORE_TEST_TOOLS") else pytest.skip)(f"{what} is absent")


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or lacking(name)


def certificate(folder):
    """Write a key and a self-signed certificate for 127.0.0.1 into one file, and return it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = draft.add_extension(address, False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    secret = key.private_bytes(pem, form, serialization.NoEncryption())
    (path := Path(folder, "loopback.pem")).write_bytes(signed.public_bytes(pem) + secret)
    return path


class Server(ThreadingHTTPServer):
    def __init__(self, handler, tls):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on it, as they should."""

    request_queue_size = 64


class SimulatedMirror(Server):
    """Serves a folder. `rules` maps a path, or "*", to a function that answers in its stead."""

    def __init__(self, folder, tls=None):
        self.folder, self.rules, self.requests = Path(folder).absolute(), {}, []
        self.logins = []
        super().__init__(_Handler, tls)


class SimulatedBucket(Server):
    """As much of S3 as kistore uses. `intercept` may give a status and an error code instead."""

    def __init__(self, tls=None):
        self.objects, self.requests, self.logins = {}, [], []
        self.intercept = lambda method, path: None
        self.has_conditions, self.lock = True, threading.Lock()
        super().__init__(_BucketHandler, tls)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, mirror = self.path[1:], self.server
        mirror.requests.append(path)
        mirror.logins.append(self.headers["Authorization"])
        data = (mirror.folder / path).read_bytes() if (mirror.folder / path).is_file() else None
        rule = mirror.rules.get(path) or mirror.rules.get("*") or _Handler.answer
        rule(self, data)

    def answer(self, data, status=200, **headers):
        self.send_response(404 if data is None else status)
        for name, value in ({"Content_Length": len(data or b"")} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data or b"")

    def log_message(self, *_):
        pass


class _BucketHandler(_Handler):
    def _handle(self):
        bucket, url = self.server, urllib.parse.urlsplit(self.path)
        path = url.path[1:].partition("/")[2]
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        bucket.requests.append((self.command, path))
        bucket.logins.append(self.headers["Authorization"])
        if refusal := bucket.intercept(self.command, path):
            return self._refuse(*refusal)
        with bucket.lock:
            if not path:
                return self._many(urllib.parse.parse_qs(url.query), body)
            old = bucket.objects.get(path)
            if self.command != "PUT":
                return self._refuse(404, "NoSuchKey") if old is None else self._give(old)
            wanted = self.headers["If-Match"]
            fails = old is not None if wanted is None else old is None or wanted != _tag(old)
            if fails and bucket.has_conditions:
                return self._refuse(412, "PreconditionFailed")
            bucket.objects[path] = body
            return self.answer(b"", ETag=_tag(body))

    do_GET = do_HEAD = do_PUT = do_POST = _handle

    def _give(self, data):
        headers = {"ETag": _tag(data), "Last_Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        self.answer(b"" if self.command == "HEAD" else data, Content_Length=len(data), **headers)

    def _many(self, query, body):
        objects = self.server.objects
        if self.command == "POST":
            keys = re.findall("<Key>(.*?)</Key>", body.decode())
            for key in keys:
                objects.pop(key, None)
            rows = (f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
            return self.answer(f"<DeleteResult>{''.join(rows)}</DeleteResult>".encode())
        rows = (
            f"<Contents><Key>{key}</Key><Size>{len(data)}</Size>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key, data in objects.items()
            if key.startswith(query["prefix"][0])
        )
        return self.answer(f"<ListBucketResult>{''.join(rows)}</ListBucketResult>".encode())

    def _refuse(self, status, code, more=""):
        text = f"<Error><Code>{code}</Code><Message>{code}</Message>{more}</Error>"
        self.answer(b"" if self.command == "HEAD" else text.encode(), status)


def _tag(data):
    return f'"{sha256(data).hexdigest()[:32]}"'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, probe, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            for _ in range(600):
                with suppress(OSError), urllib.request.urlopen(probe, timeout=5):
                    break
                assert process.poll() is None
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


@contextmanager
def nginx(root, scratch):
    port, temporary = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (scratch / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {scratch}/nginx.pid; events {{}}
        http {{
            access_log off; gzip on; gzip_types *; gzip_min_length 1;
            {" ".join(f"{each}_temp_path {scratch};" for each in temporary)}
            server {{ listen 127.0.0.1:{port}; root {root}; location = /up {{ return 200; }} }}
        }}""")
    command = [program("nginx"), "-e", "stderr", "-c", scratch / "nginx.conf"]
    with running(command, f"http://127.0.0.1:{port}/up"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def minio(folder):
    """Has the bucket `mirror`. Gives the variables that lead a client to it, and nowhere else."""
    port, user, password = free_port(), "tester", os.urandom(12).hex()
    (folder / "data/mirror").mkdir(parents=True)
    settings = {f"MINIO_{name}": "off" for name in ("BROWSER", "UPDATE", "CALLHOME_ENABLE")}
    settings |= {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "HOME": str(folder)}
    command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}"]
    command += ["--certs-dir", folder / "certs", folder / "data"]
    with running(command, f"http://127.0.0.1:{port}/minio/health/cluster", env=settings):
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
        }


def build_go(package, output):
    sources = Path("/usr/share/gocode")
    if not (sources / "src/golang.org/x/mod/sumdb").is_dir():
        lacking("Go's sumdb packages (golang-golang-x-mod-dev)")
    settings = {"GO111MODULE": "off", "GOPROXY": "off", "CGO_ENABLED": "0", "GOFLAGS": ""}
    settings |= {"GOPATH": str(sources), "GOCACHE": str(output.parent / "cache")}
    command = [program("go"), "build", "-o", output, "."]
    subprocess.run(command, cwd=package, env=os.environ | settings, check=True)
    return output
