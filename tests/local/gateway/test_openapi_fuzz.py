"""Nothing that schemathesis makes of the gateway's schemas, valid or not, is a fault of the gateway's."""

import json
import re
from contextlib import suppress

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode

from sandlot.models.images import ImageName
from sandlot_gateway.compat.e2b import envelopes
from support.fixtures.gateway import serve
from support.replies import success
from support.route_table import applications
from support.route_walk import token_for

NAME = "fuzzed"
# A request may ask the gateway to wait for a day. A fault after we have hung up still shows in the log.
PATIENCE_SECONDS = 3
# What AIO or E2B has and we lack, a `wait` too short for any sandbox or snapshot, and Pybox's timeout.
MEANT = {501: "not.supported", 503: "sandbox_unavailable|snapshot_failed", 504: "timeout"}
# A made-up value in these ends at a 404. An aimed request has the real thing there, or leaves the field out.
REAL = ("name", "sandbox", "session", "session_id", "id", "file", "source")
DROPPED = ("template", "snapshot", "venv", "cwd", "exec_dir")

# After one of these has succeeded, the sandbox may be unfit for the next.
DESTRUCTIVE = ("delete", "cancel", "kill", "close", "move", "patch", "pause", "timeout", "signal")
STREAMS = ("/Start", "/Connect", "/StreamInput", "/WatchDir")

schemathesis.serializer.alias("application/x-tar", "application/octet-stream")


class Target:
    """A gateway with a sandbox that has a file, sessions, runs and an Execution."""

    def __init__(self, gateway, log, session):
        self.gateway = gateway
        self._log = log
        self._session = session
        self._is_used = True

    def furnish(self):
        """Put back what the last operation destroyed."""
        if not self._is_used:
            return
        self._is_used = False
        http, base = self.gateway.http, f"/sandboxes/{NAME}"
        http.patch(base, json={"ttlSeconds": None, "idleSeconds": None})
        http.post("/sandboxes", json={"name": NAME})
        write = {"shell": f"rm -rf {NAME}; echo text > {NAME}", "session": NAME}
        self._runs = {"GET": success(http.post(f"{base}/exec", json=write))["id"]}
        cat = success(http.post(f"{base}/processes", json={"shell": "cat", "keepStdinOpen": True}), 201)
        self._runs["POST"], self._pid = cat["id"], cat["pid"]
        http.post("/executions", json={"name": NAME, "sandbox": NAME, "shell": "true"})
        self._token = token_for(self.gateway.url, self.gateway.api_key, NAME)
        for kind, field in (("shell", "id"), ("bash", "session_id")):
            http.post(f"{self.gateway.url}/s/{NAME}/v1/{kind}/sessions/create", json={field: NAME})

    def fuzz(self, operation, mode, examples):
        """The statuses that it got."""
        statuses = set()

        @seed(1)
        @settings(
            max_examples=examples,
            phases=[Phase.generate],
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode), st.sampled_from([NAME, ".", None]))
        def send(case, path):
            self.furnish()
            self._aim(case, path)
            with suppress(requests.ReadTimeout):
                statuses.add(self._send(case))

        # No request is invalid where a parameter or a body may be any text.
        with suppress(Unsatisfiable):
            send()
        return statuses

    def assert_nothing_is_logged(self, sent=None):
        assert "Traceback" not in (logged := self._log.read()), f"{sent}\n{logged}"

    def _aim(self, case, path):
        if "/{name}/" in case.path:
            case.path_parameters["name"] = NAME
        for fields in (case.path_parameters, case.query, case.body):
            if not isinstance(fields, dict):
                continue
            if _is_image(fields.get("image")):
                del fields["image"]
            if fields.get("keepStdinOpen") is True:
                fields["timeoutSeconds"] = 0.2
            if case.path.endswith("/fork") and type(fields.get("count")) is int and fields["count"] <= 100:
                fields["count"] = min(fields["count"], 1)
            if path:
                if isinstance(process := fields.get("process"), dict) and "pid" in process:
                    process["pid"] = self._pid
                real = {**dict.fromkeys(REAL, NAME), "path": path, "run_id": self._runs.get(case.method)}
                real["templateID"] = "python"
                if case.path in ("/api/v1/sandboxes", "/api/v1/executions"):
                    del real["name"]
                fields.update({name: real[name] for name in real if isinstance(fields.get(name), str)})
                for name in DROPPED:
                    fields.pop(name, None)

    def _send(self, case):
        sent = ascii((case.operation.label, case.path_parameters, case.query, case.headers, case.body))
        if case.path.startswith("/tools/"):
            params = {"name": case.path.removeprefix("/tools/"), "arguments": case.body}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            reply = self._session.post(
                f"{self.gateway.url}/mcp", json.dumps(message, default=repr), timeout=PATIENCE_SECONDS
            )
        elif case.path.endswith(STREAMS):
            data = json.dumps(case.body, default=repr).encode()
            headers = {**self._e2b_headers(case), "Content-Type": envelopes.MEDIA_TYPE, "Connect-Timeout-Ms": "200"}
            body = envelopes.HEAD.pack(0, len(data)) + data
            reply = self._session.post(self.gateway.url + case.path, body, headers=headers, timeout=PATIENCE_SECONDS)
        else:
            options = {"session": self._session, "headers": self._e2b_headers(case), "timeout": PATIENCE_SECONDS}
            reply = case.call(base_url=self.gateway.url, **options)
        status = reply.status_code
        self.assert_nothing_is_logged(sent)
        assert status < 500 or (status in MEANT and re.search(MEANT[status], reply.text)), f"{sent}\n{reply.text}"
        if status < 300 and any(word in sent[:100].lower() for word in DESTRUCTIVE):
            self._is_used = True
        if status == 201 and case.path == "/api/v1/executions":
            self.gateway.http.delete(f"/executions/{reply.json()['name']}")
        if case.path.endswith(("/sandboxes", "/fork", "/create_sandbox")):
            for name in self.gateway.names() - {NAME}:
                self.gateway.http.delete(f"/sandboxes/{name}")
        return status

    def _e2b_headers(self, case):
        if not case.path.startswith("/e2b/"):
            return {}
        if re.match("/e2b/(v2|sandboxes|snapshots|templates)", case.path):
            return {"X-API-KEY": self.gateway.api_key}
        return {"E2b-Sandbox-Id": NAME, "X-Access-Token": self._token}


