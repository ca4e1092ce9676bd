"""Commands, through E2B's own SDKs."""

import asyncio
import base64
import hashlib
import random

import pytest
from e2b import (
    AsyncSandbox,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    TimeoutException,
)

from support.e2b_terminals import Screen
from support.fixtures.e2b import e2b_options
from support.waiting import wait_until


@pytest.fixture(params=["e2b_box", "e2b_box_without_root"])
def either_box(request, gateway):
    return request.getfixturevalue(request.param)


def failure_of(work) -> CommandExitException:
    with pytest.raises(CommandExitException) as raised:
        work()
    return raised.value


def is_running(box, pid) -> bool:
    return box.commands.run(f"test -d /proc/{pid} && echo yes; true").stdout == "yes\n"


@pytest.mark.thorough_on_cluster
def test_a_command_gives_its_streams_and_its_exit_code(either_box):
    run = either_box.commands.run
    result = run("echo $GREETING ✓; pwd; cat; echo oops >/dev/stderr", envs={"GREETING": "it's"}, cwd="/tmp")
    assert (result.stdout, result.stderr, result.exit_code, result.error) == ("it's ✓\n/tmp\n", "oops\n", 0, None)
    failed = failure_of(lambda: run("echo out; exit 3"))
    assert (failed.stdout, failed.stderr, failed.exit_code, failed.error) == ("out\n", "", 3, "exit status 3")
    killed = failure_of(lambda: run("kill -TERM $$"))
    assert (killed.exit_code, killed.error) == (-1, "signal: terminated")
    with pytest.raises(InvalidArgumentException, match=r"cwd does not exist.*/nowhere"):
        run("true", cwd="/nowhere")
    with pytest.raises(InvalidArgumentException, match="/no/shell cannot start: No such file"):
        run("true", shell=["/no/shell", "-c"])


def test_a_command_runs_as_user_at_home_and_as_root_only_where_that_is_allowed(e2b_box, e2b_box_without_root):
    for box in (e2b_box, e2b_box_without_root):
        for user in (None, "user"):
            assert box.commands.run("echo $USER $HOME $PWD", user=user).stdout == "user /home/user /home/user\n"
    assert e2b_box.commands.run("whoami", user="root").stdout == "root\n"
    assert e2b_box.commands.run("whoami; sudo whoami").stdout == "user\nroot\n"
    with pytest.raises(InvalidArgumentException, match='no user "nobody-here"'):
        e2b_box.commands.run("true", user="nobody-here")
    with pytest.raises(InvalidArgumentException, match="allowRoot"):
        e2b_box_without_root.commands.run("true", user="root")
    assert "root: true" in failure_of(lambda: e2b_box_without_root.commands.run("sudo true")).stderr


def test_a_command_does_not_lead_its_process_group(either_box):
    run = either_box.commands.run
    handle = run("echo $$; exec setsid sh -c 'sleep 0.1; echo $$; exit 4'", background=True)
    ended = failure_of(handle.wait)
    assert (ended.stdout.split(), ended.exit_code) == ([str(handle.pid)] * 2, 4)

    bystander = run("cat", background=True, stdin=True)
    for kill in ("kill -KILL 0", "kill -KILL -- -$(cut -d' ' -f5 /proc/$$/stat)"):
        assert failure_of(lambda kill=kill: run(f"sleep 600 & {kill}")).exit_code == -1
    assert bystander.kill()


@pytest.mark.thorough_on_cluster
def test_a_command_ends_when_it_exits_and_what_it_started_goes_on(e2b_box):
    pid = int(e2b_box.commands.run("sleep 600 & echo $!").stdout)
    assert is_running(e2b_box, pid)
    e2b_box.commands.run(f"kill {pid}")


@pytest.mark.thorough_on_cluster
def test_the_timeout_kills_a_command_even_if_its_caller_has_left(e2b_box):
    with pytest.raises(TimeoutException):
        e2b_box.commands.run("sleep 600", timeout=0.3)
    handle = e2b_box.commands.run("sleep 600", background=True, timeout=1)
    handle.disconnect()
    wait_until(lambda: not is_running(e2b_box, handle.pid))
    assert not [process for process in e2b_box.commands.list() if process.args[-1] == "sleep 600"]


def test_a_background_command_is_listed_reconnected_fed_and_killed(e2b_box):
    commands = e2b_box.commands
    handle = commands.run("echo early; cat", background=True, stdin=True, envs={"A": "b"}, cwd="/tmp", timeout=0)
    assert next(iter(handle))[0] == "early\n"
    handle.disconnect()
    (listed,) = [process for process in commands.list() if process.pid == handle.pid]
    assert (listed.cmd, listed.args) == ("/bin/bash", ["-l", "-c", "echo early; cat"])
    assert (listed.envs, listed.cwd) == ({"A": "b"}, "/tmp")

    followers = [commands.connect(handle.pid) for _ in range(2)]
    commands.send_stdin(handle.pid, "one ")
    commands.stream_input(handle.pid, ["two ", b"", "é" * 200_000])
    with pytest.raises(InvalidArgumentException, match="has no terminal"):
        e2b_box.pty.send_stdin(handle.pid, b"x")
    commands.close_stdin(handle.pid)
    assert [follower.wait().stdout for follower in followers] == ["one two " + "é" * 200_000] * 2
    assert not commands.kill(handle.pid)
    with pytest.raises(NotFoundException):
        commands.connect(handle.pid)

    deaf = commands.run("sleep 600", background=True)
    with pytest.raises(InvalidArgumentException, match="stdin=True"):
        deaf.send_stdin("x")
    assert deaf.kill()
    assert not is_running(e2b_box, deaf.pid)
    assert failure_of(deaf.wait).exit_code == -1
    assert not commands.kill(1)


