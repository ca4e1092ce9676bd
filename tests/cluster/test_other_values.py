"""Chart values that the development cluster does not use. Each test upgrades the release, and rolls it back."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from support.control_plane import in_release, upgraded
from support.fixtures.e2b import e2b_variables
from support.programs import previewed_app
from support.tools import program
from support.waiting import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.alone, pytest.mark.thorough]
THROUGH_THE_INGRESS = """
import re, socket, sys
look_up = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest, **more: look_up(sys.argv[1], *rest, **more)

import e2b, httpx, sandlot
from websockets.sync.client import connect
with sandlot.Sandbox.create() as box:
    box.files.write("large", bytes(20_000_000))
    box.start("python3 -m http.server 8000", port=8000)
    for url in map(httpx.URL, (box.url("terminal"), box.url(8000))):
        print(url.scheme, re.sub("^[a-z2-7]{62}", "*", url.netloc.decode()))
    print(len(httpx.get(box.url(8000).rstrip("/") + "/large").content))
    with box.terminal("echo typed") as terminal:
        print(b"".join(terminal).decode())
    box.files.upload(sys.argv[2], "app.py")
    box.start("python3 app.py", port=8765)
    with connect(box.url(8765).replace("http", "ws", 1) + "socket", subprotocols=["chat"], proxy=None) as echo:
        echo.send("echoed")
        print(echo.recv(30))
    # E2B's client does not look names up through Python, so it calls the Service.
    host = e2b.Sandbox.connect(box.name).get_host(8000)
    print("unreachable" if host.endswith(".invalid") else httpx.get(f"https://{host}/").status_code)
"""


@contextmanager
def traefik(cluster):
    """It runs on the node, which reaches pods."""
    binary = program("traefik")
    options = ["--providers.kubernetesingress", "--entrypoints.web.address=:443", "--entrypoints.web.http.tls"]
    quiet = ["--global.checknewversion=false", "--global.sendanonymoususage=false"]
    with subprocess.Popen(cluster.node(binary, *options, *quiet), env=cluster.env, start_new_session=True) as server:
        try:
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("domain", "preview_host", "through_e2b"), [("", "previews.test", "unreachable"), ("own.test", "*.own.test", "200")]
)
def test_an_ingress_carries_calls_uploads_websockets_and_previews(
    cluster, tenant_gateway, tmp_path, domain, preview_host, through_e2b
):
    def is_routed():
        curl = ["curl", "-fs", "--noproxy", "*", "--cacert", certificate, "--resolve", f"api.test:443:{node}"]
        return not subprocess.run([*curl, "https://api.test/readyz"], capture_output=True).returncode

    node, certificate, key = httpx.URL(cluster.url).host, tmp_path / "tls.crt", tmp_path / "tls.key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext"]
    request += [f"subjectAltName=DNS:api.test,DNS:{preview_host}", "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    in_release(cluster, "delete", "secret", "ingress", "--ignore-not-found")
    in_release(cluster, "create", "secret", "tls", "ingress", f"--cert={certificate}", f"--key={key}")

    ingress = {"enabled": True, "host": "api.test", "tlsSecretName": "ingress"}
    ingress["previewHost"] = "" if domain else preview_host
    with upgraded(cluster, ingress=ingress, gateway={"previewDomain": domain}), traefik(cluster):
        wait_until(is_routed, "Traefik to take up the Ingress")
        env = {**tenant_gateway.env, "SANDLOT_URL": "https://api.test", "SSL_CERT_FILE": str(certificate)}
        env |= e2b_variables(tenant_gateway)
        script = [sys.executable, "-c", THROUGH_THE_INGRESS, node, previewed_app.__file__]
        done = subprocess.run(script, env=env, capture_output=True, text=True)
    expected = ["wss", "api.test", "https", preview_host, "20000000", "typed", "echoed", through_e2b]
    assert done.stdout.split() == expected, done.stderr


def test_an_admin_can_accept_a_cluster_that_ignores_network_policy(cluster, tight):
    with tight.without_network_policy():
        name = tight.create("Sandbox")
        tight.reaches("sandbox", name, "NetworkNotIsolated")
        with upgraded(cluster, allowUnenforcedNetworkPolicy=True):
            tight.reaches("sandbox", name, "Running")
