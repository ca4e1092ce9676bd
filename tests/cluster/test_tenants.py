"""A tenant that reaches its quota or its limits, and what that means for the others."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import aiohttp
import pytest

from sandlot import AsyncSandbox, CapacityError, Sandbox, SandboxStartError
from support.tenant import condition, names
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def test_a_tenant_has_only_its_own_templates(tight, tight_gateway):
    assert names(tight.all("sandboxtemplates")) == {"python"}
    with pytest.raises(SandboxStartError, match="no template"):
        tight_gateway.create(template="browser")


def test_a_full_quota_is_named_and_a_burst_waits_its_turn(tight, tight_gateway):
    with ThreadPoolExecutor() as threads:
        running = list(threads.map(lambda _: tight_gateway.create(), range(2)))
        with pytest.raises(CapacityError, match='quota "sandlot" allows pods=2, pods=2 is in use'):
            tight_gateway.create(wait=3)
        quota = tight_gateway.http.get("/tenant").json()["quota"]
        assert (quota["hard"]["pods"], quota["used"]["pods"], quota["enforced"]) == ("2", "2", True)

        line = []
        for name in ("turn-b", "turn-a"):
            line.append(threads.submit(tight_gateway.create, name=name, wait=200))
            wait_until(lambda name=name: condition(tight.get("sandbox", name)).get("reason") == "QuotaExceeded")
        running[0].delete()
        first = line[0].result()
        assert not line[1].done()
        first.delete()
        assert line[1].result().exec("echo my turn").stdout == "my turn\n"


def test_no_sandbox_starts_where_network_policy_does_not_hold(tight, tight_gateway):
    with ThreadPoolExecutor() as pool:
        with tight.without_network_policy():
            patient = pool.submit(tight_gateway.create, name="patient", wait=180)
            assert tight.reaches("sandbox", "patient", "NetworkNotIsolated")["status"]["phase"] == "Pending"
            with pytest.raises(SandboxStartError, match="Install a network plugin that enforces it"):
                Sandbox.connect("patient", **tight_gateway.access).resume(wait=1)
            assert not patient.done()
        assert patient.result().exec("echo closed").stdout == "closed\n"


@pytest.mark.alone
def test_a_tenant_that_floods_and_burns_cpu_fails_none_of_anothers_calls(tight, tight_gateway, tenant_gateway, small):
    burner = tight_gateway.create()
    burner.start("for _ in 1 2 3 4; do (while :; do :; done) & done; wait", timeout=200)
    path, heard = f"/api/v1/sandboxes/{burner.name}", Counter()
    nuisances = [
        ("POST", f"{path}/exec", b'{"shell": "head -c 2M /dev/zero"}'),
        ("POST", f"{path}/python", b'{"python": "pass", "input": {"x": [%s0]}}' % (b"0," * 100_000)),
        ("POST", "/api/v1/sandboxes?wait=1", b"{}"),
        ("GET", "/api/v1/sandboxes/absent", b""),
    ]

    async def flood(session, method, route, body):
        while True:
            with suppress(aiohttp.ClientError):
                async with session.request(method, route, data=body) as reply:
                    await reply.read()
                    heard[reply.status] += 1
            await asyncio.sleep(0.1)  # Or the flood's own client would take the machine.

    async def main():
        headers = {"Authorization": f"Bearer {tight_gateway.api_key}"}
        async with asyncio.timeout(180), aiohttp.ClientSession(tight_gateway.url, headers=headers) as session:
            floods = [asyncio.create_task(flood(session, *each)) for each in nuisances * 24]
            try:
                while heard[429] < 200:
                    await asyncio.sleep(0.1)
                # Plain HTTP, since the SDK would hide a refusal by trying again.
                async with AsyncSandbox.create(small, **tenant_gateway.access) as box:
                    call = partial(asyncio.to_thread, tenant_gateway.http.post, f"/sandboxes/{box.name}/exec")
                    return await asyncio.gather(*(call(json={"shell": f"echo {n}"}) for n in range(20)))
            finally:
                for task in floods:
                    task.cancel()

    assert [reply.json().get("stdout") for reply in asyncio.run(main())] == [f"{n}\n" for n in range(20)]
    assert 500 not in heard
