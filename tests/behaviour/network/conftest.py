"""A host that has a name on both fleets, `allowed.test`, and on which a test can start any server."""

import os
import sys
from dataclasses import dataclass

import pytest

from support.fixtures.gateway import serve
from support.fixtures.world import CLUSTER_HOSTS, LOCAL_HOSTS, serving
from support.paths import ROOT

# The tests cannot add names to this machine, so they add them to the local gateway's process.
RESOLVER = f"""
import socket
real, names = socket.getaddrinfo, {{b"allowed.test": "{LOCAL_HOSTS[0]}", b"private.test": "127.78.0.10"}}

def look_up(host, *rest, **more):
    if isinstance(host, bytes) and host.endswith(b".test") and host not in names:
        raise socket.gaierror
    return real(names.get(host, host), *rest, **more)

socket.getaddrinfo = look_up
"""
COMMON_PORT = 1883


@dataclass(frozen=True)
class Remote:
    address: str
    prefix: list[str]
    """A command after this runs on that host."""


@dataclass(frozen=True)
class Echo:
    port: int
    other_port: int
    common_port: int
    udp_port: int


@pytest.fixture(scope="module")
def named_local_gateway(sandlot_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    (folder / "sitecustomize.py").write_text(RESOLVER)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        with serve(folder) as gateway:
            patch.undo()
            yield gateway


@pytest.fixture(scope="session")
def remote(request, gateway):
    if gateway.fleet == "local":
        return Remote(LOCAL_HOSTS[0], [])
    return Remote(CLUSTER_HOSTS[0], request.getfixturevalue("cluster").world())


@pytest.fixture(scope="module")
def named(request, gateway):
    """The fleet's gateway, with a proxy that knows the remote host's name."""
    return request.getfixturevalue("named_local_gateway") if gateway.fleet == "local" else gateway


@pytest.fixture(scope="module")
def web_host(world, remote):
    """The first host of `world`, by name, as an entry of `network.allow`."""
    return world.allow[0].replace(remote.address, "allowed.test")


@pytest.fixture(scope="module")
def echo(remote):
    program = [sys.executable, str(ROOT / "tests/support/programs/echo_server.py"), remote.address]
    with serving([*remote.prefix, *program, "0", "0", str(COMMON_PORT)]) as ports:
        yield Echo(*map(int, ports))
