"""The real reconcilers and real sandboxes, while the operator dies or the store fails at each step."""

import asyncio
import io
import itertools
import tarfile
from contextlib import asynccontextmanager, suppress

import pytest

from sandlot import PauseError, SandboxStartError
from sandlot.models.sandboxes import CreateSandbox
from sandlot.models.work import Work
from sandlot_cli.servers import local_fleet as wiring
from sandlot_core.guests.link import status_of
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_core.resources.objects import SANDBOX
from sandlot_core.snapshots.archives import read_archive
from sandlot_core.snapshots.stores.base import StoreFailed
from sandlot_core.snapshots.stores.folder import FolderStore
from sandlot_gateway.services.sandboxes import Sandboxes
from sandlot_operator.controller.wiring import Controller
from sandlot_operator.machines.local.fleet import MACHINE
from sandlot_operator.machines.local.host import prepare_host
from sandlot_operator.reconcilers.sandboxes import reconciler
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.control import Restore, Save, Thaw
from sandlot_protocol.messages.files import StatPath

NAME = "kept"
WRITER = "(while :; do echo >> count; sleep 0.05; done) >/dev/null 2>&1 &"
WRITER_GOES_ON = "rm -f count; until [ -s count ]; do sleep 0.05; done"
SAVE = Save(freeze=True)
SAVE_STEPS = [f"{transfer} {moment}" for transfer in ("trial", "save") for moment in ("begins", "is midway", "ends")]
RESTORE_STEPS = ["restore begins", "restore is midway", "restore ends"]


class Rig(FolderStore):
    """The store, and the operator's keeper. It strikes the first time that a pause or a resume reaches each step.

    So one pause and one resume, taken up again after each blow, meet a fault at every step.
    """

    def __init__(self, folder):
        super().__init__(folder)
        self.folder, self.runs = folder / wiring.NAMESPACE, itertools.count()
        self.strike, self.struck = None, []

    async def step(self, name):
        if self.strike and name not in self.struck:
            self.struck.append(name)
            await self.strike()

    async def _stepped(self, transfer, chunks):
        await self.step(f"{transfer} begins")
        async for chunk in chunks:
            yield chunk
            await self.step(f"{transfer} is midway")

    async def put(self, namespace, name, chunks):
        transfer = "save" if self.status.reason == "Pausing" else "trial"
        await super().put(namespace, name, self._stepped(transfer, chunks))
        await self.step(f"{transfer} ends")

    async def get(self, namespace, name):
        async for chunk in self._stepped("restore", super().get(namespace, name)):
            yield chunk
        await self.step("restore ends")

    def step_after(self, method):
        """Make a step of each such write by the Sandbox's reconciler."""
        write = getattr(self.fleet.store, method)

        async def stepped(kind, *arguments, **options):
            written = await write(kind, *arguments, **options)
            if asyncio.current_task().get_name() == f"reconcile {self.sandboxes.key(NAME)}":
                await self.step(self.status.reason if kind is SANDBOX else f"{method} {kind.name}")
            return written

        setattr(self.fleet.store, method, stepped)

    async def run(self, script, **options):
        result = await self.attempt(await self.sandboxes.link(NAME), script, **options)
        assert result.ok, result
        return result.stdout

    def attempt(self, link, script, **options):
        return RemoteRun(link, f"run-{next(self.runs)}", Work(shell=script, **options)).result()

    @property
    def status(self):
        return status_of(self.fleet.store.cache.get(self.sandboxes.key(NAME)))

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.02)

    def as_operator(self, *parts):
        self.parts = parts
        return self

    async def start(self):
        self.controller = Controller(*self.parts)
        await self.controller.start()

    async def stop(self):
        await self.controller.stop()

    async def replace_operator(self):
        await self.stop()
        await self.start()


@pytest.fixture
def rigged(sandlot_home, tmp_path, monkeypatch):
    rig, config = Rig(tmp_path / "snapshots"), wiring._config()
    config.templates["python"].warm = config.templates["python"].max_warm = 0
    monkeypatch.setattr(reconciler, "_RETRY_SECONDS", 0.1)
    monkeypatch.setattr(wiring, "local_store", lambda _: rig)
    monkeypatch.setattr(wiring, "Controller", rig.as_operator)
    monkeypatch.setattr(wiring, "_config", lambda: config)

    @asynccontextmanager
    async def running():
        host = prepare_host()
        async with asyncio.timeout(120), wiring.local_fleet(host, tmp_path, "key") as fleet:
            rig.fleet, rig.sandboxes = fleet, Sandboxes(fleet.store, fleet.ring, wiring.NAMESPACE)
            await rig.sandboxes.create(CreateSandbox(name=NAME))
            await rig.run("head -c 2M /dev/urandom > data; md5sum data > sum")
            yield rig

    return running


