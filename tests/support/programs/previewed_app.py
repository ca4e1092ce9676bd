"""A web app that runs inside a sandbox, on its standard library."""

import base64
import gzip
import hashlib
import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PORT = 8765


class App(BaseHTTPRequestHandler):
    def reply(self, body, *headers, status=200):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.reply(hashlib.sha256(self.rfile.read(int(self.headers["Content-Length"]))).hexdigest().encode())

    def do_GET(self):
        if self.path == "/zipped":
            cookies = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2; Path=/")]
            self.reply(gzip.compress(b"zipped", mtime=0), ("Content-Encoding", "gzip"), *cookies)
        elif self.path == "/events":
            self.reply(b"data: first\n\n", ("Content-Type", "text/event-stream"))
            while not os.path.exists("/tmp/first-heard"):
                time.sleep(0.02)
            self.wfile.write(b"data: second\n\n")
        elif self.path == "/moved":
            self.reply(b"", ("Location", "/here"), status=302)
        elif self.path.startswith("/headers?"):
            self.reply(b"", *parse_qsl(self.path.partition("?")[2]))
        elif self.path == "/page":
            self.reply(b"<!DOCTYPE html><title>Page</title>", ("Content-Type", "text/html"))
        elif self.path == "/garbage":
            self.wfile.write(b"not http\r\n\r\n")
        elif self.path == "/socket":
            self.echo()
        else:
            self.reply(json.dumps({"path": self.path, "headers": dict(self.headers)}).encode())

    def echo(self):
        """Short WebSocket messages only."""
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode())
        accept = ("Sec-WebSocket-Accept", base64.b64encode(proof.digest()).decode())
        self.protocol_version = "HTTP/1.1"
        upgrade = [("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Protocol", "chat")]
        self.reply(b"", *upgrade, accept, status=101)
        while head := self.rfile.read(6):
            data = bytes(byte ^ head[2 + place % 4] for place, byte in enumerate(self.rfile.read(head[1] & 127)))
            if data == b"die":
                return
            if data == b"names":
                data = " ".join(name for name in map(str.lower, self.headers) if not name.startswith("sec-")).encode()
            self.wfile.write(bytes([head[0], len(data)]) + data)
            if head[0] & 15 == 8:
                return


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", PORT), App).serve_forever()
