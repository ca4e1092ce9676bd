import asyncio

import pytest

from sandlot import AsyncSandbox, NotFoundError, Sandbox
from support.processes import is_running
from support.replies import problem, success
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster


def test_a_process_is_listed_fed_and_taken_up_by_another_client(gateway, box):
    process = box.start('echo $$; read -r word; echo "got $word"; cat >&2; exit 3')
    assert process.read(wait=30).stdout == f"{process.pid}\n"
    assert process.read().stdout == ""
    with pytest.raises(TimeoutError):
        process.wait(timeout=0.05)

    [listed] = [each for each in Sandbox.connect(box.name, **gateway.access).processes() if each.id == process.id]
    assert (listed.info.running, listed.info.command[:7]) == (True, "echo $$")
    listed.write("it\n")
    assert process.read(wait=30).stdout == "got it\n"
    listed.write(b"\xff", close=True)

    result = box.process(process.id).wait()
    assert (result.exit_code, result.stdout, result.stderr_bytes) == (3, f"{process.pid}\ngot it\n", b"\xff")
    assert process.refresh().exit_code == 3


def test_a_process_can_be_signalled(box):
    process = box.start("trap 'echo bye; exit 5' TERM; echo ready; read")
    process.read(wait=30)
    process.signal("SIGTERM")
    heard = []
    assert (process.wait(on_stdout=heard.append).exit_code, heard) == (5, ["bye\n"])


def test_kill_ends_what_it_started(box):
    process = box.start("setsid sleep 7001 & echo ready; wait")
    process.read(wait=30)
    process.kill()
    assert process.wait().status == "cancelled"
    wait_until(lambda: not is_running(box, "sleep 7001"), "the child to end")


def test_the_latest_output_is_kept(gateway, box):
    process = box.start("seq 200000", max_output_bytes=14)
    result = process.wait()
    assert (result.stdout, result.truncated) == ("199999\n200000\n", True)
    assert process.read().truncated
    route = f"/sandboxes/{box.name}/runs/{process.id}"
    tail = success(gateway.http.get(f"{route}/output", params={"stdoutOffset": -7}))
    assert (tail["stdout"], tail["stdoutOffset"], tail["truncated"]) == ("200000\n", 1_288_895, False)
    assert success(gateway.http.get(route))["stdout"] == result.stdout


def test_a_read_never_splits_a_character(box):
    process = box.start(r"printf 'a\303'; read; printf '\251'")
    assert process.read(wait=30).stdout == "a"
    process.write("\n")
    process.wait()
    assert process.read().stdout == "é"


def test_what_cannot_start_or_runs_too_long_says_so(box):
    assert box.start(["no-such-program"]).info.exit_code == 127
    assert box.start("sleep 300", timeout=0.1).wait().status == "timeout"
    with pytest.raises(NotFoundError, match="absent"):
        box.process("absent")


def test_a_repeated_start_gives_the_same_process(gateway, box):
    def start(script):
        headers = {"Idempotency-Key": "start-once"}
        return gateway.http.post(f"/sandboxes/{box.name}/processes", json={"shell": script}, headers=headers)

    assert success(start("true"), 201)["pid"] == success(start("true"), 201)["pid"]
    problem(start("false"), 409, "idempotency_conflict")


def test_it_all_works_in_async_code(gateway, box):
    async def main():
        twin = await AsyncSandbox.connect(box.name, **gateway.access)
        process = await twin.start("cat > from-async", stdin="text")
        assert (await process.wait()).ok
        assert (await twin.files.stat("from-async")).size == 4
        async with twin.terminal("cat from-async") as terminal:
            return b"".join([data async for data in terminal]), terminal.exit_code

    assert asyncio.run(main()) == (b"text", 0)


@pytest.mark.parametrize("session", [None, "unbuffered"])
def test_a_background_pythons_output_comes_at_once_and_a_plain_commands_stays_buffered(box, session):
    process = box.start("python3 -c \"print('ready'); open(0).readline()\"", session=session)
    assert process.read(wait=30).stdout.startswith("ready")
    process.write("\n")
    assert process.wait().ok
    assert box.exec("python3 -c 'import sys; print(sys.stdout.write_through)'", session=session).stdout == "False\n"
