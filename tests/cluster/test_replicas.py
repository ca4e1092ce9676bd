"""A gateway's replica holds nothing that another needs."""

import asyncio
import json
import re
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from mcp import Client

from support.gateway import Gateway
from support.waiting import wait_until

pytestmark = pytest.mark.cluster
SELECTOR = "--selector=app.kubernetes.io/component=gateway"


@contextmanager
def forwarded(cluster, pod):
    command = ["kubectl", "-n", cluster.release_namespace, "port-forward", pod, ":8080"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as forward:
        try:
            port = re.search(r":(\d+) ->", forward.stdout.readline())[1]
            yield Gateway("cluster", f"http://127.0.0.1:{port}", cluster.api_key)
        finally:
            forward.terminate()


@pytest.fixture
def replicas(cluster):
    def kubectl(*args):
        return cluster.kubectl("-n", cluster.release_namespace, *args).stdout

    def pods():
        return kubectl("get", "pods", SELECTOR, "-o", "name").split()

    kubectl("scale", "deploy/sandlot-gateway", "--replicas=2")
    try:
        kubectl("rollout", "status", "deploy/sandlot-gateway")
        names = wait_until(lambda: len(found := pods()) == 2 and found, "two gateways")
        with ExitStack() as stack:
            yield [stack.enter_context(forwarded(cluster, name)) for name in names], lambda: kubectl("delete", names[0])
    finally:
        kubectl("scale", "deploy/sandlot-gateway", "--replicas=1")
        kubectl("rollout", "status", "deploy/sandlot-gateway")
        wait_until(lambda: len(pods()) == 1, "one gateway")


def events(reply):
    return (json.loads(line) for line in reply.iter_lines() if line.strip())


async def call_tool(url, name, arguments):
    async with Client(url) as client:
        return (await client.call_tool(name, arguments)).content[0].text


def test_runs_tickets_and_mcp_go_on_through_another_replica(replicas):
    (first, second), end_first = replicas
    made = first.create(ttl_seconds=300)
    path, stream = f"/sandboxes/{made.name}", {"Accept": "application/x-ndjson"}
    counter = "for n in $(seq 60); do echo $n; [ $n != 30 ] || until [ -e go ]; do sleep 0.05; done; done; exit 7"
    with first.http.stream(
        "POST", f"{path}/exec", json={"shell": counter}, headers={**stream, "Idempotency-Key": "count"}
    ) as reply:
        heard = next(events(reply))
    url = made.url("mcp")
    asyncio.run(call_tool(url, "run_python", {"code": "kept = 21"}))

    end_first()
    second.http.put(f"{path}/files", params={"path": "go"}).raise_for_status()
    resume = {"params": {"stdoutOffset": heard["offset"]}, "headers": stream}
    with second.http.stream("GET", f"{path}/runs/count", **resume) as reply:
        *rest, last = events(reply)
    assert "".join(event["data"] for event in [heard, *rest]).split() == [str(n) for n in range(1, 61)]
    assert last["result"]["exitCode"] == second.http.get(f"{path}/runs/count").json()["exitCode"] == 7
    assert "42" in asyncio.run(call_tool(second.url + httpx.URL(url).path, "run_python", {"code": "kept * 2"}))
    second.http.delete(path).raise_for_status()
