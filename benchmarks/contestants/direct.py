"""Connections straight to a pod. Only the node reaches pods, so each is opened there and handed to this process."""

import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from sandlot_protocol.client import Guest

_CLUSTER = Path(__file__).parents[2] / "scripts/cluster"
_CONNECT_SECONDS = 60
_SILENCE_SECONDS = 120


def connect(address: str, port: int) -> socket.socket:
    return _from_node({"address": address, "port": port})


def tunnel(guest_address: str, key: str, port: int) -> socket.socket:
    """To a port that listens only on the sandbox's loopback, by way of its guest."""
    return _from_node({"address": guest_address, "key": key, "port": port})


def _from_node(request: dict[str, Any]) -> socket.socket:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        ours.send(json.dumps(request).encode())
        command = [str(_CLUSTER), "node", sys.executable, "-P", __file__]
        subprocess.run(command, stdin=theirs.fileno(), check=True, timeout=2 * _CONNECT_SECONDS)
        _, (descriptor,), _, _ = socket.recv_fds(ours, 1, 1)
    connection = socket.socket(fileno=descriptor)
    connection.settimeout(_SILENCE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


async def _open(address: str, port: int, key: str | None = None) -> socket.socket:
    if key:
        return await Guest(address, key).tunnel(port)
    async with asyncio.timeout(_CONNECT_SECONDS):
        while True:
            try:
                return socket.create_connection((address, port), _CONNECT_SECONDS)
            except ConnectionRefusedError:  # A pod is Running a moment before its server listens.
                await asyncio.sleep(0.1)


if __name__ == "__main__":
    with socket.socket(fileno=0) as caller, asyncio.run(_open(**json.loads(caller.recv(4096)))) as opened:
        socket.send_fds(caller, [b"."], [opened.fileno()])
