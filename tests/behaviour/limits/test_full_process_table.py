"""However the process table was filled, the sandbox can be cleaned up, paused and deleted."""

from contextlib import ExitStack, suppress

import pytest

from sandlot import SandlotError
from support.waiting import wait_until

ATTEMPTS = 44  # Past the limit and the guest's reserve.


@pytest.fixture
def few(gateway):
    with gateway.create(resources={"processes": 8}) as box:
        box.files.write("kept/note", "still here")
        yield box


def assert_pauses(box):
    box.files.mkdir("gone/inner")
    box.files.delete("gone", recursive=True)
    assert [entry.name for entry in box.files.glob("**")] == ["kept", "note"]
    assert box.pause().phase == "Paused"
    assert box.exec("cat kept/note").stdout == "still here"


def test_background_processes_leave_room_for_a_call_and_a_pause(few):
    refused = [few.start(["sleep", "600"]) for _ in range(ATTEMPTS)][-1]
    assert "process limit" in refused.wait(timeout=30).error.message
    assert few.exec(["pgrep", "sleep"]).ok
    assert_pauses(few)


def test_calls_that_take_every_process_do_not_stop_a_pause(gateway, few):
    body = {"json": {"command": ["sleep", "600"], "timeoutSeconds": 600}, "headers": {"Accept": "application/x-ndjson"}}
    with ExitStack() as calls:
        for _ in range(ATTEMPTS):
            calls.enter_context(gateway.http.stream("POST", f"/sandboxes/{few.name}/exec", **body))
        assert wait_until(lambda: few.exec(["true"]).exit_code, "the table to be full") == 126
        assert_pauses(few)


@pytest.mark.thorough
def test_terminals_and_sessions_do_not_stop_a_pause(few):
    with ExitStack() as terminals:
        for number in range(ATTEMPTS):
            with suppress(SandlotError):
                terminals.enter_context(few.terminal("exec sleep 600"))
            few.start(["sleep", "600"], session=f"shell-{number}")
        for number in range(4):
            few.python("pass", session=f"python-{number}", timeout=100)
        assert_pauses(few)
