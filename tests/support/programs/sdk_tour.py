"""Use each kind of call once, with only what release 0.1.0 had. It runs on any release's SDK, against any guest."""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import httpx

import sandlot
from sandlot import Sandbox, pybox, sandboxed

HEADERS = {"Authorization": f"Bearer {os.environ['SANDLOT_API_KEY']}"}


@dataclass
class Point:
    x: int


def double(point):
    import numpy

    return Point(2 * point.x), numpy.arange(3)


def runs(box):
    assert box.exec("cat; echo $A >&2", stdin="in").model_dump(include={"stdout", "stderr"}) == {
        "stdout": "in",
        "stderr": "1\n",
    }
    assert box.python("result = a + 1", {"a": 1}).result == 2
    assert box.python("1 / 0").error.type == "ZeroDivisionError"
    assert box.exec(["sleep", "60"], timeout=0.2).status == "timeout"
    box.python("kept = 3", session="p")
    box.exec("cd /tmp", session="s")
    assert box.python("kept", session="p").outputs == [{"text/plain": "3"}]
    assert {session.name: session.cwd for session in box.sessions()} == {"p": None, "s": "/tmp"}
    box.end_session("p")
    assert box.python("pass", session="p").session.fresh


def processes(box):
    echo, sleeper, doomed = box.start("cat"), box.start(["sleep", "600"]), box.start("sleep 600")
    echo.write("line\n")
    assert echo.read(wait=30).stdout == "line\n"
    echo.write(close=True)
    sleeper.signal("SIGTERM")
    doomed.kill()
    assert [each.wait().status for each in (echo, sleeper, doomed)] == ["ok", "killed", "cancelled"]
    assert [each.info.command for each in box.processes()] == ["cat", "sleep 600", "sleep 600"]
    with box.terminal() as terminal:
        terminal.resize(30, 100)
        terminal.write("exit $(stty size | cut -d' ' -f2)\n")
        while terminal.read(timeout=30):
            pass
        assert terminal.exit_code == 100


def files(box):
    box.files.write("a/one.txt", "one")
    box.files.write("a/one.txt", " two", append=True)
    assert box.files.replace("a/one.txt", "two", "three").count == 1
    assert box.files.move("a/one.txt", "a/b.txt").size == 9
    assert box.files.mkdir("a/c").kind == box.files.stat("a").kind == "folder"
    assert [entry.name for entry in box.files.list("a")] == ["b.txt", "c"]
    assert [entry.name for entry in box.files.glob("**/*.txt")] == ["b.txt"]
    assert [match.text for match in box.files.search("THREE", ignore_case=True)] == ["one three"]
    with tempfile.TemporaryDirectory() as folder:
        box.files.download("a", Path(folder, "a"))
        box.files.upload(Path(folder, "a"), "copy")
    box.files.delete("a", recursive=True)
    assert (box.files.read_text("copy/b.txt"), box.files.exists("a")) == ("one three", False)


def functions(box):
    point, numbers = sandboxed(sandbox=box)(double)(Point(2))
    assert (point, numbers.tolist()) == (Point(4), [0, 1, 2])
    read = sandboxed(sandbox=box)(lambda name: Path(name).read_text())
    assert read.map(["copy/b.txt"] * 3, concurrency=2, progress=False) == ["one three"] * 3
    box.venv_install("empty", [])
    assert box.background_result(box.venv_exec_background("empty", lambda: {1, 2})) == {1, 2}
    assert pybox.execute("result = a + 1", {"a": 1}) == 2


def network(box):
    server = box.start("cd copy; python3 -u -m http.server 8000")
    while "Serving" not in server.read(wait=30).stdout:
        pass
    assert httpx.get(box.url(8000) + "b.txt").text == "one three"
    assert box.exec("curl -f http://refused.test/").error.type == "NetworkRefused"
    refusals = httpx.get(f"{os.environ['SANDLOT_URL']}/api/v1/sandboxes/{box.name}/refusals", headers=HEADERS)
    assert [(each["host"], each["count"]) for each in refusals.json()["items"]] == [("refused.test", 1)]
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "sql__query", "arguments": {"sql": "select 42"}},
    }
    assert (
        "42" in httpx.post(box.urls.mcp, json=call, headers=HEADERS, timeout=60).json()["result"]["content"][0]["text"]
    )


def snapshots(box):
    with box.fork() as fork:
        assert fork.files.read_text("copy/b.txt") == "one three"
    assert box.pause().phase == "Paused"
    assert box.exec("cat copy/b.txt").stdout == "one three"


def browser():
    with Sandbox.create("browser") as box:
        box.browser.click(5, 6)
        assert (box.browser.info().cursor.x, box.browser.screenshot()[1:4]) == (5, b"PNG")


def main():
    server = Path(__file__).with_name("sql_mcp_server.py")
    with Sandbox.create(env={"A": "1"}, mcp_servers=[{"name": "sql", "command": ["python3", "sql.py"]}]) as box:
        box.files.upload(server, "sql.py")
        for part in (runs, processes, files, functions, network, snapshots):
            part(box)
        guest = box.files.read_text("/opt/sandlot/sandlot_guest/__init__.py")
    browser()
    print(json.dumps({"sdk": sandlot.__file__, "guest": guest}))


main()
