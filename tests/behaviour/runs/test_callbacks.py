"""In the blocking API, the caller's own code runs in the caller's thread."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import pytest

from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster


def greet():
    print("hello")


def through_exec(box, callback):
    box.exec("echo hello", on_stdout=callback)


def through_python(box, callback):
    box.python("import os; os.write(2, b'hello')", on_stderr=callback)


def through_process(box, callback):
    box.start("echo hello").wait(on_stdout=callback)


def through_function_output(box, callback):
    with redirect_stdout(type("Output", (io.StringIO,), {"write": staticmethod(callback)})()):
        box.venv_exec(None, greet)


def through_file(box, callback):
    box.files.write("from-a-slow-file", type("File", (io.RawIOBase,), {"read": staticmethod(callback)})())


WAYS = [through_exec, through_python, through_process, through_function_output, through_file]


@pytest.mark.parametrize("way", WAYS)
def test_a_slow_callback_delays_only_its_own_call(box, way):
    entered, other_is_done, outcomes = threading.Event(), threading.Event(), []

    def slow(_):
        entered.set()
        outcomes.append(other_is_done.wait(20))

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(way, box, slow)
        assert entered.wait(60)
        assert box.exec("echo other").stdout == "other\n"
        other_is_done.set()
        waiting.result()
    assert set(outcomes) == {True}


def test_a_callback_can_call_the_sdk_with_a_callback_of_its_own(box):
    heard = []

    def inner(text):
        heard.append((text, threading.current_thread()))

    def outer(text):
        box.exec(f"touch answered; echo got {text}", on_stdout=inner)

    assert box.exec("echo it; until rm answered 2>/dev/null; do sleep 0.05; done", on_stdout=outer).ok
    assert heard == [("got it\n", threading.current_thread())]


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, StopIteration])
def test_whatever_a_callback_raises_stops_only_its_own_run(box, error):
    def fail(_):
        raise error

    with pytest.raises(error):
        box.exec("echo started; sleep 3012", on_stdout=fail)
    wait_until(lambda: not box.exec(["pgrep", "-fx", "sleep 3012"]).ok, "the run to stop")
