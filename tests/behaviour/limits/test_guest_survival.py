"""The guest outlives what its user does to processes."""

import signal

import pytest

from sandlot import SandboxGoneError
from support.waiting import wait_until

CAUGHT = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGABRT, signal.SIGTSTP]


def test_signals_to_the_first_process_do_no_harm(fresh_box):
    fresh_box.files.write("note", "kept")
    for number in CAUGHT:
        assert fresh_box.exec(f"kill -{number} 1; cat note").stdout == "kept"
    assert fresh_box.exec("kill -TERM $$; echo survived").stdout == ""


@pytest.mark.parametrize(
    "command",
    ["pkill -9 -f 'pytho[n]'", "killall -9 pytho''n3", "kill -9 $(ps ax | awk '/pytho[n]/ {print $1}')", "kill -9 -1"],
)
@pytest.mark.thorough_on_cluster
def test_killing_every_python_spares_the_sandbox(fresh_box, command):
    fresh_box.files.write("note", "kept")
    server = fresh_box.start("python3 -m http.server 0")
    fresh_box.python("pass", session="s")
    fresh_box.exec(command)
    assert server.wait().status == "killed"
    assert fresh_box.python("result = open('note').read()").result == "kept"


@pytest.mark.parametrize("root", [False, True])
def test_looking_for_the_owner_of_a_port_does_not_find_the_first_process(gateway, root):
    """As `lsof -ti:PORT` and `fuser -k` do. The guest always holds the proxy's port."""
    with gateway.create(root=root) as box:
        server = box.start("exec python3 -m http.server 8000", port=8000)
        owners = box.exec("find /proc/[0-9]*/fd -lname 'socket:*' | cut -d/ -f3").stdout.split()
        assert str(server.pid) in owners
        assert "1" not in owners


def test_sigkill_to_the_first_process_is_survived_or_not_blamed_on_memory(fresh_box, gateway):
    fresh_box.files.write("note", "kept")
    result = fresh_box.exec("kill -KILL 1; sleep 1; cat note")
    if gateway.fleet == "local":
        assert result.stdout == "kept"
        return
    # The test cluster's gVisor has its default policy for signals.
    assert result.status == "lost"
    wait_until(lambda: fresh_box.refresh().phase == "Failed", "it to fail")
    with pytest.raises(SandboxGoneError, match="exited with code 137"):
        fresh_box.exec("true")
    assert fresh_box.refresh().reason == "Exited"


def test_closing_the_home_folder_stops_neither_a_call_nor_a_pause(fresh_box):
    fresh_box.files.write("note", "kept")
    for _ in range(2):
        assert fresh_box.exec("cat note && chmod 000 ~").stdout == "kept"
    assert fresh_box.pause().phase == "Paused"
    assert fresh_box.files.read_text("note") == "kept"
