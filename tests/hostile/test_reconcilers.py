"""The operator against a guest that lies: each resource settles, with a status that the API server would take."""

import json
import secrets

import pytest

from sandlot.models.executions import MAX_OUTCOME_BYTES, ExecutionInfo
from sandlot_core.guests import remote_run
from sandlot_core.resources.objects import EXECUTION, SANDBOX, TEMPLATE, Key
from sandlot_operator.reconcilers.sandboxes import reconciler
from sandlot_protocol import client
from sandlot_protocol.framing import HEADER, Frame
from support.guest_routes import verdict
from support.mocks.fleet import NAMESPACE
from support.mocks.guest import Flood, Raw, claiming, honest, message, only, output, saying, speaking
from support.mocks.odd_json import FORGERY, integers_in, lies_about, nested
from support.waiting import wait_until

LONG = FORGERY * 2000
BREAKS = {
    "silence": saying(b""),
    "huge length": saying(HEADER.pack(Frame.MESSAGE, 2**32 - 1)),
    "endless output": Flood(message({}), output(Frame.STDOUT, b"<" * 50_000), pause=0.01),
    "refusal": saying(message({"refusal": "odd", "message": LONG})),
}


def stored_status(fleet, kind, name):
    """It raises unless the status is small, strict JSON whose message is one line of plain text."""
    status = fleet.store.cache.get(Key(kind, NAMESPACE, name)).get("status") or {}
    assert len(json.dumps(status, allow_nan=False, ensure_ascii=False).encode()) < MAX_OUTCOME_BYTES + 8192
    assert all(abs(number) < 2**63 for number in integers_in(status))
    assert all(each["message"].isprintable() and len(each["message"]) <= 1024 for each in status.get("conditions", ()))
    return status


def reason(fleet, kind, name):
    return stored_status(fleet, kind, name).get("conditions", [{}])[0].get("reason")


def execute(fleet, timeout=30):
    name = fleet.ask("POST", "/api/v1/executions", {"sandbox": "liar", "python": "c", "timeoutSeconds": timeout})
    info = ExecutionInfo.model_validate_json(fleet.ask("GET", f"/api/v1/executions/{name.json()['name']}?wait=20").data)
    assert stored_status(fleet, EXECUTION, info.name)["phase"] in ("Succeeded", "Failed")
    return info


def test_no_value_in_a_reply_keeps_an_execution_from_ending(fleet):
    errors = [{"type": LONG, "message": LONG, "traceback": LONG}, {"type": Raw('"\\ud800"')}]
    more = [{("value",): LONG}, {("outputs", 0, "text/plain"): LONG}, *({("head", "error"): each} for each in errors)]
    phases = set()
    for changes in [*lies_about("run"), *more]:
        fleet.behave(claiming("run", changes))
        phases.add(execute(fleet).phase)
    assert phases == {"Succeeded", "Failed"}
    # One Execution that could not be read would cost a client the whole list.
    assert verdict(fleet.ask("GET", "/api/v1/executions")) == "ok"


@pytest.mark.parametrize("lie", BREAKS)
def test_an_execution_whose_guest_breaks_off_fails(fleet, monkeypatch, lie):
    monkeypatch.setattr(remote_run, "_LATE_SECONDS", 0.1)
    fleet.behave(BREAKS[lie])
    info = execute(fleet, timeout=0.1)
    assert info.phase == "Failed"
    assert info.outcome.status == "lost" or lie == "refusal"


@pytest.fixture
def create(fleet):
    made = []

    def create(kind, spec):
        name = f"new-{secrets.token_hex(4)}"
        made.append((kind, fleet.call(fleet.store.create(kind, kind.new(NAMESPACE, name, {}, spec=spec)))))
        return name

    yield create
    for kind, resource in made:
        fleet.call(fleet.store.delete(kind, resource))


@pytest.mark.parametrize("lie", ["silence", "huge length", "refusal"])
def test_a_guest_that_will_not_be_configured_holds_up_no_other(fleet, create, monkeypatch, lie):
    monkeypatch.setattr(reconciler, "_CONFIGURE_SECONDS", 0.2)
    fleet.behave(only(["configure"], BREAKS[lie]))
    stuck, other = create(SANDBOX, {}), create(SANDBOX, {"env": {"HONEST": "1"}})
    wait_until(lambda: (reason(fleet, SANDBOX, stuck), reason(fleet, SANDBOX, other)) == ("Starting", "Running"))
    assert stored_status(fleet, SANDBOX, stuck)["phase"] == "Pending"


def test_an_image_with_no_common_protocol_version_fails_with_that_reason(fleet, create, monkeypatch):
    monkeypatch.setattr("support.mocks.guest.greet_caller", speaking(98, 99).greet_caller)
    name = create(SANDBOX, {})
    assert wait_until(lambda: reason(fleet, SANDBOX, name)) == "ImageIncompatible"
    assert "version 98" in stored_status(fleet, SANDBOX, name)["conditions"][0]["message"]


@pytest.mark.parametrize("claim", [1, "true", [True], None])
def test_only_a_plain_yes_passes_for_gvisor(fleet, create, claim):
    fleet.behave(claiming("configure", {("gvisor",): claim}))
    name = create(SANDBOX, {})
    assert wait_until(lambda: reason(fleet, SANDBOX, name)) == "NotIsolated"


@pytest.mark.parametrize("problem", [LONG, Raw('"\\ud800"'), nested(900), Raw("NaN")], ids=list("abcd"))
@pytest.mark.parametrize("kind", [SANDBOX, TEMPLATE], ids=["configure", "probe"])
def test_what_a_guest_says_of_its_preload_is_a_short_line_of_text(fleet, create, kind, problem):
    fleet.behave(claiming("configure" if kind is SANDBOX else "describe", {("preloadProblem",): problem}))
    name = create(kind, {} if kind is SANDBOX else {"image": "mock", "warm": 1})
    assert wait_until(lambda: reason(fleet, kind, name) == "PreloadFailed")


@pytest.mark.parametrize("lie", ["silence", "huge length", "refusal"])
def test_a_warm_guest_is_not_ready_until_it_answers_the_probe(fleet, create, monkeypatch, lie):
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.2)
    asked = []
    fleet.behave(lambda channel, request: asked.append(request) or BREAKS[lie](channel, request))
    name = create(TEMPLATE, {"image": "mock", "warm": 1})
    wait_until(lambda: len(asked) > 1, "a second try")
    assert stored_status(fleet, TEMPLATE, name)["ready"] == 0
    fleet.behave(honest)
    wait_until(lambda: stored_status(fleet, TEMPLATE, name)["ready"] == 1)
