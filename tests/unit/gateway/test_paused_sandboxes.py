"""What the gateway and the SDK make of a paused sandbox. One that is made paused has no files, so mock guests do."""

import logging

import pytest

from sandlot import Sandbox
from sandlot_core import audit
from support.audit import audit_lines
from support.mocks.fleet import API_KEY, mock_fleet
from support.waiting import wait_until

SANDBOXES = "/api/v1/sandboxes"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with mock_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


def paused(fleet, **spec):
    name = fleet.ask("POST", SANDBOXES, {"paused": True, **spec}).json()["name"]
    return Sandbox.connect(name, url=fleet.url, api_key=API_KEY)


def test_a_repeated_create_spares_a_sandbox_that_cannot_wake_yet(fleet):
    create = "POST", SANDBOXES, {"name": "stuck", "template": "absent", "paused": True}, {"Idempotency-Key": "stuck"}
    assert fleet.ask(*create).status == 201
    assert "TemplateNotFound" in fleet.ask("POST", f"{SANDBOXES}/stuck/resume").json()["detail"]

    assert fleet.ask(*create).status == 201
    assert fleet.ask("GET", f"{SANDBOXES}/stuck").status == 200


@pytest.mark.parametrize("ttl", [None, 7200])
def test_a_fork_lives_as_long_as_its_source(fleet, ttl):
    with paused(fleet, ttlSeconds=ttl).fork() as fork:
        assert fork.info.ttl_seconds == ttl


def test_a_fork_goes_without_what_is_given_as_none(fleet):
    source = paused(fleet, env={"A": "b"}, secrets=["token"], network={"allow": ["a.test"]}, idleSeconds=600)

    with source.fork(secrets=None, network=None, idle_seconds=None, paused=True) as fork:
        info = fork.info

    assert (info.env, info.secrets, info.network, info.idle_seconds) == ({"A": "b"}, [], None, None)


def test_the_audit_log_names_the_source_of_either_kind_of_fork(fleet, caplog):
    source = paused(fleet)
    with caplog.at_level(logging.INFO, audit.LOGGER):
        source.fork("by-route")
        fleet.ask("POST", SANDBOXES, {"name": "by-field", "from": source.name})

        def forks():
            return {line["sandbox"] for line in audit_lines("\n".join([*caplog.messages, ""]), forkOf=source.name)}

        wait_until(lambda: forks() == {"by-route", "by-field"}, "both lines", 5)


def test_an_mcp_client_wakes_it_only_for_its_tools(fleet):
    box = paused(fleet)

    def send(name, **message):
        return fleet.ask("POST", f"/s/{name}/mcp", {"jsonrpc": "2.0", **message})

    assert send(box.name, id=1, method="ping").json()["result"] == {}
    assert send(box.name, method="notifications/initialized").status == 202
    assert box.refresh().phase == "Paused"
    assert send("absent", id=1, method="ping").status == 404

    assert send(box.name, id=2, method="tools/list").json()["result"]["tools"]
    assert box.refresh().phase == "Running"


def test_the_screens_page_learns_of_a_pause_without_ending_it(fleet):
    box = paused(fleet)

    page = fleet.ask("GET", f"/s/{box.name}/vnc/")
    assert (page.status, page.headers["Sandlot-Paused"], box.refresh().phase) == (200, "true", "Paused")

    box.resume()
    assert fleet.ask("GET", f"/s/{box.name}/vnc/").headers["Sandlot-Paused"] == "false"


def test_e2bs_timeout_is_not_given_to_a_sandbox_that_is_paused_at_the_same_moment(fleet, monkeypatch):
    name, patch = fleet.ask("POST", SANDBOXES, {}).json()["name"], fleet.store.patch

    async def after_a_pause(kind, sandbox, changes, **options):
        monkeypatch.undo()
        await patch(kind, sandbox, {"spec": {"paused": True, "ttlSeconds": None}})
        return await patch(kind, sandbox, changes, **options)

    monkeypatch.setattr(fleet.store, "patch", after_a_pause)
    answer = fleet.ask("POST", f"/e2b/sandboxes/{name}/timeout", {"timeout": 5}, {"X-API-KEY": API_KEY})

    assert (answer.status, fleet.ask("GET", f"{SANDBOXES}/{name}").json()["ttlSeconds"]) == (404, None)
