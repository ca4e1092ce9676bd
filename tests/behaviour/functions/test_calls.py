"""Sandboxed calls on both fleets: exceptions, output, stopping, large values and `map`."""

import asyncio
import hashlib
import os
import pathlib
import sys
import time
import traceback

import numpy as np
import pandas as pd
import pytest

from sandlot import AsyncSandbox, FunctionError, FunctionTimeoutError, InvalidRequestError, sandboxed
from support.processes import is_running
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster


class TooCold(ValueError):
    def __init__(self, degrees, *, place):
        super().__init__(f"{degrees} in {place}")
        self.degrees = degrees


def check(degrees):
    raise TooCold(degrees, place="Oslo")


def test_an_exception_arrives_as_its_own_type_with_both_tracebacks(box):
    with pytest.raises(TooCold, match=r"^-5 in Oslo$") as caught:
        sandboxed(sandbox=box)(lambda: check(-5))()
    assert caught.value.degrees == -5
    printed = "".join(traceback.format_exception(caught.value))
    assert f'File "{__file__}", line {check.__code__.co_firstlineno + 1}, in check' in printed
    assert 'raise TooCold(degrees, place="Oslo")' in printed
    assert "in test_an_exception_arrives" in printed
    assert "sandlot_guest" not in printed


def test_other_exceptions_arrive_as_their_nearest_built_in_base(box):
    @sandboxed(sandbox=box)
    def fail(how):
        class Private(KeyError):
            pass

        if how == "file":
            pathlib.Path("/nothing").read_text()
        raise {"private": Private(1), "stop": StopIteration(2), "exit": SystemExit(3)}[how]

    with pytest.raises(KeyError) as caught:
        fail("private")
    assert type(caught.value) is KeyError
    with pytest.raises(FileNotFoundError, match=r"\[Errno 2\] .*'/nothing'"):
        fail("file")
    with pytest.raises(StopIteration):
        fail("stop")
    with pytest.raises(FunctionError, match=r"SystemExit\(3\)"):
        fail("exit")
    with pytest.raises(FunctionError, match="exited with code 0"):
        box.venv_exec(None, os._exit, 0)


def test_what_it_prints_appears_while_it_runs(box, capsys):
    @sandboxed(sandbox=box, timeout=60)
    async def talk():
        print("ready")
        print("warning", file=sys.stderr)
        while not os.path.exists("/tmp/heard"):
            await asyncio.sleep(0.02)
        return "answered"

    async def main():
        talking, printed = asyncio.create_task(talk()), ["", ""]
        while printed != ["ready\n", "warning\n"] and not talking.done():
            await asyncio.sleep(0.02)
            printed = [old + new for old, new in zip(printed, capsys.readouterr(), strict=True)]
        await asyncio.to_thread(box.files.write, "/tmp/heard", "")
        return await talking

    assert asyncio.run(main()) == "answered"


def linger(mark):
    os.execvp("sleep", ["sleep", mark])


def test_a_timeout_and_a_cancel_stop_the_remote_work(gateway, box):
    with pytest.raises(FunctionTimeoutError, match="timeout of 1 s"):
        sandboxed(sandbox=box, timeout=1)(linger)("701")

    async def main():
        task = asyncio.create_task(
            (await AsyncSandbox.connect(box.name, **gateway.access)).venv_exec(None, linger, "702")
        )
        await asyncio.to_thread(wait_until, lambda: is_running(box, "sleep 702"), "it to start")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    wait_until(lambda: not is_running(box, "sleep 70[12]"), "them to stop")


def test_only_max_retries_repeats_a_call(box):
    def flaky(name):
        with open(f"/tmp/{name}", "a") as file:
            file.write("x")
            if file.tell() < 3:
                raise ConnectionError(file.tell())
        return "third time"

    assert sandboxed(sandbox=box, max_retries=5)(flaky)("retried") == "third time"
    with pytest.raises(ConnectionError):
        sandboxed(sandbox=box)(flaky)("once")
    assert (box.files.read("/tmp/retried"), box.files.read("/tmp/once")) == (b"xxx", b"x")


