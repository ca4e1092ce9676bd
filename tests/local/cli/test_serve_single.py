"""`sandlot serve --single` takes no key, so it must tell this machine's programs from web pages."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support.fixtures.gateway import SANDLOT, serve
from support.kernels import local_kernel_of
from support.waiting import wait_until


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("single"), "--single") as gateway:
        yield gateway


@pytest.fixture(scope="module")
def single(gateway):
    with httpx.Client(base_url=gateway.url, timeout=120, trust_env=False) as client:
        yield client


def test_pyboxs_curl_command_needs_no_key(single):
    url, body = f"http://localhost:{single.base_url.port}/run", '{"code": "result = x + y", "input": {"x": 2, "y": 3}}'
    command = ["curl", "-fsS", "--noproxy", "*", "-X", "POST", url, "-H", "Content-Type: application/json", "-d", body]

    assert json.loads(subprocess.check_output(command))["result"] == 5


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": "Bearer anything"},
        {"Host": "LOCALHOST"},
        {"Host": "[::1]:9000"},
        {"Sec-Fetch-Site": "none"},
        {"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_programs_and_its_own_pages_get_in(single, headers):
    assert single.get("/api/v1/sandboxes", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Host", "rebound.test:8080"),
        ("Host", "localhost.rebound.test"),
        ("Host", "127.0.0.1.rebound.test"),
        ("Host", "localhost:80@rebound.test"),
        ("Host", "0.0.0.0:8080"),
        ("Host", ""),
        ("Origin", "https://page.test"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
    ],
)
def test_a_web_page_is_refused(single, header, value):
    headers = {header: value, "Content-Type": "text/plain"}
    for method, path in [("POST", "/run"), ("POST", "/api/v1/sandboxes"), ("GET", "/healthz"), ("OPTIONS", "/run")]:
        reply = single.request(method, path, headers=headers, content="{}")

        assert (reply.status_code, reply.json()["code"]) == (403, "foreign_request")
        assert header in reply.json()["detail"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_it_listens_on_loopback_only(host, tmp_path):
    command = [SANDLOT, "serve", "--single", "--host", host, "--port", "0", "--state", str(tmp_path)]

    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)

    assert done.returncode == 2
    assert "loopback" in done.stderr


def test_only_an_admitted_call_at_the_root_starts_the_sandbox_and_it_is_made_again(gateway, single):
    def sandbox():
        return single.get("/api/v1/sandboxes/default")

    def run(command):
        return single.post("/v1/bash/exec", json={"command": command}).json()["data"]["stdout"]

    assert single.get("/v1/sandbox", headers={"Origin": "https://page.test"}).status_code == 403
    assert sandbox().status_code == 404

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, ["touch a", "touch b"]))
    assert run("ls a b") == "a\nb\n"
    assert (sandbox().json()["template"], sandbox().json()["ttlSeconds"]) == ("browser", None)
    assert sandbox().json()["network"] == {"allow": ["*"], "packages": True}
    assert json.loads(single.post("/cmd", json={"command": "version"}).text.removeprefix("data: "))["success"]
    assert "html" in single.get("/vnc/").headers["content-type"]
    assert single.get("/cdp/json/version").json()["webSocketDebuggerUrl"].startswith("ws://")
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert "browser_navigate" in single.post("/mcp", json=listing, headers={"Accept": "application/json"}).text

    os.kill(local_kernel_of(gateway.state, "default"), signal.SIGKILL)
    wait_until(lambda: sandbox().json()["phase"] == "Failed", "the sandbox to die")
    assert run("ls a || echo fresh") == "fresh\n"