def _is_image(value):
    """The gateway would ask whatever registry such a name has for it."""
    try:
        return bool(isinstance(value, str) and ImageName.parse(value))
    except ValueError:
        return False


def _leave_watch(reply, **_):
    """It would never end."""
    if reply.ok and "/files/watch" in reply.url:
        reply.close()
        reply._content = b""


@pytest.fixture(scope="module")
def target(sandlot_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    with serve(folder) as gateway, open(folder / "serve.log", errors="replace") as log, requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {gateway.api_key}"
        session.hooks["response"].append(_leave_watch)
        yield Target(gateway, log, session)


def own_api(gateway):
    document = success(gateway.http.get(f"{gateway.url}/openapi.json"))
    # Otherwise most invalid requests would be so for their key alone.
    del document["components"]["securitySchemes"]
    for path in document["paths"].values():
        for operation in path.values():
            del operation["security"]
    return document


def aio_api(gateway):
    return applications()["aio"].openapi()


def e2b_control_plane(gateway):
    return applications()["e2b"].openapi()


def e2b_in_sandbox(gateway):
    return applications()["envd"].openapi()


def mcp_tools(gateway):
    """Each tool as if it were a route."""
    listed = success(gateway.http.post(f"{gateway.url}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
    paths = {
        f"/tools/{tool['name']}": {
            "post": {
                "requestBody": {"required": True, "content": {"application/json": {"schema": tool["inputSchema"]}}}
            }
        }
        for tool in listed["result"]["tools"]
    }
    return {"openapi": "3.1.0", "info": {"title": "Tools", "version": "1"}, "paths": paths}


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("api", "examples"),
    [
        *((api, 3) for api in (own_api, e2b_control_plane, e2b_in_sandbox)),
        *(
            pytest.param(api, 50, marks=pytest.mark.thorough)
            for api in (own_api, aio_api, mcp_tools, e2b_control_plane, e2b_in_sandbox)
        ),
    ],
)
def test_no_request_is_a_server_error(target, api, examples):
    statuses = set()
    for found in schemathesis.openapi.from_dict(api(target.gateway)).get_all_operations():
        operation = found.ok()
        if operation.query or operation.body:
            for mode in GenerationMode:
                statuses |= target.fuzz(operation, mode, examples)
        else:
            # Any text is valid in a path, and the sandbox's name there never varies.
            varies = "{" in operation.path.replace("/{name}/", "/")
            statuses |= target.fuzz(operation, GenerationMode.POSITIVE, examples if varies else 1)
    target.assert_nothing_is_logged()
    assert 200 in statuses
    assert 401 not in statuses