def test_an_operator_that_dies_at_any_step_loses_no_file(rigged):
    async def main():
        async with rigged() as rig, asyncio.TaskGroup() as tasks:

            async def die():
                tasks.create_task(rig.replace_operator())
                await asyncio.Event().wait()

            for method in ("create", "update_status", "delete"):
                rig.step_after(method)
            rig.strike = die
            await rig.sandboxes.pause(NAME, 60)
            await rig.until(lambda: "delete Machine" in rig.struck)
            await rig.run("md5sum -c sum")
            writes = {"Pausing", "Paused", "delete Machine", "Resuming", "create Machine", "Running"}
            assert {*SAVE_STEPS, *RESTORE_STEPS, *writes} <= set(rig.struck)
            await rig.until(lambda: not list(rig.folder.iterdir()))
            assert len(rig.fleet.store.cache.all(MACHINE, wiring.NAMESPACE)) == 1

    asyncio.run(main())


def test_a_store_that_stops_at_any_step_loses_no_file(rigged):
    async def fail():
        raise StoreFailed("It is away.")

    async def main():
        async with rigged() as rig:
            await rig.run(WRITER)
            rig.strike = fail
            for step in SAVE_STEPS:
                with pytest.raises(PauseError, match="It is away"):
                    await rig.sandboxes.pause(NAME, 60)
                await rig.run(f"{WRITER_GOES_ON}; echo {step} >> steps")
            await rig.sandboxes.pause(NAME, 60)
            assert (await rig.run("md5sum --quiet -c sum && cat steps")).splitlines() == SAVE_STEPS
            assert rig.struck == SAVE_STEPS + RESTORE_STEPS

    asyncio.run(main())


def test_a_guest_stays_frozen_only_for_a_save_that_it_finished(rigged):
    async def is_open(link):
        with suppress(Refusal):
            return await link.guest.ask(StatPath(path=".")) is not None

    async def main():
        async with rigged() as rig:
            link = await rig.sandboxes.link(NAME)
            # More than the connection holds, so that a save waits for its reader.
            await rig.run(f"cat data data data data > more; {WRITER}")
            async with link.guest.download(SAVE):
                assert not await is_open(link)
            while not await is_open(link):
                await asyncio.sleep(0.02)
            await rig.run(WRITER_GOES_ON)

            async with link.guest.download(SAVE) as chunks:
                await link.guest.ask(Thaw())
                with pytest.raises(Refusal, match="thawed"):
                    _ = [chunk async for chunk in chunks]

            first = asyncio.create_task(rig.attempt(link, "touch begun; sleep 99", session="s", timeout_seconds=2))
            await rig.run("until [ -e begun ]; do sleep 0.02; done")
            behind = RemoteRun(link, "behind", Work(shell="touch late", session="s"))
            late = asyncio.create_task(behind.result())
            await behind.started.wait()
            async with link.guest.download(SAVE) as chunks:
                _ = [chunk async for chunk in chunks]
            assert (await first).status == "timeout"
            assert not (await asyncio.wait([late], timeout=0.5))[0], "A write that no snapshot holds was confirmed."
            await link.guest.ask(Thaw())
            assert (await late).ok

    asyncio.run(main())


def test_a_damaged_snapshot_is_reported_and_a_mended_one_is_restored_only_once(rigged):
    async def main():
        async with rigged() as rig:
            await rig.sandboxes.pause(NAME, 60)
            (file,) = rig.folder.iterdir()
            whole = file.read_bytes()
            files = read_archive(rig, rig.fleet.ring, wiring.NAMESPACE, rig.status.snapshot)
            plain = b"".join([chunk async for chunk in files])
            with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
                assert archive.getnames() == [".", "data", "sum"]
            assert plain[1000:1032] not in whole
            flipped = whole[:100_000] + bytes([whole[100_000] ^ 1]) + whole[100_001:]
            # The third is the right archive, but not encrypted.
            for damaged in (flipped, whole[:-500_000], plain, None):
                file.write_bytes(damaged) if damaged else file.unlink()
                with pytest.raises(SandboxStartError, match="SnapshotDamaged"):
                    await rig.run("true")
                assert (rig.status.phase, rig.status.pod) == ("Paused", None)
            file.write_bytes(whole)
            await rig.run("md5sum -c sum && touch newer")

            # As an operator does that got no reply when it wrote `Running`, and whose cache lags.
            async def again():
                yield plain

            link = await rig.sandboxes.link(NAME)
            await link.guest.upload(Restore(version=1, is_own=True), again())
            await rig.run("test -e newer")

    asyncio.run(main())


def test_only_snapshots_that_nothing_owns_are_swept(rigged):
    async def main():
        async with rigged() as rig:
            await rig.sandboxes.pause(NAME, 60)
            owned, stray, foreign = (rig.folder / name for name in (rig.status.snapshot.name, "0.v1.tar.gz", "notes"))
            stray.touch(), foreign.touch()
            await rig.replace_operator()
            await rig.until(lambda: not stray.exists())
            assert owned.exists()
            await rig.sandboxes.delete(NAME)
            await rig.until(lambda: not owned.exists())
            assert foreign.exists()

    asyncio.run(main())
