"""Headless Chromium, which can reach loopback and nothing else."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from .servers import program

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
        link = self.until(lambda: self.find_elements(By.PARTIAL_LINK_TEXT, text))[0]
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
