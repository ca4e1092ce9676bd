"""The web server of the `world` fixture. It runs as a script, since on the cluster it has a network of its own.

Usage: world_server.py WHEELS ADDRESS:PORT...   It prints the ports that it got. To add a route, add a `route_` method.
"""

import hashlib
import json
import re
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from urllib.parse import parse_qsl, urlsplit

PAGES = Path(__file__).with_name("pages")
DATA = [{"city": "Oslo", "sales": 3}, {"city": "Lima", "sales": 5}, {"city": "Oslo", "sales": 4}]


class Server(ThreadingHTTPServer):
    # Test runs that share a cluster all serve its fixed ports.
    allow_reuse_port = True
    request_queue_size = 128
    wheels: Path

    def server_bind(self):
        """Without the reverse lookup, which has no name server to ask."""
        TCPServer.server_bind(self)


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, *args):
        super().__init__(*args, directory=PAGES)

    def do_GET(self):
        url = urlsplit(self.path)
        first, _, self.rest = url.path[1:].partition("/")
        self.query = dict(parse_qsl(url.query))
        getattr(
            self, "route_" + first.replace(".", "_"), super().do_HEAD if self.command == "HEAD" else super().do_GET
        )()

    do_POST = do_HEAD = do_GET

    def reply(self, body, content_type="text/plain", status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def route_data_json(self):
        self.reply(json.dumps(DATA).encode(), "application/json")

    def route_redirect(self):
        self.reply(b"", status=302, Location=self.query["to"])

    def route_echo(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {"headers": dict(self.headers), "sha256": hashlib.sha256(body).hexdigest()}
        self.reply(json.dumps(seen).encode(), "application/json")

    def route_bytes(self):
        self.reply(bytes(int(self.rest)))

    def route_simple(self):
        project = re.sub(r"[-_.]+", "_", self.rest.strip("/"))
        wheels = [path.name for path in self.server.wheels.glob("*.whl") if path.name.lower().startswith(f"{project}-")]
        page = "".join(f'<a href="../../wheels/{name}">{name}</a>\n' for name in wheels)
        self.reply(page.encode(), "text/html", 200 if wheels else 404)

    def route_wheels(self):
        self.reply((self.server.wheels / Path(self.rest).name).read_bytes(), "application/octet-stream")

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    Server.wheels = Path(sys.argv[1])
    servers = [Server((host, int(port)), Handler) for host, port in (address.split(":") for address in sys.argv[2:])]
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print(*(server.server_address[1] for server in servers), flush=True)
    sys.stdin.read()  # Ends when the tests do, however they end.
