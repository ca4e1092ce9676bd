"""E2B's control plane, through its real SDK."""

import asyncio
import secrets
from datetime import UTC, datetime, timedelta

import e2b
import httpx
import pytest
from e2b import ALL_TRAFFIC, AsyncSandbox, SandboxException, SandboxNotFoundException, SandboxQuery, SandboxState
from e2b_code_interpreter import Sandbox

import sandlot
from support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("e2b_env")
PAUSES = {"on_timeout": "pause"}


def seconds_left(box):
    return (box.get_info().end_at - datetime.now(UTC)).total_seconds()


def listed(query, **options):
    pages, found = Sandbox.list(query, **options), []
    while pages.has_next:
        found += [info.sandbox_id for info in pages.next_items()]
    return found


def test_a_sandbox_is_made_found_paused_resumed_and_killed(gateway):
    mark = secrets.token_hex(4)
    metadata = {"run": mark, "a note": "50% of a&b=c + é", "sandlot.dev/execution": "x"}
    options = {"metadata": metadata, "envs": {"GREETING": "hello"}, "timeout": 200, "memory_mb": 256}
    with Sandbox.create(**options, idempotency_key=mark) as box:
        assert box.get_host(80) == f"80-{box.sandbox_id}.sandlot.invalid"
        info = box.get_info()
        assert (info.template_id, info.state, info.metadata) == ("code-interpreter-v1", SandboxState.RUNNING, metadata)
        assert (info.cpu_count, info.memory_mb) == (1, 256)
        assert 100 < seconds_left(box) < 203
        assert listed(SandboxQuery(metadata=metadata)) == [box.sandbox_id]
        assert listed(SandboxQuery(metadata={**metadata, "run": "another"})) == []
        (same,) = sandlot.Sandbox.list(labels={"run": mark}, **gateway.access)
        assert (same.name, same.info.labels) == (box.sandbox_id, {"run": mark})
        box.commands.run("echo $GREETING > kept")

        assert (box.pause(), box.pause()) == (True, False)
        assert listed(SandboxQuery(metadata={"run": mark}, state=[SandboxState.PAUSED])) == [box.sandbox_id]
        assert listed(SandboxQuery(metadata={"run": mark}, state=[SandboxState.RUNNING])) == []
        assert Sandbox.create(**options, idempotency_key=mark).sandbox_id == box.sandbox_id
        with pytest.raises(SandboxNotFoundException):
            box.set_timeout(5)
        assert same.refresh().ttl_seconds is None
        assert (box.is_running(), box.get_metrics()) == (False, [])
        with pytest.raises(e2b.TimeoutException):
            box.commands.run("true")

        box.connect(timeout=1000)
        assert box.files.read("/home/user/kept") == "hello\n"
        assert Sandbox.connect(box.sandbox_id, timeout=10).is_running()
        assert 900 < seconds_left(box) < 1003
        box.set_timeout(100)
        assert 50 < seconds_left(box) < 103

    assert (box.kill(), box.is_running()) == (False, False)
    for call in (box.get_info, box.pause, box.connect, box.fork, lambda: box.set_timeout(5)):
        with pytest.raises(SandboxNotFoundException):
            call()


def test_the_timeout_kills_a_sandbox_or_pauses_it_and_a_call_may_resume_it():
    with Sandbox.create(timeout=1) as killed, Sandbox.create(lifecycle={**PAUSES, "auto_resume": True}) as resumed:
        resumed.files.write("kept", "text")
        resumed.set_timeout(1)
        wait_until(lambda: not killed.is_running(), "the sandbox to end")
        wait_until(lambda: resumed.get_info().state is SandboxState.PAUSED, "the sandbox to pause")
        assert resumed.files.read("kept") == "text"
        assert resumed.get_info().lifecycle == {**PAUSES, "auto_resume": True, "paused_retention": None}
        assert 200 < seconds_left(resumed) < 303


@pytest.mark.thorough_on_cluster
def test_connecting_gives_no_end_to_a_sandbox_that_was_made_without_one(gateway):
    with gateway.create(ttl_seconds=None) as own:
        own.files.write("kept", "text")
        assert Sandbox.pause(own.name)
        assert Sandbox.connect(own.name).commands.run("cat kept").stdout == "text"
        assert own.refresh().ttl_seconds is None


@pytest.mark.thorough_on_cluster
def test_forks_and_snapshots_have_the_files_and_go_their_own_ways():
    async def scenario():
        metadata, name = {"a run": secrets.token_hex(4)}, f"e2b-{secrets.token_hex(4)}"
        async with await AsyncSandbox.create("python", metadata=metadata, envs={"A": "1"}) as box:
            await box.files.write("kept", "first")
            forks = await box.fork(count=2, timeout=100)
            try:
                await forks[0].files.write("kept", "changed")
                assert [await each.files.read("kept") for each in (box, *forks)] == ["first", "changed", "first"]
                newest_first = listed(SandboxQuery(metadata=metadata), limit=1)
                assert sorted(newest_first) == sorted(each.sandbox_id for each in (box, *forks))
                assert listed(SandboxQuery(metadata=metadata, template="python"), order="asc") == newest_first[::-1]
                assert (await forks[0].create_snapshot(name)).snapshot_id == name
                assert [found.snapshot_id for found in await forks[0].list_snapshots().next_items()] == [name]
                assert await box.list_snapshots().next_items() == []
            finally:
                await asyncio.gather(*(each.kill() for each in forks))
        assert e2b.Template.exists(name)
        async with await AsyncSandbox.create(name) as started:
            assert (await started.commands.run("cat ~/kept; echo $A")).stdout == "changed1\n"
            assert [await AsyncSandbox.delete_snapshot(name) for _ in range(2)] == [True, False]
        assert not e2b.Template.exists(name)

    asyncio.run(scenario())


