"""Text from a sandbox stays text: it forges no line and no header, and sends a terminal no command."""

import json
import logging

import pytest
from click.testing import CliRunner

from sandlot.models.results import Result, RunError
from sandlot_cli.commands import run
from sandlot_cli.output import display
from sandlot_protocol.framing import Frame
from support.guest_routes import ROUTES
from support.mocks.guest import frame, message, saying
from support.mocks.odd_json import FORGERY
from support.waiting import wait_until

REFUSAL = message({"refusal": "invalid_request", "message": FORGERY})


def unindented(text):
    """The lines that could pass for the program's own. It raises if any line holds a control character."""
    lines = text.split("\n")[:-1]
    assert all(map(str.isprintable, lines)), text
    return [line for line in lines if not line.startswith(" ")]


def test_a_traceback_in_the_log_is_one_entry(server_log):
    logging.getLogger("test").error("It failed: %s", FORGERY, exc_info=ValueError(FORGERY))
    (entry,) = map(json.loads, unindented(server_log()))
    assert (entry["message"], entry["traceback"]) == (f"It failed: {FORGERY}", f"ValueError: {FORGERY}")


def test_a_refusal_that_the_operator_logs_is_one_entry(fleet, server_log):
    runs = []
    fleet.behave(lambda *call: runs.append(call) or saying(message({}) if call[1]["op"] == "run" else REFUSAL)(*call))
    name = fleet.ask("POST", "/api/v1/executions", {"sandbox": "liar", "shell": "c"}).json()["name"]
    wait_until(lambda: runs, "the run")
    fleet.ask("POST", f"/api/v1/executions/{name}/cancel")
    logged = wait_until(server_log, "a warning")
    fleet.ask("DELETE", f"/api/v1/executions/{name}")
    assert "forged" in logged
    assert all(json.loads(line)["message"].startswith("Cannot reconcile") for line in unindented(logged))


@pytest.mark.parametrize("first", [b"", message({}) + frame(Frame.DATA, b"x")], ids=["at once", "midway"])
def test_a_refusal_reaches_no_header(fleet, first):
    fleet.behave(saying(first + REFUSAL))
    for name in ("read", "pack", "screenshot", "aio read"):
        answer = fleet.ask(*ROUTES[name][0])
        assert "forged" not in str(answer.headers)
        assert answer.status == 422 or not answer.is_whole


def test_a_complaint_of_several_lines_is_one_complaint(capsys):
    display.complain(f"{FORGERY}\nsandlot: forged")
    assert len(unindented(capsys.readouterr().err)) == 1


@pytest.mark.parametrize("options", [[], ["--json"]], ids=["message", "json"])
def test_run_prints_an_error_as_plain_text(monkeypatch, options):
    result = Result(id="r", status="error", error=RunError(type=FORGERY, message=FORGERY))
    monkeypatch.setattr(run, "run_attached", lambda *_, **__: result)
    done = CliRunner().invoke(run.command, [*options, "-c", "c"], color=True)
    (line,) = unindented(done.output)
    assert json.loads(line)["error"]["message"] == FORGERY if options else line.startswith("sandlot: a")
