"""A guest that breaks the wire format, says nothing, or never stops."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from sandlot_core.guests import link, remote_run
from sandlot_gateway.forwarding import cdp
from sandlot_gateway.mcp import stdio_server
from sandlot_gateway.services import files, processes
from sandlot_gateway.services.browser import screen
from sandlot_protocol import client
from sandlot_protocol.errors import WireError
from sandlot_protocol.framing import HEADER, OFFSET, Channel, Frame
from sandlot_protocol.handshake import greet_guest
from support.guest_routes import BASE, BOX, ROUTES, STREAMED, documents, verdict
from support.mocks.fleet import API_KEY
from support.mocks.guest import TRUTHS, Flood, Raw, claiming, frame, honest, message, only, output, saying
from support.waiting import wait_until

BEGUN = message({})
HUGE = HEADER.pack(Frame.DATA, 2**32 - 1)
RUNS = ["exec", "python", "streamed", "fresh run"]
# These read nothing past the first reply.
BRIEF = {"cancel"}


def verdicts(fleet, names):
    with ThreadPoolExecutor(len(names)) as pool:
        return dict(zip(names, pool.map(lambda name: verdict(fleet.ask(*ROUTES[name][0])), names), strict=True))


def once_started(behaviour):
    return lambda channel, request: (honest if request["op"] == "configure" else behaviour)(channel, request)


@pytest.fixture
def impatient(fleet, monkeypatch):
    for module, name in [
        (client, "REPLY_SECONDS"),
        (client, "SLOW_SECONDS"),
        (link, "_DOCUMENT_SECONDS"),
        (remote_run, "_LATE_SECONDS"),
        (remote_run, "MAX_TIMEOUT_SECONDS"),
        (screen, "_SCREENSHOT_SECONDS"),
        (cdp, "_REPLY_SECONDS"),
        (stdio_server, "_LIST_SECONDS"),
        (files, "_READ_SECONDS"),
    ]:
        monkeypatch.setattr(module, name, 0.3)


@pytest.mark.parametrize(
    "data",
    [HUGE, frame(99), frame(Frame.MESSAGE, b"[]"), frame(Frame.MESSAGE, b"[" * 200_000), HEADER.pack(1, 9) + b"{"],
    ids=["huge length", "unknown kind", "no object", "deep", "cut short"],
)
def test_a_broken_frame_fails_the_call(fleet, data):
    fleet.behave(once_started(saying(BEGUN + data, then_hang_up=True)))
    found = {name: verdict(fleet.ask(*request)) for name, (request, _) in ROUTES.items() if name not in BRIEF}
    assert [name for name in found if found[name] == "ok"] == []
    assert {found[name] for name in [*RUNS, "attach"]} == {"lost"}


@pytest.mark.parametrize("first", [b"", BEGUN], ids=["at once", "after its first reply"])
def test_silence_fails_the_call(fleet, impatient, first):
    fleet.behave(once_started(saying(first)))
    # Pybox's timeout of five seconds is fixed, and an AIO script's is its own.
    names = [name for name in ROUTES if name not in ("pybox", "aio context") and not (first and name in BRIEF)]
    assert [name for name, found in verdicts(fleet, names).items() if found == "ok"] == []


def test_a_trickle_does_not_stretch_the_wait(fleet, impatient, monkeypatch):
    monkeypatch.setattr(client, "REPLY_SECONDS", 60)
    fleet.behave(Flood(BEGUN, frame(Frame.DATA, b" "), pause=0.02))
    names = ["stat", "processes", "screenshot", "mcp list", "mcp read", "aio read", "cua read"]
    assert verdicts(fleet, names) == dict.fromkeys(names, "failed")


@pytest.mark.parametrize("name", ["stat", "screenshot", "mcp list", "aio read"])
def test_an_endless_body_is_cut_at_its_limit(fleet, name):
    fleet.behave(flood := Flood(BEGUN, frame(Frame.DATA, bytes(200_000))))
    assert verdict(fleet.ask(*ROUTES[name][0])) == "failed"
    assert flood.sent < 64 * 2**20


def test_endless_output_is_kept_only_up_to_the_limit(fleet, impatient):
    fleet.behave(Flood(BEGUN, output(Frame.STDOUT, b"x" * 5000), pause=0.01))
    result = fleet.ask("POST", f"{BOX}/exec", {"shell": "c", "timeoutSeconds": 0.5, "maxOutputBytes": 100}).json()
    assert result["status"] == "lost"
    assert result["stdout"] in ("x" * 100, "")


@pytest.mark.parametrize(
    ("name", "unit"), [("streamed", output(Frame.STDOUT, b"")), ("read", frame(Frame.DATA, b"x"))], ids=["run", "file"]
)
def test_a_flood_of_tiny_frames_holds_up_no_other_sandbox_and_ends_with_its_caller(fleet, name, unit):
    method, path, *rest = ROUTES[name][0]
    fleet.behave(flood := Flood(BEGUN, unit))
    with fleet.sending(method, path, *([{"python": "c"}, STREAMED] if rest else [])):
        wait_until(lambda: flood.sent, "the flood")
        assert verdict(fleet.ask("POST", "/api/v1/sandboxes/honest/exec", {"shell": "c"})) == "ok"
    wait_until(lambda: flood.is_over, "the gateway to hang up")


def test_frames_that_have_arrived_already_leave_turns_for_other_work():
    async def main():
        reader = asyncio.StreamReader()
        reader.feed_data(frame(Frame.DATA) * 10_000)
        channel, count, turn = Channel(reader, None), 0, asyncio.create_task(asyncio.sleep(0))
        while count < 10_000 and not turn.done():
            await channel.receive()
            count += 1
        return count

    assert asyncio.run(main()) < 500


def test_a_guest_that_never_waits_is_not_asked_without_pause(fleet, monkeypatch):
    asked = []

    async def at_once(channel, request):
        asked.append(request["op"])
        await claiming("output", {("process", "outcome"): None})(channel, request)

    fleet.behave(at_once)
    assert verdict(fleet.ask("POST", f"{BASE}/v1/shell/exec", {"command": "c", "timeout": 0.3})) == "ok"
    monkeypatch.setattr(processes, "MAX_WAIT_SECONDS", 0.1)
    assert verdict(fleet.ask("POST", f"{BASE}/v1/bash/exec", {"command": "c", "timeout": 0.3})) == "ok"
    assert asked.count("output") < 12


@pytest.mark.parametrize("headers", [{}, STREAMED], ids=["whole", "streamed"])
def test_bad_offsets_neither_repeat_output_nor_leave_holes_to_fill(fleet, headers):
    places = [(b"abc", 0), (b"bcd", 1), (b"abc", 0), (b"far", 2**40), (b"end", 2**64 - 1)]
    pieces = b"".join(output(Frame.STDOUT, *place) for place in places)
    fleet.behave(saying(BEGUN + pieces + message(TRUTHS["run"]["outcome"]), then_hang_up=True))
    *lines, last = documents(fleet.ask("POST", f"{BOX}/exec", {"shell": "c"}, headers))
    assert (last["result"] or last)["stdout"] == "abcd"
    assert "".join(line["data"] for line in lines) == ("abcdfarend" if headers else "")


def test_output_with_no_offset_loses_the_run(fleet):
    fleet.behave(saying(BEGUN + frame(Frame.STDOUT, bytes(OFFSET.size - 1))))
    assert verdict(fleet.ask(*ROUTES["exec"][0])) == "lost"


def terminal(fleet):
    url = f"ws://127.0.0.1:{fleet.port}{BASE}/terminal"
    return connect(url, additional_headers={"Authorization": f"Bearer {API_KEY}"}, proxy=None)


@pytest.mark.parametrize(
    "data",
    [HUGE, message({"exit": "0"}), message({"exit": Raw("9" * 4000)}), message({"refusal": 1, "message": "é" * 9000})],
    ids=["huge length", "wrong type", "huge status", "long refusal"],
)
def test_a_terminal_that_lies_is_closed_as_failed(fleet, data):
    fleet.behave(saying(BEGUN + data))
    with terminal(fleet) as socket, pytest.raises(ConnectionClosedError) as closed:
        socket.recv(60)
    assert closed.value.rcvd.code == 1011


def test_a_terminal_that_never_opens_is_a_problem_document(fleet, impatient):
    fleet.behave(only(["terminal"], saying(b"")))
    with pytest.raises(InvalidStatus) as refused:
        terminal(fleet)
    assert json.loads(refused.value.response.body)["code"] == "sandbox_unavailable"


def test_a_stranger_at_a_guests_address_cannot_choose_the_error():
    class Stranger(Channel):
        async def send_message(self, message):
            self._reader.feed_data(frame(Frame.MESSAGE, b'{"refusal": "file_not_found", "message": "No."}'))

    async def main():
        await greet_guest(Stranger(asyncio.StreamReader(), None), "key")

    with pytest.raises(WireError, match="does not hold"):
        asyncio.run(main())
