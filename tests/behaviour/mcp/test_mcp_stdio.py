"""`sandlot mcp`, and the 1.x client on both transports."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from sandlot import Sandbox
from support.fixtures.gateway import SANDLOT
from support.mcp_client import over_stdio
from support.paths import PROGRAMS
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

OLD_VERSION = "1.30.0"
OLD_NEEDS = ["httpx-sse==0.4.3", "pydantic-settings==2.16.4", "python-dotenv==1.2.4"]


@pytest.fixture(scope="session")
def old_client(sandlot_home):
    """A folder to put first on the path. The rest of what it needs is in our own environment."""
    folder = sandlot_home / f"mcp-{OLD_VERSION}"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", folder]
        subprocess.run([*pip, f"mcp=={OLD_VERSION}", *OLD_NEEDS], check=True)
    return folder


def default_name(tools):
    return re.search(r'Sandbox "(.*?)"', tools.error("screenshot"))[1]


def test_the_default_sandbox_is_made_at_first_use_replaced_if_lost_and_deleted_at_exit(gateway, box):
    before = gateway.names()
    with over_stdio([SANDLOT, "mcp", "--allow", "example.com", "--disk", "1GB", "-e", "A=b"], gateway.env) as tools:
        listed = tools.listed()
        assert listed["run_shell"].input_schema["required"] == ["command"]
        assert listed["delete_sandbox"].input_schema["required"] == ["sandbox"]
        assert gateway.names() <= before
        tools.text("write_file", path="only-here", content="kept")
        assert tools.text("run_shell", command="cat only-here") == "kept"
        tools.error("run_shell", command="cat only-here", sandbox=box.name)
        first = Sandbox.connect(default_name(tools), **gateway.access)
        assert first.info.network.allow == ["example.com"]
        assert (first.info.resources["disk"], first.info.env) == ("1Gi", {"A": "b"})
        first.delete()
        # Another gateway may not have heard of the deletion yet.
        wait_until(lambda: "a new one" in tools.error("run_shell", command="cat only-here"), "a new sandbox", 5)
        second = default_name(tools)
    wait_until(lambda: second not in gateway.names(), "the sandbox to be deleted")


def test_with_no_gateway_it_writes_only_protocol_and_cleans_up_on_a_signal(sandlot_home):
    env = {name: value for name, value in os.environ.items() if name != "SANDLOT_URL"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen(
        [SANDLOT, "mcp"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def exchange(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return "id" in message and json.loads(server.stdout.readline())

        exchange(id=1, method="initialize", params=hello)
        exchange(method="notifications/initialized")
        call = {"name": "run_shell", "arguments": {"command": "echo hi"}}
        assert exchange(id=2, method="tools/call", params=call)["method"] == "notifications/tools/list_changed"
        assert json.loads(server.stdout.readline())["result"]["content"][0]["text"] == "hi"
        server.terminate()
        assert server.wait() == 128 + signal.SIGTERM
        assert server.stdout.read() == ""


def test_the_1_x_client_lists_and_calls_over_http_and_stdio(gateway, box, old_client):
    box.files.write("large.png", b"\x89PNG\r\n\x1a\n".ljust(1_500_000))
    program = PROGRAMS / "mcp_1_client.py"
    command = [sys.executable, "-P", program, box.url("mcp"), SANDLOT, "mcp", "--sandbox", box.name]
    report = json.loads(subprocess.check_output(command, env={**gateway.env, "PYTHONPATH": str(old_client)}))
    assert report["version"] == OLD_VERSION
    for seen in report["seen"]:
        assert "run_python" in seen.pop("tools")
        assert seen == {"said": "42", "failed": True, "picture": 2_000_000}
    assert box.name in gateway.names()
