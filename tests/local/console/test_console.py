"""The console, in a real Chromium: its policy, its sign-in, and a walk through each view."""

import base64
import re
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import Error, expect

from support.fixtures.console import MARKUP, SET_HIDDEN, button, calls, confirm, heading, run_cell, tab_to, watched
from support.fixtures.gateway import serve
from support.replies import success
from support.waiting import wait_until

SVG = '<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran=1"><script>window.ran=1</script></svg>'
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture(scope="module")
def box(local_gateway):
    with local_gateway.create(env={"A\u202eB": "1"}) as sandbox:
        yield sandbox


def test_the_files_need_no_key_and_the_page_has_a_strict_policy(local_gateway):
    with httpx.Client(base_url=local_gateway.url, trust_env=False) as http:
        first, second = (http.get("/").headers["content-security-policy"] for _ in range(2))
        assert "unsafe" not in first
        assert "frame-ancestors 'none'" in first
        assert first != second, "the nonce must be new each time"
        tag = http.get("/console/main.js").headers["etag"]
        assert http.get("/console/main.js", headers={"If-None-Match": tag}).status_code == 304
        for path in ("/console/index.html", "/console/%2e%2e/routes.py"):
            assert http.get(path).status_code == 401
            assert http.get(path, headers=local_gateway.http.headers).status_code == 404


def test_the_browser_holds_the_page_to_its_policy_and_the_watch_notices(chromium, local_gateway):
    def write_markup():
        with watched(chromium, local_gateway.url) as page:
            page.goto("/")
            with pytest.raises(Error, match="TrustedHTML"):
                page.evaluate("document.body.innerHTML = '<b>text</b>'")
            expect(heading(page)).to_have_text("Sign in")

    with pytest.raises(AssertionError, match="a violation of require-trusted-types-for"):
        write_markup()


def test_the_apis_reference_loads_nothing_from_elsewhere(stranger):
    stranger.goto("/docs")
    expect(stranger.locator('[data-path="/api/v1/sandboxes/{name}/fork"]')).to_be_visible()


def test_signing_in_and_out_and_a_key_that_stops_working(stranger, local_gateway):
    page, key, addresses = stranger, local_gateway.api_key, []
    page.on("request", lambda request: addresses.append(request.url))

    def sign_in(text):
        expect(page.get_by_label("API key")).to_be_focused()
        page.get_by_label("API key").fill(text)
        page.keyboard.press("Enter")

    page.goto("/#/executions")
    sign_in("wrong")
    expect(page.get_by_role("alert")).to_contain_text("This API key is wrong")
    sign_in(key)
    expect(heading(page)).to_have_text("Executions")
    page.reload()
    expect(heading(page)).to_have_text("Executions")
    assert page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [[key], 0]
    assert page.context.cookies() == []
    assert not any(key in address for address in [*addresses, page.url])

    # The gateway gives a revoked key the same answer as one that it never knew.
    page.evaluate("sessionStorage['sandlot.key'] = 'revoked'")
    expect(page.get_by_role("alert")).to_contain_text("revoked or has expired. Sign in again.")
    sign_in(key)
    button(page, "Sign out").click()
    expect(heading(page)).to_have_text("Sign in")
    assert page.evaluate("sessionStorage.length") == 0


def test_a_gateway_with_no_key_needs_no_sign_in(chromium, tmp_path):
    with serve(tmp_path, "--single") as gateway, watched(chromium, gateway.url) as page:
        page.goto("/")
        expect(page.get_by_text("No sandboxes yet")).to_be_visible()
        expect(button(page, "Sign out")).to_be_hidden()
        button(page, "New sandbox").click()
        page.get_by_role("dialog").get_by_label("Name").fill("Not A Name")
        confirm(page, "Create")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("lowercase letters")


