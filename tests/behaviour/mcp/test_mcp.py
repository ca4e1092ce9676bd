"""Sandlot's own tools at /s/NAME/mcp and /mcp, through the real client."""

import base64
import json
import re
import time
from datetime import datetime

import httpx
import pytest

from support.mcp_client import over_http
from support.waiting import wait_until

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(scope="module")
def tools(gateway, box):
    with over_http(box.urls.mcp, gateway.api_key) as tools:
        yield tools


@pytest.fixture(scope="module")
def fleet(gateway):
    with over_http(f"{gateway.url}/mcp", gateway.api_key) as tools:
        yield tools


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def test_every_tool_and_argument_explains_itself(tools, fleet):
    assert {"run_shell", "run_python", "read_file", "start_process"} <= tools.listed().keys()
    assert "screenshot" not in tools.listed()
    for tool in fleet.listed().values():
        assert tool.annotations.read_only_hint is not None
        assert all(field["description"] and field["type"] for field in tool.input_schema["properties"].values())
        assert "$ref" not in json.dumps(tool.input_schema)


def test_shell_gives_both_streams_and_the_exit_code(tools):
    assert tools.text("run_shell", command="pwd", cwd=None) == "/workspace"
    assert tools.error("run_shell", command="echo a; echo b >&2; exit 3") == "a\n[stderr]\nb\n[exit code 3]"


def test_a_shell_session_keeps_its_folder(tools):
    tools.text("run_shell", command="cd /tmp; n=7", session="mcp-shell")
    assert tools.text("run_shell", command="echo $PWD $n", session="mcp-shell") == "/tmp 7"


def test_a_timeout_says_what_to_do(tools):
    assert "start_process" in tools.error("run_shell", command="sleep 60", timeout_seconds=0.2)


def test_bad_arguments_are_named(tools):
    said = tools.error("run_shell", cmd="ls")
    assert "command: Field required" in said
    assert "cmd: unknown field" in said
    assert 'Did you mean "command"' in said
    assert 'Did you mean "run_shell"' in tools.error("run_shel")
    assert "run_shell" in tools.error("run_bash")
    assert 'template "browser"' in tools.error("screenshot")


@pytest.mark.thorough_on_cluster
def test_python_keeps_state_and_shows_values_errors_and_plots(tools):
    tools.text("run_python", code="result = object(); n = 21")
    assert tools.text("run_python", code="print('hi'); n * 2") == "hi\n42"
    assert tools.error("run_python", code="1 / 0").count("ZeroDivisionError: division by zero") == 1
    plotted = tools.call("run_python", code="import matplotlib.pyplot as plt; plt.plot([1, n]);", timeout_seconds=120)
    (picture,) = (block for block in plotted.content if block.type == "image")
    assert picture.mime_type == "image/png"
    assert base64.b64decode(picture.data, validate=True).startswith(PNG)


def test_python_says_when_its_variables_are_lost(tools):
    assert "state is lost" in tools.error("run_python", code="import os; os._exit(1)", session="mcp-doomed")


def test_the_note_on_long_output_leads_to_all_of_it(tools):
    whole = "é漢" * 12_000 + "end"
    shown = tools.text("run_shell", command="""printf 'é漢%.0s' {1..12000}; echo end""")
    assert shown.endswith("漢end")
    text, path, offset = re.match(r'(.*?)\n\n\[.*path="(.*?)" and offset=(\d+)', shown).groups()
    while offset:
        part, offset = re.fullmatch(
            r"(.*)(?:\n.*offset=(\d+)\.\])?", tools.text("read_file", path=path, offset=int(offset))
        ).groups()
        text += part
    assert text == whole


def test_saved_output_makes_way_for_newer(tools, box):
    box.exec("mkdir -p /tmp/mcp-output; truncate -s 32M /tmp/mcp-output/1-old.txt")
    tools.text("run_shell", command="seq 20000")
    assert "1-old.txt" not in box.exec("ls /tmp/mcp-output").stdout


def test_files_are_written_edited_listed_and_searched(tools):
    path = "mcp-files/notes.txt"
    tools.text("write_file", path=path, content="one\ntwo\n")
    tools.text("write_file", path=path, content="two\nfour\n", append=True)
    tools.error("replace_in_file", path=path, old="two", new="three")
    assert "line 3" in tools.text("replace_in_file", path=path, old="two\nf", new="three\nf")
    assert tools.text("read_file", path=path) == "one\ntwo\nthree\nfour\n"
    assert tools.text("read_file", path=path, start_line=2, line_count=2).startswith("two\nthree\n\n[The file goes on")
    assert "ends before" in tools.text("read_file", path=path, start_line=9)
    assert (
        tools.text("list_files", path="mcp-files")
        == tools.text("list_files", glob="mcp-files/*.txt")
        == f"/workspace/{path} 19"
    )
    assert tools.text("search_files", pattern="^TH", path="mcp-files", ignore_case=True) == f"/workspace/{path}:3:three"
    assert "/workspace/absent" in tools.error("read_file", path="absent")


