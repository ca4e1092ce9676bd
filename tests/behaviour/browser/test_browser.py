"""The browser, through CDP and the screen API, on both fleets."""

import asyncio
import json
import struct

import httpx
import pytest
from playwright.sync_api import Error as PlaywrightError
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from sandlot import AsyncSandbox, ConflictError, InvalidRequestError
from support.fixtures.browser import attached, screen_point
from support.waiting import wait_until

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def page(browser_box):
    with attached(browser_box) as page:
        yield page


@pytest.mark.thorough_on_cluster
def test_a_download_is_read_by_python_and_its_plot_comes_back(browser_box, page, world):
    page.goto(world.allowed_url)
    page.set_content('<a href="/data.json" download="sales.json">Sales</a>')
    with page.expect_download() as started:
        page.click("a")
    assert started.value.failure() is None

    plot = browser_box.python(
        "import json, matplotlib.pyplot as plt\n"
        "result = [row['sales'] for row in json.load(open(f'Downloads/{name}'))]\n"
        "plt.plot(result)\n"
        "plt.savefig('sales.png')",
        input={"name": started.value.suggested_filename},
        timeout=120,
    )

    assert plot.result == [3, 5, 4], plot
    assert browser_box.files.read("sales.png").startswith(PNG)


@pytest.mark.thorough_on_cluster
def test_a_file_is_uploaded_to_a_page(browser_box, page):
    browser_box.files.write("letter.txt", "from the sandbox")
    page.set_content("<input type=file>")
    read = "document.querySelector('input').files[0].text()"

    session = page.context.new_cdp_session(page)
    field = session.send("Runtime.evaluate", {"expression": "document.querySelector('input')"})["result"]
    session.send("DOM.setFileInputFiles", {"objectId": field["objectId"], "files": ["/workspace/letter.txt"]})
    assert page.evaluate(read) == "from the sandbox"

    page.set_input_files("input", {"name": "mine.txt", "mimeType": "text/plain", "buffer": b"from the client"})
    assert page.evaluate(read) == "from the client"


def test_the_browser_reaches_only_what_the_sandbox_may(page, world):
    assert page.goto(world.allowed_url).ok
    assert page.title() == "World"
    assert page.goto(world.other_url).status == 403
    with pytest.raises(PlaywrightError, match="ERR_TUNNEL_CONNECTION_FAILED"):
        page.goto(world.other_url.replace("http", "https"))


def test_mouse_and_keyboard_work_a_page(browser_box, page):
    page.set_content(
        "<body style='height: 5000px'><textarea rows=9 cols=60></textarea><script>seen = [];"
        "for (const type of ['dblclick', 'contextmenu', 'mouseup'])"
        "  addEventListener(type, event => { event.preventDefault(); seen.push([type, event.screenX]) })</script>"
    )
    x, y = screen_point(page, "textarea")
    # More characters than there are keys to lend them.
    text = 'Hi <"&">, é Ü Привет 한국어 😀\n' + "".join(map(chr, range(0x4E00, 0x4E50)))
    browser = browser_box.browser

    browser.click(x, y)
    browser.type("replaced")
    browser.press("Ctrl", "A")
    browser.type(text + "!")
    browser.press("backspace")
    browser.click(900, 500, count=2)
    browser.click(910, 500, button="right")
    browser.drag((800, 600), (850, 620))
    browser.scroll(dy=3)

    page.wait_for_function("scrollY > 0")
    assert page.input_value("textarea") == text
    assert {("dblclick", 900), ("contextmenu", 910), ("mouseup", 850)} <= set(map(tuple, page.evaluate("seen")))
    assert browser.info().cursor.to_json() == {"x": 850, "y": 620}


