"""A guest that holds its key and runs nothing. What it says is up to a behaviour: `async (channel, request)`."""

import asyncio
import base64
import importlib.util
import json
from contextlib import suppress

from sandlot_protocol import handshake
from sandlot_protocol.framing import HEADER, OFFSET, Channel, Frame
from sandlot_protocol.handshake import greet_caller

PNG = b"\x89PNG\r\n\x1a\n"
_FILE = {"path": "/workspace/a", "name": "a", "kind": "file", "size": 3, "mode": 0o644, "modified": 1.5, "target": None}
_OUTCOME = {
    "cause": None,
    "exit": 0,
    "seconds": 0.1,
    "truncated": False,
    "cpuSeconds": 0.1,
    "peakBytes": 1,
    "networkRefusal": None,
    "session": None,
}
_PROCESS = {"id": "r", "pid": 2, "command": "c", "session": "s", "began": 1.5, "timeout": 5, "outcome": _OUTCOME}
_PROGRAM = {"id": "r", "pid": 2, "hasTerminal": False}
_CONTEXT = {"name": "default", "kind": "python", "cwd": "/workspace", "cells": 1}
_PIECE = {"data": base64.b64encode(b"hi\n").decode(), "end": 3, "gap": False, "more": False}
_ABOUT = {"gvisor": True, "browser": True, "preloadProblem": None}
_TOOL = {"name": "tool", "description": "d", "inputSchema": {"type": "object", "properties": {"a": {"default": 1}}}}
_CHANGES = {"items": [{"kind": "write", "path": "/workspace/a", "name": "a", "entry": _FILE}]}
_DOCUMENTS = {
    **dict.fromkeys(["stat", "mkdir", "move"], _FILE),
    **{op: {"entries": [_FILE], "truncated": False} for op in ("list", "glob")},
    "search": {"matches": [{"path": "/workspace/a", "line": 1, "text": "hi"}], "truncated": False},
    "replace": {"count": 1, "line": 1},
    "changes": _CHANGES,
    "start": _PROCESS,
    "processes": {"items": [_PROCESS]},
    "output": {"process": _PROCESS, "stdout": _PIECE, "stderr": _PIECE},
    "sessions": {"items": [{"name": "s", "kind": "shell", "busy": False, "cwd": "/workspace"}]},
    "programs": {"items": [{"pid": 2, "spec": {"command": ["c"], "env": {"A": "b"}, "cwd": None}}]},
    "contexts": {"items": [_CONTEXT]},
    "refusals": {"items": [{"host": "a.test", "message": "No.", "count": 1, "first": 1.5, "last": 1.5}]},
    "tools/list": {"result": {"tools": [_TOOL], "nextCursor": None}},
    "tools/call": {"result": {"content": [{"type": "text", "text": "hi"}], "structuredContent": {"a": 1}}},
}
TRUTHS = {
    **_DOCUMENTS,
    "configure": _ABOUT,
    "describe": _ABOUT,
    "info": {"userAgent": "u", "version": "1", "screen": {"width": 8, "height": 6}, "cursor": {"x": 0, "y": 0}},
    "terminal": {"exit": 0},
    "watch": {"watching": {"id": "w", "path": "/workspace"}, "changes": _CHANGES},
    "start-program": {"state": _PROGRAM, "outcome": _OUTCOME},
    "find-program": _PROGRAM,
    **dict.fromkeys(["open-context", "count-cell"], _CONTEXT),
    "tunnel": {"Browser": "b", "webSocketDebuggerUrl": "ws://localhost/devtools/browser/1"},
    "run": {
        "facts": {"timeout": 5, "python": True},
        "head": {"finished": True, "error": None},
        "value": {"system": {}, "runtime": {}, "tools": []},
        "outputs": [{"text/plain": "1", "application/json": 1}],
        "outcome": _OUTCOME,
    },
}


class Raw:
    """JSON that is sent as it is written, whatever a parser would make of it."""

    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return f"{self.text[:12]}({len(self.text)})"


def dump(value):
    raws = []
    text = json.dumps(value, default=lambda raw: raws.append(raw.text) or "<raw>")
    for raw in raws:
        text = text.replace('"<raw>"', raw, 1)
    return text.encode()


