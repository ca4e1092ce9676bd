"""What the browser image does in the same way on either fleet, and is too slow to test on both."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
import websocket
from playwright.sync_api import expect

from sandlot import sandboxed
from sandlot_operator.machines.local.images.runtime import Runtime
from support.fixtures.browser import attached, screen_point

ADD_NOISE = """side => {
    const canvas = Object.assign(document.createElement("canvas"), {width: side, height: side});
    const pixels = new Uint32Array(side * side).map(() => Math.random() * 2 ** 24 | 0xff000000);
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), side), 0, 0);
    document.body.append(canvas);
}"""


@pytest.fixture(scope="module")
def box(local_browser_box):
    return local_browser_box


@pytest.fixture(scope="module")
def idle_socket(box):
    with closing(websocket.create_connection(box.urls.cdp, timeout=90, http_no_proxy=["*"])) as socket:
        yield socket


@pytest.fixture(scope="module")
def other(local_gateway, local_world):
    """A second browser, with limits that are quick to reach."""
    limits = {"memory": "1Gi", "processes": 200}
    with local_gateway.create(template="browser", network={"allow": local_world.allow}, resources=limits) as sandbox:
        yield sandbox


@pytest.mark.usefixtures("idle_socket")  # So that it idles meanwhile.
def test_a_new_browser_asks_for_nothing_itself_and_sees_nothing_of_another(box, other, local_world):
    with ThreadPoolExecutor(1) as pool:
        # A run that fails is told of any host that the proxy refused while it lasted.
        witness = pool.submit(other.exec, "mkfifo done; cat done; exit 1", timeout=240)
        box.files.write("private.txt", "mine")
        with attached(box) as page:
            page.goto(f"{local_world.allowed_url}/?mine")
            page.evaluate("document.cookie = 'owner=me'; localStorage.owner = 'me'")
            other_page = page.context.browser.browser_type.connect_over_cdp(other.urls.cdp, timeout=90_000)
            (tab,) = other_page.contexts[0].pages
            assert tab.url == "about:blank"
            tab.goto(local_world.allowed_url)
            assert tab.evaluate("[document.cookie, localStorage.length]") == ["", 0]
            tab.set_content("<form><input name=email><input type=password><textarea></textarea></form>")
            tab.fill("textarea", "mispeled wrods")
        assert other.exec("test -e private.txt").exit_code == 1

        other.exec("echo >done")
        assert witness.result().error is None


def test_a_memory_hog_is_stopped_and_the_browser_is_spared(other):
    other.browser.info()
    before = other.exec("pgrep -ox chromium").stdout

    result = other.python("held = []\nwhile True: held.append(b'x' * 2**24)", timeout=120)

    assert result.status == "out_of_memory"
    assert other.exec("pgrep -ox chromium").stdout == before


def test_the_browsers_threads_count_towards_the_process_limit(other):
    other.browser.info()

    result = other.python("import subprocess\nwhile True: subprocess.Popen(['sleep', '60'])", timeout=120)

    assert "process limit of 200" in result.error.message, result


def test_an_idle_cdp_socket_is_pinged_so_that_proxies_keep_it(idle_socket):
    assert idle_socket.recv_data(control_frame=True)[0] == websocket.ABNF.OPCODE_PING
    idle_socket.send(json.dumps({"id": 1, "method": "Browser.getVersion"}))
    assert "Chrome/" in idle_socket.recv()


@pytest.mark.thorough
def test_heavy_pages_do_not_crash_and_a_huge_screenshot_arrives(local_gateway):
    # In the shared sandbox, what other tests left running would count against the same memory limit.
    with local_gateway.create(template="browser") as box, attached(box) as page:
        # Twenty of these are five times the size of /dev/shm.
        page.set_content("<canvas width=2000 height=2000></canvas>" * 20)
        page.evaluate("document.querySelectorAll('canvas').forEach(c => c.getContext('2d').fillRect(0, 0, 1e4, 1e4))")
        for number in range(20):
            page.evaluate(
                """number => new Promise(drawn => {
                    document.querySelectorAll('canvas')[number].scrollIntoView();
                    requestAnimationFrame(() => requestAnimationFrame(drawn));
                })""",
                number,
            )
        page.goto("about:blank")
        page.evaluate(ADD_NOISE, 1900)
        assert len(page.screenshot(full_page=True)) > 10_000_000


@pytest.mark.thorough
def test_a_sandboxed_function_launches_playwright_in_its_environment(box, local_world):
    box.venv_install("scraping", ["playwright"])
    installed = box.venv_cmd("scraping", "playwright install chromium", timeout=120)
    assert installed.exit_code == 0, installed

    @sandboxed("scraping", sandbox=box, timeout=120)
    def scrape(url, forbidden):
        from playwright.sync_api import sync_playwright

        with sync_playwright() as p:
            page = p.chromium.launch().new_page()
            page.goto(url)
            return page.title(), page.locator("a").count(), page.goto(forbidden).status

    assert scrape(f"{local_world.allowed_url}/links.html", local_world.other_url) == ("Links", 2, 403)


@pytest.mark.thorough
def test_npm_installs_through_the_mirror(box):
    script = "mkdir app && cd app && npm install ms@2.1.3 >&2 && node -p \"require('ms')('2s')\""

    result = box.exec(script, timeout=120)

    assert result.stdout == "2000\n", result


def test_the_viewer_keeps_its_ticket_to_itself(box):
    reply = httpx.get(box.urls.vnc.rstrip("/"), follow_redirects=True)

    assert reply.url == box.urls.vnc
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert httpx.get(f"{box.urls.vnc}..%2Fvnc.py").status_code == 404


def test_a_person_watches_and_takes_over_in_novnc(box, tmp_path):
    # The runtime is made of this machine's own packages, so its Chromium runs here too.
    root = Runtime("browser").root
    libraries = os.pathsep.join(map(str, [*root.glob("usr/lib/*-linux-*"), *root.glob("usr/lib/*-linux-*/pulseaudio")]))
    (tmp_path / "fonts.conf").write_text(f"<fontconfig><dir>{root}/usr/share/fonts</dir></fontconfig>")
    env = {"LD_LIBRARY_PATH": libraries, "FONTCONFIG_FILE": str(tmp_path / "fonts.conf"), "HOME": str(tmp_path)}

    with attached(box) as page:
        page.set_content("<body style='background: #0c6'><h1>你好 😀</h1><input style='font-size: 40px'>")
        x, y = screen_point(page, "input")
        chromium = page.context.browser.browser_type
        with closing(chromium.launch(executable_path=root / "usr/lib/chromium/chromium", env=env)) as own:
            viewer = own.new_page(viewport={"width": 1280, "height": 900})
            viewer.goto(box.urls.vnc)
            expect(viewer.get_by_role("status")).to_have_text("Watching", timeout=60_000)
            green = "document.querySelector('#screen canvas').getContext('2d').getImageData(900, 700, 1, 1).data"
            while viewer.evaluate(f"{green}[0] > 20 || {green}[1] < 190"):
                viewer.wait_for_timeout(100)

            viewer.get_by_role("button", name="Take over").click()
            viewer.click("#screen canvas", position={"x": x, "y": y})
            viewer.keyboard.type("by hand")

            expect(page.locator("input")).to_have_value("by hand", timeout=60_000)
            viewer.screenshot(path=tmp_path / "viewer.png")
