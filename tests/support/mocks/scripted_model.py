"""A stand-in for a model: a loopback server that speaks OpenAI's chat completions, and answers from a script."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Turn = Callable[[dict[str, Any]], dict[str, Any]]
"""Takes the request, and gives the fields of the model's message."""


def tool_call(name: str, **arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call-{name}", "type": "function", "function": function}]}


@contextmanager
def scripted_model(*turns: Turn) -> Iterator[dict[str, str]]:
    """Gives the variables that point OpenAI's client at it. Every turn must be taken."""
    left, failures = list(turns), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            try:
                message = {"role": "assistant", "content": None, **left.pop(0)(request)}
            except Exception as error:
                failures.append(error)
                self.send_error(400)
                return
            reply = {
                "id": "scripted",
                "object": "chat.completion",
                "created": 0,
                "model": request["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            }
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1", "OPENAI_API_KEY": "scripted"}
        finally:
            server.shutdown()
            if failures:
                raise failures[0]
    assert not left, f"The model had {len(left)} turns left."
