"""Start a server, and wait for its port."""

import asyncio
import uuid

import pytest

from sandlot import AsyncSandbox, ConflictError, ServerStartError
from support.processes import is_running
from support.replies import problem, success
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster


def test_it_answers_once_the_port_is_open_and_a_taken_port_is_refused(gateway, box):
    route, headers = f"/sandboxes/{box.name}/processes", {"Idempotency-Key": uuid.uuid4().hex}
    body = {"shell": "sleep 0.3; exec python3 -m http.server 8431", "port": 8431, "portTimeoutSeconds": "1m"}
    started = success(gateway.http.post(route, json=body, headers=headers), 201)
    assert box.exec("curl -fsS localhost:8431").ok
    assert success(gateway.http.post(route, json=body, headers=headers), 201)["pid"] == started["pid"]
    with pytest.raises(ConflictError, match="listens on port 8431 already"):
        box.start("touch second-server", port=8431)
    assert not box.exec("test -e second-server").ok
    box.process(started["id"]).kill()
    assert "needs a port" in problem(gateway.http.post(route, json={"shell": "true", "portTimeoutSeconds": 1}), 422)


def test_a_command_that_ends_first_gives_its_exit_code_and_last_output(box):
    with pytest.raises(ServerStartError, match=r"(?s)exit code 3 before port 8432.*9999.*no config") as failed:
        box.start("seq 9999; echo no config >&2; exit 3", port=8432, port_timeout="1h")
    assert len(str(failed.value)) < 3000
    assert (failed.value.result.exit_code, failed.value.result.stderr) == (3, "no config\n")
    with pytest.raises(ServerStartError, match="no-such-server"):
        box.start(["no-such-server"], port=8432)


def test_nothing_is_left_running_after_the_time_limit_or_a_cancelled_wait(gateway, box):
    with pytest.raises(ServerStartError, match=r"Port 8433 did not open within 0\.3 s"):
        box.start("sleep 3433 & wait", port=8433, port_timeout=0.3)
    assert not is_running(box, "sleep 3433")

    async def give_up():
        twin = await AsyncSandbox.connect(box.name, **gateway.access)
        starting = asyncio.create_task(twin.start("sleep 3434", port=8433, port_timeout="1h"))
        await asyncio.to_thread(wait_until, lambda: is_running(box, "sleep 3434"))
        starting.cancel()
        await asyncio.wait([starting])

    asyncio.run(give_up())
    wait_until(lambda: not is_running(box, "sleep 3434"), "the command to end")
