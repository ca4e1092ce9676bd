"""What sandboxes, snapshots and pools ask of machines, for images and root. Mock guests stand in for them."""

import pytest

from sandlot import Sandbox, SandboxStartError, SnapshotError
from sandlot.models.images import ImageName
from sandlot_core.resources.objects import SANDBOX, SNAPSHOT, TEMPLATE, Key
from support.mocks import guest
from support.mocks.fleet import API_KEY, NAMESPACE, mock_fleet
from support.waiting import wait_until

IMAGE = "registry.test/app:1"
OLD, NEW = (f"sha256:{digit * 64}" for digit in "01")


async def keeps_files(channel, request):
    if request["op"] == "save":
        await guest.write(channel, guest.body(b"files"))
    else:
        await guest.honest(channel, {"op": "unpack"} if request["op"] == "restore" else request)


class Fleet:
    """Its machines pull from `tags`."""

    def __init__(self, mock):
        self.mock = mock
        self.access = {"url": mock.url, "api_key": API_KEY}
        self.tags = {IMAGE: OLD}
        self.failed_pulls = 0
        self._start, mock.machines._create = mock.machines._create, self._pull_and_start
        mock.behave(keeps_files)

    async def _pull_and_start(self, record):
        made, image = await self._start(record), record["spec"]["customImage"]
        if not image:
            return made
        digest = ImageName.parse(image).digest or self.tags.get(image)
        self.failed_pulls += not digest
        status = {**made["status"], "imageDigest": digest} if digest else {"reason": "ImageUnavailable", "message": ""}
        return await self.mock.store.update_status(self.mock.machines.kind, made, status)

    def create(self, **options):
        return Sandbox.create(**self.access, **options)

    def get(self, kind, name):
        return self.mock.store.cache.get(Key(kind, NAMESPACE, name))

    def edit(self, kind, name, **spec):
        self.mock.call(self.mock.store.patch(kind, self.get(kind, name), {"spec": spec}))

    def runs_on(self, box):
        spec = self.get(self.mock.machines.kind, self.get(SANDBOX, box.name)["status"]["pod"]["name"])["spec"]
        return spec["customImage"] or spec["image"], spec["root"]

    def pool(self):
        return self.get(TEMPLATE, "python")["status"]

    def stored(self):
        return [path.name for path in self.mock.snapshots.rglob("*.enc1")]


@pytest.fixture
def fleet(tmp_path):
    with mock_fleet(tmp_path) as mock:
        yield Fleet(mock)


def test_wakes_forks_and_snapshots_keep_the_digest_when_the_tag_moves(fleet):
    fleet.edit(TEMPLATE, "python", allowedImages=[IMAGE])
    box = fleet.create(image=IMAGE, root=True)
    fleet.tags[IMAGE] = NEW
    taken = box.snapshot("deps")
    assert (taken.image, taken.image_digest, taken.root) == (IMAGE, OLD, True)
    box.pause()
    box.resume()

    started = fleet.create(snapshot="deps")
    for each in (box, box.fork(), started, started.fork()):
        assert (each.info.image, fleet.runs_on(each)) == (IMAGE, (f"registry.test/app@{OLD}", True))
    assert fleet.create(image=IMAGE).info.image_digest == NEW
    for conflict in ({"root": False}, {"image": "registry.test/app:2"}):
        with pytest.raises(SandboxStartError, match="Leave"):
            box.fork(**conflict)


def test_only_a_root_sandbox_stays_on_its_templates_earlier_image(fleet):
    boxes = [fleet.create(root=True), fleet.create()]
    for box in boxes:
        box.pause()
    assert sorted(name.split(".")[1] for name in fleet.stored()) == ["v1", "v2"]
    fleet.edit(TEMPLATE, "python", image="newer")
    for box in boxes:
        box.resume()

    assert list(map(fleet.runs_on, boxes)) == [("mock", True), ("newer", False)]
    assert fleet.runs_on(boxes[1].fork(root=True)) == ("newer", True)
    wait_until(lambda: not fleet.stored(), "both versions to be swept")


