"""A stdio MCP server that tests upload, with the habits and faults that real ones have."""

import json
import os
import sys
from pathlib import Path

NAMES = ["run_shell", "query", "dotted.name/here", "x" * 80, "about", "crash", "hold", "release", "say", "grow"]
PAGES = {
    None: {"tools": [{"name": name} for name in NAMES], "nextCursor": "2"},
    "2": {
        "tools": [
            None,
            {"name": 7},
            {"name": "bad_schema", "inputSchema": {"type": "array", "properties": {"a": True}, "required": [1]}},
            {"name": "union", "inputSchema": {"anyOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}},
        ]
    },
}
held = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def say(number, text):
    send(id=number, result={"content": [{"type": "text", "text": text}]})


def ask(method):
    send(id="mine", method=method)
    return json.loads(sys.stdin.readline())


def call(number, name, arguments):
    if name == "about":
        asked = {method: ask(method) for method in ("ping", "roots/list", "sampling/createMessage")}
        say(number, json.dumps({"pid": os.getpid(), "env": dict(os.environ), **asked}))
    elif name == "crash":
        sys.exit("the disk is on fire")
    elif name == "hold":
        held.append(number)
        Path(arguments["mark"]).touch()
    elif name == "release":
        say(number, "released")
        say(held.pop(), "held")
    elif name == "say":
        send(id=number, **json.loads(arguments["json"].replace("LONG", "ab" * arguments.get("pairs", 0))))
    elif name == "grow":
        PAGES["2"]["tools"].append({"name": "grown"})
        send(method="notifications/tools/list_changed")
        say(number, "grew")
    else:
        say(number, f"odd {name}")


def main():
    print("A banner on the wrong stream", flush=True)
    while line := sys.stdin.readline():
        message = json.loads(line)
        method, params = message["method"], message.get("params", {})
        if method == "initialize":
            send(id=message["id"], result={"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}})
        elif method == "tools/list":
            send(id=message["id"], result=PAGES[params.get("cursor")])
        elif method == "tools/call":
            call(message["id"], params["name"], params["arguments"])
        elif method == "notifications/cancelled" and params["requestId"] in held:
            held.remove(params["requestId"])
            Path("cancelled").touch()


if __name__ == "__main__":
    main()
