"""Checking a rank proof with verify.html in headless Chromium, beside `kistore verify`."""

import itertools
import subprocess
from importlib.resources import files

from tests.support.browser import chromium

from .questions import LARGEST, largest_group
from .timing import KISTORE, race

_VERDICT = """
const done = arguments[0], output = document.querySelector("#verdict");
const report = () => output.firstChild && done(output.querySelector("h2").textContent);
new MutationObserver(report).observe(output, { childList: true });
report();
"""


def bench_browser(folder, store, rounds):
    """The browser is running already. Its time is from opening the page to showing the verdict."""
    middle = next(itertools.islice(store.runs(LARGEST), largest_group(store).ranked // 2, None))
    proof, key = folder / "rank-proof.json", store.key().key
    proof.write_bytes(bytes(store.prove(middle.digest, rank=True)))
    page = files("kistore.web").joinpath("assets/verify.html").as_uri()
    command = [*KISTORE, "verify", proof, "--key", key]

    def process():
        # The root has no store, which `verify` would otherwise open to look for a fork.
        return subprocess.check_output(command, cwd="/", text=True)

    expected = " ".join(process().split())
    with chromium(folder) as browser:

        def in_browser():
            browser.get(page)
            browser.execute_script("document.forms[0].keys.value = arguments[0]", key)
            browser.all("[type=file]")[0].send_keys(str(proof))
            summary = browser.execute_async_script(_VERDICT)
            assert " sealed " in summary, summary
            assert summary in expected, summary

        job = "Open `verify.html` and check a rank proof, in Chromium"
        race(job, "the `kistore verify` process", in_browser, process, rounds=rounds, unit="ms")
