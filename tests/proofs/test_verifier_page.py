"""verify.html as a file, and in headless Chromium."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import kistore
from verifier.join import joined

from ..support import build
from ..support.browser import chromium, static_host
from ..support.build import digest, run, with_one_value_changed
from ..support.forger import Forger, logged
from ..support.league import member
from ..support.second_verifier import PAGE
from ..support.web import FAST, SLOW, fill, path_of
from ..support.witnesses import ScriptedWitness, policy_file


def test_the_page_is_its_joined_sources_and_under_100_kb():
    assert PAGE.read_bytes() == joined().encode(), "run `python -m verifier.join`"
    assert PAGE.stat().st_size < 100_000


def test_the_wheel_has_the_page():
    files = WheelBuilder(str(build.ROOT)).recurse_included_files()
    assert "kistore/web/assets/verify.html" in {each.distribution_path for each in files}


@pytest.fixture(scope="module")
def _chromium(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


@pytest.fixture
def browser(_chromium):
    """Has a copy of the page open, alone in its folder."""
    _chromium.pretend()
    _chromium.get(Path(shutil.copy(PAGE, ".")).absolute().as_uri())
    yield _chromium
    assert _chromium.complaints() == []


def heading_after(browser, action):
    browser.execute_script("document.querySelector('#verdict').replaceChildren()")
    action()
    return browser.one("#verdict h2")


def paste(browser, text, field="keys"):
    box = browser.one(f"[name={field}]")
    box.clear()
    box.click()
    browser.execute_cdp_cmd("Input.insertText", {"text": str(text)})


def choose(browser, data):
    """Pick a file with these bytes, and return the heading of the verdict."""
    path = Path(f"{len(list(Path().iterdir()))}.json").absolute()
    path.write_bytes(bytes(data))
    return heading_after(browser, lambda: browser.all("[type=file]")[0].send_keys(str(path)))


_DROP_EACH = """
const [texts, done] = arguments;
const output = document.querySelector("#verdict");
const shown = () => new Promise((resolve) => {
    const heading = () => output.querySelector("h2");
    const observer = new MutationObserver(() => {
        if (!heading()) return;
        observer.disconnect();
        resolve(heading().className);
    });
    observer.observe(output, { childList: true });
});
(async () => {
    const classes = [];
    for (const text of texts) {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "dropped.json"));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
        classes.push(await shown());
    }
    done(classes);
})();
"""


def drop_each(browser, files):
    """Drop JSON values on the page one by one, and return the class of each verdict's heading."""
    return browser.execute_async_script(_DROP_EACH, list(map(json.dumps, files)))


def test_the_real_rank_proof_with_no_network(browser, catalog):
    proof = catalog.prove("submission-19107", rank=True)
    verdict = kistore.verify(bytes(proof), keys=catalog.key())
    browser.set_network_conditions(offline=True, latency=0, throughput=0)
    browser.refresh()
    assert "proves nothing" in choose(browser, proof).text

    namesake = kistore.init("namesake", origin=catalog.key().origin).key()
    other = heading_after(browser, lambda: paste(browser, namesake))
    assert (other.get_dom_attribute("class"), "proves nothing" in other.text) == ("refused", True)

    paste(browser, catalog.key())
    assert choose(browser, proof).text == verdict.summary
    assert "(133.7 µs) at rank 2 among" in verdict.summary
    shown = browser.one("#verdict").text
    assert [each for each in (*verdict.caveats, *verdict.notices) if each not in shown] == []
    assert "This page did not check:\nwhether a log has forked" in shown

    file = json.loads(bytes(proof))
    assert drop_each(browser, [file]) == ["accepted"]
    changed = list(with_one_value_changed(file))
    for start in range(0, len(changed), 50):
        assert set(drop_each(browser, changed[start : start + 50])) == {"refused"}
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    browser.delete_network_conditions()


@pytest.mark.parametrize("way", ["served", "static"])
def test_a_run_page_opens_it_with_the_receipt_and_no_key(browser, store, way):
    fill(store)
    store.seal()
    store.site("www/prefix")
    with store.serve() as server, static_host("www") as host:
        root = server.url if way == "served" else f"{host}/prefix"
        browser.get(f"{root}/{path_of(SLOW)}")
        browser.follow("Check it in your browser")
        assert "no key that you gave" in browser.one("#verdict h2").text
        assert "A verifier from the site that you doubt proves nothing" in browser.one("main").text
        assert browser.one("[name=keys]").get_property("value") == ""
        heading = heading_after(browser, lambda: paste(browser, store.key()))
        assert "sealed the run 'run-400' (400.0 ns) at rank 2" in heading.text


def test_a_site_cannot_pass_off_the_receipt_of_another_run(browser, store):
    fill(store)
    store.site("www")
    shutil.copy(f"www/{path_of(FAST)}receipt.json", f"www/{path_of(SLOW)}")
    with static_host("www") as host:
        browser.get(f"{host}/verify.html#run/{digest(SLOW)[7:]}")
        assert "not of the run" in browser.one("#verdict h2").text