def test_a_file_that_is_an_image_is_shown_and_other_bytes_are_not(tools, box):
    box.files.write("mcp-picture", PNG + bytes(100_000))
    assert base64.b64decode(tools.call("read_file", path="mcp-picture").content[0].data) == PNG + bytes(100_000)
    box.exec("truncate -s 4M mcp-picture")
    assert "smaller copy" in tools.error("read_file", path="mcp-picture")
    assert "run_python" in tools.error("read_file", path="/bin/bash")


def test_a_background_process_is_fed_read_listed_and_stopped(tools):
    process = re.search(r"Process (\w+) is running", tools.text("start_process", command="cat", wait_seconds=0))[1]
    tools.text("write_process", id=process, text="one\n")
    assert re.match(r"one\n.*stdout_offset=4 ", tools.text("read_process", id=process, wait_seconds=30))
    tools.text("write_process", id=process, text="two\n")
    assert tools.text("read_process", id=process, stdout_offset=4, wait_seconds=30).startswith("two\n")
    assert f"{process} is running. 'cat'" in tools.text("list_processes")
    tools.text("stop_process", id=process)
    assert "has ended" in tools.text("read_process", id=process, wait_seconds=30, until_end=True)
    assert "mistyped" in tools.error("stop_process", id="mistyped")


def test_a_server_gets_a_url_that_needs_no_key(tools, fleet, box):
    def preview(client, **arguments):
        return client.text("get_preview_url", port=8123, **arguments)

    assert "Nothing listens on port 8123" in preview(tools)
    tools.text("write_file", path="mcp-site/page.txt", content="served")
    started = tools.text(
        "start_process", command="python3 -m http.server 8123 -b 127.0.0.1", cwd="mcp-site", port=8123, wait_seconds=0
    )
    for said in (preview(tools), preview(fleet, sandbox=box.name)):
        assert httpx.get(f"{said.split()[0]}page.txt", trust_env=False).text == "served"
    tools.text("stop_process", id=re.search(r"Process (\w+)", started)[1])
    assert "port" in tools.error("get_preview_url", port=0)


def test_a_preview_url_does_not_outlast_the_ticket_that_asked_for_it(box):
    with over_http(box.url("mcp", ttl_seconds=300)) as tools:
        until = re.search(r"until (\S+Z)", tools.text("get_preview_url", port=8123))[1]
    assert datetime.fromisoformat(until).timestamp() <= time.time() + 301


def test_a_slow_call_is_kept_alive_and_hanging_up_ends_it(gateway, box):
    call = rpc("tools/call", name="run_shell", arguments={"command": "echo $$ > mcp-slow; exec sleep 300"})
    with gateway.http.stream("POST", box.urls.mcp, json=call) as reply:
        chunks = reply.iter_raw()
        assert next(chunks).isspace()
        pid = wait_until(lambda: box.exec("cat mcp-slow").stdout.strip(), "the command to start")
    wait_until(lambda: not box.exec(f"kill -0 {pid}").ok, "the command to end")


def test_a_call_needs_no_handshake_and_any_host_will_do(gateway, box):
    call = json.dumps(rpc("tools/call", name="run_shell", arguments={"command": "echo hi"}))
    reply = gateway.http.post(box.urls.mcp, content=call, headers={"Host": "sandlot.example"})
    assert reply.json()["result"]["content"] == [{"type": "text", "text": "hi"}]
    assert "mcp-session-id" not in reply.headers


def test_what_is_not_a_call_is_refused(gateway, box):
    assert gateway.http.post(box.urls.mcp, content="{").json()["error"]["code"] == -32700
    assert gateway.http.get(box.urls.mcp).status_code == 405
    assert gateway.http.post(f"{gateway.url}/s/absent/mcp", json=rpc("ping")).json()["code"] == "sandbox_not_found"
    for url in (box.urls.mcp, f"{gateway.url}/mcp"):
        assert gateway.http.post(url, json=rpc("ping"), headers={"Authorization": ""}).status_code == 401


def test_a_ticket_gives_its_own_sandbox_and_no_other(box):
    with over_http(box.url("mcp"), mode="legacy") as tools:
        assert tools.text("run_shell", command="echo hi") == "hi"
        assert "create_sandbox" not in tools.listed()
        assert "no tool" in tools.error("list_sandboxes")
        assert "sandbox: unknown field" in tools.error("run_shell", command="true", sandbox="other")


def test_sandboxes_are_created_used_listed_and_deleted(gateway, fleet):
    name = fleet.call("create_sandbox", ttl_seconds=300).structured_content["name"]
    assert name in fleet.text("list_sandboxes")
    assert fleet.text("run_shell", sandbox=name, command="echo hi") == "hi"
    assert "create_sandbox" in fleet.error("run_shell", command="echo hi")
    assert "none" in fleet.text("list_extra_tools", sandbox=name)
    fleet.text("delete_sandbox", sandbox=name)
    wait_until(lambda: name not in gateway.names())
    assert name in fleet.error("run_shell", sandbox=name, command="echo hi")
    assert "python" in fleet.error("create_sandbox", template="absent")