def test_a_sandbox_is_made_used_and_deleted_by_keyboard_alone(page, local_gateway):
    press, write = page.keyboard.press, page.keyboard.type
    page.goto("/")
    tab_to(page, button(page, "New sandbox"))
    press("Enter")
    write("0-by-keys")
    tab_to(page, page.get_by_label("Hosts it may reach"))
    write("a.test, b.test\n")
    expect(heading(page)).to_have_text("0-by-keys")
    expect(heading(page)).to_be_focused()
    assert success(local_gateway.http.get("/sandboxes/0-by-keys"))["network"]["allow"] == ["a.test", "b.test"]

    tab_to(page, page.get_by_role("tab", name="Overview"))
    press("ArrowRight")
    press("Enter")
    expect(page.get_by_text("Connected")).to_be_visible()
    write("echo $((6 * 7)) | tee answer.txt; echo written-$?\n")
    expect(page.locator(".xterm-rows")).to_contain_text("written-0")
    press("F6")
    expect(page.get_by_role("tab", name="Terminal")).to_be_focused()
    press("ArrowRight")
    press("Enter")
    tab_to(page, button(page, "answer.txt"))
    press("Enter")
    expect(page.get_by_role("region", name="Preview").locator("pre")).to_have_text("42")
    press("Escape")
    expect(button(page, "answer.txt")).to_be_focused()

    tab_to(page, button(page, "Delete"))
    press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    press("Escape")
    expect(button(page, "Delete")).to_be_focused()
    for key in ("Enter", "Tab", "Enter"):
        press(key)
    expect(heading(page)).to_have_text("Sandboxes")
    assert "0-by-keys" not in local_gateway.names()
    page.goto("/#/sandboxes/0-by-keys")
    expect(page.get_by_text("There is no such sandbox")).to_be_visible()


def test_the_list_is_live_and_keeps_the_focus(page, box, local_gateway):
    page.clock.install()
    page.goto("/")
    tab_to(page, link := page.get_by_role("link", name=box.name))
    with local_gateway.create(name="0-newcomer"):
        page.clock.fast_forward(2000)
        expect(page.get_by_role("row", name="0-newcomer")).to_contain_text("Running")
    page.clock.fast_forward(2000)
    expect(page.get_by_role("row", name="0-newcomer")).to_have_count(0)
    expect(link).to_be_focused()
    expect(page.get_by_role("region", name="Pools")).to_contain_text(re.compile(r"\d of \d warm, up to 6"))
    expect(page.get_by_role("region", name="Quota")).to_contain_text("At most 5,000 sandboxes")


def test_the_overview_shows_where_each_credential_goes(page, local_gateway, box):
    credentials = [{"secret": "github", "hosts": ["github.com", "api.github.com"]}]
    info = {**success(local_gateway.http.get(f"/sandboxes/{box.name}")), "credentials": credentials}
    page.route(f"**/api/v1/sandboxes/{box.name}", lambda route: route.fulfill(json=info))
    page.goto(f"/#/sandboxes/{box.name}")
    expect(page.get_by_role("tabpanel")).to_contain_text("Credentialsgithub for github.com, api.github.com")


def test_a_clusters_quota_is_shown_as_used_and_allowed(page, local_gateway):
    hard, used = {"limits.cpu": "8", "limits.memory": "2Gi"}, {"limits.cpu": "1500m", "limits.memory": "512Mi"}
    tenant = {**success(local_gateway.http.get("/tenant")), "quota": {"name": "q", "hard": hard, "used": used}}
    page.route("**/tenant", lambda route: route.fulfill(json=tenant))
    page.goto("/")
    expect(page.get_by_role("region", name="Quota")).to_contain_text(re.compile("1.5 of 8.*512 MiB of 2 GiB"))


