"""At most one operator acts at a time. tests/cluster/test_operators.py shows it with real ones."""

import asyncio
from contextlib import closing

import pytest

from sandlot_core.resources.objects import Key
from sandlot_core.store.base import Unavailable
from sandlot_core.store.sqlite import SqliteStore
from sandlot_operator.controller import lease as leases
from sandlot_operator.controller.lease import LEASE, Lease

KEY = Key(LEASE, "system", "sandlot-operator")


class Cuttable:
    def __init__(self, store):
        self.store, self.is_cut = store, False

    def __getattr__(self, name):
        if self.is_cut:
            raise Unavailable("It is cut off.")
        return getattr(self.store, name)


async def cut_off(store, link, first):
    link.is_cut = True


async def step_down(store, link, first):
    await first.release()
    link.is_cut = True


async def delete_it(store, link, first):
    link.is_cut = True
    await store.delete(LEASE, await store.fetch(KEY))


@pytest.mark.parametrize("mishap", [cut_off, step_down, delete_it])
def test_another_takes_over_only_once_the_first_has_stopped(tmp_path, monkeypatch, mishap):
    for name in ("_ACT_SECONDS", "_TAKE_OVER_SECONDS", "_RENEW_SECONDS", "_POLL_SECONDS"):
        monkeypatch.setattr(leases, name, getattr(leases, name) / 25)

    async def main(store):
        await store.create(LEASE, LEASE.new(*KEY[1:]))
        first, second = Lease(link := Cuttable(store), "system", "first"), Lease(store, "system", "second")
        await first.acquire()
        keeping, taking = asyncio.create_task(first.keep()), asyncio.create_task(second.acquire())
        await mishap(store, link, first)
        await taking
        assert (first.is_held(), second.is_held()) == (False, True)
        await keeping
        link.is_cut = False
        await first.release()
        assert (await store.fetch(KEY))["spec"]["holderIdentity"] == "second"

    with closing(SqliteStore(tmp_path / "state", [LEASE])) as store:
        asyncio.run(asyncio.wait_for(main(store), 30))
