"""Debian's psql, ssh and aiohttp, with no settings, against PostgreSQL, sshd and a web server."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.fixtures.world_server import DATA
from support.tools import program
from support.waiting import wait_until

pytestmark = pytest.mark.thorough

INSTALL = (
    "apt-get update -qq -o Acquire::Check-Valid-Until=false && "
    "apt-get install -qq --no-install-recommends postgresql-client openssh-client python3-aiohttp python3-aiodns"
)
# Neither server runs as root, and sshd needs an account with a shell.
AS_TESTER = 'mount --bind passwd /etc/passwd && exec unshare --map-user=1000 --map-group=1000 sh -c "$0"'
FREE_PORT = "import socket, sys; print(socket.create_server((sys.argv[1], 0)).getsockname()[1])"
AIOHTTP = """
import aiohttp, asyncio, socket, sys

async def main():
    connector = aiohttp.TCPConnector(family=socket.AF_INET, resolver=getattr(aiohttp, sys.argv[1])())
    async with aiohttp.ClientSession(connector=connector) as session, session.get(sys.argv[2]) as reply:
        print(await reply.text())

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def box(named, apt_repositories):
    with named.create(root=True, network={"packages": True}) as sandbox:
        installed = sandbox.exec(INSTALL, timeout=280)
        assert installed.ok, installed
        yield sandbox


@pytest.fixture
def port(box, remote):
    """One on the remote host that the sandbox may reach."""
    port = int(subprocess.check_output([*remote.prefix, sys.executable, "-c", FREE_PORT, remote.address]))
    box.update(network={"allow": [f"allowed.test:{port}"]})
    return port


@contextmanager
def running(remote, folder, script, when_ready):
    (folder / "passwd").write_text(f"tester:x:1000:1000::{folder}:/bin/sh\n")
    own_user = ["setpriv", f"--reuid={os.getuid()}", f"--regid={os.getgid()}", "--keep-groups"]
    command = [*remote.prefix, *own_user, "unshare", "--map-root-user", "--mount", "sh", "-c", AS_TESTER, script]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:

        def is_ready():
            printed = (folder / "log").read_text()
            assert server.poll() is None, printed
            return when_ready in printed

        try:
            wait_until(is_ready, "the server to start", timeout=120)
            yield
        finally:
            server.terminate()


def test_psql(box, remote, port, tmp_path):
    programs = shlex.quote(str(Path(program("postgres")).parent))
    script = (
        f"{programs}/initdb --no-sync data && echo host all all all trust >>data/pg_hba.conf && "
        f"exec {programs}/postgres -D data -h {remote.address} -p {port} -k ''"
    )
    with running(remote, tmp_path, script, "ready to accept connections"):
        result = box.exec(f"psql -At -h allowed.test -p {port} -U tester postgres -c 'select inet_server_addr()'")
    assert result.stdout == f"{remote.address}\n", result
    refused = box.exec("psql -h allowed.test")
    assert "add 'allowed.test:5432' to the sandbox's network.allow" in refused.error.message


def test_ssh(box, remote, port, tmp_path):
    (tmp_path / "keys").write_text(box.exec("ssh-keygen -q -t ed25519 -N '' -f key && cat key.pub").stdout)
    sshd = Path(program("sshd"))
    script = (
        f"{shlex.quote(str(sshd.with_name('ssh-keygen')))} -q -t ed25519 -N '' -f host && "
        f'exec {shlex.quote(str(sshd))} -De -f /dev/null -h "$PWD/host" -o ListenAddress={remote.address}:{port} '
        "-o AuthorizedKeysFile=keys -o StrictModes=no -o PidFile=none"
    )
    ssh = f"ssh -i key -o StrictHostKeyChecking=accept-new -p {port} tester@allowed.test"
    with running(remote, tmp_path, script, "Server listening"):
        result = box.exec(f"head -c 5000000 /dev/zero | {ssh} 'wc -c; echo $SSH_CONNECTION'")
    assert result.stdout.startswith("5000000\n"), result
    assert result.stdout.endswith(f" {remote.address} {port}\n")


@pytest.mark.parametrize("resolver", ["ThreadedResolver", "AsyncResolver"], ids=["glibc", "c-ares"])
def test_aiohttp(box, web_host, resolver):
    box.update(network={"allow": [web_host]})
    result = box.exec(["python3", "-c", AIOHTTP, resolver, f"http://{web_host}/data.json"])
    assert result.ok, result
    assert json.loads(result.stdout) == DATA
    assert box.exec(["python3", "-c", AIOHTTP, resolver, "http://other.test"]).error.type == "NetworkRefused"
