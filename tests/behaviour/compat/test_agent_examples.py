"""The agents in examples/, with their real clients. A script stands in for the model."""

import json
import re

import pytest

from sandlot import Sandbox
from support.fixtures.gateway import serve
from support.fixtures.other_python import run_program
from support.mocks.scripted_model import scripted_model, tool_call
from support.paths import ROOT
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

EXAMPLES = ROOT / "examples"


def last_message(request):
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def test_a_model_calls_the_browsers_tools(gateway, browser_box, world, other_python, tmp_path):
    def navigate(request):
        functions = {tool["function"]["name"]: tool["function"] for tool in request["tools"]}
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in functions)
        assert all(each["description"] and each["parameters"]["type"] == "object" for each in functions.values())
        assert "url" in functions["browser_navigate"]["parameters"]["properties"]
        return tool_call("browser_navigate", url=f"{world.allowed_url}/order.html")

    base_url = browser_box.urls.base.replace("://", f"://user:{gateway.api_key}@")
    with scripted_model(navigate, lambda request: {"content": last_message(request)}) as model:
        arguments = "What is the page's title?", "--base-url", base_url
        printed = run_program(other_python, EXAMPLES / "mcp_tools_agent.py", *arguments, folder=tmp_path, **model)

    assert "Page Title: Order" in printed


@pytest.mark.thorough
def test_a_download_is_plotted_in_the_sandbox(local_gateway, local_browser_box, local_world, other_python, tmp_path):
    def write_code(request):
        path, sample = re.search(r"The file (\S+) begins:\n(.*)", last_message(request)).groups()
        assert sample == "month,units"
        return {
            "content": f"```python\nimport pandas\npandas.read_csv({path!r}).plot().figure.savefig('plot.png')\n```"
        }

    arguments = (
        f"{local_world.allowed_url}/order.html",
        "Sales as CSV",
        "Plot the units",
        "--sandbox",
        local_browser_box.name,
    )
    access = {"SANDLOT_URL": local_gateway.url, "SANDLOT_API_KEY": local_gateway.api_key}
    with scripted_model(write_code) as model:
        run_program(other_python, EXAMPLES / "download_and_plot.py", *arguments, folder=tmp_path, **model, **access)

    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def step(*actions):
    return {"content": json.dumps({"evaluation_previous_goal": "", "memory": "", "next_goal": "", "action": actions})}


@pytest.mark.thorough
def test_browser_use_fills_in_a_form_given_only_the_single_gateways_url(other_python, tmp_path):
    def fill_in(request):
        field, button = (int(re.search(rf"\[(\d+)\]<{tag}", last_message(request))[1]) for tag in ("input", "button"))
        return step({"input": {"index": field, "text": "6"}}, {"click": {"index": button}})

    def total(request):
        return re.search(r"Total: \d+ coins", last_message(request))[0]

    turns = [
        lambda _: step({"navigate": {"url": "http://localhost:8000/order.html"}}),
        fill_in,
        lambda _: step({"extract": {"query": "the total"}}),
        lambda request: {"content": total(request)},
        lambda request: step({"done": {"text": total(request), "success": True}}),
    ]
    with serve(tmp_path, "--single") as single, scripted_model(*turns) as model:
        page = {"file": "order.html", "content": (ROOT / "tests/support/fixtures/pages/order.html").read_text()}
        assert single.http.post(f"{single.url}/v1/file/write", json=page).json()["success"]
        box = Sandbox.connect("default", **single.access)
        box.exec("setsid python3 -m http.server 8000 >/dev/null 2>&1 &")
        wait_until(lambda: box.exec("exec 3<>/dev/tcp/127.0.0.1/8000").ok, "the page's server")

        arguments = "What do 6 cost?", "--base-url", single.url.replace("127.0.0.1", "localhost")
        printed = run_program(other_python, EXAMPLES / "browser_use_agent.py", *arguments, folder=tmp_path, **model)

    assert printed.splitlines()[-1] == "Total: 42 coins"
