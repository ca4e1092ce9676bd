"""A proxy in front of a gateway that spoils the first reply on some routes, after the gateway has acted on it."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

import httpx

Fault = Literal["502", "half", "cut", "idle", "silence", "second", "problem"]
# "silence" hangs up with no reply. "second" passes on a batch's first result, and hangs up at its second.
# "problem" puts a 429 in place of the second.
_PROBLEM = b'{"problem": {"status": 429, "code": "no_capacity", "detail": "The quota is full."}}\n'
# With the fault "idle", it gives up on a reply that is silent for this long.
IDLE_SECONDS = 4


class FlakyProxy(ThreadingHTTPServer):
    def __init__(self, upstream: str, fault: Fault, routes: tuple[str, ...]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.client = httpx.Client(base_url=upstream, timeout=IDLE_SECONDS if fault == "idle" else 120, trust_env=False)
        self.fault = fault
        self.routes = routes
        self.spoiled = False
        self.swallowed = b""


class _Handler(BaseHTTPRequestHandler):
    server: FlakyProxy

    def forward(self) -> None:
        try:
            self._forward()
        except httpx.ReadTimeout:
            self.server.spoiled = True

    def _forward(self) -> None:
        headers = {name: value for name, value in self.headers.items() if name not in ("Host", "Transfer-Encoding")}
        spoil = self.path.partition("?")[0].endswith(self.server.routes) and not self.server.spoiled
        with self.server.client.stream(self.command, self.path, headers=headers, content=self._body()) as reply:
            if spoil and self.server.fault in ("502", "silence"):
                self.server.swallowed = reply.read()
                self.server.spoiled = True
                if self.server.fault == "502":
                    self.send_error(502)
                return
            self.send_response(reply.status_code)
            if spoil and self.server.fault in ("second", "problem"):
                self.end_headers()
                first, second = (line.encode() for line in itertools.islice(filter(None, reply.iter_lines()), 2))
                self.server.swallowed, self.server.spoiled = second, True
                self.wfile.write(first + b"\n" + (second[:20] if self.server.fault == "second" else _PROBLEM))
                return
            if spoil and self.server.fault == "half":
                whole = reply.read()
                self.server.spoiled = True
                self.send_header("Content-Length", str(len(whole)))
                self.end_headers()
                self.wfile.write(whole[: len(whole) // 2])
                return
            self.end_headers()
            for chunk in reply.iter_bytes():
                self.wfile.write(chunk)
                if spoil and self.server.fault == "cut" and b'"stdout"' in chunk:
                    self.server.spoiled = True
                    return

    def _body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    do_GET = do_POST = do_PUT = do_DELETE = forward

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def flaky_proxy(upstream: str, fault: Fault, *routes: str) -> Iterator[FlakyProxy]:
    """A route is named by how its path ends. The default is those that start a run."""
    with FlakyProxy(upstream, fault, routes or ("/exec", "/python")) as proxy, proxy.client:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
