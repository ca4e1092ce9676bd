"""The search for a signed URL's token: whose tokens it finds, and what a stranger can make it do."""

import asyncio
import logging
from types import SimpleNamespace

import httpx
import pytest
from e2b.sandbox.signature import get_signature
from starlette.datastructures import QueryParams

from sandlot.errors import AuthenticationError, RateLimitError
from sandlot_core import audit
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX
from sandlot_core.store.cache import Cache
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.compat.e2b import signatures, tokens
from support.audit import audit_lines
from support.mocks.fleet import API_KEY, NAMESPACE, mock_fleet
from support.waiting import wait_until


def query(token):
    return {"path": "private-name", "signature": get_signature("private-name", "read", None, token)["signature"]}


def signed(token):
    return signatures.Signed.read("GET", QueryParams(query(token)))


def test_each_keys_urls_work_until_it_is_revoked_and_are_audited(tmp_path, caplog):
    caplog.set_level(logging.INFO, audit.LOGGER)
    with mock_fleet(tmp_path) as fleet, httpx.Client(base_url=fleet.url, trust_env=False) as http:
        keys = ApiKeys(fleet.store, NAMESPACE)
        fleet.ask("POST", "/api/v1/sandboxes", {"name": "shared"})
        first, second = (
            query(http.post("/e2b/sandboxes/shared/connect", headers={"X-API-KEY": key}).json()["envdAccessToken"])
            for key in (API_KEY, fleet.call(keys.create(NAMESPACE, "second")))
        )
        assert [http.get("/files", params=each).text for each in (first, second)] == ["hi\n"] * 2
        fleet.call(keys.revoke("second"))
        wait_until(lambda: http.get("/files", params=second).status_code == 401, "the revoked key's URL to fail")
        assert http.get("/files", params=first).text == "hi\n"
    log = "".join(f"{record.getMessage()}\n" for record in caplog.records if record.name == audit.LOGGER)
    assert audit_lines(log, action="e2b_download", tenant=NAMESPACE, key="second", sandbox="shared", status=200)
    assert not any(secret in log for secret in second.values())


def test_among_many_sandboxes_a_search_derives_nothing_and_holds_up_no_recent_token(monkeypatch):
    ring, cache = KeyRing({"1": "older", "2": "newer"}), Cache()
    fleet = SimpleNamespace(ring=ring, config=SimpleNamespace(namespaces=["t"]), store=SimpleNamespace(cache=cache))
    mark = tokens.mark_for(SimpleNamespace(key_id="key", fleet=fleet))
    ring.current = "2"

    def add(number):
        metadata = {"uid": f"uid-{number}", "resourceVersion": "1", "annotations": mark}
        cache.observe(SANDBOX, sandbox := SANDBOX.new("t", f"box-{number}", metadata))
        return tokens.token_for(sandbox, "key", ring, "1")

    async def main():
        issued = [add(number) for number in range(10_000)]
        signers = signatures.Signers(fleet)
        with monkeypatch.context() as patch:
            patch.delattr(KeyRing, "derive")
            patch.setattr(signatures, "_MAX_SEARCHES", 2)
            assert await signers.token_of(signed(issued[0])) == issued[0]
            strangers = [asyncio.create_task(signers.token_of(signed("a guess"))) for _ in range(2)]
            await asyncio.sleep(0)
            with pytest.raises(RateLimitError):
                await signers.token_of(signed("a guess"))
            assert await signers.token_of(signed(issued[0])) == issued[0]
            assert not any(each.done() for each in strangers)
            assert {*map(type, await asyncio.gather(*strangers, return_exceptions=True))} == {AuthenticationError}

        # Another replica has issued it, and this one hears of that only after the URL has come.
        token = tokens.token_for(SANDBOX.new("t", "box-late", {"uid": "uid-late"}), "key", ring, "1")
        early = asyncio.create_task(signers.token_of(signed(token)))
        await asyncio.sleep(0)
        assert add("late") == await early

    asyncio.run(main())
