"""The `serve` image works when it is run as docs/container.md says. buildah and podman stand in for Docker."""

import hashlib
import os
import platform
import re
import secrets
import socket
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from sandlot import Sandbox
from sandlot_operator.machines.local.gvisor import upstream
from support.fixtures.gateway import SANDLOT
from support.paths import ROOT
from support.tools import program
from support.waiting import wait_until

PAGE = (ROOT / "docs/container.md").read_text()
AS_ROOT = ["sudo"] if os.geteuid() else []
IMAGE = "localhost/sandlot/serve:dev"
# This network leaves the machine's firewall alone. podman's own rlimits are higher than some machines allow.
FOR_PODMAN = ["--network=slirp4netns", "--ulimit=nofile=8192:8192", "--ulimit=nproc=8192:8192"]
BUILD = """
set -euo pipefail
STATE=$1
for part in setup/{system,pip-config} devcluster/{images,native/buildah}; do source scripts/$part.sh; done
apt_install buildah mmdebstrap podman slirp4netns
make_base_image
write_build_secrets
make_image serve "${@:2}"
"""


def documented(command):
    """The words after `docker COMMAND` on the page."""
    return re.search(rf"^docker {command} (.*)", PAGE, re.MULTILINE)[1].split()


def podman(*arguments):
    done = subprocess.run([*AS_ROOT, "podman", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


@contextmanager
def gvisor_mirror(folder):
    archive = folder / upstream.RELEASE / platform.machine() / "gvisor.tar.bz2"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:bz2", compresslevel=1) as tar:
        for name in ("runsc", "gvisor-bin"):
            tar.add(Path(program("runsc")).with_name(name), name)
    Path(f"{archive}.sha512").write_text(hashlib.sha512(archive.read_bytes()).hexdigest())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def image(tmp_path):
    options = documented("build")[: documented("build").index("--tag")]
    with gvisor_mirror(tmp_path / "mirror") as mirror:
        options += ["--build-arg", f"{upstream.MIRROR}={mirror}"]
        subprocess.run([*AS_ROOT, "bash", "-c", BUILD, "bash", tmp_path, *options], cwd=ROOT, check=True)
    yield IMAGE
    podman("rmi", "--no-prune", IMAGE)


@pytest.fixture
def start(image, monkeypatch):
    """Starts the container, in place of the last one, and points the SDK at it. Returns its name."""
    name = f"sandlot-test-{secrets.token_hex(4)}"
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        api, previews = (str(listener.getsockname()[1]) for listener in (one, two))
    options = " ".join(documented("run")[:-1]).replace("sandlot", name).replace(":8080:", f":{api}:")

    def is_listening():
        assert podman("inspect", "--format={{.State.Running}}", name) == "true\n", podman("logs", name)
        return "Sandlot is listening" in podman("logs", name)

    def start():
        podman("rm", "--force", "--ignore", name)
        podman("run", *FOR_PODMAN, *options.replace("8081", previews).split(), image, "--preview-port", previews)
        wait_until(is_listening, "the container to listen", timeout=180)
        monkeypatch.setenv("SANDLOT_URL", f"http://127.0.0.1:{api}")
        monkeypatch.setenv("SANDLOT_API_KEY", podman("exec", name, "cat", "/data/api-key").strip())
        return name

    yield start
    podman("rm", "--force", "--ignore", name)
    podman("volume", "rm", "--force", name)


def test_the_dockerfiles_python_steps_import_what_exists():
    imports = re.findall(r"python -c '(from [^;]+);", (ROOT / "images/control-plane/Dockerfile").read_text())

    assert imports
    for statement in imports:
        exec(statement, {})


@pytest.mark.thorough
@pytest.mark.alone
@pytest.mark.timeout(900)
def test_it_serves_sandboxes_and_previews_and_a_new_container_keeps_the_state(start):
    name = start()
    assert "first use" not in podman("logs", name)
    doctor = subprocess.run([SANDLOT, "doctor"], capture_output=True, text=True)
    assert doctor.returncode == 0, doctor.stdout + doctor.stderr

    podman("exec", name, "sh", "-c", "echo WORD=kept >/data/secrets/mine.env")
    box = Sandbox.create(secrets=["mine"], detach=True)
    assert box.info.unenforced_limits == []
    box.exec("echo $WORD >index.html")
    box.exec("python3 -m http.server 8000 >/dev/null 2>&1 & until curl -s localhost:8000; do sleep 0.1; done")
    assert httpx.get(box.url(8000)).text == "kept\n"
    box.pause()

    podman("stop", name)
    assert podman("inspect", "--format={{.State.ExitCode}}", name) == "0\n"
    start()
    assert box.exec("cat index.html").stdout == "kept\n"
