"""What bounds saves, restores and sweeps, and what cuts them short. The guests are mocks."""

import asyncio
from contextlib import AsyncExitStack
from unittest.mock import patch

import pytest

from sandlot_core.config import TenantConfig
from sandlot_core.guests.link import status_of
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX, Key
from sandlot_core.resources.snapshots import OWNERS
from sandlot_core.snapshots.stores.folder import FolderStore
from sandlot_core.store.sqlite import SqliteStore
from sandlot_operator.reconcilers.sandboxes import reconciler
from sandlot_operator.snapshots.fair_semaphore import FairSemaphore
from sandlot_operator.snapshots.transfers import SWEEP, Snapshots
from sandlot_protocol import client
from sandlot_protocol.framing import Frame
from support.mocks.fleet import NAMESPACE, assembled
from support.mocks.guest import body, frame, honest, message, write

pytestmark = pytest.mark.anyio
RING, TENANTS = KeyRing({"1": "key"}), [TenantConfig(namespace=NAMESPACE)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Fleet:
    """Its guests begin a save or a restore, and finish it once `go` is set."""

    def __init__(self, machines):
        self.machines, self.store = machines, machines.store
        self.asked, self.go, self.saved = [], asyncio.Event(), body(b"files")
        machines.behaviour = self._behave

    async def _behave(self, channel, request):
        self.asked.append(request["op"])
        if request["op"] == "save":
            await self.go.wait()
            await write(channel, self.saved)
        elif request["op"] == "restore":
            await self.go.wait()
            await honest(channel, {"op": "write"})
        else:
            await honest(channel, request)

    def get(self, name):
        return self.store.cache.get(Key(SANDBOX, NAMESPACE, name))

    async def create(self, name, **spec):
        await self.store.create(SANDBOX, SANDBOX.new(NAMESPACE, name, spec=spec))

    async def edit(self, name, **spec):
        await self.store.patch(SANDBOX, self.get(name), {"spec": spec})

    async def reaches(self, name, reason):
        await until(lambda: status_of(self.get(name)).reason == reason)

    async def begin_pause(self, name, **spec):
        await self.create(name, **spec)
        await self.reaches(name, "Running")
        await self.edit(name, paused=True)
        await self.reaches(name, "Pausing")

    async def begin_fork(self, source, name):
        await self.create(source)
        await self.reaches(source, "Running")
        await self.create(name, **{"from": source})
        await until(lambda: "save" in self.asked)

    async def catch_up(self):
        """By the time that a new sandbox runs, the operator has done what it could about the others."""
        await self.create(name := f"plain-{len(self.asked)}")
        await self.reaches(name, "Running")


@pytest.fixture
async def fleet(tmp_path):
    async with assembled(tmp_path, 0) as (_, _, machines):
        fleet = Fleet(machines)
        yield fleet
        fleet.go.set()


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.005)


async def test_a_guest_hears_nothing_of_a_save_until_its_turn(fleet):
    names = [f"box-{number}" for number in range(6)]
    for name in names:
        await fleet.begin_pause(name)
    await until(lambda: fleet.asked.count("save") == 4)
    await fleet.edit(names[-1], paused=False)
    await fleet.reaches(names.pop(), "Running")
    assert fleet.asked.count("save") == 4
    fleet.go.set()
    for name in names:
        await fleet.reaches(name, "Paused")


async def test_restores_take_turns(fleet):
    await fleet.begin_pause("source")
    fleet.go.set()
    await fleet.reaches("source", "Paused")
    fleet.go.clear()
    for number in range(10):
        await fleet.create(f"fork-{number}", **{"from": "source"})
    await until(lambda: fleet.asked.count("configure") == 11 and fleet.asked.count("restore") >= 8)
    await fleet.catch_up()
    assert fleet.asked.count("restore") == 8
    fleet.go.set()
    for number in range(10):
        await fleet.reaches(f"fork-{number}", "Running")


