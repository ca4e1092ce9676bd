"""Which hosts open a preview, on a replica other than the one that gave them out."""

import asyncio
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
from click.testing import CliRunner
from starlette.datastructures import Headers

from sandlot.errors import AuthenticationError
from sandlot.models.tickets import TicketRequest
from sandlot_cli.servers import serve
from sandlot_core.config import Config, TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX, SECRET
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.auth.api_keys import LOCAL_KEY_ID, ApiKeys
from sandlot_gateway.auth.context import Fleet, Tenant
from sandlot_gateway.compat.e2b import hosts, tokens
from sandlot_gateway.compat.e2b.settings import Settings
from sandlot_gateway.previews.hosts import TicketHosts, parse_domain

OLD, ROTATED, RETIRED = KeyRing({"1": "a"}), KeyRing({"1": "a", "2": "b"}, "2"), KeyRing({"2": "b"}, "2")
PREVIEW = TicketRequest(purpose="preview", port=65_535)


@pytest.fixture
def fleet(tmp_path):
    config = Config(namespace="red", tenants=[TenantConfig(namespace=name) for name in ("red", "blue")])
    with closing(SqliteStore(tmp_path / "state", [SANDBOX, SECRET])) as store:
        yield Fleet(config, store, OLD, ApiKeys(store, "red"), previews=":8090", preview_domain="previews.test")


async def tenant_with(fleet, namespace, name="demo", annotations=None):
    key = await fleet.keys.check(await fleet.keys.create(namespace, namespace))
    new = SANDBOX.new(namespace, name) | {"spec": {}}
    new["metadata"]["annotations"] = annotations or {}
    return Tenant(fleet, namespace, key.id, "http://api.test"), await fleet.store.create(SANDBOX, new)


async def from_a_ticket(caller, sandbox):
    return caller.ticket(sandbox, PREVIEW).url.removeprefix("http://").partition(".")[0]


async def from_e2b(caller, sandbox):
    await tokens.issue(caller, sandbox := caller.fleet.store.cache.get(SANDBOX.key(sandbox)))
    return f"{PREVIEW.port}-{hosts.id_and_domain(caller, sandbox)[0]}"


async def opened_by(label, fleet, **headers):
    for gate in (TicketHosts(fleet), partial(hosts.admit, fleet)):
        if admitted := await gate(label, Headers(headers)):
            return admitted[0].namespace, admitted[0].port
    return None


@pytest.mark.parametrize("label_for", [from_a_ticket, from_e2b])
def test_a_host_is_one_tenants_and_lasts_as_long_as_its_api_key_and_its_ring_key(fleet, label_for):
    async def scenario():
        red, blue = [await label_for(*await tenant_with(fleet, name, "n" * 27)) for name in ("red", "blue")]
        assert len(red) <= 63
        assert await opened_by(red, replace(fleet, ring=ROTATED)) == ("red", 65_535)
        with pytest.raises(AuthenticationError, match="not valid"):
            await opened_by(red, replace(fleet, ring=RETIRED))
        await fleet.keys.revoke("red")
        replica = replace(fleet, keys=ApiKeys(fleet.store, "red"))
        with pytest.raises(AuthenticationError, match="revoked"):
            await opened_by(red, replica)
        assert await opened_by(blue, replica) == ("blue", 65_535)

    asyncio.run(scenario())


def test_a_gateway_that_takes_no_key_gives_hosts_that_work(fleet):
    async def scenario():
        fleet.keys.accept("unknown to callers", "red", "0123456789ab")
        caller, sandbox = await tenant_with(fleet, "red")
        label = await from_a_ticket(replace(caller, key_id=LOCAL_KEY_ID), sandbox)
        assert await opened_by(label, fleet) == ("red", 65_535)

    asyncio.run(scenario())


def test_an_e2b_id_changes_only_once_its_ring_key_is_retired(fleet):
    async def scenario():
        caller, sandbox = await tenant_with(fleet, "red")
        callers = [replace(caller, fleet=replace(fleet, ring=ring)) for ring in (OLD, ROTATED, RETIRED)]
        first, rotated, retired = [await from_e2b(each, sandbox) for each in callers]
        assert first == rotated != retired
        assert await opened_by(retired, callers[-1].fleet) == ("red", 65_535)

    asyncio.run(scenario())


def test_without_public_traffic_an_e2b_host_needs_the_sandboxs_token(fleet):
    async def scenario():
        private = Settings(template_id="base", timeout=1, allow_public_traffic=False).as_annotations()
        own, other = [await tenant_with(fleet, name, annotations=private) for name in ("red", "blue")]
        label, header = await from_e2b(*own), "e2b-traffic-access-token"
        assert await opened_by(label, fleet, **{header: await tokens.issue(*own)}) == ("red", 65_535)
        for token in ("", "forged", await tokens.issue(*other)):
            with pytest.raises(AuthenticationError):
                await opened_by(label, fleet, **{header: token})

    asyncio.run(scenario())


def test_a_long_name_has_no_e2b_host_and_is_not_taken_for_an_id(fleet):
    name = "job--" + "0" * 28
    caller, sandbox = asyncio.run(tenant_with(fleet, "red", name))
    assert hosts.id_and_domain(caller, sandbox) == (name, "sandlot.invalid")
    assert [hosts.name_in(name, fleet, namespace) for namespace in ("red", "blue")] == [name, "job"]


@pytest.mark.parametrize(
    ("api", "previews", "expected"),
    [
        ("http://[::1]:8080", ":8090", "http://previews.test:8090/"),
        ("https://api.test:8443", ":443", "https://previews.test/"),
        ("http://api.test", "https://other.test/", "https://previews.test/"),
        ("https://api.test", "http://other.test:443", "http://previews.test:443/"),
    ],
)
def test_a_host_has_the_scheme_and_the_port_of_the_previews_listener(fleet, api, previews, expected):
    caller, sandbox = asyncio.run(tenant_with(replace(fleet, previews=previews), "red"))
    scheme, _, rest = replace(caller, base_url=api).ticket(sandbox, PREVIEW).url.partition("//")
    assert f"{scheme}//{rest.partition('.')[2]}" == expected


@pytest.mark.parametrize("typed", ["Previews.Test", "previews.test.", "*.previews.test", " .previews.test\r"])
def test_a_domain_is_read_as_people_type_it(typed):
    assert parse_domain(typed) == "previews.test"


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *(("--preview-domain", bad) for bad in ("https://a.test", "a.test:80", "127.0.0.1", "*", "é.test", "a." * 96)),
        *(("--preview-url", bad) for bad in ("a.test", ":http", "https://a.test:70000")),
    ],
)
def test_a_bad_address_for_previews_is_refused_at_the_start(option, value):
    done = CliRunner().invoke(serve.command, [option, value])
    assert (done.exit_code, option in done.output) == (2, True)
