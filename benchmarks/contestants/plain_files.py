"""A file over a plain socket. As a program, this is the server, which runs in a pod and takes one connection."""

import socket
import struct
from pathlib import Path

PORT = 7701
_SIZE = struct.Struct("!Q")
_CHUNK_BYTES = 1024 * 1024
_PUT, _GET, _DELETE, _DONE = b"P", b"G", b"D", b"."


def upload(connection: socket.socket, file: Path) -> None:
    connection.sendall(_PUT)
    _send(connection, file)
    _read(connection, len(_DONE))


def download(connection: socket.socket, file: Path) -> None:
    connection.sendall(_GET)
    _receive(connection, file)


def delete(connection: socket.socket) -> None:
    connection.sendall(_DELETE)
    _read(connection, len(_DONE))


def _serve(file: Path) -> None:
    connection, _ = socket.create_server(("", PORT)).accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while order := connection.recv(1):
        if order == _GET:
            _send(connection, file)
            continue
        if order == _PUT:
            _receive(connection, file)
        else:
            file.unlink()
        connection.sendall(_DONE)


def _send(connection: socket.socket, file: Path) -> None:
    connection.sendall(_SIZE.pack(file.stat().st_size))
    # In gVisor this is quicker than sendfile.
    with file.open("rb") as source:
        while chunk := source.read(_CHUNK_BYTES):
            connection.sendall(chunk)


def _receive(connection: socket.socket, file: Path) -> None:
    (left,) = _SIZE.unpack(_read(connection, _SIZE.size))
    buffer = memoryview(bytearray(_CHUNK_BYTES))
    with file.open("wb") as sink:
        while left:
            count = min(left, _CHUNK_BYTES)
            sink.write(_fill(connection, buffer[:count]))
            left -= count


def _read(connection: socket.socket, count: int) -> bytes:
    return bytes(_fill(connection, memoryview(bytearray(count))))


def _fill(connection: socket.socket, buffer: memoryview) -> memoryview:
    filled = 0
    while filled < len(buffer):
        if not (count := connection.recv_into(buffer[filled:])):
            raise ConnectionError("The other side closed the connection part of the way through.")
        filled += count
    return buffer


if __name__ == "__main__":
    _serve(Path("data"))
