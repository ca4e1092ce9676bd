import logging

import pytest

from sandlot_core.guests import link, remote_run
from support.guest_routes import verdict
from support.mocks import guest
from support.mocks.fleet import mock_fleet


@pytest.fixture(scope="session")
def runsc_on_path():
    """These tests start no sandbox, so gVisor is not built for them."""


@pytest.fixture(scope="package")
def shared_fleet(tmp_path_factory):
    with mock_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        liar = {"name": "liar", "mcpServers": [{"name": "extra", "command": ["extra"]}]}
        for spec in (liar, {"name": "honest", "env": {"HONEST": "1"}}):
            assert fleet.ask("POST", "/api/v1/sandboxes", spec).status == 201
        yield fleet


@pytest.fixture
def fleet(shared_fleet, monkeypatch, caplog):
    """No lie may raise anything that was not foreseen, or cost the honest sandbox its next call."""
    monkeypatch.setattr(link, "_STATUS_WAIT_SECONDS", 0)
    monkeypatch.setattr(remote_run, "_REATTACH_SECONDS", -1)
    yield shared_fleet
    shared_fleet.behave(guest.honest)
    monkeypatch.undo()
    assert verdict(shared_fleet.ask("POST", "/api/v1/sandboxes/honest/exec", {"shell": "c"})) == "ok"
    crashes = [record for record in caplog.get_records("call") if record.exc_info and record.levelno >= logging.ERROR]
    assert not {repr(record.exc_info[1])[:200] for record in crashes}
