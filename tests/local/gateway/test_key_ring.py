"""The key ring rotates, and what was stored with one key still opens."""

import asyncio
import base64
import json
from contextlib import closing

import pytest

from sandlot import AuthenticationError, ConflictError, NotFoundError
from sandlot_core import key_ring
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SECRET
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.auth.tickets import Ticket
from sandlot_protocol.egress import URL
from sandlot_proxy.mirror.links import Links

TICKET = Ticket("team", "box", "uid", "mcp", 0, "local", 4_102_444_800)
KEY = "sandlot_" + "0" * 48
# As the first release stored and derived them.
STORED = {
    ("sandlot-key-ring", "ring.json"): {"current": "1", "keys": {"1": "ab" * 32}, "version": 1},
    ("sandlot-api-keys", "keys.json"): {
        "keys": {
            "189549a1cdad2a2a9ad21a898ea07cf0c111d62dbfd79ec07d24cda986a02c92": {
                "name": "ci",
                "namespace": "team",
                "createdAt": "2026-01-01T00:00:00Z",
            }
        },
        "version": 1,
    },
}
SIGNED = "MSB0ZWFtIGJveCB1aWQgbWNwIDAgbG9jYWwgNDEwMjQ0NDgwMA353b259c64c0c10586a1844545eba067"
GUEST_KEY = "178f9e0eda7c1e114ce00fa1974899b2d54b3ffde51717c05e95f429ef982dd5"


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path / "state", [SECRET])) as store:
        for (name, entry), content in STORED.items():
            data = {entry: base64.b64encode(json.dumps(content).encode()).decode()}
            asyncio.run(store.create(SECRET, SECRET.new("system", name, data=data)))
        yield store


def test_a_stored_key_with_no_expiry_opens_its_tenant(store):
    key = asyncio.run(ApiKeys(store, "system").check(KEY))
    assert (key.name, key.namespace, key.expires_at) == ("ci", "team", None)


def test_what_an_old_key_made_holds_until_it_is_retired(store, monkeypatch):
    monkeypatch.setattr(key_ring, "_REFRESH_SECONDS", 0.01)

    async def main():
        ring, rotated = await KeyRing.load(store, "system"), asyncio.Event()
        following = asyncio.create_task(ring.follow(store, "system", rotated.set))
        link = Links(ring).seal("pypi", 0, "https://index.example/", "a.whl").removeprefix(URL)
        with pytest.raises(ConflictError, match="current"):
            await key_ring.retire(store, "system", "1")

        assert await key_ring.rotate(store, "system") == "2"
        await rotated.wait()
        assert (Ticket.read(SIGNED, ring), ring.guest_key("team", "pod")) == (TICKET, GUEST_KEY)
        assert Links(ring).open(link) == ("pypi", 0, "https://index.example/a.whl")
        assert (newer := TICKET.signed(ring)) != SIGNED

        await key_ring.retire(store, "system", "1")
        with pytest.raises(NotFoundError):
            await key_ring.retire(store, "system", "1")
        following.cancel()
        ring = await KeyRing.load(store, "system")
        assert Ticket.read(newer, ring) == TICKET
        assert ring.guest_key("team", "pod") != GUEST_KEY
        with pytest.raises(AuthenticationError):
            Ticket.read(SIGNED, ring)

    asyncio.run(main())
