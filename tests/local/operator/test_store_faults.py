"""The real reconcilers and real sandboxes, over a Store that fails or lags."""

import asyncio
import itertools
from contextlib import asynccontextmanager, closing, suppress

import pytest

from sandlot.errors import SandlotError
from sandlot.models.sandboxes import CreateSandbox
from sandlot_cli.servers import local_fleet as wiring
from sandlot_core.resources.objects import SANDBOX, TEMPLATE, Key, labels_of, name_of
from sandlot_core.store.base import Conflict, Unavailable
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.services.sandboxes import Sandboxes
from sandlot_operator.machines.base import POOL_LABEL
from sandlot_operator.machines.local.fleet import MACHINE, LocalMachines
from sandlot_operator.machines.local.host import prepare_host
from sandlot_protocol.messages.base import Done
from sandlot_protocol.messages.runs import CancelRun

NAMESPACE = wiring.NAMESPACE
POOL = Key(TEMPLATE, NAMESPACE, "python")


class FaultyStore(SqliteStore):
    """Fails one chosen write, either before it is made or by losing its reply."""

    countdown = None
    loses_reply = False

    async def _faulty(self, write, kind, *args, **kwargs):
        # A Machine's status is the runner's, which stands where a kubelet would.
        if self.countdown is None or (kind is MACHINE and write.__name__ == "update_status"):
            return await write(kind, *args, **kwargs)
        self.countdown -= 1
        if self.countdown:
            return await write(kind, *args, **kwargs)
        self.countdown = None
        if self.loses_reply:
            await write(kind, *args, **kwargs)
        raise Unavailable("injected")

    async def create(self, *args):
        return await self._faulty(super().create, *args)

    async def update_status(self, *args):
        return await self._faulty(super().update_status, *args)

    async def patch(self, *args, **kwargs):
        return await self._faulty(super().patch, *args, **kwargs)

    async def delete(self, *args, **kwargs):
        return await self._faulty(super().delete, *args, **kwargs)


@pytest.fixture
def running(sandlot_home, tmp_path, monkeypatch):
    monkeypatch.setattr(wiring, "SqliteStore", FaultyStore)
    host = prepare_host()

    @asynccontextmanager
    async def start():
        async with asyncio.timeout(200), wiring.local_fleet(host, tmp_path, "key") as fleet:
            await at_rest(fleet.store)
            yield fleet

    return start


async def at_rest(store, warm=2):
    """Wait until there is a full pool and nothing else."""
    while True:
        machines = store.cache.all(MACHINE, NAMESPACE)
        full = [(POOL_LABEL in labels_of(one), "status" in one) for one in machines] == [(True, True)] * warm
        if full and store.cache.get(POOL).get("status", {}).get("ready") == warm:
            assert store.cache.all(SANDBOX, NAMESPACE) == []
            return
        await asyncio.sleep(0.01)


async def persistently(attempt):
    while True:
        with suppress(Unavailable):
            return await attempt()


@pytest.mark.parametrize("loses_reply", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_each_write_of_create_and_delete_can_fail_without_a_leak(running, loses_reply):
    async def cycle(sandboxes):
        await persistently(lambda: sandboxes.create(CreateSandbox(name="one"), idempotency_key="key"))
        link = await sandboxes.link("one")
        assert await link.ask(CancelRun(id="none")) == Done()
        with suppress(SandlotError):
            await sandboxes.delete("one")
        if sandboxes.store.cache.get(sandboxes.key("one")):
            await sandboxes.delete("one")
        await at_rest(sandboxes.store)

    async def main():
        async with running() as fleet:
            fleet.store.loses_reply = loses_reply
            for failing in itertools.count(1):
                fleet.store.countdown = failing
                await cycle(Sandboxes(fleet.store, fleet.ring, NAMESPACE))
                if fleet.store.countdown is not None:
                    break
        return failing - 1

    assert asyncio.run(main()) >= 5  # Create, claim, status, refill and delete.


def test_a_lagging_watch_does_not_grow_the_pool(running):
    async def main():
        async with running() as fleet:
            store, history, made = fleet.store, [], set()

            def record(kind, _, new):
                if new:
                    history.append((kind, new))
                    made.update([name_of(new)] * (kind is MACHINE))

            store.cache.listen(record)
            await store.patch(TEMPLATE, store.cache.get(POOL), {"spec": {"warm": 3}})
            await at_rest(store, 3)
            sandboxes = Sandboxes(store, fleet.ring, NAMESPACE)
            await sandboxes.create(CreateSandbox(name="one"))
            await sandboxes.delete("one")
            await at_rest(store, 3)
            before, started = store.cache.all(MACHINE, NAMESPACE), set(made)
            for kind, stale in list(history):
                store.cache.observe(kind, stale)
                await asyncio.sleep(0)
            store.cache.keep_only(MACHINE, NAMESPACE, [], version=1)
            await at_rest(store, 3)
            assert store.cache.all(MACHINE, NAMESPACE) == before
            assert made == started

    asyncio.run(main())


def test_a_machine_claimed_after_the_pool_listed_it_is_not_deleted(running):
    async def main():
        async with running() as fleet:
            machines = LocalMachines(fleet.store, fleet.ring, [])
            listed = machines.pool(NAMESPACE, "python")
            sandboxes = Sandboxes(fleet.store, fleet.ring, NAMESPACE)
            claimed = (await sandboxes.create(CreateSandbox(name="one")))["status"]["pod"]["name"]
            with pytest.raises(Conflict):
                await machines.stop(next(machine for machine in listed if machine.name == claimed))
            assert await (await sandboxes.link("one")).ask(CancelRun(id="none")) == Done()

    asyncio.run(main())


def test_a_status_that_names_a_snapshot_does_not_wait_in_the_journal(tmp_path):
    """The journal is not synced, so a power cut can take it."""

    async def main():
        with closing(SqliteStore(tmp_path / "state", [SANDBOX])) as store:
            sandbox = await store.create(SANDBOX, SANDBOX.new(NAMESPACE, "kept"))
            await store.update_status(SANDBOX, sandbox, {"snapshot": {"name": "its files"}})
            assert b"its files" in (tmp_path / "state").read_bytes()

    asyncio.run(main())
