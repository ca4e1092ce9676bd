"""A shared sandbox's guest that never gives a usable turn."""

import pytest

from sandlot_gateway.services.shared import slots
from support.mocks.guest import TRUTHS, honest, message, only, saying


def giving(turn):
    about = {**TRUTHS["configure"], "mayMakeNamespaces": True}
    return lambda channel, request: honest(channel, request, {**TRUTHS, "configure": about, "take-turn": turn})


def run(fleet):
    return fleet.ask("POST", "/api/v1/run", {"shell": "c", "isolation": "namespace"}).json()


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setattr(slots, "_READING_SECONDS", 0)


@pytest.mark.parametrize("turn", [{"number": None}, {"number": "one"}, {"refusal": "retired", "message": "No."}])
def test_it_is_replaced_a_few_times_and_then_the_request_fails(fleet, turn):
    fleet.behave(giving(turn))
    assert "keep failing" in run(fleet)["detail"]


def test_a_guest_from_an_earlier_release_gets_no_run(fleet):
    fleet.behave(only({"run"}, saying(message({"refusal": "invalid_request", "message": "It got one."}))))
    assert "too old for `isolation: namespace`" in run(fleet)["detail"]
