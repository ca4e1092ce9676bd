"""A call's process is forked from one that runs no call, and behaves as a new interpreter does."""

import gzip

import pytest

from support.fresh_state import assert_calls_share_no_state
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

PARENT = "import os; result = os.getppid()"


def fork_server(box):
    return wait_until(lambda: (parent := box.python(PARENT).result) != 1 and parent, "a forked call")


def test_a_call_sees_nothing_that_an_earlier_one_left_in_memory(box):
    server = fork_server(box)
    assert_calls_share_no_state(box)
    assert box.python(PARENT).result == server


def test_a_forked_call_has_the_signals_and_descriptors_of_a_new_interpreter(box):
    code = """
import os, signal
sockets = os.popen(f"ls -l /proc/{os.getpid()}/fd | grep -c socket").read()
handlers = [str(signal.getsignal(number)) for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE)]
result = [handlers, signal.set_wakeup_fd(-1), sockets, os.getsid(0) == os.getpid()]
"""
    fork_server(box)
    # An interpreter reads this variable as it starts, so such a call cannot be forked.
    anew = {"PYTHONHASHSEED": "1"}
    assert box.python(PARENT, env=anew).result == 1
    assert box.python(code).result == box.python(code, env=anew).result


def test_what_python_does_at_exit_is_done(box):
    box.files.write("holder.py", "file = open('by-module', 'w')\nfile.write('kept')")
    code = """
import atexit, ctypes, gzip, io, sys, tempfile, holder
class Noisy:
    def __del__(self): print("deleted", sys.maxsize > later[0])
noisy = Noisy()
later = [0]
atexit.register(print, "at exit")
plain = open("unclosed", "w"); plain.write("kept")
sys.stashed = open("stashed", "w"); sys.stashed.write("kept")
packed = gzip.open("unclosed.gz", "wt"); packed.write("kept")
libc = ctypes.CDLL(None); libc.fopen.restype = ctypes.c_void_p
libc.fputs(b"kept", ctypes.c_void_p(libc.fopen(b"by-c", b"w")))
temporary = tempfile.NamedTemporaryFile(); result = temporary.name
sys.stdout = io.TextIOWrapper(open(1, "wb", closefd=False)); print("buffered")
"""
    fork_server(box)
    result = box.python(code)
    assert (result.stdout, result.stderr, result.exit_code) == ("buffered\nat exit\ndeleted True\n", "", 0)
    assert {box.files.read(name) for name in ("unclosed", "stashed", "by-module", "by-c")} == {b"kept"}
    assert gzip.decompress(box.files.read("unclosed.gz")) == b"kept"
    assert not box.files.exists(result.result)


def test_a_lock_that_a_call_never_released_is_free_when_it_returns(box):
    code = "import fcntl, os; fcntl.flock(os.open('never-released', os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    assert [box.python(code).error for _ in range(10)] == [None] * 10


def test_a_call_waits_for_its_threads(box):
    assert box.python("import threading; threading.Timer(0.2, print, ['late']).start()").stdout == "late\n"


@pytest.mark.parametrize(
    ("status", "code", "said"), [("3", 3, ""), ("'no'", 1, "no\n"), ("257", 1, ""), ("-1", 255, "")]
)
def test_an_exit_status_is_pythons_own(box, status, code, said):
    result = box.python(f"raise SystemExit({status})")
    assert (result.exit_code, result.stderr) == (code, said)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP"])
def test_a_call_that_signals_its_parent_still_ends_and_so_do_later_ones(box, name):
    fork_server(box)
    result = box.python(f"import os, signal\nif os.getppid() > 1: os.kill(os.getppid(), signal.{name})\nexit(7)")
    assert result.exit_code == 7
    assert fork_server(box)