@pytest.mark.parametrize(("tenants", "each", "in_all"), [(1, 4, 4), (5, 3, 15), (8, 2, 16), (50, None, 16)])
async def test_busy_tenants_leave_places_for_each_other(tenants, each, in_all):
    semaphore, inside = FairSemaphore(16, tenants), []

    async def work(tenant):
        async with semaphore.acquire(tenant):
            inside.append(tenant)
            await asyncio.Event().wait()

    async with AsyncExitStack() as stack:
        for tenant in range(tenants):
            for _ in range(20):
                stack.callback(asyncio.create_task(work(str(tenant))).cancel)
        await asyncio.sleep(0)
        assert len(inside) == in_all
        assert not each or {inside.count(str(tenant)) for tenant in range(tenants)} == {each}


async def test_a_slow_save_does_not_put_off_expiry(fleet):
    await fleet.begin_pause("slow", ttlSeconds=1)
    await until(lambda: not fleet.get("slow"))


async def test_a_deleted_fork_stops_waiting_for_its_source(fleet):
    await fleet.begin_fork("source", "fork")
    await fleet.store.delete(SANDBOX, fleet.get("fork"))
    await fleet.create("fork")
    await fleet.reaches("fork", "Running")


async def test_a_fork_whose_source_is_paused_under_it_gets_that_snapshot(fleet, monkeypatch):
    async def cut_off(channel, request):
        if request.get("freeze") is False and fleet.go.is_set():
            await fleet.reaches("source", "Paused")
            raise ConnectionResetError
        await behave(channel, request)

    monkeypatch.setattr(reconciler, "_RETRY_SECONDS", 0.05)
    behave, fleet.machines.behaviour, reasons = fleet.machines.behaviour, cut_off, set()
    fleet.store.cache.listen(lambda kind, _, new: kind is SANDBOX and reasons.add(status_of(new).reason))
    await fleet.begin_fork("source", "earlier")
    await fleet.create("fork", **{"from": "source"})
    await fleet.catch_up()
    await fleet.edit("source", paused=True)
    await fleet.reaches("source", "Pausing")
    await fleet.catch_up()
    fleet.go.set()
    await fleet.reaches("fork", "Running")
    assert "WaitingForSource" in reasons
    assert "SnapshotFailed" not in reasons  # The gateway gives up at that.


bad_edits = pytest.mark.parametrize("edit", [{"network": {"allow": ["example.com"]}}, {"idleSeconds": -1}])


@bad_edits
async def test_an_edit_that_cannot_be_applied_does_not_stop_a_pause(fleet, edit):
    await fleet.begin_pause("box")
    await until(lambda: "save" in fleet.asked)
    await fleet.edit("box", **edit)
    fleet.go.set()
    await fleet.reaches("box", "Paused")


@bad_edits
async def test_an_edit_that_cannot_be_applied_leaves_no_guest_frozen(fleet, edit):
    await fleet.begin_pause("box")
    await until(lambda: "save" in fleet.asked)
    await fleet.edit("box", paused=False, **edit)
    await fleet.reaches("box", "ChangeNotApplied")
    assert "thaw" in fleet.asked[fleet.asked.index("save") :]


async def test_a_silent_guest_is_called_so(fleet, monkeypatch):
    await fleet.create("box")
    await fleet.reaches("box", "Running")
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.3)
    await fleet.edit("box", paused=True)
    await fleet.reaches("box", "PauseFailed")
    assert status_of(fleet.get("box")).message.endswith("it is silent.")


@pytest.mark.parametrize("pieces", [1, 100], ids=["over its last bytes", "over its first"])
async def test_a_slow_restore_is_waited_for_while_its_guest_answers(fleet, monkeypatch, pieces):
    async def slow(channel, request):
        if request["op"] != "restore":
            return await behave(channel, request)
        await write(channel, message({}))
        fleet.asked.clear()
        await until(lambda: fleet.asked.count("describe") >= 6)  # That takes longer than REPLY_SECONDS.
        async for _ in channel.receive_body():
            pass
        return await write(channel, message({}))

    behave, fleet.machines.behaviour = fleet.machines.behaviour, slow
    fleet.saved = body(bytes(pieces * 65_536))
    await fleet.begin_pause("box")
    fleet.go.set()
    await fleet.reaches("box", "Paused")
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.5)
    await fleet.edit("box", paused=False)
    await fleet.reaches("box", "Running")
    assert fleet.asked.count("describe") >= 6


