"""Pausing a guest that lies: it stays Running with a reason, and the store keeps nothing of it."""

import secrets

import pytest

from sandlot_core.resources.objects import SANDBOX, Key
from sandlot_operator.snapshots import transfers
from sandlot_protocol import client
from sandlot_protocol.framing import HEADER, Frame
from support.guest_routes import verdict
from support.mocks.fleet import NAMESPACE
from support.mocks.guest import Flood, Raw, body, frame, honest, message, only, saying, write
from support.mocks.odd_json import FORGERY
from support.waiting import wait_until

BREAKS = {
    "silence": saying(b""),
    "huge length": saying(message({}) + HEADER.pack(Frame.DATA, 2**32 - 1)),
    "wrong frame": saying(message({}) + message({})),
    "cut short": saying(message({}) + frame(Frame.DATA, b"half"), then_hang_up=True),
    "endless": Flood(message({}), frame(Frame.DATA, bytes(60_000))),
    "refusal": saying(message({"refusal": "odd", "message": FORGERY * 2000})),
}


@pytest.fixture
def create(fleet, monkeypatch):
    monkeypatch.setattr(transfers, "_SPARE_BYTES", 0)
    name = f"new-{secrets.token_hex(4)}"

    def create(**spec):
        made = fleet.ask("POST", "/api/v1/sandboxes", {"name": name, "resources": {"disk": "8Mi"}, **spec})
        assert made.status == 201
        return f"/api/v1/sandboxes/{name}"

    yield create
    fleet.call(fleet.store.delete(SANDBOX, fleet.store.cache.get(Key(SANDBOX, NAMESPACE, name))))
    wait_until(lambda: not [each for each in fleet.snapshots.rglob("*") if each.is_file()], "an empty store")


@pytest.mark.parametrize("lie", BREAKS)
def test_a_false_save_fails_the_pause(fleet, create, monkeypatch, lie):
    path = create()
    fleet.behave(only(["save"], BREAKS[lie]))
    with monkeypatch.context() as impatient:
        if lie == "silence":
            impatient.setattr(client, "REPLY_SECONDS", 0.3)
        problem = fleet.ask("POST", f"{path}/pause").json()
    assert problem["code"] == "pause_failed"
    assert (problem["detail"].isprintable(), len(problem["detail"]) < 1200) == (True, True)
    assert verdict(fleet.ask("POST", f"{path}/exec", {"shell": "c"})) == "ok"


def test_a_snapshot_is_handed_back_as_it_came_and_never_opened(fleet, create):
    sent, received = b"not an archive: ../../etc/passwd", []

    async def behave(channel, request):
        if request["op"] == "save":
            return await write(channel, body(sent))
        await write(channel, message({}))
        received.extend([chunk async for chunk in channel.receive_body()])
        return await write(channel, message({}))

    path = create()
    fleet.behave(only(["save", "restore"], behave))
    assert fleet.ask("POST", f"{path}/pause").json()["phase"] == "Paused"
    assert fleet.ask("POST", f"{path}/resume").json()["phase"] == "Running"
    assert b"".join(received) == sent


def test_a_false_idleness_is_no_idleness(fleet, create):
    claims = [Raw("NaN"), Raw("1e999"), 10**30, -5, "9", [9], None]

    async def behave(channel, request):
        await (write(channel, message({"seconds": claims.pop()})) if claims else honest(channel, request))

    fleet.behave(only(["idleness"], behave))
    path = create(idleSeconds=1)
    wait_until(lambda: not claims, "every claim to be heard")
    assert fleet.ask("GET", path).json()["reason"] == "Running"