def test_polling_stops_while_hidden_and_waits_out_a_429(page):
    page.clock.install()
    page.goto("/#/executions")
    expect(page.get_by_text("Loading…")).to_have_count(0)
    page.evaluate(SET_HIDDEN, True)
    calls(page)
    page.clock.fast_forward(60_000)
    assert calls(page) == []

    refusal = {"status": 429, "headers": {"Retry-After": "600"}, "json": {"detail": "Too many requests."}}
    page.route("**/executions?*", lambda route: route.fulfill(**refusal), times=1)
    page.evaluate(SET_HIDDEN, False)
    expect(page.get_by_role("alert")).to_contain_text("Too many requests.")
    calls(page)
    page.clock.fast_forward(400_000)
    page.evaluate(SET_HIDDEN, False)
    assert calls(page) == []
    page.clock.fast_forward(200_000)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_executions_are_paged_cancelled_and_show_their_outcome_as_text(page, box, local_gateway):
    http = local_gateway.http
    specs = {f"0-{number:02}": {"sandbox": "absent", "shell": "true"} for number in range(25)}
    specs["0-fails"] = {"sandbox": box.name, "python": f"print({MARKUP!r}); raise ValueError('a\\u202eb')"}
    specs["0-lasts"] = {"sandbox": box.name, "shell": "sleep 600", "timeoutSeconds": 600}
    try:
        for name, spec in specs.items():
            success(http.post("/executions", json={"name": name, **spec}), 201)
        page.goto("/#/executions")
        expect(page.locator("tbody tr")).to_have_count(25)
        button(page, "Next").click()
        expect(page.get_by_role("row", name="0-fails")).to_contain_text("ValueError")
        page.get_by_role("link", name="0-fails").click()
        expect(page.get_by_role("region", name="Outcome").locator("pre").first).to_have_text(MARKUP)
        expect(page.locator("pre").last).to_contain_text("ValueError: a\u2039U+202E\u203ab")
        expect(button(page, "Cancel run")).to_be_hidden()

        page.goto("/#/executions/0-lasts")
        button(page, "Cancel run").click()
        expect(page.locator(".result .badge")).to_have_text("cancelled")
    finally:
        for name in specs:
            http.delete(f"/executions/{name}")