def test_the_template_decides_also_for_what_comes_from_a_snapshot(fleet):
    fleet.create(image=IMAGE, root=True).snapshot("deps")
    fleet.edit(TEMPLATE, "python", allowedImages=["docker.io/library/*"])
    with pytest.raises(SandboxStartError, match=r"ExceedsTemplate.*spec\.allowedImages in .*only docker\.io/library"):
        fleet.create(snapshot="deps")
    fleet.edit(TEMPLATE, "python", allowedImages=["*"], allowRoot=None)
    with pytest.raises(SandboxStartError, match=r"ExceedsTemplate.*spec\.allowRoot to true in"):
        fleet.create(snapshot="deps")


def test_an_edit_retakes_a_snapshot_unless_it_is_of_the_ttl(fleet):
    def file_after(**edit):
        fleet.edit(SNAPSHOT, "deps", **edit)
        wait_until(lambda: info().ttl_seconds == edit["ttlSeconds"], "the edit to hold")
        return fleet.get(SNAPSHOT, "deps")["status"]["snapshot"]["name"]

    def info():
        return Sandbox.get_snapshot("deps", **fleet.access)

    fleet.create().snapshot("deps")
    (first,) = fleet.stored()
    assert file_after(ttlSeconds=1000) == first
    second = file_after(ttlSeconds=2000, revision="next")
    wait_until(lambda: fleet.stored() == [second] != [first], "the older file to be swept")

    fleet.edit(SNAPSHOT, "deps", sandbox="absent", revision="lost")
    wait_until(lambda: info().reason == "SourceNotFound", "the retake to fail")
    assert (info().phase, info().revision) == ("Ready", "next")
    assert fleet.create(snapshot="deps").info.phase == "Running"
    Sandbox.delete_snapshot("deps", **fleet.access)
    wait_until(lambda: not fleet.stored(), "its file to be swept")


def test_a_snapshot_that_is_not_stored_in_time_is_withdrawn(fleet):
    box = fleet.create()
    older = box.snapshot("deps")
    fleet.mock.behave(guest.only(["save"], guest.saying(b"")))
    for name in ("deps", "other"):
        with pytest.raises(SnapshotError, match="not stored within"):
            box.snapshot(name, replace=True, wait=0.2)
    wait_until(lambda: Sandbox.list_snapshots(**fleet.access) == [older], "only the older one to be left")


def test_a_pool_learns_an_image_that_starts_and_drops_it_when_it_fails(fleet):
    for _ in range(3):
        with pytest.raises(SandboxStartError, match="ImageUnavailable"):
            fleet.create(image="registry.test/absent")
    assert [fleet.create(image=IMAGE).info.warm_start for _ in range(2)] == [False, False]
    wait_until(lambda: fleet.pool()["ready"] == 1, "a warm machine of that image")
    assert fleet.failed_pulls == 3

    del fleet.tags[IMAGE]
    assert fleet.create(image=IMAGE).info.warm_start
    wait_until(
        lambda: fleet.failed_pulls == 4 and not fleet.mock.machines.pool(NAMESPACE, "python"), "it to be dropped"
    )
    assert fleet.pool()["conditions"][0]["reason"] == "PoolFull"


def test_user_needs_a_guest_that_knows_it_and_has_its_own_warm_machines(fleet):
    with pytest.raises(SandboxStartError, match=r"ImageIncompatible.*too old for `user`"):
        fleet.create(user="user")
    fleet.mock.behave(guest.claiming("configure", {("hasAccount",): True}))
    assert [fleet.create(user="user").info.warm_start for _ in range(2)] == [False, False]
    wait_until(lambda: fleet.pool()["ready"] == 1, "a warm machine with that user")
    assert [fleet.create(**options).info.warm_start for options in ({}, {"user": "user"})] == [False, True]


def test_a_user_that_needs_root_is_refused_once_the_source_is_known_to_lack_it(fleet):
    fleet.create().snapshot("plain")
    with pytest.raises(SandboxStartError, match=r'InvalidSpec.*without root it can only be "user"'):
        fleet.create(snapshot="plain", user="agent")