def test_an_address_that_names_no_run_takes_the_verdict_away(browser, store):
    fill(store)
    store.site("www")
    with static_host("www") as host:
        browser.get(f"{host}/verify.html#run/{digest(SLOW)[7:]}")
        browser.one("#verdict h2")
        paste(browser, store.key())
        browser.one(".accepted")
        browser.get(f"{host}/verify.html#run/{digest(FAST)[7:19]}")
        browser.until(lambda: "names no run" in browser.one("#chosen").text)
        assert browser.all("#verdict *") == []


@pytest.mark.parametrize("place", [".drop", "[name=keys]"])
def test_a_dropped_link_takes_the_verdict_away(browser, store, place):
    store.add(run(7))
    paste(browser, store.key())
    assert choose(browser, store.prove("run-7")).get_dom_attribute("class") == "accepted"
    box = browser.one(place).rect
    link = {"mimeType": "text/uri-list", "data": "http://127.0.0.1/other/receipt.json"}
    drag = {
        "x": box["x"] + 9,
        "y": box["y"] + 9,
        "data": {"items": [link], "dragOperationsMask": 1},
    }
    for step in ("dragEnter", "dragOver", "drop"):
        browser.execute_cdp_cmd("Input.dispatchDragEvent", drag | {"type": step})
    browser.until(lambda: "one saved file" in browser.one("#chosen").text)
    assert browser.all("#verdict *") == []
    assert browser.one("[name=keys]").get_property("value") == store.key().key


def test_a_file_that_is_gone_gets_a_plain_message(browser, store):
    store.add(run(7))
    choose(browser, store.prove("run-7"))
    Path(browser.one("#chosen").text).unlink()
    heading = heading_after(browser, lambda: paste(browser, store.key()))
    assert heading.text == "The file has changed, or cannot be read. Choose it again."


def test_a_file_that_is_no_receipt_gets_a_plain_message(browser, store):
    store.add(run(7))
    receipt = bytes(store.prove("run-7"))
    paste(browser, store.key())
    for data, words in {
        b"": "it is no receipt",
        b"<!doctype html>": "it is no receipt",
        json.dumps(run(7)).encode(): "it is no receipt",
        b"[%b]" % receipt: "it is no receipt",
        b"\x89PNG\r\n": "it is not valid text",
        b"\x1f\x8b\x08": "it is compressed",
        receipt[:-9]: "it is not JSON",
        receipt.replace(b"receipt 1", b"receipt 9"): "needs a newer verifier",
    }.items():
        assert choose(browser, data).text.startswith("This file is refused")
        assert words in browser.one("#verdict li").text


def test_a_bad_key_takes_the_verdict_away(browser, store):
    store.add(run(7))
    key = store.key().key
    paste(browser, f"  {key}\n")
    assert choose(browser, store.prove("run-7")).get_dom_attribute("class") == "accepted"
    for text, words in {
        key[:-4]: "it is cut",
        key[:-1]: "it is cut",
        key[1:]: "a part is mistyped",
        key.partition("+")[0]: "has the form NAME+ID+BASE64",
        "PRIVATE+KEY+a+00000000+AAAA": "that is a private key",
    }.items():
        heading = heading_after(browser, lambda text=text: paste(browser, text))
        assert (words in heading.text, heading.get_dom_attribute("class")) == (True, "refused")
        assert browser.one("#verdict").text == heading.text


_VERDICTS = """
const [texts, keys, done] = arguments;
const isAccepted = async text => (await verifyFile(utf8(text), await parseOptions({ keys }))).ok;
Promise.all(texts.map(isAccepted)).then(done);
"""


def test_addresses_and_days_are_judged_as_by_kistore_whatever_the_browser_takes(browser):
    good = "::", "::1", "1::", "1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7::", "A:2:3:4:5:6:0.10.199.255"
    bad = (
        *("::ffff:01.2.3.4", "::1.2.3", "::1.2.3.4.", "::1.2.3.256", "::1.2.3.4:1", "1.2.3.4", ""),
        *(":::", ":1::", "1::2::3", "::12345", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8", "::1%a"),
    )
    fields = [({"link": f"https://[{each}]/"}, each in good) for each in (*good, *bad)]
    good = "0000-02-29", "2000-02-29", "2024-02-29", "9999-12-31"
    bad = "0100-02-29", "2026-02-29", "2026-04-31", "2026-01-00", "2026-01-32"
    fields += [({"at": f"{each}T00:00Z"}, each in good) for each in (*good, *bad)]
    ada = Forger()
    attest = partial(ada.says, "attestation", digest(run(7)), type="reproduced", note="a")
    texts = [json.dumps(ada.receipt(logged(run(7)), attest(**each))) for each, _ in fields]
    expected = [is_good for _, is_good in fields]
    assert [kistore.verify(each.encode(), keys=ada.key).ok for each in texts] == expected
    assert browser.execute_async_script(_VERDICTS, texts, ada.key) == expected


def without(algorithm):
    """Return a script that makes the browser as one that does not know an algorithm."""
    return f"""
    const importKey = crypto.subtle.importKey.bind(crypto.subtle);
    crypto.subtle.importKey = (format, key, name, ...rest) =>
        importKey(format, key, name === "{algorithm}" ? "unknown" : name, ...rest);
    """


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (without("Ed25519"), "cannot check Ed25519 signatures"),
        ("crypto.subtle.verify = async () => true", "cannot check Ed25519 signatures"),
        ("delete Crypto.prototype.subtle", "open this page over https"),
    ],
)
def test_a_browser_without_ed25519_says_so(browser, store, script, words):
    store.add(run(7))
    browser.execute_script(script)
    assert words in heading_after(browser, lambda: paste(browser, store.key())).text
    assert words in choose(browser, store.prove("run-7")).text


