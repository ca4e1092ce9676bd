"""Greet each connection, echo it, and say goodbye once the client has closed its half. Echo UDP too.

Usage: echo_server.py ADDRESS PORT...   It prints the ports that it got, and then its UDP port.
"""

import socket
import sys
import threading
from contextlib import suppress


def start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def talk(connection):
    with connection, suppress(OSError):
        connection.sendall(b"hello ")
        while chunk := connection.recv(65536):
            connection.sendall(chunk)
        connection.sendall(b" bye")


def accept(listener):
    while True:
        start(talk, listener.accept()[0])


def echo(packets):
    while True:
        packets.sendto(*packets.recvfrom(512))


address, *ports = sys.argv[1:]
listeners = [socket.create_server((address, int(port)), backlog=512, reuse_port=True) for port in ports]
packets = socket.socket(type=socket.SOCK_DGRAM)
packets.bind((address, 0))
for listener in listeners:
    start(accept, listener)
start(echo, packets)
print(*(each.getsockname()[1] for each in (*listeners, packets)), flush=True)
sys.stdin.read()  # Ends when the tests do, however they end.
