"""Each of a tenant's limits: what a caller past it hears, and that the SDK waits its turn."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import e2b
import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from sandlot import RateLimitError
from support.audit import audit_lines
from support.fixtures.e2b import e2b_options
from support.fixtures.gateway import serve
from support.replies import problem
from support.waiting import wait_until

MIB = 2**20


@contextmanager
def limited(folder, limits):
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SANDLOT_LIMITS", limits)
            gateway = stack.enter_context(serve(folder))
        yield gateway


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    limits = "calls=12 connections=2 bodySize=1Mi jsonDepth=16 sandboxes=2 executions=1 buffers=8Mi stored=1Mi"
    limits += " snapshots=1"
    with limited(tmp_path_factory.mktemp("tight"), limits) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def small(tight):
    with tight.create() as sandbox:
        yield sandbox


def refusal(reply, limit):
    assert int(reply.headers["Retry-After"]) >= 1
    assert f"`{limit}`" in problem(reply, 429, "rate_limited")


def raw_request(gateway, method, path, body=b"", length=None):
    """A caller that reads nothing."""
    url, connection = httpx.URL(gateway.url), socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect((url.host, url.port))
    head = f"{method} /api/v1{path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {gateway.api_key}\r\n"
    connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
    return connection


def resident(gateway):
    return int(Path(f"/proc/{gateway.pid}/statm").read_text().split()[1]) * 4096


def test_a_tenant_can_read_its_limits(tight):
    info = tight.http.get("/tenant").json()
    assert (info["namespace"], info["quota"]) == ("local", None)
    assert {"calls": 12, "bodySize": "1Mi", "requestsPerSecond": 500}.items() <= info["limits"].items()


@pytest.mark.parametrize("route", ["/api/v1/sandboxes/{}/python", "/s/{}/mcp", "/s/{}/v1/shell/exec", "/run"])
def test_a_body_past_its_size_or_depth_is_413(tight, small, route):
    url = tight.url + route.format(small.name)
    for body, limit in ((b" " * (MIB + 1), "bodySize"), (iter([b" " * MIB] * 2), "bodySize"), (b"[" * 17, "jsonDepth")):
        reply = tight.http.post(url, content=body)
        assert (reply.status_code, limit in reply.text) == (413, True)


def test_brackets_in_strings_and_side_by_side_are_not_depth(small):
    given = {"text": '\\"[{' * 100 + "\\", "rows": [[1]] * 100, "deep": json.loads("[" * 14 + "]" * 14)}
    assert small.python("result = [text, rows, deep]", given).result == list(given.values())


def test_the_default_depth_is_one_that_the_parser_and_the_guest_take(local_gateway):
    def run(depth):
        body = b'{"python": "pass", "input": {"x": %s}}' % (b"[" * (depth - 2) + b"]" * (depth - 2))
        return local_gateway.http.post("/run", content=body)

    assert run(200).json()["status"] == "ok"
    assert "jsonDepth" in problem(run(201), 413, "too_large")


def test_past_its_calls_a_tenant_can_still_cancel_and_the_sdk_waits(tight, small):
    path, same = f"/sandboxes/{small.name}", e2b.Sandbox.connect(small.name, retries=0, **e2b_options(tight))
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        for number in range(12):
            options = {
                "json": {"shell": "sleep 100", "timeoutSeconds": 100},
                "headers": {"Idempotency-Key": f"{number}"},
            }
            options["headers"]["Accept"] = "application/x-ndjson"
            assert stack.enter_context(tight.http.stream("POST", f"{path}/exec", **options)).status_code == 200
        refusal(tight.http.get(path), "calls")
        for call in (same.get_info, lambda: same.commands.run("true"), lambda: same.files.list(".")):
            with pytest.raises(e2b.RateLimitException, match="`calls`"):
                call()
        refused = httpx.get(same.download_url("a"), trust_env=False)
        assert (refused.status_code, refused.json()["code"]) == (429, 429)
        waiting = threads.submit(small.exec, "echo waited")
        for number in range(12):
            assert tight.http.post(f"{path}/runs/{number}/cancel").status_code == 204
        assert waiting.result().stdout == "waited\n"


def test_past_its_connections_a_websocket_is_refused(tight, small):
    url = small.url("terminal")
    with connect(url, proxy=None), connect(url, proxy=None), pytest.raises(InvalidStatus) as refused:
        connect(url, proxy=None)
    response = refused.value.response
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert b"`connections`" in response.body
    with small.terminal("echo room again") as terminal:
        assert b"room again" in b"".join(terminal)


def test_a_burst_of_creates_stops_at_the_limit(tight, small):
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda _: tight.http.post("/sandboxes"), range(5)))
    (made,) = [reply.json()["name"] for reply in replies if reply.status_code == 201]
    for reply in replies:
        if reply.status_code != 201:
            refusal(reply, "sandboxes")
    with pytest.raises(RateLimitError, match="2 sandboxes"):
        tight.create(wait=0.5)
    tight.http.delete(f"/sandboxes/{made}").raise_for_status()


def test_large_resources_count_against_what_a_tenant_may_store(tight, small):
    run = {"name": "large", "sandbox": small.name, "shell": "#" * 100_000}
    with tight.create(env=dict.fromkeys("ABCDEFGH", "x" * 120000)):
        tight.http.post("/executions", json=run).raise_for_status()
        refusal(tight.http.post("/executions", json={**run, "name": "more"}), "stored")
        tight.http.delete("/executions/large").raise_for_status()
    tight.create().delete()


def test_past_its_snapshots_one_can_still_be_replaced(tight, small):
    small.snapshot("only")
    refusal(tight.http.post(f"/sandboxes/{small.name}/snapshots", json={"name": "more"}), "snapshots")
    assert small.snapshot("only", replace=True, revision="next").revision == "next"
    tight.http.delete("/snapshots/only").raise_for_status()


def test_past_its_executions_only_a_retry_is_answered(tight, small):
    def create(key):
        return tight.http.post(
            "/executions", json={"sandbox": small.name, "shell": ":"}, headers={"Idempotency-Key": key}
        )

    first = create("first").json()["name"]
    refusal(create("second"), "executions")
    assert create("first").json()["name"] == first


def test_large_replies_take_turns_within_the_buffers(small):
    with ThreadPoolExecutor(6) as threads:
        results = threads.map(lambda _: small.exec("head -c 5M /dev/zero"), range(6))
        assert [len(result.stdout) for result in results] == [5 * MIB] * 6


def test_slow_readers_and_stalled_uploads_hold_bounded_memory(tight, small):
    path = f"/sandboxes/{small.name}"
    small.exec("truncate -s 1G big")
    before, run = resident(tight), b'{"shell": "head -c 10M big; echo >> ran", "encoding": "base64"}'
    with ExitStack() as stack:
        stack.enter_context(raw_request(tight, "GET", f"{path}/files?path=big"))
        stack.enter_context(raw_request(tight, "PUT", f"{path}/files?path=part", bytes(MIB), 10**12))
        stack.enter_context(raw_request(tight, "POST", f"{path}/exec", b" " * (MIB - 1), MIB))
        for _ in range(8):
            stack.enter_context(raw_request(tight, "POST", f"{path}/exec", run))
        assert small.exec("until [ $(cat ran | wc -l) = 8 ]; do sleep 0.1; done", timeout=100).ok
        wait_until(lambda: resident(tight) > before + 10 * MIB, "a reply to be gathered")
        assert small.exec("sleep 1; rm big ran").ok
        # Eight replies, each held whole, would be 270 MiB.
        assert resident(tight) - before < 120 * MIB
    assert not small.files.exists("part")
    assert len(small.exec("head -c 5M /dev/zero").stdout) == 5 * MIB


FLOOD = """
import base64, hashlib, re, socket
with socket.create_server(("", 8123)) as server:
    print("listening", flush=True)
    peer, _ = server.accept()
    key = re.search(rb"(?i)sec-websocket-key: (\\S+)", peer.recv(65536))[1] + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    head = b"HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\nSec-WebSocket-Accept: %s\\r\\n\\r\\n"
    peer.sendall(head % base64.b64encode(hashlib.sha1(key).digest()))
    for size in [2**20] * 20 + [20 * 2**20]:
        peer.sendall(b"\\x82\\x7f" + size.to_bytes(8) + bytes(size))
