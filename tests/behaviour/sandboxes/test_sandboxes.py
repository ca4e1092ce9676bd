import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandlot import (
    AsyncSandbox,
    ConflictError,
    Sandbox,
    SandboxGoneError,
    SandboxNotFoundError,
    SandboxStartError,
)
from support.processes import is_running
from support.replies import problem, success
from support.waiting import wait_until


def test_a_sandbox_is_created_read_listed_and_deleted_over_http(gateway):
    name = f"http-{uuid.uuid4().hex[:8]}"
    made = success(gateway.http.post("/sandboxes", json={"name": name, "env": {"MODE": "test"}}), 201)
    assert (made["name"], made["phase"], made["isolation"], made["ttlSeconds"]) == (name, "Running", "gvisor", 3600)
    assert "urls" in made
    assert success(gateway.http.post(f"/sandboxes/{name}/exec", json={"shell": "echo $MODE"}))["stdout"] == "test\n"
    assert success(gateway.http.get(f"/sandboxes/{name}"))["phase"] == "Running"
    wait_until(lambda: name in gateway.names())
    assert gateway.http.delete(f"/sandboxes/{name}").status_code == 204
    assert name in problem(gateway.http.get(f"/sandboxes/{name}"), 404, "sandbox_not_found")
    problem(gateway.http.post(f"/sandboxes/{name}/exec", json={"shell": "true"}), 404, "sandbox_not_found")
    wait_until(lambda: name not in gateway.names())


def test_creating_twice_with_one_key_makes_one_sandbox(gateway):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    name = success(gateway.http.post("/sandboxes", json={}, headers=headers), 201)["name"]
    try:
        assert success(gateway.http.post("/sandboxes", json={}, headers=headers), 201)["name"] == name
        problem(gateway.http.post("/sandboxes", json={"ttlSeconds": 99}, headers=headers), 409)
        problem(gateway.http.post("/sandboxes", json={"name": "another"}, headers=headers), 409)
    finally:
        gateway.http.delete(f"/sandboxes/{name}")


def test_a_taken_name_is_a_conflict(gateway, box):
    with pytest.raises(ConflictError, match=box.name):
        gateway.create(name=box.name)
    assert box.exec("true").ok


def test_a_name_used_again_is_a_new_sandbox(gateway):
    with gateway.create() as first:
        first.files.write("left", "x")
    first.delete()
    with pytest.raises(SandboxNotFoundError, match=first.name):
        first.exec("true")
    with gateway.create(name=first.name) as second:
        assert second.exec("ls -A").stdout == ""


def test_leaving_a_connected_sandbox_keeps_it(gateway, box):
    with Sandbox.connect(box.name, **gateway.access) as same:
        same.files.write("shared", "x")
    assert box.files.read("shared") == b"x"


def test_a_list_comes_in_pages(gateway, box, fresh_box):
    def listed():
        names, after = [], ""
        while after is not None:
            page = success(gateway.http.get("/sandboxes", params={"limit": 1, "after": after}))
            assert len(page["items"]) <= 1
            names += [item["name"] for item in page["items"]]
            after = page.get("next")
        assert names == sorted(set(names))
        return set(names)

    wait_until(lambda: {box.name, fresh_box.name} <= listed(), "both to be listed")


def test_a_sandbox_expires(gateway):
    name = f"brief-{uuid.uuid4().hex[:8]}"
    reply = gateway.http.post("/sandboxes", json={"name": name, "ttlSeconds": 2})
    # On a busy machine it may expire before it has started.
    assert reply.status_code in (201, 404), reply.text
    wait_until(lambda: name not in gateway.names(), "the sandbox to expire")


@pytest.mark.parametrize(
    ("options", "named"), [({"template": "no-such"}, "no-such"), ({"resources": {"memory": "900Ti"}}, "memory")]
)
def test_a_sandbox_that_cannot_start_says_why_and_is_not_kept(gateway, options, named):
    with pytest.raises(SandboxStartError, match=named):
        gateway.create(name="cannot-start", **options)
    wait_until(lambda: "cannot-start" not in gateway.names(), "it to be removed")


def test_a_run_whose_sandbox_is_deleted_is_lost(fresh_box, gateway):
    def delete(_):
        gateway.http.delete(f"/sandboxes/{fresh_box.name}")

    result = fresh_box.exec("echo started; sleep 300", timeout=200, on_stdout=delete)
    assert (result.status, result.error.type, result.stdout) == ("lost", "SandboxLost", "started\n")
    with pytest.raises((SandboxNotFoundError, SandboxGoneError)):
        fresh_box.exec("true")


@pytest.mark.parametrize("count", [None, pytest.param(100, marks=[pytest.mark.thorough, pytest.mark.timeout(900)])])
def test_sandboxes_take_a_call_as_soon_as_they_are_created(gateway, count):
    """Plain HTTP, because the SDK's retries would hide a sandbox that was not ready."""

    def create_and_call(n):
        name = success(gateway.http.post("/sandboxes", json={}), 201)["name"]
        try:
            return success(gateway.http.post(f"/sandboxes/{name}/exec", json={"command": ["echo", str(n)]}))["stdout"]
        finally:
            gateway.http.delete(f"/sandboxes/{name}")

    count = count or (8 if gateway.fleet == "local" else 4)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(create_and_call, range(count))) == [f"{n}\n" for n in range(count)]


def test_the_async_api_does_the_same(gateway):
    async def use():
        heard = []

        async def hear(text):
            heard.append(text)

        async with AsyncSandbox.create(**gateway.access) as box:
            await box.files.write("n", "6")
            same = await AsyncSandbox.connect(box.name, **gateway.access)
            product, _ = await asyncio.gather(
                same.python("result = int(open('n').read()) * k", {"k": 7}), box.exec("cat n", on_stdout=hear)
            )
            assert (product.result, heard) == (42, ["6"])
            assert box.name in [other.name for other in await AsyncSandbox.list(**gateway.access)]
        return box.name

    name = asyncio.run(use())
    wait_until(lambda: name not in gateway.names())


def test_cancelling_the_task_stops_the_run(gateway, box):
    async def start_and_cancel():
        same = await AsyncSandbox.connect(box.name, **gateway.access)
        task = asyncio.create_task(same.exec(["sleep", "3003"], timeout=200))
        await asyncio.to_thread(wait_until, lambda: is_running(box, "^sleep 3003"), "the run to start")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(start_and_cancel())
    wait_until(lambda: not is_running(box, "^sleep 3003"), "the run to stop")


def test_the_blocking_api_works_inside_a_running_loop(box):
    async def as_in_a_notebook():
        return box.exec("echo hi").stdout

    assert asyncio.run(as_in_a_notebook()) == "hi\n"


def test_an_async_sandbox_can_be_created_in_a_task(gateway):
    async def main():
        AsyncSandbox.create(**gateway.access).close()
        async with await asyncio.create_task(AsyncSandbox.create(**gateway.access)) as box:
            assert box.urls["mcp"] == box.urls.mcp
            with pytest.raises(KeyError):
                box.urls["cdp"]
            await box.files.write("a", "x\nx\n")
            assert len(await box.files.search("x")) == 2
            assert (process := await box.start("true")).id in repr(process)
            async with await box.terminal("echo hi") as terminal:
                assert await terminal.read(timeout=30)

    asyncio.run(main())