def frame(kind, payload=b""):
    return HEADER.pack(kind, len(payload)) + payload


def message(value):
    return frame(Frame.MESSAGE, dump(value))


def output(kind, data, offset=0):
    pieces = range(0, len(data) or 1, 65_536)
    return b"".join(frame(kind, OFFSET.pack(offset + at) + data[at : at + 65_536]) for at in pieces)


def body(data):
    pieces = [frame(Frame.DATA, data[at : at + 65_536]) for at in range(0, len(data), 65_536)]
    return message({}) + b"".join(pieces) + frame(Frame.DATA)


def subject(request):
    """The request's key in TRUTHS."""
    return request.get("want") or request.get("method") or request["op"]


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new) if path[1:] else new
    return copy


async def write(channel, data):
    channel.streams[1].write(data)
    await channel.drain()


async def open_tunnel(channel):
    """Return the head of the HTTP request that comes through it."""
    await write(channel, message({}))
    return (await channel.streams[0].readuntil(b"\r\n\r\n"))[1:]


async def honest(channel, request, truths=TRUTHS):
    about = subject(request)
    truth = truths.get(about, {})
    if about == "run":
        report = b"\n".join(dump(truth[part]) for part in ("head", "value", "outputs"))
        streams = output(Frame.STDOUT, b"hi\n") + output(Frame.REPORT, report)
        await write(channel, message(truth["facts"]) + streams + message(truth["outcome"]))
    elif about == "start-program":
        await write(channel, message(truth["state"]) + output(Frame.STDOUT, b"hi\n") + message(truth["outcome"]))
    elif about in _DOCUMENTS:
        await write(channel, body(dump(truth)))
    elif about in ("read", "pack", "screenshot"):
        await write(channel, body({"read": b"hi\n", "pack": bytes(1024), "screenshot": PNG}[about]))
    elif about in ("write", "unpack", "stdin"):
        await write(channel, message({}))
        async for _ in channel.receive_body():
            pass
        await write(channel, message({}))
    elif about == "watch":
        end = {"refusal": "file_not_found", "message": "It was deleted."}
        await write(channel, message(truth["watching"]) + message(truth["changes"]) + message(end))
    elif about == "terminal":
        await write(channel, message({}) + frame(Frame.DATA, b"hi\n") + message(truth))
    elif about == "tunnel":
        await open_tunnel(channel)
        await write(channel, b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(dump(truth)), dump(truth)))
    else:
        await write(channel, message(truth))


def claiming(about, changes):
    """It is honest but for these places in one reply. A place is a path into its entry in TRUTHS."""
    truth = TRUTHS[about]
    for path, value in changes.items():
        truth = replaced(truth, path, value)
    return lambda channel, request: honest(channel, request, {**TRUTHS, about: truth})


def saying(data, *, then_hang_up=False):
    """The same bytes in answer to anything, and then silence."""

    async def behave(channel, request):
        await write(channel, data)
        if then_hang_up:
            channel.close()
        while await channel.streams[0].read(65_536):
            pass

    return behave


def only(subjects, behaviour):
    return lambda channel, request: (behaviour if subject(request) in subjects else honest)(channel, request)


class Flood:
    """It sends `first`, and then `unit` for as long as anyone listens."""

    def __init__(self, first, unit, *, pause=0):
        self.sent = 0
        self.is_over = False
        self._first = first
        self._batch = unit if pause else unit * (65_536 // len(unit) + 1)
        self._pause = pause

    async def __call__(self, channel, request):
        await write(channel, self._first)
        try:
            while channel.is_open:
                await write(channel, self._batch)
                self.sent += len(self._batch)
                await asyncio.sleep(self._pause)
        finally:
            self.is_over = True


def speaking(oldest, newest):
    """The handshake of a release with that range of versions."""
    module = importlib.util.module_from_spec(handshake.__spec__)
    handshake.__spec__.loader.exec_module(module)
    module.OLDEST_VERSION, module.NEWEST_VERSION = oldest, newest
    return module


async def attend(reader, writer, key, behave):
    channel = Channel(reader, writer)
    try:
        with suppress(OSError, EOFError, asyncio.CancelledError):
            await greet_caller(channel, key)
            while True:
                await behave(channel, await channel.receive_message())
    finally:
        channel.abort()