@pytest.mark.parametrize(
    ("actions", "presses"),
    [([{"type": "click", "count": 2}] * 40, 80), ([{"type": "click"}, {"type": "mouseDown"}], 2)],
    ids=["clicks", "a held button"],
)
@pytest.mark.thorough_on_cluster
def test_no_click_is_lost_while_the_window_manager_is_behind(browser_box, page, actions, presses):
    page.set_content(
        "<p>Here</p><script>seen = [];"
        "for (const type of ['mousedown', 'mouseup', 'keyup']) addEventListener(type, () => seen.push(type))</script>"
    )
    browser_box.browser.move(*screen_point(page, "p"))
    manager = browser_box.exec("pgrep -f ^matchbox").stdout.strip()
    browser_box.exec(f"kill -STOP {manager}; (sleep 0.4; kill -CONT {manager}) >/dev/null 2>&1 &")

    browser_box.browser.act(*actions)
    page.wait_for_function("seen.length")
    browser_box.browser.act({"type": "mouseUp"}, {"type": "press", "key": "a"})

    page.wait_for_function("seen.includes('keyup')")
    assert page.evaluate("seen") == ["mousedown", "mouseup"] * presses + ["keyup"]


def test_a_screenshot_is_of_the_whole_screen(gateway, browser_box):
    async def look():
        box = await AsyncSandbox.connect(browser_box.name, **gateway.access)
        return await box.browser.info(), await box.browser.screenshot()

    info, image = asyncio.run(look())

    assert "Chrome/" in info.user_agent
    assert image.startswith(PNG)
    assert struct.unpack_from("!II", image, 16) == (info.screen.width, info.screen.height) == (1280, 800)


def test_one_bad_action_stops_them_all(browser_box):
    browser_box.browser.move(5, 5)

    with pytest.raises(InvalidRequestError, match="no key 'entre'"):
        browser_box.browser.act({"type": "move", "x": 9, "y": 9}, {"type": "press", "key": "entre"})
    with pytest.raises(InvalidRequestError, match="both x and y"):
        browser_box.browser.click(x=3)

    assert browser_box.browser.info().cursor.x == 5


def test_a_sandbox_without_a_browser_says_so(gateway, box):
    assert box.urls.cdp is box.urls.vnc is None
    with pytest.raises(ConflictError, match='template "browser"') as refusal:
        box.browser.screenshot()
    assert refusal.value.code == "no_browser"
    for path in ("cdp/json/version", "vnc/"):
        assert gateway.http.get(f"{gateway.url}/s/{box.name}/{path}").json()["code"] == "no_browser"


@pytest.mark.parametrize("path", ["json/version", "json/version/"])
def test_discovery_names_the_gateway_as_it_was_called_and_keeps_the_ticket(browser_box, path):
    url = httpx.URL(browser_box.urls.cdp)

    found = httpx.get(f"{url.copy_with(scheme='http')}/{path}", headers={"Host": "sandlot.test"}, timeout=90).json()

    assert found["webSocketDebuggerUrl"] == f"ws://sandlot.test{url.path}"


def test_a_page_found_with_a_key_opens_with_no_key_and_any_origin(gateway, browser_box):
    listing = f"{gateway.url}/s/{browser_box.name}/cdp/json/list"
    pages = wait_until(lambda: [target for target in gateway.http.get(listing).json() if target["type"] == "page"])

    with connect(pages[0]["webSocketDebuggerUrl"], origin="http://tool.test", proxy=None) as socket:
        socket.send(json.dumps({"id": 1, "method": "Runtime.evaluate", "params": {"expression": "6 * 7"}}))
        assert json.loads(socket.recv(60))["result"]["result"]["value"] == 42


@pytest.mark.thorough_on_cluster
def test_the_browser_dying_closes_cdp_and_it_comes_back(browser_box):
    with connect(browser_box.urls.cdp, proxy=None, open_timeout=90) as socket:
        browser_box.exec("pkill -KILL -x chromium")
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv(60)
    assert closed.value.rcvd.code == 1011

    with attached(browser_box) as page:
        assert page.evaluate("1 + 1") == 2
