"""The least that can run Python for a socket. As a program, this is the server, which runs in a pod.

It takes one connection. It has no keys, limits, timeouts or reports, and code must fit in one packet.
"""

import io
import os
import socket
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

PORT = 7702
CELLS, PROCESSES = "cells", "processes"
_PACKET_BYTES = 1024


def ask(connection: socket.socket, code: str) -> str:
    connection.sendall(code.encode())
    return connection.recv(_PACKET_BYTES).decode()


def _printed(run: Callable[[str], object], code: str) -> bytes:
    with redirect_stdout(io.StringIO()) as output:
        run(code)
    return output.getvalue().encode() or b"\n"


def _serve_cells(connection: socket.socket) -> None:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell(ipython_dir="/tmp", config=Config({"HistoryManager": {"enabled": False}}))  # type: ignore[no-untyped-call]
    while code := connection.recv(_PACKET_BYTES):
        connection.sendall(_printed(shell.run_cell, code.decode()))


def _serve_processes(connection: socket.socket) -> None:
    """Each is forked as the last one ends, and runs a line to warm up while it waits for its code."""
    while os.fork():
        if os.wait()[1]:
            return
    _printed(exec, "print(1)")
    if code := connection.recv(_PACKET_BYTES):
        connection.sendall(_printed(exec, code.decode()))
    os._exit(0 if code else 1)


if __name__ == "__main__":
    accepted, _ = socket.create_server(("", PORT)).accept()
    accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    {CELLS: _serve_cells, PROCESSES: _serve_processes}[sys.argv[1]](accepted)
