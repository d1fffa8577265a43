"""The commands that show a store as web pages: `serve`, `site` and `base-url`."""

import signal
import sys
from contextlib import suppress

import click

from ..wording import counted
from .command import Invocation, command
from .terminal import out, out_json, progress_bar, say_all


@command
@click.option("--host", default="127.0.0.1", help="Default: 127.0.0.1, for this machine only.")
@click.option("--port", type=int, default=8330, help="Default: 8330. 0 picks any free port.")
def serve_command(call: Invocation, host: str, port: int) -> None:
    """Serve the store over HTTP, as web pages and as a mirror.

    The server is read-only, and runs until it is interrupted.
    """
    with call.store().serve(host=host, port=port) as server, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        say_all("note", server.notices)
        if call.json:
            out_json({"url": server.url})
        else:
            out(f"serving at {server.url}")
        sys.stdout.flush()
        server.wait()


@command
@click.argument("folder", metavar="DIR")
@click.option("--compact", is_flag=True, help="One file for each run, for hosts that limit files.")
@click.option("--rebuild", is_flag=True, help="Render every page and receipt again.")
def site_command(call: Invocation, folder: str, compact: bool, rebuild: bool) -> None:
    """Write the store's web pages as a static site.

    DIR may also hold the store's published mirror. A later run renders only what has changed.
    """
    with progress_bar() as progress:
        site = call.store().site(folder, compact=compact, rebuild=rebuild, progress=progress)
    say_all("note", site.notices)
    if call.json:
        out_json(site)
    else:
        changes = f"{counted(site.written, 'file')} written, {site.removed:,} removed"
        out(f"{counted(site.pages, 'page')} in {site.path}: {changes}")


@command
@click.argument("url", required=False)
def base_url_command(call: Invocation, url: str | None) -> None:
    """Print or set the public address that citations link to.

    This is the address of the store's pages. An empty URL ("") unsets it.
    """
    found = call.store().base_url(url)
    if call.json:
        out_json({"baseUrl": found})
    elif found:
        out(found)
