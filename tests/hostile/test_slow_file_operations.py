"""Work on many files is waited for while the guest answers, and is called off when its caller leaves."""

import asyncio
import threading

import pytest

from sandlot_protocol import client
from support.mocks.guest import honest, message, write

FILES = "/api/v1/sandboxes/liar/files"
REQUESTS = {
    "unpack": ("PUT", f"{FILES}/archive?path=a", bytes(1024)),
    "delete": ("DELETE", f"{FILES}?path=a&recursive=true"),
    "move": ("POST", f"{FILES}/move", {"source": "a", "destination": "/tmp/a"}),
    "pack": ("GET", f"{FILES}/archive?path=a"),
    "write": ("PUT", f"{FILES}?path=a&append=true", b"more"),
}
UPLOADS = ("unpack", "write")


async def take_body(channel, request):
    if request["op"] in UPLOADS:
        await write(channel, message({}))
        async for _ in channel.receive_body():
            pass


@pytest.mark.parametrize("op", REQUESTS)
def test_it_is_waited_for_while_the_guest_answers(fleet, monkeypatch, op):
    questions = asyncio.Queue()

    async def slow(channel, request):
        if request["op"] != op:
            questions.put_nowait(request)
            return await honest(channel, request)
        await take_body(channel, request)
        for _ in range(5):  # That takes longer than REPLY_SECONDS.
            await questions.get()
        return await (write(channel, message({})) if op in UPLOADS else honest(channel, request))

    monkeypatch.setattr(client, "REPLY_SECONDS", 0.6)
    fleet.behave(slow)
    assert fleet.ask(*REQUESTS[op]).status in (200, 204)


@pytest.mark.parametrize("op", ["unpack", "delete", "move", "pack"])
def test_the_guest_is_told_when_the_caller_leaves(fleet, op):
    at_work, told = threading.Event(), threading.Event()

    async def endless(channel, request):
        if request["op"] != op:
            return await honest(channel, request)
        await take_body(channel, request)
        at_work.set()
        await channel.closed_by_peer()
        return told.set()

    fleet.behave(endless)
    with fleet.sending(*REQUESTS[op]):
        assert at_work.wait(30)
    assert told.wait(30)
