"""Each tenant's share of the store. The guests are mocks, and the disk's free space is simulated."""

import asyncio
import math
from contextlib import asynccontextmanager, closing

import pytest

from sandlot_core.config import TenantConfig, TenantLimits
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX, Key
from sandlot_core.snapshots.stores.folder import FolderStore
from sandlot_core.store.sqlite import SqliteStore
from sandlot_operator.snapshots.shares import divide
from sandlot_operator.snapshots.transfers import Snapshots
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.messages.control import Save

pytestmark = pytest.mark.anyio
MIB = 2**20
NO_LIMIT = (math.inf, math.inf)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.parametrize(
    ("capacity", "limits", "shares"),
    [
        (1000, [None], [NO_LIMIT]),
        (1000, [300], [(300, math.inf)]),
        (math.inf, [None, 300], [NO_LIMIT, (300, math.inf)]),
        (1000, [None, None], [(450, 500), (450, 500)]),
        (1000, [100, None], [(100, 150), (800, 850)]),
        (1000, [100, 200], [(100, 450), (200, 550)]),
        (1000, [600, 1200], [(300, 350), (600, 650)]),
    ],
)
def test_the_shares_fit_in_the_store(capacity, limits, shares):
    assert list(divide(capacity, dict(enumerate(limits))).values()) == shares


def test_limits_that_take_the_whole_store_leave_the_other_tenants_a_share():
    shares = divide(1000, {"large": 1350, "other": None})
    assert [share.usual for share in shares.values()] == [675, 225]


class Disk(FolderStore):
    """It has 20 MiB, so each of two tenants has 9, and 10 for planned stops."""

    async def free_bytes(self):
        return 20 * MIB - sum(file.stat().st_size for file in self._folder.rglob("*") if file.is_file())


class Guest:
    def __init__(self, size, then=None):
        self.size, self.then, self.was_asked, self.has_sent = size, then, False, asyncio.Event()

    @asynccontextmanager
    async def download(self, _):
        async def chunks():
            for _ in range(int(self.size * 4)):
                yield bytes(MIB // 4)
            self.has_sent.set()
            if self.then:
                await self.then.wait()

        self.was_asked = True
        yield chunks()


class Operator:
    def __init__(self, folder, resources):
        self.folder, self.resources = folder, resources
        self.restart()

    def restart(self, **limits):
        tenants = [TenantConfig(namespace=name, limits=TenantLimits(**limits)) for name in ("red", "blue")]
        self.snapshots = Snapshots(Disk(self.folder), self.resources, KeyRing({"1": "key"}), tenants, lambda _: None)

    async def save(self, namespace, name, guest, **options):
        saved = await self.snapshots.save(Key(SANDBOX, namespace, name), guest, Save(freeze=True), "1Gi", 1, **options)
        owner = await self.resources.create(SANDBOX, SANDBOX.new(namespace, name, status={"snapshot": saved.to_json()}))
        self.snapshots.owner_changed(SANDBOX, None, owner)
        return owner

    async def refusal(self, *arguments, **options):
        with pytest.raises(ReconcileError, match="do not fit in the share") as raised:
            await self.save(*arguments, **options)
        return raised.value.message


@pytest.fixture
def operator(tmp_path):
    with closing(SqliteStore(":memory:", [SANDBOX])) as resources:
        yield Operator(tmp_path, resources)


async def test_a_full_tenant_leaves_another_its_whole_share_after_a_restart_too(operator):
    await operator.save("red", "first", Guest(8))
    for _ in range(2):
        assert 'tenant "red" has 9.0Mi, and 8.0Mi is in use' in await operator.refusal("red", "more", Guest(100))
        operator.restart()
    assert len([file for file in operator.folder.rglob("*") if file.is_file()]) == 1
    await operator.save("blue", "first", Guest(8.75))


async def test_saves_in_progress_count_until_they_are_abandoned(operator):
    slow = Guest(6, then=asyncio.Event())
    saving = asyncio.create_task(operator.save("red", "slow", slow))
    await slow.has_sent.wait()
    await operator.refusal("red", "other", Guest(4))
    saving.cancel()
    await asyncio.wait([saving])
    await operator.save("red", "other", Guest(8))


async def test_an_object_counts_until_it_is_deleted_and_a_save_does_not_wait_for_the_sweep(operator):
    await operator.resources.delete(SANDBOX, await operator.save("red", "first", Guest(8)))
    await operator.resources.delete(SANDBOX, await operator.save("red", "second", Guest(8)))
    operator.resources.late_write_seconds = 90
    operator.restart()
    await operator.refusal("red", "third", Guest(8))


async def test_a_planned_stop_has_a_reserve_that_is_no_part_of_anothers_share(operator):
    await operator.save("red", "first", Guest(8.75))
    await operator.save("red", "evicted", Guest(1), is_planned_stop=True)
    await operator.refusal("red", "also-evicted", Guest(1), is_planned_stop=True)
    await operator.save("blue", "first", Guest(8.75))


async def test_a_tenant_past_a_lowered_limit_keeps_its_snapshots_and_its_guest_is_not_frozen(operator):
    kept = await operator.save("red", "first", Guest(8))
    operator.restart(snapshot_storage="1 MB")
    assert "has 1.0Mi" in await operator.refusal("red", "more", guest := Guest(1))
    assert not guest.was_asked
    assert (operator.folder / "red" / kept["status"]["snapshot"]["name"]).exists()
