"""The browser's and the screen's tools."""

import base64

import pytest

from support.fixtures.gateway import SANDLOT
from support.mcp_client import over_http, over_stdio
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

PAGE = """<title>waiting</title><textarea aria-label=Notes style="position: fixed; inset: 0; width: 100%; height: 100%"
oninput="document.title = 'typed ' + this.value"></textarea>"""


@pytest.fixture(scope="module")
def tools(gateway, browser_box):
    with over_http(browser_box.urls.mcp, gateway.api_key) as tools:
        yield tools


def test_playwright_and_the_screen_tools_work_one_browser(tools):
    assert {"browser_navigate", "browser_click", "screenshot"} <= tools.listed().keys()
    tools.text("write_file", path="mcp-page.html", content=PAGE)
    assert "waiting" in tools.text("browser_navigate", url="file:///workspace/mcp-page.html")
    tools.text("mouse_click", x=400, y=400)
    tools.text("keyboard_type", text="wrong")
    tools.text("keyboard_press", keys="ctrl+a")
    tools.text("keyboard_type", text="héllo")
    wait_until(lambda: "typed héllo" in tools.text("browser_snapshot"), "the page to see the keys")
    tools.text("mouse_scroll", x=400, y=400, down=1)
    tools.text("mouse_drag", x=400, y=400, to_x=420, to_y=420)
    assert base64.b64decode(tools.call("screenshot").content[1].data).startswith(b"\x89PNG")
    assert "image" in [block.type for block in tools.call("browser_take_screenshot").content]


def test_stdio_offers_the_default_sandbox_s_browser_tools_as_its_own(gateway, browser_box):
    with over_stdio([SANDLOT, "mcp", "--sandbox", browser_box.name], gateway.env) as tools:
        assert "browser_navigate" in tools.listed()
        assert "Hello" in tools.text("browser_navigate", url="data:text/html,<title>Hello</title>")
