"""The audit log says who did what to which sandbox, and nothing that is secret."""

import asyncio

import e2b
import httpx
import pytest
from mcp import Client

from support.audit import audit_lines
from support.fixtures.e2b import e2b_options
from support.waiting import wait_until

PRIVATE = "d0-not-log"


@pytest.fixture(scope="module")
def log(local_gateway, local_world, sandlot_home):
    async def use_mcp(url):
        async with Client(url) as client:
            await client.call_tool("run_python", {"code": f"'{PRIVATE}'"})

    (sandlot_home / "secrets").mkdir(exist_ok=True)
    (sandlot_home / "secrets/audited.env").write_text(f"TOKEN={PRIVATE}\n")
    gateway, network = local_gateway, {"allow": local_world.allow}
    with gateway.create(name="audited", env={"PLAIN": PRIVATE}, secrets=["audited"], network=network) as box:
        base, urls = f"{gateway.url}/s/audited", [box.url(what) for what in ("mcp", 8000)]
        box.python(f"raise ValueError('{PRIVATE}')")
        box.files.write(PRIVATE, PRIVATE)
        box.update(ttl_seconds="2h", labels={"note": PRIVATE})
        box.exec(f"curl -s {local_world.allowed_url}/echo?{PRIVATE}; curl -s {local_world.other_url}/{PRIVATE}")
        with box.terminal(f"echo {PRIVATE}") as terminal:
            list(terminal)
        asyncio.run(use_mcp(urls[0]))
        httpx.get(urls[1] + PRIVATE, trust_env=False)
        gateway.http.get("/sandboxes/audited/files", params={"path": f"absent/{PRIVATE}"})
        gateway.http.post(f"{base}/v1/file/read", json={"file": PRIVATE})
        gateway.http.post(f"{base}/cmd", json={"command": "file_exists", "params": {"path": PRIVATE}})
        same = e2b.Sandbox.connect("audited", **e2b_options(gateway))
        same.commands.run(f"echo {PRIVATE}")
        httpx.get(signed := same.download_url(PRIVATE), trust_env=False)
        gateway.http.get(f"/sandboxes/{PRIVATE}%0A")
        httpx.get(f"{gateway.url}/{PRIVATE}", headers={"Authorization": f"Bearer {PRIVATE}"}, trust_env=False)
        gateway.http.post("/executions", json={"name": "audited", "sandbox": "audited", "shell": f": {PRIVATE}"})
        gateway.http.get("/executions/audited?wait=60")

    def whole():
        text = (gateway.state / "audit.log").read_text()
        return audit_lines(text, sandbox="audited", action="delete_sandbox") and text

    tickets = [max(httpx.URL(url).path.split("/"), key=len) for url in urls]
    tickets += [same._envd_access_token, httpx.URL(signed).params["signature"]]
    return wait_until(whole, "the last line"), [PRIVATE, gateway.api_key, *tickets]


@pytest.mark.parametrize(
    "facts",
    [
        {"action": "create_sandbox", "status": 201, "secrets": ["audited"]},
        {"action": "update_sandbox", "status": 200, "changed": ["labels", "ttlSeconds"]},
        {"action": "run_python", "status": 200, "run": "error"},
        {"action": "write_file", "status": 204},
        {"action": "read_file", "status": 404, "problem": "file_not_found"},
        {"action": "create_ticket", "status": 201},
        {"action": "open_terminal", "status": 101},
        {"action": "sandbox_mcp", "tool": "run_python", "via": "ticket", "run": "ok"},
        {"action": "visit_preview", "port": 8000, "problem": "port_closed"},
        {"action": "call_as_aio", "tool": "file/read"},
        {"action": "call_as_cua", "tool": "file_exists"},
        {"action": "e2b_connect", "status": 200},
        {"action": "e2b_start_process", "via": "ticket", "run": "ok"},
        {"action": "e2b_download", "via": "ticket", "status": 200},
        {"action": "create_execution", "execution": "audited"},
    ],
    ids=lambda facts: facts["action"],
)
def test_each_action_has_a_line_with_its_key_sandbox_and_outcome(log, facts):
    assert len(audit_lines(log[0], audit="request", tenant="local", key="local", sandbox="audited", **facts)) >= 1


def test_strangers_egress_and_the_operator_have_lines_too(log, local_world):
    assert audit_lines(log[0], audit="request", status=401, source="127.0.0.1")
    assert audit_lines(log[0], audit="status", execution="audited", sandbox="audited", outcome="Succeeded")
    decisions = {
        line["destination"]: line["outcome"] for line in audit_lines(log[0], audit="egress", sandbox="audited")
    }
    assert decisions == {local_world.allow[0]: "allowed", local_world.other_url.removeprefix("http://"): "refused"}


def test_no_secret_ticket_or_code_is_in_a_log(log, local_gateway):
    text, private = log
    assert [each for each in private if each in text + (local_gateway.state.parent / "serve.log").read_text()] == []
