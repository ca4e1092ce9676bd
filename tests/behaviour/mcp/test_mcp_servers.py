"""The stdio servers that a sandbox lists in `mcpServers`."""

import base64
import json

import pytest

from sandlot import Sandbox
from support.mcp_client import over_http, text_of
from support.paths import PROGRAMS
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

SERVERS = [
    {"name": "sql", "command": ["python3", "sql_mcp_server.py"]},
    {"name": "odd", "command": ["python3", "odd_mcp_server.py"], "env": {"OWN": "server's"}},
    {"name": "late", "command": ["./late.sh"]},
    {"name": "broken", "command": ["sh", "-c", "echo no licence >&2; exit 3"]},
]


@pytest.fixture(scope="module")
def host(gateway):
    spec = {"mcpServers": SERVERS, "env": {"SHARED": "sandbox's"}}
    sandbox = Sandbox.connect(
        gateway.http.post("/sandboxes", json=spec).raise_for_status().json()["name"], **gateway.access
    )
    for name in ("sql_mcp_server.py", "odd_mcp_server.py"):
        sandbox.files.write(name, (PROGRAMS / name).read_bytes())
    yield sandbox
    sandbox.delete()


@pytest.fixture(scope="module")
def tools(gateway, host):
    with over_http(host.urls.mcp, gateway.api_key) as tools:
        yield tools


def saying(tools, pairs=0, **reply):
    return tools.call("odd__say", json=json.dumps(reply), pairs=pairs)


def test_a_server_keeps_its_state_between_clients(gateway, host, tools):
    tools.text("sql__query", sql="create table pets as select 'cat' as name")
    assert tools.text("list_tables") == '[["pets"]]'
    assert "no such table" in tools.error("sql__query", sql="select * from people")
    with over_http(f"{gateway.url}/mcp", gateway.api_key) as fleet:
        assert '"name": "sql__query"' in fleet.text("list_extra_tools", sandbox=host.name)
        query = {"tool": "sql__query", "arguments": {"sql": "select * from pets"}}
        assert fleet.text("call_extra_tool", sandbox=host.name, **query) == '[["cat"]]'


def test_names_that_clash_get_a_prefix_and_odd_ones_are_made_plain(tools):
    listed = tools.listed()
    assert {"run_shell", "odd__run_shell", "sql__query", "odd__query", "list_tables"} <= listed.keys()
    assert "query" not in listed
    assert tools.text("odd__run_shell") == "odd run_shell"
    assert tools.text("dotted_name_here") == "odd dotted.name/here"
    assert tools.text(next(name for name in listed if name.startswith("xxx"))) == "odd " + "x" * 80
    assert listed["bad_schema"].input_schema == {"type": "object", "properties": {"a": {}}}
    assert listed["union"].input_schema == {"type": "object", "properties": {"a": {}, "b": {}}}


def test_a_broken_server_says_why_and_is_tried_again(host, tools):
    listed = tools.listed()
    assert "exited with status 3. The end of its stderr:\nno licence" in listed["broken__unavailable"].description
    assert "./late.sh: No such file" in tools.error("late__unavailable")
    host.exec("printf '#!/bin/sh\\nexec python3 odd_mcp_server.py' > late.sh; chmod +x late.sh")
    assert "works now" in tools.text("late__unavailable")
    host.exec("rm late.sh")
    tools.error("late__crash")


def test_a_server_gets_its_environment_and_answers_to_its_own_requests(tools):
    about = json.loads(tools.text("odd__about"))
    assert (about["env"]["OWN"], about["env"]["SHARED"]) == ("server's", "sandbox's")
    assert about["ping"]["result"] == {}
    assert about["roots/list"]["result"]["roots"][0]["uri"] == "file:///workspace"
    assert about["sampling/createMessage"]["error"]["code"] == -32601


def test_a_server_that_dies_is_started_again(tools):
    before = json.loads(tools.text("odd__about"))["pid"]
    assert "the disk is on fire" in tools.error("odd__crash")
    assert json.loads(tools.text("odd__about"))["pid"] != before


def test_replies_out_of_order_reach_their_own_callers(host, tools):
    holding = tools.start("odd__hold", mark="first")
    wait_until(lambda: host.exec("test -e first").ok, "the first call to arrive")
    assert tools.text("odd__release") == "released"
    assert text_of(holding.result()) == "held"


def test_a_cancelled_call_is_cancelled_in_the_server(host, tools):
    holding = tools.start("odd__hold", mark="doomed")
    wait_until(lambda: host.exec("test -e doomed").ok, "the call to arrive")
    holding.cancel()
    wait_until(lambda: host.exec("test -e cancelled").ok, "the cancellation to arrive")


def test_a_server_can_add_tools(tools):
    assert "grown" not in tools.listed()
    tools.text("odd__grow")
    assert "grown" in tools.listed()


def test_malformed_replies_are_made_fit(tools):
    gif = base64.b64encode(b"GIF89a").decode()
    blocks = [
        7,
        {"type": "text", "text": "half \ud83d"},
        {"type": "image", "data": "?"},
        {"type": "image", "data": gif},
    ]
    result = saying(tools, result={"content": blocks, "structuredContent": {"n": float("nan")}})
    assert [block.type for block in result.content] == ["text", "text", "text", "image"]
    assert (result.content[1].text, result.content[3].mime_type) == ("half ?", "image/gif")
    assert result.structured_content == {"n": None}
    assert text_of(refused := saying(tools, error={"code": 1, "message": "No."})) == "No."
    assert refused.is_error


def test_long_replies_are_cut_and_huge_ones_refused(host, tools):
    long = {"content": [{"type": "text", "text": "LONG"}]}
    shown = text_of(saying(tools, pairs=500_000, result=long))
    assert len(shown) < 25_000
    assert host.files.read(shown.split('"')[1]) == b"ab" * 500_000
    assert "over 16 MiB" in text_of(saying(tools, pairs=9_000_000, result=long))
    assert tools.text("odd__query") == "odd query"


@pytest.mark.parametrize("names", [["sandbox"], ["twin", "twin"], ["Has_Capitals"]])
def test_a_server_needs_a_name_of_its_own(gateway, names):
    reply = gateway.http.post("/sandboxes", json={"mcpServers": [{"name": name, "command": ["x"]} for name in names]})
    assert reply.status_code == 422
    assert "mcpServers" in reply.json()["detail"]


def test_only_valid_audio_is_passed_on(tools):
    blocks = [
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "audio", "data": "?", "mimeType": "a"},
    ]
    content = saying(tools, result={"content": blocks}).content
    assert [(block.data, block.mime_type) for block in content if block.type == "audio"] == [("AAAA", "audio/wav")]
