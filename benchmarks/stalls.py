"""How long the largest requests that the limits allow make a gateway's other callers wait.

Run it as `.venv/bin/python -m benchmarks.stalls [WORD]`. It starts a `sandlot serve` of its own, and polls /healthz
during each request. A wait is given as the gateway's CPU time within it, which a busy machine does not stretch.
"""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.waiting import wait_until
from sandlot.models.sandboxes import Phase

_BOX = "/api/v1/sandboxes/box"
_MIB = 1024 * 1024
_LISTENING = re.compile(r"listening on (\S+)\s")


def requests() -> Iterator[tuple[str, str, object]]:
    """The first is the one that the others are compared with."""
    rows = {"rows": [{"a": number} for number in range(900_000)]}
    count, zeros = "result = len(rows)", [0] * (10 * _MIB)
    many = "result = [{'a': n} for n in range(900_000)]"
    flood = "head -c 32M {0}; head -c 32M {0} >&2"
    whole = {"maxOutputBytes": 32 * _MIB}
    yield "input: one string of 13 MB", f"{_BOX}/python", {"python": count, "input": {"rows": "x" * 13_400_000}}
    yield "input: 900,000 rows", f"{_BOX}/python", {"python": count, "input": rows}
    yield "input: 10 million numbers", f"{_BOX}/python", {"python": count, "input": {"rows": zeros}}
    yield "input: long numbers", f"{_BOX}/python", {"python": count, "input": {"rows": [10**4000] * 2000}}
    yield "input: rows, to /run", "/api/v1/run", {"python": count, "input": rows}
    yield "input: rows, to Pybox", "/run", {"code": count, "input": rows}
    yield "input: rows, to an Execution", "/api/v1/executions", {"python": count, "input": rows}
    yield "input: the most, to an Execution", "/api/v1/executions", {"python": count, "input": {"rows": [[]] * 69_000}}
    yield "body: 31 MiB of stdin", f"{_BOX}/exec", {"shell": "wc -c", "stdin": "x" * (31 * _MIB)}
    yield "body: a million bad arguments", f"{_BOX}/python", {"python": "", "args": zeros[:1_000_000]}
    yield "body: 139,000 bad arguments", f"{_BOX}/python", {"python": "", "args": zeros[:139_000]}
    yield "body: rows, to MCP", "/s/box/mcp", _tool_call("run_python", {"code": "", **rows})
    yield (
        "body: a file of 20 MiB, to MCP",
        "/s/box/mcp",
        _tool_call("write_file", {"path": "f", "content": "x\n" * (10 * _MIB)}),
    )
    yield "body: rows, to Cua", "/s/box/cmd", {"command": "version", "params": rows}
    yield "reply: 900,000 rows", f"{_BOX}/python", {"python": many}
    yield "reply: 5 million numbers", f"{_BOX}/python", {"python": "result = [0] * 5_000_000"}
    yield "reply: rows, from /run", "/api/v1/run", {"python": many}
    yield "reply: 64 MiB of NUL", f"{_BOX}/exec", {"shell": flood.format("/dev/zero"), **whole}
    yield "reply: 64 MiB of noise", f"{_BOX}/exec", {"shell": flood.format("/dev/urandom"), **whole}
    yield (
        "reply: 20 MiB of NUL, from AIO",
        "/s/box/v1/code/execute",
        {
            "language": "python",
            "code": "import sys; print('\\0' * 2**24); print('\\0' * 2**24, file=sys.stderr)",
        },
    )
    yield "reply: a file of 10 million lines, from AIO", "/s/box/v1/file/read", {"file": "f", "start_line": 1}
    yield "reply: that file, from MCP", "/s/box/mcp", _tool_call("read_file", {"path": "f"})
    yield "reply: that file, from Cua", "/s/box/cmd", {"command": "read_bytes", "params": {"path": "f"}}
    shown = "from IPython.display import JSON; JSON({str(n): n for n in range(490_000)})"
    yield "reply: a cell's output of 490,000 values", f"{_BOX}/python", {"python": shown, "session": "s"}


def _tool_call(name: str, arguments: object) -> object:
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@contextmanager
def _gateway() -> Iterator[tuple[httpx.Client, int]]:
    key = secrets.token_hex(24)
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        command = [str(Path(sys.executable).with_name("sandlot")), "serve", "--port=0", f"--state={folder}/state"]
        with subprocess.Popen(command, env={**os.environ, "SANDLOT_API_KEY": key}, stderr=output) as server:
            try:
                wait_until(lambda: _LISTENING.search(log.read_text()), "the gateway")
                (url,) = _LISTENING.findall(log.read_text())
                headers = {"Authorization": f"Bearer {key}"}
                with httpx.Client(base_url=url, headers=headers, timeout=300, trust_env=False) as client:
                    yield client, server.pid
            finally:
                server.terminate()


def _longest_wait(client: httpx.Client, pid: int, path: str, body: bytes) -> tuple[int, float]:
    def send() -> int:
        with client.stream("POST", path, content=body, headers={"Idempotency-Key": secrets.token_hex()}) as reply:
            for _ in reply.iter_raw():
                pass
        return reply.status_code

    clock, longest = (~pid << 3) | 2, 0.0  # What Linux's clock_getcpuclockid gives.
    with ThreadPoolExecutor(1) as threads:
        before, sending = time.clock_gettime(clock), threads.submit(send)
        while not sending.done():
            client.get("/healthz")
            now = time.clock_gettime(clock)
            before, longest = now, max(longest, now - before)
    return sending.result(), longest


def main(word: str = "") -> None:
    with _gateway() as (client, pid):
        client.post("/api/v1/sandboxes", json={"name": "box"}).raise_for_status()
        client.post("/s/box/mcp", json=_tool_call("run_shell", {"command": "yes | head -c 20M >f"})).raise_for_status()
        client.get("/s/box/v1/code/info").raise_for_status()  # Their first use imports them.
        print("| Request | Status | Longest wait, ms | Against the first |\n|---|---|---|---|")
        first = 0.0
        for name, path, body in requests():
            if not first or word in name:
                status, seconds = _longest_wait(client, pid, path, json.dumps(body).encode())
                first = first or seconds
                print(f"| {name} | {status} | {seconds * 1000:.0f} | {seconds / first:.1f} |", flush=True)
                if client.get(_BOX).json()["phase"] == Phase.FAILED:
                    client.delete(_BOX)
                    client.post("/api/v1/sandboxes", json={"name": "box"}).raise_for_status()


if __name__ == "__main__":
    main(*sys.argv[1:])