def test_much_output_waits_for_its_reader_and_arrives_whole(e2b_box):
    run = e2b_box.commands.run
    writer = """
import os
for number in range(600):
    for stream in (1, 2):
        os.write(stream, b"%09d\\n" % number * 5000)
    os.write(3, b".")
"""
    handle = run('python -c "$WRITER" 3>/tmp/progress', envs={"WRITER": writer}, background=True)
    progress = [0]

    def has_stopped() -> bool:
        progress.append(len(run("cat /tmp/progress; true").stdout))
        return progress[-1] > 0 and progress[-5:] == [progress[-1]] * 5

    wait_until(has_stopped)
    assert progress[-1] < 600
    result = handle.wait()
    assert {result.stdout, result.stderr} == {"".join(f"{number:09}\n" * 5000 for number in range(600))}


@pytest.mark.thorough_on_cluster
def test_a_command_may_be_longer_than_one_argument(either_box):
    data = random.Random(0).randbytes(3_000_000)
    text = f"echo {base64.b64encode(data).decode()} | base64 -d | sha256sum; shopt -q login_shell && echo $#"
    assert either_box.commands.run(text).stdout.split() == [hashlib.sha256(data).hexdigest(), "-", "0"]


@pytest.mark.thorough_on_cluster
def test_the_sdks_git_helpers_work(e2b_box):
    git, path = e2b_box.git, "/home/user/project"
    git.init(path, initial_branch="main")
    e2b_box.commands.run("echo text > file", cwd=path)
    assert git.status(path).untracked_count == 1
    git.add(path)
    git.commit(path, "It's the first", author_name="A", author_email="a@example.test")
    git.clone(path, f"{path}-copy")
    git.create_branch(f"{path}-copy", "next")
    assert git.branches(f"{path}-copy").current_branch == "next"


@pytest.mark.thorough_on_cluster
def test_a_limit_or_a_refused_host_is_named_in_the_exception(gateway, world):
    with gateway.create(user="user", resources={"memory": "128Mi", "disk": "32Mi", "processes": 16}) as own:
        box = Sandbox.connect(own.name, **e2b_options(gateway))
        for command, why in {
            f"curl -fsS {world.other_url}": "network.allow",
            "python -c 'hog = [bytearray(b\"x\" * 2**20) for _ in range(1024)]'": "memory limit of 128Mi",
            "python -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(2)'": "process limit of 16",
        }.items():
            failed = failure_of(lambda command=command: box.commands.run(command))
            assert why in failed.error
            assert why in str(failed)
        screen = Screen(box, box.pty.create(PtySize(rows=24, cols=80)))
        screen.type("sh -c 'head -c 64M /dev/zero > filler; sleep 600'\n", "disk limit")
        # The disk may be found to have grown once more, which stops the terminal again and this look too.
        wait_until(lambda: own.exec(["pgrep", "-f", "sleep 600"]).exit_code == 1, "the job to end")
        screen.type("\nrm filler && echo cleared$?\n", "cleared0")


@pytest.mark.thorough_on_cluster
def test_commands_and_terminals_work_in_an_image_without_bash(gateway, reachable_registry):
    with gateway.create(image=reachable_registry.image("busybox"), root=True, user="user") as own:
        box = Sandbox.connect(own.name, **e2b_options(gateway))
        check = '[[ $BASH_VERSION && ! -e /bin/bash ]] && echo "<$(id -un)>"'
        assert box.commands.run(check).stdout == "<user>\n"
        assert box.commands.run(f"{check} #{'x' * 3_000_000}").stdout == "<user>\n"
        Screen(box, box.pty.create(PtySize(rows=24, cols=80))).type(f"{check}\n", "<user>")


@pytest.mark.thorough_on_cluster
def test_the_async_sdk_streams_and_feeds_commands(gateway, e2b_box):
    async def use() -> None:
        box = await AsyncSandbox.connect(e2b_box.sandbox_id, **e2b_options(gateway))
        lines: asyncio.Queue[str] = asyncio.Queue()
        handle = await box.commands.run("cat", background=True, stdin=True, on_stdout=lines.put_nowait)
        await box.commands.send_stdin(handle.pid, "ping")
        assert await lines.get() == "ping"
        stream = box.commands.stream_input(handle.pid)
        await stream.send("pong")
        assert await lines.get() == "pong"
        await stream.close()
        await box.commands.close_stdin(handle.pid)
        assert (await handle.wait()).stdout == "pingpong"
        results = await asyncio.gather(*(box.commands.run(f"echo {number}") for number in range(12)))
        assert [int(result.stdout) for result in results] == list(range(12))

    asyncio.run(use())
