"""The `browser_box` fixture. Chromium is slow to start, so all the tests of a fleet share one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import Page, sync_playwright

from sandlot import Sandbox
from support.gateway import Gateway


def create_browser_box(gateway: Gateway, world) -> Sandbox:
    return gateway.create(template="browser", network={"packages": True, "allow": world.allow}, wait=120)


@pytest.fixture(scope="session")
def local_browser_box(local_gateway: Gateway, local_world) -> Iterator[Sandbox]:
    """The local fleet's `browser_box`, for tests that are too slow to run on both."""
    with create_browser_box(local_gateway, local_world) as box:
        yield box


@pytest.fixture(scope="session")
def cluster_browser_box(cluster_gateway: Gateway, cluster_world) -> Iterator[Sandbox]:
    with create_browser_box(cluster_gateway, cluster_world) as box:
        yield box


@pytest.fixture(scope="session")
def browser_box(request: pytest.FixtureRequest, gateway: Gateway) -> Sandbox:
    """It may install packages, and reach `world.allowed_url`."""
    return request.getfixturevalue(f"{gateway.fleet}_browser_box")


@contextmanager
def attached(box: Sandbox) -> Iterator[Page]:
    """A new tab in the sandbox's browser. While it is open, this thread cannot call `asyncio.run`."""
    with sync_playwright() as playwright:
        context = playwright.chromium.connect_over_cdp(box.urls.cdp, timeout=90_000).contexts[0]
        context.set_default_timeout(90_000)
        with closing(context.new_page()) as page:
            yield page


def screen_point(page: Page, selector: str) -> tuple[int, int]:
    """Where the middle of an element is on the screen, once it has been drawn there."""
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    area, toolbar = page.locator(selector).bounding_box(), page.evaluate("outerHeight - innerHeight")
    return round(area["x"] + area["width"] / 2), round(toolbar + area["y"] + area["height"] / 2)