async def test_a_restore_is_given_up_when_its_guest_falls_silent(fleet, monkeypatch):
    async def silent(channel, request):
        if request["op"] == "restore":
            await write(channel, message({}))
            fleet.asked.append("restore")
        await (channel.streams[0].read() if "restore" in fleet.asked else behave(channel, request))

    behave, fleet.machines.behaviour = fleet.machines.behaviour, silent
    await fleet.begin_pause("box")
    fleet.go.set()
    await fleet.reaches("box", "Paused")
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.3)
    await fleet.edit("box", paused=False)
    await until(lambda: "did not take its files" in status_of(fleet.get("box")).message)


async def test_a_pause_waits_for_a_forks_save_however_long_it_takes(fleet):
    await fleet.begin_fork("source", "fork")
    await fleet.edit("source", paused=True)
    await fleet.reaches("source", "Pausing")
    await fleet.catch_up()
    assert fleet.asked.count("save") == 1  # A guest makes one at a time, and would be silent about the next.
    fleet.go.set()
    await fleet.reaches("source", "Paused")
    await fleet.reaches("fork", "Running")


async def test_a_store_gets_no_tiny_pieces(fleet, monkeypatch):
    async def put(self, namespace, name, chunks):
        sizes[:] = [len(chunk) async for chunk in chunks]

    sizes = []
    monkeypatch.setattr(FolderStore, "put", put)
    fleet.saved = message({}) + frame(Frame.DATA, b"x") * 1000 + frame(Frame.DATA)
    await fleet.begin_pause("box")
    fleet.go.set()
    await fleet.reaches("box", "Paused")
    assert len(sizes) == 2  # The second ends the encrypted stream.
    assert sum(sizes) > 1000


@pytest.fixture
def resources():
    store = SqliteStore(":memory:", [SANDBOX])
    yield store
    store.close()


async def test_a_new_leader_sweeps_nothing_that_a_late_write_may_name(resources, tmp_path):
    (tmp_path / NAMESPACE).mkdir()
    (stray := tmp_path / NAMESPACE / "0.v1.tar.gz").touch()
    resources.late_write_seconds = 90
    snapshots = Snapshots(FolderStore(tmp_path), resources, RING, TENANTS, lambda _: None)
    assert 0 < await snapshots.sweep(Key(SWEEP, NAMESPACE, "")) <= 90
    assert stray.exists()


async def test_a_sweep_does_not_read_every_sandbox_again_for_each_snapshot(resources, tmp_path):
    class Full(FolderStore):
        async def sizes(self, namespace):
            return dict.fromkeys(names, 1)

    names = [f"{number}.v1.tar.gz" for number in range(50)]
    for name in names:
        await resources.create(SANDBOX, SANDBOX.new(NAMESPACE, name, status={"snapshot": {"name": name}}))
    with patch.object(resources.cache, "all", wraps=resources.cache.all) as listing:
        await Snapshots(Full(tmp_path), resources, RING, TENANTS, lambda _: None).sweep(Key(SWEEP, NAMESPACE, ""))
    assert listing.call_count == len(OWNERS)


async def test_expiry_pauses_only_a_sandbox_with_files_and_keeps_it_if_the_pause_fails(fleet):
    await fleet.create("never-started", template="absent", onExpiry="pause")
    await fleet.create("failed", resources={"memory": "1Ti"}, onExpiry="pause")
    await fleet.create("kept", onExpiry="pause")
    fleet.saved = frame(Frame.MESSAGE, b"not a reply")
    fleet.go.set()
    for name, reason in {"never-started": "TemplateNotFound", "failed": "ExceedsTemplate", "kept": "Running"}.items():
        await fleet.reaches(name, reason)
        await fleet.edit(name, ttlSeconds=-1)
    await fleet.reaches("kept", "PauseFailed")
    assert fleet.get("kept")["spec"] == {"onExpiry": "pause", "paused": True}
    await until(lambda: not (fleet.get("never-started") or fleet.get("failed")))
