"""Ways to read pages: a plain client, and headless Chromium. Both stay on loopback."""

import functools
import os
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import urljoin

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from .servers import free_port, program, running

_FLAGS = (
    "--headless",
    # CI runs as root, where Chromium's sandbox cannot start. It opens only the tests' own pages.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--hide-scrollbars",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
)


class Page(HTMLParser):
    """`links` are by their text, `rows` those of tables, and `blocks` the preformatted texts.

    `targets` are all the addresses that it refers to by a relative path.
    """

    def __init__(self, response):
        super().__init__()
        self.url, self.status, self.headers = response.url, response.status, response.headers
        self.body = response.read()
        self.html = self.body.decode(errors="replace")
        self.links, self.targets, self.rows, self.blocks = {}, set(), [], []
        self._pieces, self._open = [], {}
        if self.headers.get_content_type() == "text/html":
            self.feed(self.html)
        self.text = " ".join("".join(self._pieces).split())
        self.rows = [row for row in self.rows if row]

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        target = found.get("href") or found.get("src") or found.get("data-index") or "#"
        address = urljoin(self.url, found.get("action") or target)
        if not target.startswith(("#", "https:", "data:")) or "action" in found:
            self.targets.add(address)
        self._open[tag] = len(self._pieces), address
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, data):
        self._pieces.append(data)

    def handle_endtag(self, tag):
        start, address = self._open[tag]
        text = "".join(self._pieces[start:])
        if tag == "a":
            self.links[text] = address
        elif tag == "td":
            self.rows[-1].append(text)
        elif tag == "pre":
            self.blocks.append(text)


def get(url):
    assert url.startswith("http://127.0.0.1:"), url
    try:
        response = urllib.request.urlopen(url)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Page(response)


def walk(root):
    """All that links lead to. None may be broken, be redirected, or leave the root."""
    seen, waiting = {root}, [root]
    while waiting:
        url = waiting.pop()
        assert url.startswith(root), url
        page = get(url)
        assert (page.status, page.url) == (200, url)
        waiting += page.targets - seen
        seen |= page.targets
        yield page


def crawl(root):
    return {page.url: page for page in walk(root)}


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def static_host(folder):
    handler = functools.partial(_Files, directory=Path(folder).absolute())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def proxy(scratch, folder, servers=()):
    """nginx with the files of a folder, and a server's pages under each prefix of `servers`.

    For a missing file it shows the 404 page of the site at /files/site.
    """
    port, temporary = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    passed = (
        f"""location {prefix}/ {{ proxy_pass {servers[prefix]}/; proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-Prefix {prefix}; }}"""
        for prefix in servers
    )
    (scratch / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {scratch}/nginx.pid; events {{}}
        http {{
            access_log off;
            types {{ text/html html; text/css css; text/javascript js; image/svg+xml svg; }}
            {" ".join(f"{each}_temp_path {scratch};" for each in temporary)}
            server {{
                listen 127.0.0.1:{port}; root {Path(folder).absolute()};
                error_page 404 /files/site/404.html;
                location = /up {{ return 200; }}
                {" ".join(passed)}
            }}
        }}""")
    command = [program("nginx"), "-e", "stderr", "-c", scratch / "nginx.conf"]
    with running(command, f"http://127.0.0.1:{port}/up"):
        yield f"http://127.0.0.1:{port}"


class Browser(webdriver.Chrome):
    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        """The first that is shown, as soon as there is one."""
        return self.until(lambda: next((e for e in self.all(selector) if e.is_displayed()), None))

    def until(self, condition):
        return WebDriverWait(self, 60, 0.02).until(lambda _: condition())

    @contextmanager
    def leaving(self):
        """Waits for the page that the block leads to."""
        self.execute_script("window.left = true")
        yield
        self.until(
            lambda: self.execute_script("return !window.left && document.readyState == 'complete'")
        )

    def follow(self, text):
        """A link, by part of its text, or by a selector in brackets."""
        by = By.CSS_SELECTOR if text.startswith("[") else By.PARTIAL_LINK_TEXT
        link = self.until(lambda: self.find_elements(by, text))[0]
        with self.leaving():
            link.click()

    def search(self, query):
        box = self.one("[name=q]")
        box.clear()
        with self.leaving():
            box.send_keys(query + "\n")

    def download(self, text, folder):
        Path(folder).mkdir()
        behaviour = {"behavior": "allow", "downloadPath": str(Path(folder).absolute())}
        self.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.find_element(By.PARTIAL_LINK_TEXT, text).click()

        def finished():
            files = Path(folder).glob("[!.]*")
            return next((f for f in files if f.suffix != ".crdownload" and f.stat().st_size), None)

        return self.until(finished)

    def pretend(self, *, width=1280, height=900, dark=False, scripts=True):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})

    def complaints(self):
        """What the console got since the last call: failed loads and policy violations too."""
        return [entry["message"] for entry in self.get_log("browser")]


@contextmanager
def chromium(home):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in _FLAGS:
        options.add_argument(flag)
    # With the driver named, Selenium looks for none online.
    settings = {"PATH": os.environ["PATH"], "HOME": str(home)}
    service = webdriver.ChromeService(program("chromedriver"), env=settings)
    with mock.patch.dict(os.environ, no_proxy="*", SE_OFFLINE="true"):
        browser = Browser(options, service)
    with browser:
        yield browser
