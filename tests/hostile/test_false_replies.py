"""Replies in well-formed frames, whose JSON is anything but what was asked for."""

import pytest

from sandlot_core.guests import link
from sandlot_protocol.errors import Malformed
from support.guest_routes import BOX, ROUTES, documents, verdict
from support.mocks.guest import TRUTHS, Raw, body, claiming, honest, message, only, saying
from support.mocks.odd_json import integers_in, lies_about, nested


def test_every_route_works_while_the_guest_is_honest(fleet):
    fleet.behave(honest)
    assert {name: verdict(fleet.ask(*request)) for name, (request, _) in ROUTES.items()} == dict.fromkeys(ROUTES, "ok")


@pytest.mark.parametrize("name", [name for name, (_, about) in ROUTES.items() if about])
def test_no_value_in_a_reply_breaks_the_answer(fleet, name):
    request, about = ROUTES[name]
    broken = []
    for changes in lies_about(about):
        fleet.behave(claiming(about, changes))
        try:
            verdict(fleet.ask(*request))
        except (AssertionError, ValueError) as error:
            broken.append(f"{changes}: {str(error)[:100]}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("name", "about", "path"),
    [
        ("python", "run", ("outcome", "peakBytes")),
        ("python", "run", ("outcome", "exit")),
        ("stat", "stat", ("size",)),
        ("stat", "stat", ("mode",)),
        ("search", "search", ("matches", 0, "line")),
        ("replace", "replace", ("count",)),
        ("refusals", "refusals", ("items", 0, "count")),
        ("output", "output", ("stdout", "end")),
        ("output", "output", ("process", "pid")),
    ],
)
def test_a_number_that_we_pass_on_fits_in_64_bits(fleet, name, about, path):
    for number in (2**63, -(2**63) - 1):
        fleet.behave(claiming(about, {path: number}))
        assert all(abs(found) < 2**63 for found in integers_in(documents(fleet.ask(*ROUTES[name][0]))))


@pytest.mark.parametrize("timeout", [10**400, Raw("NaN"), -1], ids=["huge", "NaN", "negative"])
def test_an_attached_run_may_claim_any_timeout(fleet, timeout):
    fleet.behave(claiming("run", {("facts", "timeout"): timeout, ("outcome", "cause"): "timeout"}))
    assert fleet.ask("GET", f"{BOX}/runs/r").json()["status"] == "timeout"


@pytest.mark.parametrize(
    "code", ["unauthorized", "sandbox_gone", "internal", "x" * 100_000, None, ["a"]], ids=list("abcdef")
)
def test_a_guest_cannot_choose_an_error_that_speaks_for_the_gateway(fleet, code):
    fleet.behave(saying(message({"refusal": code, "message": "\ud800" + "x" * 100_000})))
    answer = fleet.ask(*ROUTES["stat"][0])
    assert (answer.status, answer.json()["code"]) == (422, "invalid_request")
    assert len(answer.data) < 10_000


def test_each_refusal_that_a_guest_may_choose_is_a_problem_document(fleet):
    for code, status in link._REFUSALS.items():
        fleet.behave(saying(message({"refusal": code, "message": "No."})))
        for name in ("exec", "read"):
            answer = fleet.ask(*ROUTES[name][0])
            assert (verdict(answer), answer.status, answer.json()["code"]) == ("failed", status, code)


def test_a_refusal_may_be_nested_to_any_depth(fleet):
    for depth in range(940, 1000, 2):
        fleet.behave(saying(message({"refusal": nested(depth), "message": nested(depth)})))
        assert verdict(fleet.ask(*ROUTES["cancel"][0])) == "failed"


# Each of these takes three bytes to send, and many times that to hold.
CROWD = Raw("[" + "{}," * 1_100_000 + "{}]")


@pytest.mark.parametrize(
    ("name", "about", "path"),
    [("stat", "stat", ("unknown",)), ("mcp call", "tools/call", ("unknown",)), ("python", "run", ("value",))],
)
def test_a_reply_of_too_many_parts_is_not_parsed(fleet, name, about, path):
    fleet.behave(claiming(about, {path: CROWD}))
    answer = fleet.ask(*ROUTES[name][0])
    assert verdict(answer) == "failed"
    assert len(answer.data) < 10_000


def test_brackets_in_text_are_not_parts(fleet):
    text = '\\"[{,' * 260_000
    fleet.behave(claiming("run", {("value",): [text, "\\", text]}))
    assert fleet.ask(*ROUTES["python"][0]).json()["result"] == [text, "\\", text]


@pytest.mark.parametrize(("name", "field"), [("list", "entries"), ("search", "matches"), ("sessions", "items")])
def test_a_list_is_given_up_at_its_first_bad_entry(fleet, name, field, monkeypatch):
    """Describing each fault of each entry would take many times the entry's size."""
    counts = []
    monkeypatch.setattr(Malformed, "__init__", lambda *_: counts.append(1))
    fleet.behave(only([name], saying(body(b'{"truncated":false,"%s":[%s{}]}' % (field.encode(), b"{}," * 1000)))))
    assert verdict(fleet.ask(*ROUTES[name][0])) == "failed"
    assert 0 < sum(counts) < 10


@pytest.mark.parametrize(
    "lie", [{("items",): TRUTHS["refusals"]["items"] * 101}, {("items", 0, "host"): "a" * 2000}], ids=["many", "long"]
)
def test_a_list_of_refused_hosts_is_bounded(fleet, lie):
    fleet.behave(claiming("refusals", lie))
    assert verdict(fleet.ask(*ROUTES["refusals"][0])) == "failed"


def test_a_guest_cannot_list_sessions_for_us_to_end_without_end(fleet):
    fleet.behave(claiming("sessions", {("items",): TRUTHS["sessions"]["items"] * 2000}))
    assert verdict(fleet.ask("DELETE", "/s/liar/v1/shell/sessions")) == "failed"
