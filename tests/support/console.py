"""The console in a real Chromium. Any policy violation, page error or request to another origin fails a test."""

import json
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.host_chromium import host_chromium
from support.waiting import wait_until

PATIENCE_MILLISECONDS = 60_000
MARKUP = '<img src="http://other.invalid/" onerror="window.ran=1"><script>window.ran=1</script>'
REPORT_VIOLATIONS = "addEventListener('securitypolicyviolation', e => violated(`${e.violatedDirective} ${e.sample}`))"
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""
# This notes a call as it is made, so a test can tell without waiting that none was.
COUNT_CALLS = "window.calls = []; const real = fetch; window.fetch = (url, o) => (calls.push(url), real(url, o))"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with host_chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser
    expect.set_options(timeout=None)


@contextmanager
def watched(browser, url):
    faults = []

    def check(address):
        if urlsplit(address.removeprefix("blob:")).netloc not in ("", urlsplit(url).netloc):
            faults.append(f"a request for {address}")

    with closing(browser.new_context(base_url=url, viewport={"width": 1280, "height": 800})) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        context.expose_function("violated", lambda text: faults.append(f"a violation of {text}"))
        context.add_init_script(f"{REPORT_VIOLATIONS}; {COUNT_CALLS}")
        context.on("request", lambda request: check(request.url))
        page = context.new_page()
        page.on("websocket", lambda socket: check(socket.url))
        page.on("pageerror", lambda error: faults.append(f"an error: {error}"))
        page.on("popup", lambda _: faults.append("a popup"))
        page.on("dialog", lambda dialog: (faults.append(f"a dialog: {dialog.message}"), dialog.dismiss()))
        yield page
        assert page.evaluate("window.ran") is None
    assert faults == []


@pytest.fixture
def stranger(chromium, local_gateway):
    with watched(chromium, local_gateway.url) as page:
        yield page


@pytest.fixture
def page(stranger, local_gateway):
    """It has signed in."""
    stranger.add_init_script(f"sessionStorage['sandlot.key'] ??= {json.dumps(local_gateway.api_key)}")
    return stranger


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def heading(page):
    return page.get_by_role("heading", level=1)


def confirm(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def tab_to(page, target):
    """Reach it with the Tab key alone."""
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {target}")


def calls(page):
    """The API calls made since the last look."""
    return page.evaluate("calls.splice(0)")


def run_cell(page, code):
    page.get_by_label("Python code").fill(code)
    page.keyboard.press("Shift+Enter")
    return page.get_by_role("region", name="Output")


@contextmanager
def held(page, method, pattern):
    """The next such request reaches the gateway only when the block ends. Gives a function that waits for it."""
    routes = []

    def hold(route):
        if routes or route.request.method != method:
            route.fallback()
        else:
            routes.append(route)

    # Playwright calls `hold` only during a call of its own.
    page.route(pattern, hold)
    yield lambda: wait_until(lambda: page.evaluate("0") or routes, f"{method} {pattern}")
    routes[0].fallback()
