"""The real `agent-sandbox` and `cua-computer` packages. Each check in support/programs/clients is a test here."""

import json
import re

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from support.fixtures.other_python import run_program
from support.paths import ROOT

pytestmark = pytest.mark.thorough_on_cluster

PROGRAMS = ROOT / "tests/support/programs/clients"


def checks_in(program):
    return re.findall(r"def check_(\w+)", (PROGRAMS / program).read_text())


def with_key(gateway, box):
    return box.urls.base.replace("://", f"://user:{gateway.api_key}@")


@pytest.fixture(scope="module")
def aio_failures(gateway, browser_box, other_python, tmp_path_factory):
    with gateway.create(mcp_servers=[{"name": "sql", "command": ["python3", "sql.py"]}]) as box:
        box.files.write("sql.py", (ROOT / "tests/support/programs/sql_mcp_server.py").read_bytes())
        urls = with_key(gateway, box), with_key(gateway, browser_box)
        return json.loads(
            run_program(other_python, PROGRAMS / "aio_checks.py", *urls, folder=tmp_path_factory.mktemp("aio"))
        )


@pytest.fixture(scope="module")
def cua_failures(gateway, browser_box, other_python, tmp_path_factory):
    arguments = browser_box.urls.base, gateway.api_key, "humanize"
    return json.loads(
        run_program(other_python, PROGRAMS / "cua_checks.py", *arguments, folder=tmp_path_factory.mktemp("cua"))
    )


@pytest.mark.parametrize("check", checks_in("aio_checks.py"))
def test_with_aios_client(aio_failures, check):
    if failure := aio_failures[f"check_{check}"]:
        pytest.fail(failure, pytrace=False)


@pytest.mark.parametrize("check", checks_in("cua_checks.py"))
def test_with_cuas_client(cua_failures, check):
    if failure := cua_failures[f"check_{check}"]:
        pytest.fail(failure, pytrace=False)


def cua_reply(gateway, base, body):
    text = gateway.http.post(f"{base}/cmd", content=body).text.strip()
    assert text.startswith("data: ")
    return json.loads(text.removeprefix("data: "))


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        '{"command": "run_command"}',
        '{"command": "run_command", "params": {"command": "\\u0000"}}',
        '{"command": "write_bytes", "params": {"path": "a", "content_b64": "a"}}',
        '{"command": "left_click", "params": {"x": -1}}',
        '{"command": "screenshot"}',
    ],
)
def test_no_bad_command_gets_a_reply_that_cua_would_retry(gateway, box, body):
    reply = cua_reply(gateway, box.urls.base, body)

    assert reply["success"] is False
    assert reply["error"]


def test_cua_is_told_of_a_missing_sandbox(gateway):
    assert "absent" in cua_reply(gateway, f"{gateway.url}/s/absent", '{"command": "version"}')["error"]


def test_cua_is_told_a_screen_size_where_there_is_no_screen(gateway, box):
    assert cua_reply(gateway, box.urls.base, '{"command": "get_screen_size"}')["size"]["width"] > 0


def test_cuas_second_try_has_nowhere_to_go(gateway, box):
    with pytest.raises(InvalidStatus):
        connect(f"ws{box.urls.base.removeprefix('http')}/ws", additional_headers=gateway.http.headers, proxy=None)


@pytest.mark.parametrize("route", ["cmd", "v1/shell/exec"])
def test_they_need_a_key(box, route):
    assert httpx.post(f"{box.urls.base}/{route}", json={"command": "true"}, trust_env=False).status_code == 401


@pytest.mark.parametrize("body", ["{", "[]", '{"command": 1}', '{"command": "true", "id": "a b"}'])
def test_aios_bad_requests_have_a_list_for_detail(gateway, box, body):
    reply = gateway.http.post(f"{box.urls.base}/v1/shell/exec", content=body)

    assert (reply.status_code, reply.json()["success"]) == (422, False)
    assert reply.json()["detail"][0]["msg"]


def test_an_upload_may_name_its_path_last_and_is_kept_only_if_whole(gateway, box):
    def upload(content, ending):
        part = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
        body = part.format("file", content) + part.format("path", "form.txt") + ending
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        return gateway.http.post(f"{box.urls.base}/v1/file/upload", content=body, headers=headers).status_code

    assert (upload("old", "--b--\r\n"), upload("new", "")) == (200, 422)
    assert box.files.read("form.txt") == b"old"


@pytest.mark.thorough
def test_aios_calls_with_no_session_do_not_use_sessions_up(local_gateway):
    def call(route, **body):
        return local_gateway.http.post(f"{box.urls.base}/v1/{route}", json=body).json()["data"]

    with local_gateway.create() as box:
        call("shell/exec", command="A=1", id="named")
        pid = call("shell/exec", command="sleep 600 & echo $!")["output"]
        for _ in range(64):
            call("shell/exec", command=":")
        assert call("shell/exec", command=f"kill -0 {pid} && echo $A", id="named")["output"] == "1"

        kernels = [call("jupyter/execute", code="")["session_id"] for _ in range(4)]
        listed = local_gateway.http.get(f"{box.urls.base}/v1/jupyter/sessions").json()["data"]["sessions"]
        assert list(listed) == kernels[1:]
