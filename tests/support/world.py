"""The `world` fixture: two web hosts that a sandbox can be allowed to reach, and the cluster's package index."""

import fcntl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.gateway import Gateway

# What the cluster's index has, with their dependencies. The local fleet uses this machine's own index.
PACKAGES = ["six", "requests", "pandas", "humanize", "plotly", "setuptools"]
IMAGE_PYTHON = "3.11"
OPENED_RANGE = "127.77.0.0/24"
_LOCAL = ("127.77.0.10", "127.77.0.11")
_CLUSTER = ("203.0.113.10", "203.0.113.11")
_INDEX_PORT = 3141  # As in scripts/devcluster/values.yaml.
_SERVER = str(Path(__file__).with_name("world_server.py"))


@dataclass(frozen=True)
class World:
    """Both hosts serve the routes of world_server.py, and the files in pages/."""

    allowed_url: str
    other_url: str
    other_address: str

    @property
    def allow(self) -> list[str]:
        """The `network.allow` that opens `allowed_url` and not `other_url`."""
        return [self.allowed_url.removeprefix("http://")]


@pytest.fixture(scope="session", autouse=True)
def _open_the_local_world() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SANDLOT_ALLOW_PRIVATE", OPENED_RANGE)
        yield


@contextmanager
def _serving(argv: list[str]) -> Iterator[list[str]]:
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        ports = server.stdout.readline().split()
        assert ports, "the world's server did not start"
        yield ports


def _wheels(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "packages.txt").open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if missing := sorted(set(PACKAGES) - set(record.read().split())):
            options = ["--quiet", "--only-binary=:all:", f"--python-version={IMAGE_PYTHON}", f"--dest={folder}"]
            subprocess.run([sys.executable, "-m", "pip", "download", *options, *missing], check=True)
            print(*missing, file=record)
    return folder


@pytest.fixture(scope="session")
def local_world(sandlot_home: Path) -> Iterator[World]:
    with _serving([sys.executable, _SERVER, str(sandlot_home / "wheels"), *(f"{host}:0" for host in _LOCAL)]) as ports:
        yield World(f"http://{_LOCAL[0]}:{ports[0]}", f"http://{_LOCAL[1]}:{ports[1]}", _LOCAL[1])


@pytest.fixture(scope="session")
def cluster_world(cluster, sandlot_home: Path) -> Iterator[World]:
    addresses = [*(f"{host}:80" for host in _CLUSTER), f"{_CLUSTER[1]}:{_INDEX_PORT}"]
    with _serving(cluster.world(sys.executable, _SERVER, str(_wheels(sandlot_home / "wheels")), *addresses)):
        yield World("http://allowed.test", "http://other.test", _CLUSTER[1])


@pytest.fixture(scope="session")
def world(request: pytest.FixtureRequest, gateway: Gateway) -> World:
    """A test that installs packages needs this too."""
    return request.getfixturevalue(f"{gateway.fleet}_world")