def test_the_terminal_has_its_size_and_colours_and_follows_no_link(page, box):
    link = "\x1b]8;;http://other.invalid/\x07a-link\x1b]8;;\x07"
    box.files.write("/tmp/noise", f"\x1b]0;a title\x07\x1b[38;2;250;200;100mamber\x1b[0m\n{link}\n{MARKUP}a\u202eb\n")
    page.goto(f"/#/sandboxes/{box.name}/terminal")
    rows = page.locator(".xterm-rows")
    expect(page.get_by_text("Connected")).to_be_visible()
    page.keyboard.type("cat /tmp/noise\n")
    expect(rows).to_contain_text(f"{MARKUP}a\ufffdb")
    expect(rows.get_by_text("amber")).to_have_css("color", "rgb(250, 200, 100)")
    expect(rows).to_have_css("font-size", "13px")
    rows.get_by_text("a-link").click(force=True)
    assert page.title() == f"{box.name} · Sandlot"

    height = rows.locator("> div").count()
    page.set_viewport_size({"width": 1000, "height": 600})
    expect(rows.locator("> div")).not_to_have_count(height)
    page.keyboard.type("echo rows=$(stty size); exit 3\n")
    expect(rows).to_contain_text(f"rows={rows.locator('> div').count()} ")
    expect(page.get_by_text("The shell exited with code 3.")).to_be_visible()
    expect(button(page, "New shell")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Connected")).to_be_visible()


def test_hostile_files_stay_text(page, box):
    names = {
        "<img src=x onerror=window.ran=1>": "<img src=x onerror=window.ran=1>",
        "photo\u202egnp.exe": "photoU+202Egnp.exe",
        "two\nlines\x1b[31m\u200b": "twoU+000AlinesU+001B[31mU+200B",
        "a&path=b#c%2F?": "a&path=b#c%2F?",
        "w" * 255: "w" * 255,
    }
    others = {"page.html": MARKUP, "drawing.svg": SVG, "false.png": SVG, "true.png": PNG, "binary": b"\0\1"}
    for name, content in {**{name: f"in {at}" for at, name in enumerate(names)}, **others}.items():
        box.files.write(f"odd/{name}", content)
    page.goto(f"/#/sandboxes/{box.name}")
    expect(page.get_by_role("tabpanel")).to_contain_text("AU+202EB")
    page.get_by_role("tab", name="Files").click()
    page.locator(".entry", has_text="odd/").click()
    preview = page.get_by_role("region", name="Preview")

    def choose(text):
        page.locator(".entry", has_text=text).click()

    for at, shown in enumerate(names.values()):
        choose(shown)
        expect(preview.get_by_role("heading")).to_have_text(shown)
        expect(preview.locator("pre")).to_have_text(f"in {at}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for name, text in {
        "false.png": "not an image",
        "binary": "not text",
        "drawing.svg": SVG,
        "page.html": MARKUP,
    }.items():
        choose(name)
        expect(preview).to_contain_text(text)
    with page.expect_download() as started:
        button(page, "Download").click()
    assert (started.value.suggested_filename, Path(started.value.path()).read_text()) == ("page.html", MARKUP)
    choose("true.png")
    expect(preview.get_by_role("img")).to_have_js_property("naturalWidth", 1)


def test_files_are_paged_uploaded_and_replaced_only_when_confirmed(page, box):
    assert box.exec("mkdir many && touch many/{100..200} && ln -s many link").ok
    page.goto(f"/#/sandboxes/{box.name}/files")
    page.locator(".entry", has_text="link → many").click()
    button(page, "Next").click()
    expect(page.locator(".entry")).to_have_text(["200"])

    def upload(content):
        with page.expect_file_chooser() as opened:
            button(page, "Upload").click()
        opened.value.set_files({"name": "z é#.bin", "mimeType": "text/html", "buffer": content})

    upload(b"\xff\0")
    expect(page.get_by_role("row", name="z é#.bin")).to_contain_text("2 B")
    upload(b"newer")
    expect(page.get_by_role("dialog")).to_contain_text("already has z é#.bin")
    assert box.exec("od -An -tx1 many/z*").stdout.split() == ["ff", "00"]
    confirm(page, "Replace")
    expect(page.get_by_role("row", name="z é#.bin")).to_contain_text("5 B")


def test_a_cell_shows_plots_keeps_its_state_and_renders_no_markup(page, box):
    page.goto(f"/#/sandboxes/{box.name}/python")
    output = run_cell(page, "import matplotlib.pyplot as plt; kept = 42; plt.plot([1, 4]);")
    expect(output.get_by_role("img")).not_to_have_js_property("naturalWidth", 0)

    bundles = [
        {"text/html": MARKUP, "text/plain": "a table"},
        {"image/svg+xml": SVG},
        {"application/javascript": "window.ran=1"},
        {"image/png": base64.b64encode(SVG.encode()).decode()},
        {"application/json": {"odd": MARKUP[:4]}},
    ]
    run_cell(page, f"print(kept, {MARKUP!r}, '\\a')\nfor bundle in {bundles!r}: display(bundle, raw=True)")
    expect(output.locator("pre")).to_have_text([f"42 {MARKUP} \u2039U+0007\u203a", "a table", '{ "odd": "<img" }'])
    expect(output).to_contain_text("Not shown: image/svg+xml")
    assert output.get_by_role("img").evaluate_all("all => all.map(image => image.naturalWidth)") == [0]

    run_cell(page, "import time; time.sleep(600)")
    button(page, "Stop").click()
    expect(output.locator(".badge")).to_have_text("cancelled")


def test_refused_hosts_are_counted_and_stay_text(page, box, local_world):
    page.goto(f"/#/sandboxes/{box.name}/refused")
    expect(page.get_by_text("Nothing has been refused")).to_be_visible()
    box.exec(f"curl -s {local_world.other_url} {local_world.other_url}")
    button(page, "Refresh").click()
    row = page.get_by_role("row", name=local_world.other_url.removeprefix("http://"))
    expect(row.get_by_role("cell").nth(1)).to_have_text("2")

    # Only a guest that has been replaced would say this.
    forged = {"host": f"{MARKUP}\u202e", "message": MARKUP, "count": 1, "first": 0, "last": 2**37 - 1}
    page.route("**/refusals", lambda route: route.fulfill(json={"items": [forged]}))
    button(page, "Refresh").click()
    expect(page.get_by_role("cell").first).to_have_text(f"{MARKUP}U+202E{MARKUP}")


def test_the_live_browser_is_drawn_and_can_be_taken_over_and_left(page, local_browser_box):
    page.goto(f"/#/sandboxes/{local_browser_box.name}/browser")
    expect(page.get_by_text("Watching")).to_be_visible()
    canvas = page.get_by_role("tabpanel").locator("canvas")
    colours = "it => new Set(new Uint32Array(it.getContext('2d').getImageData(0, 0, it.width, 100).data.buffer)).size"
    wait_until(lambda: canvas.evaluate(colours) > 10, "the browser's toolbar to be drawn")
    button(page, "Take over").press("Enter")
    expect(page.get_by_label("The sandbox's keyboard")).to_be_focused()
    page.keyboard.press("F6")
    expect(page.get_by_role("tab", name="Browser")).to_be_focused()


def test_a_paused_sandbox_is_left_asleep_until_it_is_resumed_and_a_fork_has_its_files(page, local_gateway):
    page.clock.install()
    with local_gateway.create() as box:
        box.files.write("kept.txt", "kept")
        page.goto(f"/#/sandboxes/{box.name}/python")
        page.get_by_label("Python code").fill("a draft")
        page.get_by_role("tab", name="Terminal").click()
        expect(page.get_by_text("Connected")).to_be_visible()
        button(page, "Pause").click()
        expect(page.get_by_role("dialog")).to_contain_text("Processes do not survive")
        confirm(page, "Pause")
        expect(button(page, "Resume")).to_be_visible()

        calls(page)
        for tab in ("Files", "Python", "Refused hosts", "Terminal", "Files"):
            page.get_by_role("tab", name=tab).click()
            expect(page.get_by_role("tabpanel")).to_contain_text("This sandbox is paused")
        page.clock.fast_forward(10_000)
        assert set(calls(page)) == {f"api/v1/sandboxes/{box.name}"}
        assert success(local_gateway.http.get(f"/sandboxes/{box.name}"))["phase"] == "Paused"

        button(page, "Resume").click()
        expect(button(page, "kept.txt")).to_be_visible()
        calls(page)
        page.clock.fast_forward(10_000)
        assert set(calls(page)) <= {f"api/v1/sandboxes/{box.name}"}

        page.get_by_role("tab", name="Python").click()
        expect(page.get_by_label("Python code")).to_have_value("a draft")

        button(page, "Fork").click()
        page.get_by_role("dialog").get_by_label("Name").fill("0-fork")
        confirm(page, "Fork")
        expect(heading(page)).to_have_text("0-fork")
        assert local_gateway.http.get("/sandboxes/0-fork/files?path=kept.txt").text == "kept"
        local_gateway.http.delete("/sandboxes/0-fork")


def test_it_follows_the_colour_scheme_and_fits_a_phone(page, box):
    page.set_viewport_size({"width": 360, "height": 740})
    backgrounds = []
    for scheme, address, text in (("light", "", box.name), ("dark", f"/{box.name}/files", "Upload")):
        page.emulate_media(color_scheme=scheme)
        page.goto(f"/#/sandboxes{address}")
        expect(page.get_by_text(text)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        backgrounds.append(page.evaluate(r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/))"))
    assert backgrounds[0] > 200 > 50 > backgrounds[1]