def test_100_megabytes_go_each_way(box):
    data = np.arange(12_500_000, dtype="u8").tobytes()
    digest, back = box.venv_exec(None, lambda given: (hashlib.sha256(given).digest(), given), data)
    assert digest == hashlib.sha256(data).digest() == hashlib.sha256(back).digest()
    assert box.exec("ls -A /tmp | grep sandlot-call").stdout == ""


def test_frames_go_and_numbers_come_back(box):
    frame = pd.DataFrame({"city": ["a", "b", "a"], "sales": [1, 2, 4]})

    @sandboxed(sandbox=box)
    def summary(df):
        return df["sales"].sum(), df.groupby("city")["sales"].sum().to_dict(), df.assign(more=df.sales / 2)

    total, by_city, wider = summary(frame)
    assert (total, by_city) == (7, {"a": 5, "b": 2})
    pd.testing.assert_frame_equal(wider, frame.assign(more=frame.sales / 2))


def test_map_spreads_over_copies_of_the_sandbox_in_order(gateway, capsys):
    before = gateway.names()
    with gateway.create(env={"SCALE": "10"}) as box:
        box.files.write("offset", "1")

        @sandboxed(sandbox=box)
        def work(n):
            mark = pathlib.Path("/tmp/mark")
            if not mark.exists():
                mark.write_text(os.urandom(8).hex())
            # The original is held up, so a copy has to take part.
            time.sleep(8 if n == 0 else 0)
            return n * int(os.environ["SCALE"]) + int(pathlib.Path("offset").read_text()), mark.read_text()

        values, marks = zip(*work.map(range(4), concurrency=2), strict=True)
    assert values == (1, 11, 21, 31)
    assert len(set(marks)) == 2
    assert "4/4" in capsys.readouterr().err
    wait_until(lambda: gateway.names() <= before, "its sandboxes to go")


def test_maps_copies_keep_hard_links_and_fifos_but_not_the_cache(gateway):
    with gateway.create() as box:
        assert box.exec("touch /tmp/original one && ln one two && mkfifo pipe && mkdir -p .cache/mark").ok

        @sandboxed(sandbox=box)
        def look(_):
            time.sleep(8 if os.path.exists("/tmp/original") else 0)
            return os.path.samefile("one", "two"), pathlib.Path("pipe").is_fifo(), os.path.exists(".cache/mark")

        assert look.map(range(2), concurrency=2, progress=False) == [(True, True, True), (True, True, False)]


def test_map_with_no_sandbox_keeps_its_items_apart(gateway):
    def litter(n):
        pathlib.Path(f"left-{n}").touch()
        return sorted(path.name for path in pathlib.Path().glob("left-*"))

    assert sandboxed(**gateway.access)(litter).map([0, 1], concurrency=1, progress=False) == [["left-0"], ["left-1"]]
    with gateway.create() as box:
        assert sandboxed(sandbox=box)(litter).map([0, 1], concurrency=1, progress=False)[1] == ["left-0", "left-1"]


def test_map_stops_at_an_exception_and_says_which_item(gateway):
    before = gateway.names()

    @sandboxed(**gateway.access)
    async def invert(n):
        return 1 / n

    assert asyncio.run(invert.map([], progress=False)) == []
    with pytest.raises(ZeroDivisionError) as caught:
        asyncio.run(invert.map([1, 0, 2], concurrency=2, progress=False))
    assert caught.value.__notes__ == ["It was raised for item 1."]
    wait_until(lambda: gateway.names() <= before, "its sandboxes to go")


@pytest.mark.parametrize("options", [{"timout": 1}, {"max_retries": -1}, {"sandbox": "demo"}, {"requirements": [1]}])
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(InvalidRequestError, match=next(iter(options))):
        sandboxed(**options)
