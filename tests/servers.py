"""Servers on loopback: a mirror that can be told to misbehave, nginx, and MinIO."""

import os
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


def lacking(what):
    """CI sets the variable, so that a missing program can never pass for a success there."""
    (pytest.fail if os.environ.get("KISTORE_TEST_TOOLS") else pytest.skip)(f"{what} is absent")


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or lacking(name)


class SimulatedMirror(ThreadingHTTPServer):
    """Serves a folder. `rules` maps a path, or "*", to a function that answers in its stead."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.rules, self.requests = Path(folder).absolute(), {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on it, as they should."""

    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, mirror = self.path[1:], self.server
        mirror.requests.append(path)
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, probe, **options):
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
    with _running(command, f"http://127.0.0.1:{port}/up"):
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
    with _running(command, f"http://127.0.0.1:{port}/minio/health/cluster", env=settings):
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
