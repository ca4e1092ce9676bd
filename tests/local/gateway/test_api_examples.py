"""The examples that "Try it out" in /docs starts with run as they are."""

import json

import pytest
from playwright.sync_api import expect

from support.host_chromium import host_chromium
from support.replies import success


@pytest.fixture
def gateway(local_gateway):
    yield local_gateway
    for path in ("/sandboxes/demo", "/sandboxes/demo-copy", "/executions/demo", "/snapshots/demo"):
        local_gateway.http.delete(path)


def test_every_example_body_runs_in_the_order_of_the_page(gateway, local_browser_box):
    tried = set()
    for path, operations in success(gateway.http.get(f"{gateway.url}/openapi.json"))["paths"].items():
        for method, operation in operations.items():
            if not (body := operation.get("requestBody", {}).get("content", {}).get("application/json")):
                continue
            filled = {parameter["name"]: parameter.get("example") for parameter in operation.get("parameters", ())}
            if "/browser/" in path:
                filled["name"] = local_browser_box.name
            if "run_id" in filled:
                started = gateway.http.post("/sandboxes/demo/processes", json={"shell": "sleep 60"})
                filled["run_id"] = success(started, 201)["id"]
            reply = gateway.http.request(method, gateway.url + path.format(**filled), json=body["example"])
            assert reply.is_success, (path, reply.text)
            # Code that fails, MCP and other products' routes all answer 200.
            answer = json.loads(reply.text.removeprefix("data: ").strip().rpartition("\n")[2] or "{}")
            assert answer.get("success", True), (path, answer)
            assert not answer.get("error"), (path, answer)
            assert '"isError":true' not in reply.text
            tried.add(path)
    assert {"/api/v1/sandboxes", "/api/v1/run", "/mcp", "/s/{name}/cmd", "/s/{name}/v1/{route}"} <= tried


@pytest.mark.thorough
def test_try_it_out_works_in_a_browser_with_only_the_key_typed(gateway, tmp_path):
    with host_chromium(tmp_path) as browser:
        page = browser.new_page()
        page.set_default_timeout(60_000)
        page.goto(f"{gateway.url}/docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".auth-container input").fill(gateway.api_key)
        page.get_by_role("button", name="Apply credentials").click()
        page.get_by_role("button", name="Close").last.click()
        answers = {"create_sandbox": '"phase": "Running"', "run_python": '"result": 5', "call_as_aio": "Linux"}
        for name, answer in answers.items():
            operation = page.locator(f'.opblock[id$="-{name}"]')
            operation.locator(".opblock-summary-control").click()
            operation.get_by_role("button", name="Try it out").click()
            operation.get_by_role("button", name="Execute").click()
            expect(operation.locator(".live-responses-table")).to_contain_text(answer, timeout=60_000)