"""


def test_a_websocket_message_past_the_buffers_ends_its_connection(tight, small):
    small.start(["python3", "-c", FLOOD])
    assert small.exec("until grep -qi ':1FBB' /proc/net/tcp; do sleep 0.05; done").ok
    with connect(small.url(8123).replace("http", "ws", 1), proxy=None, max_size=None) as outward:
        assert [len(outward.recv(60)) for _ in range(20)] == [MIB] * 20
        with pytest.raises(ConnectionClosed):
            outward.recv(60)

    with connect(small.url("terminal"), proxy=None) as inward, pytest.raises(ConnectionClosed) as closed:  # noqa: PT012
        inward.send(bytes(20 * MIB))
        list(inward)
    assert closed.value.rcvd is None


def test_past_its_rate_a_caller_is_told_when_to_come_back_and_the_sdk_does(tmp_path):
    with limited(tmp_path, "requestsPerSecond=1 burst=2") as gateway:
        box = gateway.create()

        def exhaust():
            refusal(wait_until(lambda: (reply := gateway.http.get("/tenant")).is_error and reply), "requestsPerSecond")

        file = io.BytesIO(b"skipped, then sent whole")
        file.seek(9)
        exhaust()
        box.files.write("sent", file)
        exhaust()
        assert box.exec("cat sent; echo x >> once; wc -l < once").stdout == "then sent whole1\n"
        lines = audit_lines((gateway.state / "audit.log").read_text())
        assert sum(line.get("status") == 429 for line in lines) < 10
