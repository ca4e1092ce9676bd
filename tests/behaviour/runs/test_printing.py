"""Python that prints a flood makes few system calls, and loses neither text nor order by it."""

import pytest

pytestmark = pytest.mark.thorough_on_cluster

LINES = 3000
FLOOD = f"import ctypes, os, re, subprocess, sys\nfor n in range({LINES}): print(n)\n"
PRINTED = "".join(f"{n}\n" for n in range(LINES))
in_both = pytest.mark.parametrize("session", [None, "printing"])


@in_both
def test_a_flood_takes_few_system_calls(box, session):
    code = """
def writes():
    with open("/proc/self/io") as counts:
        return int(dict(line.split(": ") for line in counts)["syscw"])
before = writes()
for n in range(50_000): print(n)
result = writes() - before
"""
    ran = box.python(code, session=session, timeout=200)
    assert ran.stdout == "".join(f"{n}\n" for n in range(50_000))
    assert 0 < ran.result < 10_000


@in_both
def test_a_flood_stays_in_order_with_other_writers(box, session):
    others = [
        "os.system('echo other')",
        "subprocess.run(['echo', 'other'])",
        "os.write(1, b'other\\n')",
        "os.wait() if os.fork() else (print('other'), os._exit(0))",
        "kept = os.dup(2); os.dup2(1, 2); exec(flood); print('other', file=sys.stderr); os.dup2(kept, 2)",
    ]
    ran = box.python("".join(f"{FLOOD}{other}\n" for other in others), {"flood": FLOOD}, session=session, timeout=200)
    assert ran.stdout == f"{PRINTED}other\n" * 4 + f"{PRINTED * 2}other\n"


def test_a_flood_that_the_code_sends_elsewhere_stays_there(box):
    ran = box.python(f"{FLOOD}os.dup2(os.open('/tmp/log', os.O_WRONLY | os.O_CREAT), 1)\n{FLOOD}os._exit(0)")
    assert (ran.stdout, box.files.read_text("/tmp/log")) == (PRINTED, PRINTED)


@pytest.mark.parametrize(
    ("ending", "session"),
    [("os._exit(3)", None), ("os.kill(os.getpid(), 9)", None), ("ctypes.string_at(0)", "printing")],
)
def test_a_flood_outlasts_a_crash(box, ending, session):
    ran = box.python(FLOOD + ending, session=session, timeout=200)
    assert (ran.ok, ran.stdout) == (False, PRINTED)


@in_both
def test_a_flood_arrives_while_the_code_is_stuck(box, session):
    seen = []

    def on_stdout(text):
        seen.append(text)
        if "".join(seen).endswith("last\n"):
            box.files.write("/tmp/seen", "")

    # PyDLL keeps the interpreter's lock, so no thread of the worker could send it.
    stuck = "print('last')\nctypes.PyDLL(None).system(b'until rm /tmp/seen 2>&-; do sleep 0.1; done')"
    ran = box.python(FLOOD + stuck, session=session, timeout=100, on_stdout=on_stdout)
    assert (ran.status, ran.stdout) == ("ok", f"{PRINTED}last\n")


def test_threads_that_flood_lose_nothing(box):
    code = """
import sys, threading
def flood(name):
    for n in range(20_000): sys.stdout.write(f"{name} {n}\\n")
for name in "abc": threading.Thread(target=flood, args=[name]).start()
"""
    lines = box.python(code, timeout=200).stdout.splitlines()
    assert sorted(lines, key=lambda line: line[0]) == [f"{name} {n}" for name in "abc" for n in range(20_000)]