def test_text_stays_text_and_fits_a_phone(browser):
    markup = "</h2><img src=x onerror=alert(1)><script>alert(2)</script>"
    store = kistore.init("store", origin="<b>ada</b>")
    evil = run(9)
    evil["metadata"] |= {"title": markup, "authors": [{"name": "right\u202eto left"}]}
    store.add(build.CONTEXT, evil)
    store.attest("run-9", type="reproduced", note=markup + "w" * 500, link="https://a.test")
    browser.pretend(width=320)
    paste(browser, store.key())
    assert markup in choose(browser, store.prove("run-9", rank=True)).text
    assert "right\\u202eto left" in browser.one("#verdict").text
    tags = {each.tag_name for each in browser.all("#verdict *")}
    assert tags == {"div", "h2", "h3", "ul", "li", "dl", "dt", "dd"}
    assert browser.execute_script("return document.documentElement.scrollWidth") == 320


def test_a_withdrawn_run_is_not_shown_as_good(browser, store):
    store.add(run(7))
    store.retract("run-7", reason="a hack")
    paste(browser, store.key())
    heading = choose(browser, store.prove("run-7"))
    assert heading.get_dom_attribute("class") == "doubtful"
    assert heading.text.endswith("but the file shows it as withdrawn.")


def test_a_run_that_rests_on_a_withdrawn_one_is_not_shown_as_good(browser, store):
    store.add(run(7))
    later = store.record("sort", "a", value=1, unit="ms", parameters={"after": digest(run(7))})
    store.retract("run-7", reason="a hack")
    paste(browser, store.key())
    assert choose(browser, store.prove(later.digest)).get_dom_attribute("class") == "doubtful"
    assert f"WITHDRAWN\nrun-7 {digest(run(7))}" in browser.one("#verdict").text


def test_the_further_options_reach_the_verdict(browser):
    ada = member("ada", run(7))
    with ScriptedWitness("old") as old, ScriptedWitness("new", post_quantum=True) as new:
        ada.trust_witnesses(policy_file(old, new))
        proof = bytes(ada.prove("run-7", rank=True))
    browser.one("summary").click()
    paste(browser, ada.key(), "authority")
    choose(browser, proof)
    assert "cosignatures, since you named no witnesses" in browser.one("#verdict").text

    options = {"authority": ada.key(), "witnesses": "witnesses.txt"}
    for field, text, more in (
        ("witnesses", Path("witnesses.txt").read_text(), {}),
        ("auditedBy", ada.key(), {"audited_by": [ada.key()]}),
        ("minSize", 99, {"min_size": 99}),
    ):
        paste(browser, text, field)
        options |= more
        assert choose(browser, proof).text == kistore.verify(proof, **options).summary


def test_the_page_says_what_a_policy_on_witnesses_does(browser):
    ada = member("ada", run(7))
    with ScriptedWitness("old") as witness:
        ada.trust_witnesses(policy_file(witness))
        receipt = ada.prove("run-7")
    browser.one("summary").click()
    policy = Path("witnesses.txt").read_text()
    paste(browser, policy, "witnesses")
    assert "proves nothing" in choose(browser, receipt).text
    assert "the file's cosignatures" in browser.one("#verdict").text.splitlines()
    assert "You trust the keys in its log lines" in browser.one("details").text
    paste(browser, f"log {ada.key()}\n{policy}", "witnesses")
    assert choose(browser, receipt).get_dom_attribute("class") == "accepted"


def test_a_cosignature_that_the_browser_cannot_check_is_named_and_does_not_count(browser):
    ada = member("ada", run(7))
    with ScriptedWitness("new", post_quantum=True) as witness:
        ada.trust_witnesses(policy_file(witness, logs=[ada.key()]))
        receipt = ada.prove("run-7")
    browser.execute_script(without("ML-DSA-44"))
    browser.one("summary").click()
    paste(browser, Path("witnesses.txt").read_text(), "witnesses")
    assert "is refused: no quorum" in choose(browser, receipt).text
    assert "the cosignature of new, which does not count" in browser.one("#verdict").text
