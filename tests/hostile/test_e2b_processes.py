"""E2B's routes for processes and code, before a guest that lies or is old, and a caller that sends broken streams."""

import json

import pydantic_core
import pytest

from sandlot_gateway.compat.e2b import envelopes, execution
from sandlot_protocol.framing import Frame
from support.mocks.fleet import API_KEY
from support.mocks.guest import TRUTHS, claiming, honest, message, only, output, saying
from support.mocks.odd_json import lies_about

RPC, PROCESS = "/e2b/process.Process", {"process": {"pid": 2}}
START = ("POST", f"{RPC}/Start", envelopes.wrap({"process": {"cmd": "c"}}))
EXECUTE = ("POST", "/e2b/execute", {"code": "c"})
# By the guest's reply, as a key of TRUTHS: a request that reads it.
CALLS = {
    "start-program": START,
    "find-program": ("POST", f"{RPC}/SendInput", {**PROCESS, "input": {"stdin": "eA"}}),
    "programs": ("POST", f"{RPC}/List", {}),
    "open-context": ("POST", "/e2b/contexts", {}),
    "contexts": ("GET", "/e2b/contexts", None),
    "count-cell": EXECUTE,
    "run": EXECUTE,
}


@pytest.fixture
def ask(fleet):
    """Gives the status, and the messages of the answer. It raises if an SDK could not read them."""
    token = fleet.ask("POST", "/e2b/v2/sandboxes/liar/connect", {}, {"X-API-KEY": API_KEY}).json()["envdAccessToken"]

    def send(method, path, body):
        framed = {"Content-Type": envelopes.MEDIA_TYPE} if isinstance(body, bytes) else {}
        answer = fleet.ask(method, path, body, {"E2b-Sandbox-Id": "liar", "X-Access-Token": token, **framed})
        assert (answer.is_whole, answer.status != 500) == (True, True), answer.data
        kind = answer.headers.get_content_type()
        if kind == envelopes.MEDIA_TYPE:
            parts = list(unframed(answer.data))
        else:
            parts = answer.data.decode().splitlines() if kind.endswith("ndjson") else [answer.data]
        return answer.status, [pydantic_core.from_json(part, allow_inf_nan=False) for part in parts]

    return send


def unframed(data):
    while data:
        flags, length = envelopes.HEAD.unpack_from(data)
        part, data = data[envelopes.HEAD.size :][:length], data[envelopes.HEAD.size + length :]
        assert flags == (0 if data else 2)
        yield part


@pytest.mark.parametrize("about", CALLS)
def test_no_value_in_a_reply_breaks_the_answer(fleet, ask, about):
    fleet.behave(honest)
    status, messages = ask(*CALLS[about])
    assert (status, "error" in json.dumps(messages)) == (200, False)
    for changes in lies_about(about):
        fleet.behave(claiming(about, changes))
        assert ask(*CALLS[about])[1], changes


@pytest.mark.parametrize(("code", "told"), [(-100, -1), (2**40, 255), (None, 255)])
def test_an_exit_code_fits_the_sdks_field(fleet, ask, code, told):
    fleet.behave(claiming("start-program", {("outcome", "exit"): code}))
    assert ask(*START)[1][-2]["event"]["end"]["exitCode"] == told


def test_output_with_a_gap_or_no_end_is_not_passed_off_as_whole(fleet, ask):
    state, outcome = map(message, TRUTHS["start-program"].values())
    for rest in (output(Frame.STDOUT, b"late", offset=7) + outcome, output(Frame.STDOUT, b"cut")):
        fleet.behave(saying(state + rest, then_hang_up=True))
        messages = ask(*START)[1]
        assert (messages[-1]["error"]["code"], '"end"' in json.dumps(messages)) == ("unavailable", False)


def test_an_older_guest_is_asked_to_run_nothing(fleet, ask):
    asked = []

    async def older(channel, request):
        asked.append(request["op"])
        await saying(message({"refusal": "unsupported", "message": "The sandbox's image is too old."}))(
            channel, request
        )

    fleet.behave(older)
    assert all("too old" in json.dumps(ask(*call)[1]) for call in CALLS.values())
    assert "run" not in asked


def test_a_silent_cell_is_kept_alive_with_lines_that_are_not_blank(fleet, monkeypatch):
    monkeypatch.setattr(execution, "KEEP_ALIVE_SECONDS", 0.01)
    fleet.behave(only(["run"], saying(message(TRUTHS["run"]["facts"]))))
    token = fleet.ask("POST", "/e2b/v2/sandboxes/liar/connect", {}, {"X-API-KEY": API_KEY}).json()["envdAccessToken"]
    with fleet.sending(*EXECUTE, {"E2b-Sandbox-Id": "liar", "X-Access-Token": token}) as connection:
        response = connection.getresponse()
        types = [json.loads(response.readline())["type"] for _ in range(3)]
    assert types == ["number_of_executions", "keepalive", "keepalive"]


def test_a_broken_stream_of_input_is_refused(fleet, ask):
    fleet.behave(honest)
    start, data = envelopes.wrap({"start": PROCESS}), envelopes.wrap({"data": {"input": {"stdin": "eA=="}}})
    assert ask("POST", f"{RPC}/StreamInput", start + envelopes.wrap({"keepalive": {}}) + data) == (200, [{}, {}])
    for body, why in {
        data: "must be `start`",
        start * 2: "one `start`",
        start + data[:-1]: "cut short",
        start + envelopes.wrap({}, 1): "uncompressed",
        start + envelopes.HEAD.pack(0, 2**31): "bodySize",
        start + envelopes.wrap([0] * 1000): "too many parts",
        start + envelopes.wrap({"data": {"input": {"stdin": "!!"}}}): "base64",
        start + envelopes.HEAD.pack(0, 1) + b"{": "JSON",
    }.items():
        (last,) = ask("POST", f"{RPC}/StreamInput", body)[1]
        assert (last["error"]["code"], why in last["error"]["message"]) == ("invalid_argument", True), last
