import json

import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from sandlot import FileMissingError, Sandbox, SandboxUnavailableError
from support.processes import is_running
from support.terminals import expect, interrupted_behind_typed_lines
from support.waiting import wait_until

# It starts no other program, since gVisor can lose a Ctrl-Z that comes during an exec.
WAITS_FOR_KEYS = """
import signal
assert signal.signal(signal.SIGINT, signal.SIG_DFL) != signal.SIG_IGN
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCONT})
print("started")
signal.sigwait({signal.SIGCONT})
print("continued")
signal.pause()
"""
ASKS_FOR_ITS_TERMINAL = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
os.tcgetpgrp(0)
print("has it", flush=True)
signal.sigwait({signal.SIGHUP})
os.tcgetpgrp(0)
"""


def test_ctrl_c_and_job_control_work(box):
    box.files.write("keys.py", WAITS_FOR_KEYS)
    with box.terminal() as terminal:
        terminal.write("python3 keys.py\n")
        assert b"no job control" not in expect(terminal, "started")
        terminal.write("\x1a")
        expect(terminal, "Stopped")
        terminal.write("fg\n")
        expect(terminal, "continued")
        terminal.write("\x03")
        expect(terminal, "$ ")
        terminal.write("echo status$?; exit 4\n")
        assert b"status130" in b"".join(terminal)
        assert terminal.exit_code == 4


@pytest.mark.parametrize(("key", "status"), [("\x03", 130), ("\x1c", 131), ("\x1a", 148)])
def test_a_signal_key_overtakes_lines_typed_ahead_and_discards_them(box, key, status):
    assert interrupted_behind_typed_lines(box, key) == status


def test_a_program_that_turns_signals_off_gets_every_key(box):
    with box.terminal("stty -isig; echo ready; head -n 2 | od -An -tx1") as terminal:
        expect(terminal, "ready")
        terminal.write("a\n\x03\n")
        expect(terminal, "61 0a 03 0a")


def test_a_program_is_told_of_a_new_size(box):
    script = "trap 'stty size; exit' WINCH; stty size; while sleep 0.1; do :; done"
    with box.terminal(script, rows=30, cols=100) as terminal:
        expect(terminal, "30 100")
        terminal.resize(40, 120)
        expect(terminal, "40 120")


def test_all_output_comes_before_the_exit(box):
    with box.terminal("seq 20000") as terminal:
        assert b"".join(terminal).split() == [b"%d" % n for n in range(1, 20001)]


def test_it_ends_with_its_connection(box):
    with box.terminal() as terminal:
        terminal.write("sleep 7005 &\nsh -c 'echo job$((1+1)); exec sleep 7005'\n")
        expect(terminal, "job2")
    wait_until(lambda: not is_running(box, "sleep 7005"), "the jobs to end", timeout=20)


def test_jobs_have_lost_the_terminal_by_the_time_they_are_hung_up(box):
    """Otherwise their ends race the shell's, which freezes gVisor 20240729 for good."""
    box.files.write("job.py", ASKS_FOR_ITS_TERMINAL)
    with box.terminal() as terminal:
        terminal.write("python3 job.py 2>hung-up &\n")
        expect(terminal, "has it")
    wait_until(lambda: not is_running(box, "job.py"), "the job to end", timeout=20)
    assert "OSError" in box.exec("cat hung-up").stdout


def test_nohup_and_disown_outlive_it_and_a_shell_that_ignores_the_hang_up_does_not(box):
    with box.terminal() as terminal:
        terminal.write("nohup sleep 7008 & sleep 7009 & disown; sleep 7010 & yes 7010; touch went-on\n")
        wait_until(lambda: is_running(box, "^sleep 7008") and is_running(box, "^yes 7010"), "the jobs")
    with box.terminal("trap '' HUP; echo job$((1+1)); sleep 7010") as terminal:
        expect(terminal, "job2")
    wait_until(lambda: not is_running(box, "7010|terminal_leader"), "the terminals to end", timeout=20)
    assert box.exec("pkill -c -f '^sleep 700[89]'; ls went-on").stdout == "2\n"


@pytest.mark.parametrize(("script", "code"), [("kill -TERM 0", 143), ("kill -9 $$", 137), ("kill -TSTP $$; exit 5", 5)])
def test_the_exit_code_is_the_shells(box, script, code):
    with box.terminal(script) as terminal:
        assert (b"".join(terminal), terminal.exit_code) == (b"", code)


def test_a_refusal_keeps_its_kind(box):
    with pytest.raises(FileMissingError, match="absent"):
        box.terminal(cwd="absent")


def test_a_plain_websocket_client_needs_only_a_ticket(box):
    with connect(box.url("terminal"), proxy=None) as socket:
        socket.send(json.dumps({"type": "resize", "rows": 11, "cols": 99}))
        socket.send(b"stty size; exit 3\r")
        *output, last = socket
    assert (b"11 99" in b"".join(output), json.loads(last)) == (True, {"type": "exit", "exitCode": 3})
    with connect(box.url("terminal"), proxy=None) as socket:
        socket.send("ls")
        with pytest.raises(ConnectionClosedError, match="Send keys as binary"):
            list(socket)


def test_it_works_on_the_users_own_gateway_and_ends_with_its_sandbox():
    with Sandbox.create() as box, box.terminal() as terminal:
        expect(terminal, "$ ")
        box.delete()
        with pytest.raises(SandboxUnavailableError, match="gone"):
            list(terminal)
