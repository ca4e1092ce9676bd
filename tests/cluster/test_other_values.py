"""Chart values that the development cluster does not use. Each test upgrades the release, and rolls it back."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from support.control_plane import in_release, replicas_of
from support.tools import program
from support.waiting import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.alone, pytest.mark.thorough]
THROUGH_THE_INGRESS = """
import socket, sys
look_up = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest, **more: look_up(sys.argv[1], *rest, **more)

import httpx, sandlot
with sandlot.Sandbox.create() as box:
    box.files.write("large", bytes(20_000_000))
    box.start("python3 -m http.server 8000")
    box.exec("until curl -s localhost:8000; do sleep 0.2; done")
    for url in map(httpx.URL, (box.url("terminal"), box.url(8000))):
        print(url.scheme, url.netloc.decode())
    print(len(httpx.get(box.url(8000).rstrip("/") + "/large").content))
    with box.terminal("echo typed") as terminal:
        print(b"".join(terminal).decode())
"""


@contextmanager
def upgraded(cluster, **values):
    def settle():
        for component in ("operator", "gateway", "proxy"):
            in_release(cluster, "rollout", "status", f"deploy/sandlot-{component}", "--timeout=200s")
            replicas_of(cluster, component)

    cluster.helm("upgrade", "sandlot", "charts/sandlot", "--reuse-values", "--values=-", stdin=json.dumps(values))
    try:
        settle()
        yield
    finally:
        cluster.helm("rollback", "sandlot")
        settle()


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


def test_an_ingress_carries_calls_uploads_websockets_and_previews(cluster, tenant_gateway, tmp_path):
    def is_routed():
        curl = ["curl", "-fs", "--noproxy", "*", "--cacert", certificate, "--resolve", f"api.test:443:{node}"]
        return not subprocess.run([*curl, "https://api.test/readyz"], capture_output=True).returncode

    node, certificate, key = httpx.URL(cluster.url).host, tmp_path / "tls.crt", tmp_path / "tls.key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext"]
    request += ["subjectAltName=DNS:api.test,DNS:previews.test", "-keyout", key, "-out", certificate]
    subprocess.run(request, check=True, capture_output=True)
    in_release(cluster, "delete", "secret", "ingress", "--ignore-not-found")
    in_release(cluster, "create", "secret", "tls", "ingress", f"--cert={certificate}", f"--key={key}")

    ingress = {"enabled": True, "host": "api.test", "previewHost": "previews.test", "tlsSecretName": "ingress"}
    with upgraded(cluster, ingress=ingress), traefik(cluster):
        wait_until(is_routed, "Traefik to take up the Ingress")
        env = {**tenant_gateway.env, "SANDLOT_URL": "https://api.test", "SSL_CERT_FILE": str(certificate)}
        script = [sys.executable, "-c", THROUGH_THE_INGRESS, node]
        done = subprocess.run(script, env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["wss", "api.test", "https", "previews.test", "20000000", "typed"], done.stderr


def test_an_admin_can_accept_a_cluster_that_ignores_network_policy(cluster, tight):
    with tight.without_network_policy():
        name = tight.create("Sandbox")
        tight.reaches("sandbox", name, "NetworkNotIsolated")
        with upgraded(cluster, allowUnenforcedNetworkPolicy=True):
            tight.reaches("sandbox", name, "Running")
