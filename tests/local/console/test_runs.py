"""The console's views of what is running: cells, Executions, the terminal and the screen."""

import pytest
from playwright.sync_api import expect

from support.fixtures.console import MARKUP, SET_HIDDEN, button, run_cell
from support.replies import success

PRINTS_IN_STEPS = """
import os, sys, time
print({text!r})
print("complaint", file=sys.stderr)
while not os.path.exists({flag!r}):
    time.sleep(0.05)
print("x" * 300_000, "step", 1 + 1)
time.sleep(600)
"""
# The page draws nothing while it holds back timers, as when it is slower than the sandbox.
HOLD_TIMERS = """() => {
    const [real, waiting] = [setTimeout, []];
    window.setTimeout = (...timer) => waiting.push(timer);
    window.releaseTimers = () => (window.setTimeout = real, waiting.forEach(timer => real(...timer)));
}"""


@pytest.fixture(scope="module")
def box(local_gateway):
    with local_gateway.create() as sandbox:
        yield sandbox


def test_a_cell_shows_output_as_it_comes_and_is_found_again_after_a_reload(page, box):
    code = PRINTS_IN_STEPS.format(text=MARKUP, flag="cell-flag")
    page.goto(f"/#/sandboxes/{box.name}/python")
    output = run_cell(page, code)
    expect(output.locator("pre")).to_have_text([MARKUP, "complaint"])
    page.reload()
    expect(output.locator("pre")).to_have_text([MARKUP, "complaint"])
    expect(page.get_by_label("Python code")).to_have_value(code)
    box.files.write("cell-flag", "")
    expect(output).to_contain_text("step 2")
    button(page, "Stop").click()
    expect(output.locator(".badge")).to_have_text("cancelled")


def test_a_cell_whose_connection_breaks_goes_on_and_runs_once(page, box):
    def pass_on_the_first_line(route):
        route.fulfill(body=route.fetch().text().lstrip().partition("\n")[0] + "\n")

    page.route("**/python", pass_on_the_first_line)
    page.goto(f"/#/sandboxes/{box.name}/python")
    output = run_cell(page, "runs = globals().get('runs', 0) + 1; print('run', runs)")
    expect(output.locator(".badge")).to_have_text("ok")
    expect(output.locator("pre")).to_have_text("run 1")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_numbers_are_exact(page, box, local_gateway):
    page.goto(f"/#/sandboxes/{box.name}/python")
    output = run_cell(page, "display({'application/json': [-2**53 - 1]}, raw=True); result = [2**64 + 1, 1.0, 10**400]")
    expect(output.locator("pre")).to_have_text([f"[ {-(2**53) - 1} ]", f"[ {2**64 + 1}, 1.0, {10**400} ]"])

    spec = {"name": "0-exact", "sandbox": box.name, "python": "result = n + 2", "input": {"n": 2**62 + 1}}
    success(local_gateway.http.post("/executions", json=spec), 201)
    try:
        page.goto("/#/executions/0-exact")
        expect(page.locator("pre")).to_have_text([spec["python"], f'{{ "n": {2**62 + 1} }}', str(2**62 + 3)])
    finally:
        local_gateway.http.delete("/executions/0-exact")


def test_an_execution_shows_its_code_and_its_output_as_it_comes(page, box, local_gateway):
    code = PRINTS_IN_STEPS.format(text=MARKUP, flag="execution-flag")
    spec = {"name": "0-live", "sandbox": box.name, "python": code, "timeoutSeconds": 600}
    success(local_gateway.http.post("/executions", json=spec), 201)
    outcome = page.get_by_role("region", name="Outcome")
    try:
        page.goto("/#/executions/0-live")
        expect(page.get_by_role("region", name="Code").locator("pre")).to_have_text(code)
        expect(outcome.locator("pre")).to_have_text([MARKUP, "complaint"])
        with page.expect_event("requestfailed", lambda request: "/runs/" in request.url):
            page.evaluate(SET_HIDDEN, True)
        with page.expect_response(lambda response: "/runs/" in response.url):
            page.evaluate(SET_HIDDEN, False)
        box.files.write("execution-flag", "")
        expect(outcome).to_contain_text("step 2")
        button(page, "Cancel run").click()
        expect(outcome.locator(".badge")).to_have_text("cancelled")
    finally:
        local_gateway.http.delete("/executions/0-live")


