"""Python 3.13's strict X.509 rules refuse a CA like older EKS clusters'. Sandlot verifies one without them."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.fixtures.other_python import environment
from support.paths import ROOT

CLIENT = """
import asyncio, json, ssl, sys
import aiohttp
from kubernetes.aio.client import Configuration
from sandlot_core.resources.objects import SECRET, Key
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_operator.controller.cluster import login

async def main(url, ca):
    store = KubernetesStore(Configuration(url, ssl_ca_cert=ca))
    async with aiohttp.ClientSession() as session:
        attempts = {
            "default": session.get(url, ssl=ssl.create_default_context(cafile=ca)),
            "kopf": session.get(url, ssl=(await login(store)).as_ssl_context()),
            "store": store.fetch(Key(SECRET, "team", "name")),
        }
        outcomes = await asyncio.gather(*attempts.values(), return_exceptions=True)
    await store.aclose()
    print(json.dumps({name: not isinstance(each, Exception) for name, each in zip(attempts, outcomes)}))

asyncio.run(main(*sys.argv[1:]))
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")


def certificate(folder, name, *options):
    """With no key identifiers."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    bare = ["-config", "/dev/null", "-addext", "subjectKeyIdentifier=none", "-addext", "authorityKeyIdentifier=none"]
    command = ["openssl", "req", "-x509", *key, *bare, "-subj", f"/CN={name}", "-out", f"{name}.crt", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt"


@pytest.mark.parametrize(("trusted", "connects"), [("ca", True), ("stranger", False)])
def test_an_old_ca_is_verified_on_python_3_13(sandlot_home, tmp_path, trusted, connects):
    python = environment(sandlot_home, "3.13", ROOT / "requirements/runtime.txt", "sdk", "protocol", "core", "operator")
    for name in ("ca", "stranger"):
        certificate(tmp_path, name, "-addext", "basicConstraints=critical,CA:TRUE")
    own = certificate(tmp_path, "api", "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own, own.with_suffix(".key"))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [python, "-c", CLIENT, f"https://127.0.0.1:{server.server_port}", tmp_path / f"{trusted}.crt"]
        done = subprocess.run(command, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"default": False, "kopf": connects, "store": connects}