@pytest.mark.thorough_on_cluster
def test_a_sandbox_or_a_snapshot_from_sandlots_own_api_keeps_its_user_and_path(gateway, reachable_registry):
    options = {"image": reachable_registry.image("debian"), "user": "alice", "env": {"PATH": "/opt/x:/usr/bin:/bin"}}
    with gateway.create(root=True) as roots, gateway.create(root=True, **options) as alices:
        with pytest.raises(SandboxException, match='has no user "user"'):
            Sandbox.connect(roots.name).commands.run("id", user="user")
        alices.snapshot(alices.name, ttl_seconds=600)
        with Sandbox.create(alices.name) as box:
            assert box.commands.run("whoami; pwd; echo ${PATH%%:*}").stdout == "alice\n/home/alice\n/opt/x\n"
        assert Sandbox.delete_snapshot(alices.name)


def test_the_network_is_open_unless_it_is_restricted(world):
    def reached(box):
        urls = f"{world.allowed_url} {world.other_url}"
        script = f"for url in {urls}; do curl -fs $url/data.json >/dev/null; echo $?; done"
        return [code == "0" for code in box.commands.run(script).stdout.split()]

    with Sandbox.create() as box:
        assert reached(box) == [True, True]
        assert box.run_code("!pip install -q humanize\nimport humanize; humanize.intcomma(1000)").text == "1,000"
        box.update_network({"allow_out": world.allow, "deny_out": [ALL_TRAFFIC]})
        assert reached(box) == [True, False]
        assert box.get_info().network["allow_out"] == world.allow
        box.update_network({"allow_internet_access": False})
        assert reached(box) == [False, False]
        box.update_network({})
        assert reached(box) == [True, True]
    with Sandbox.create(allow_internet_access=False) as box:
        assert reached(box) == [False, False]


def test_metrics_show_what_is_used_now(e2b_box):
    busy = e2b_box.commands.run("head -c 20M /dev/zero > /tmp/filler; echo; while :; do :; done", background=True)
    try:
        next(iter(busy))
        now = wait_until(lambda: (found := e2b_box.get_metrics()[0]).cpu_used_pct > 5 and found, "CPU to be used")
    finally:
        busy.kill()
    assert 20 * 2**20 <= now.disk_used < now.disk_total
    assert 2**20 < now.mem_used < now.mem_total == 512 * 2**20
    with pytest.raises(SandboxException, match="past metrics is not supported"):
        e2b_box.get_metrics(end=datetime.now(UTC) - timedelta(hours=1))


@pytest.mark.thorough_on_cluster
def test_the_base_template_has_node_and_a_compiler():
    with e2b.Sandbox.create(request_timeout=280) as box:
        assert box.commands.run("node -p 6*7 && gcc --version").stdout.startswith("42\ngcc")


@pytest.mark.thorough_on_cluster
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"template": "pyhton"}, 'no template or snapshot "pyhton".*python.*sandlot build'),
        ({"memory_mb": 8192}, "resources.memory is 8192Mi, and template"),
        ({"metadata": {"a": "b" * 40_000}}, "metadata: must be at most 32 KiB"),
        ({"volume_mounts": {"/data": "shared"}}, "volumeMounts is not supported"),
        ({"lifecycle": {"paused_retention": 3600}}, "pausedRetentionSeconds is not supported"),
        ({"network": {"deny_out": ["203.0.113.7"]}}, '"203.0.113.7" in denyOut is not supported'),
        ({"network": {"allow_out": ["203.0.113.0/24"]}}, "in allowOut is not supported"),
        ({"network": {"allow_out": ["::/0"], "deny_out": [ALL_TRAFFIC]}}, "in allowOut is not supported"),
        ({"network": {"allow_out": ["https://a.test/"]}}, "is not a host"),
        ({"network": {"allow_public_traffic": True}}, "allowPublicTraffic. is not supported.*sandlot url"),
    ],
)
def test_what_cannot_be_done_is_refused_and_makes_nothing(gateway, options, words):
    before = gateway.names()
    with pytest.raises(SandboxException, match=words):
        Sandbox.create(**options)
    wait_until(lambda: gateway.names() <= before, "no sandbox to be left")


@pytest.mark.thorough_on_cluster
def test_other_errors_have_e2bs_shape(gateway):
    with pytest.raises(e2b.AuthenticationException, match="API key is wrong"):
        Sandbox.create(api_key="wrong")
    with pytest.raises(e2b.BuildException, match="run `sandlot build"):
        e2b.Template.build(e2b.Template().from_image("debian"), "mine")
    reply = httpx.get(f"{gateway.url}/e2b/volumes", headers={"X-API-KEY": gateway.api_key}, trust_env=False)
    assert (reply.status_code, reply.json()["code"]) == (501, 501)
