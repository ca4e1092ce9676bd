"""Sandlot works when it is installed somewhere else than its checkout."""

import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from support.fixtures.gateway import SANDLOT
from support.fixtures.home import stop_user_gateway
from support.paths import ROOT

SERVER_LIBRARIES = {"fastapi", "starlette", "uvicorn", "kopf", "kubernetes", "aiohttp"}


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as a git repository, so that changes are tested before they are committed."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    call("git", "init", cwd=copy)
    call("git", "add", ".", cwd=copy)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]
    call("git", *identity, "commit", "--message", "Copy", cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_sandlot_run_works_outside_the_checkout(source, repository, tmp_path, sandlot_home):
    if source == "wheel":
        call(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=repository)
        [requirement] = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{repository.as_uri()}"
    venv = tmp_path / "venv"
    python = venv / "bin/python"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    # The dependencies are borrowed, to save a download. A folder added this way has its own .pth files passed
    # over, so the checkout stays out of reach.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    call(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement)
    guest = call(python, "-c", "import sandlot_guest; print(sandlot_guest.__file__)", cwd=tmp_path).stdout
    assert Path(guest.strip()).is_relative_to(venv)

    # The gateway has to come from this installation too.
    stop_user_gateway(sandlot_home)
    try:
        code = "import subprocess; print(6*7, b'gVisor' in subprocess.check_output('dmesg'))"
        assert call(venv / "bin/sandlot", "run", "-c", code, cwd=tmp_path).stdout == "42 True\n"
    finally:
        stop_user_gateway(sandlot_home)


@pytest.mark.parametrize(
    "args", [["-c", "import sandlot"], [SANDLOT, "--help"], [SANDLOT, "run", "--help"]], ids=["sdk", "help", "run"]
)
def test_a_client_loads_no_server_library(args):
    report = call(sys.executable, "-X", "importtime", *args).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    assert "sandlot" in loaded
    assert not loaded & SERVER_LIBRARIES