def test_keys_show_once_and_ctrl_c_interrupts_after_an_enter(page, box):
    page.goto(f"/#/sandboxes/{box.name}/terminal")
    rows = page.locator(".xterm-rows")
    expect(rows).to_contain_text("$")
    page.keyboard.type("sh -c 'echo job$((1+1)); exec sleep 600'\n")
    expect(rows).to_contain_text("$ sh -c 'echo job$((1+1)); exec sleep 600'job2")
    page.keyboard.press("Enter")
    page.keyboard.press("Control+c")
    page.keyboard.type("echo status$?\n")
    expect(rows).to_contain_text("status130")


def test_a_terminal_that_falls_behind_drops_the_oldest_output(page, box):
    sockets = []
    page.route_web_socket("**/terminal*", lambda socket: sockets.append(socket))
    page.goto(f"/#/sandboxes/{box.name}/terminal")
    expect(page.get_by_text("Connected")).to_be_visible()
    page.evaluate(HOLD_TIMERS)
    for data in (b"first", b"\r" * 4_200_000, b"\r\nthe last line\r\nprompt$ "):
        sockets[0].send(data)
    sockets[0].close()
    expect(button(page, "New shell")).to_be_visible()
    page.evaluate("releaseTimers()")
    expect(page.locator(".xterm-rows")).to_contain_text("the last lineprompt$")


@pytest.mark.thorough
def test_after_a_flood_the_terminal_shows_the_last_lines_and_the_prompt(page, box):
    page.goto(f"/#/sandboxes/{box.name}/terminal")
    rows = page.locator(".xterm-rows")
    expect(rows).to_contain_text("$")
    page.evaluate(HOLD_TIMERS)
    page.keyboard.type("PS1='prompt$((1+1))'; seq -f %099.0f 50000\n")
    expect(page.get_by_text("left out")).to_be_visible()
    page.keyboard.type("exit\n")
    expect(page.get_by_text("The shell exited")).to_be_visible()
    page.evaluate("releaseTimers()")
    expect(rows).to_contain_text("0050000")
    expect(rows).to_contain_text("prompt2")


def test_any_character_can_be_typed_into_the_screen(page, local_browser_box):
    box = local_browser_box
    remote = page.context.browser.browser_type.connect_over_cdp(box.urls.cdp, timeout=90_000)
    tab = remote.contexts[0].new_page()
    keyboard = page.context.new_cdp_session(page)

    def press(key, code="Semicolon", **more):
        keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "code": code, **more})
        keyboard.send("Input.dispatchKeyEvent", {"type": "keyUp", "key": key, "code": code})

    try:
        tab.set_content("<textarea style='position: fixed; inset: 0; width: 100%; height: 100%'></textarea>")
        typed = tab.locator("textarea")
        page.goto(f"/#/sandboxes/{box.name}/browser")
        button(page, "Take over").click()
        page.get_by_role("tabpanel").locator("canvas").click()
        expect(typed).to_be_focused()
        # More letters than the VNC server has spare keys.
        alphabet = "".join(map(chr, range(0x430, 0x446)))
        for count, letter in enumerate(alphabet, 1):
            press(letter, text=letter)
            expect(typed).to_have_value(alphabet[:count])
        page.keyboard.type("aéBж.")
        press("Dead")
        keyboard.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
        page.keyboard.insert_text("你")
        expect(typed).to_have_value(f"{alphabet}aéBж.你")

        page.keyboard.down("Control")
        press("ф", "KeyA", modifiers=2)
        page.keyboard.up("Control")
        page.keyboard.type("z")
        expect(typed).to_have_value("z")
    finally:
        tab.close()
        remote.close()
