"""Terminals, through E2B's own SDKs."""

import asyncio

import pytest
from e2b import AsyncSandbox, CommandExitException, InvalidArgumentException, PtySize

from support.e2b_terminals import Screen
from support.fixtures.e2b import e2b_options
from support.waiting import wait_until


@pytest.mark.parametrize("which", ["e2b_box", "e2b_box_without_root"])
def test_a_terminal_is_typed_on_resized_and_reattached(request, gateway, which):
    box = request.getfixturevalue(which)
    screen = Screen(box, box.pty.create(PtySize(rows=30, cols=100), cwd="/tmp", envs={"A": "b"}))
    pid = screen.handle.pid
    screen.type('kept=yes; echo "<$$ $A $PWD $TERM $(stty size)>"\n', f"<{pid} b /tmp xterm-256color 30 100>")
    screen.type('test -O "$(tty)" && echo "<$USER $HOME>"\n', "<user /home/user>")
    screen.handle.disconnect()

    assert [process.args for process in box.commands.list() if process.pid == pid] == [["-i", "-l"]]
    screen = Screen(box, box.pty.connect(pid))
    box.pty.resize(pid, PtySize(rows=40, cols=120))
    screen.type('echo "<$kept $(stty size)>"\n', "<yes 40 120>")
    screen.type("sh -c 'echo \"<$((1+2))>\"; exec sleep 600'\n", "<3>")
    box.pty.send_stdin(pid, b"\x03")
    screen.type('echo "<$?>"\n', "<130>")
    with pytest.raises(InvalidArgumentException, match="has a terminal"):
        box.commands.send_stdin(pid, "x")
    box.pty.stream_input(pid, ["exit", " 7\n"])
    with pytest.raises(CommandExitException) as ended:
        screen.handle.wait()
    assert ended.value.exit_code == 7
    assert not box.pty.kill(pid)


@pytest.mark.thorough_on_cluster
def test_a_kill_or_the_timeout_ends_a_terminal_and_its_jobs(e2b_box):
    screen = Screen(e2b_box, e2b_box.pty.create(PtySize(rows=24, cols=80)))
    screen.type('echo "<$(whoami) $PWD>"\n', "<user /home/user>")
    screen.type("sleep 601 & sh -c 'echo \"<$((1+2))>\"; exec sleep 601'\n", "<3>")
    assert e2b_box.pty.kill(screen.handle.pid)
    with pytest.raises(CommandExitException) as ended:
        screen.handle.wait()
    assert ended.value.exit_code == -1
    wait_until(lambda: "sleep\x00601" not in e2b_box.commands.run("cat /proc/[0-9]*/cmdline; true").stdout)

    left = e2b_box.pty.create(PtySize(rows=24, cols=80), timeout=1)
    left.disconnect()
    wait_until(lambda: left.pid not in [process.pid for process in e2b_box.commands.list()])


@pytest.mark.thorough_on_cluster
def test_the_async_sdk_opens_a_terminal_as_root(gateway, e2b_box):
    async def use() -> bytes:
        box, shown = await AsyncSandbox.connect(e2b_box.sandbox_id, **e2b_options(gateway)), []
        handle = await box.pty.create(PtySize(rows=24, cols=80), on_data=shown.append, user="root")
        await box.pty.send_stdin(handle.pid, b'echo "<$(whoami) $HOME>"; exit\n')
        assert (await handle.wait()).exit_code == 0
        return b"".join(shown)

    assert b"<root /root>" in asyncio.run(use())
