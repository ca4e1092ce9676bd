"""POST /run_code waits for a tenant's limits, and answers 504 only when its queue is full."""

import asyncio
import json
import threading
from functools import partial

import pytest

from sandlot_core import buffers
from sandlot_core.config import TenantConfig
from sandlot_gateway.limits import queue
from support import verl
from support.audit import audit_lines
from support.fixtures.gateway import serve
from support.mocks import guest
from support.mocks.fleet import mock_fleet
from support.waiting import wait_until

PRINT = {"code": "print(1)", "language": "python"}


def test_verl_gets_the_right_scores_under_tight_limits(sandlot_home, tmp_path, monkeypatch):
    monkeypatch.setenv("SANDLOT_LIMITS", "requestsPerSecond=40 burst=5 calls=2 buffers=1Mi sandboxes=1")
    # Together, their input and their output are each more than `buffers`.
    texts = [str(digit) * 300_000 for digit in range(6)]
    echo = verl.Solution("print(input())", {"inputs": texts, "outputs": texts}, 1, ["success"] * 6)
    with serve(tmp_path) as gateway:
        box = gateway.create()
        with gateway.http.stream("POST", f"{gateway.url}/run_code", json=PRINT) as waiting:
            chunks = waiting.iter_bytes()
            assert (waiting.status_code, next(chunks)) == (200, b"\n")
            box.delete()
            assert json.loads(b"".join(chunks))["status"] == "Success"

        verl.assert_scores(gateway, [*verl.SOLUTIONS * 2, echo], sandlot_home, tmp_path)

        wait_until(lambda: 429 in [gateway.http.get("/tenant").status_code for _ in range(20)], "others to be refused")
    log = (gateway.state / "audit.log").read_text()
    assert audit_lines(log, action="run_as_sandbox_fusion", key="local", isolation="namespace", run="timeout")
    assert gateway.api_key not in log + (tmp_path / "serve.log").read_text()


@pytest.mark.parametrize(("limits", "why"), [({"calls": 1}, "queue is full"), ({"buffers": "1Mi"}, "`buffers`")])
def test_a_full_queue_answers_504_until_a_caller_leaves(tmp_path, monkeypatch, limits, why):
    monkeypatch.setattr(buffers, "WAIT_SECONDS", 1)
    monkeypatch.setattr(queue, "MAX_WAITING", 0)
    monkeypatch.setattr("support.mocks.fleet.TenantConfig", partial(TenantConfig, limits=limits))
    # It is too large for the sockets to hold, so the refusal comes while it is being sent.
    request = "POST", "/run_code?isolation=sandbox", {**PRINT, "ignored": "." * 8_000_000}
    has_begun = threading.Event()

    async def never_end(channel, request):
        has_begun.set()
        await asyncio.Future()

    with mock_fleet(tmp_path) as fleet:
        fleet.behave(guest.only({"run"}, never_end))
        with fleet.sending(*request):
            assert has_begun.wait(60)
            refused = fleet.ask(*request)
            assert (refused.status, why in refused.json()["detail"]) == (504, True)
        fleet.behave(guest.honest)
        wait_until(lambda: fleet.ask(*request).json()["status"] == "Success", "a place in the queue")
