"""The commands that show a store to others."""

import signal
import sys
from contextlib import suppress

import click

from .app import Invocation, command
from .terminal import out, out_json


@command
@click.option("--host", default="127.0.0.1", help="Default: 127.0.0.1, for this machine only.")
@click.option("--port", type=int, default=8330, help="Default: 8330. 0 is any that is free.")
def serve_command(call: Invocation, host: str, port: int) -> None:
    """Offer the store as a mirror, read-only, until interrupted."""
    with call.store().serve(host=host, port=port) as server, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if call.json:
            out_json({"url": server.url})
        else:
            out(f"serving at {server.url}")
        sys.stdout.flush()
        server.wait()


COMMANDS = (serve_command,)
