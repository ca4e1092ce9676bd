"""The `other_python` fixture: Python 3.12, which is not the sandbox's, with the SDK and other products' clients."""

import ast
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import program

ROOT = Path(__file__).resolve().parents[2]
VERSION = "3.12"
_QUIET = {
    "DO_NOT_TRACK": "1",
    "CUA_TELEMETRY": "off",
    "ANONYMIZED_TELEMETRY": "false",
    "BROWSER_USE_CLOUD_SYNC": "false",
    "BROWSER_USE_VERSION_CHECK": "false",
}


def run_program(python: str, script: Path, *arguments: str, folder: Path, **env: str) -> str:
    """What it prints. Its telemetry is off, and its home is `folder`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env = {**inherited, **_QUIET, "HOME": str(folder), "TMPDIR": str(folder), **env}
    done = subprocess.run([python, script, *arguments], env=env, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _pip_settings() -> dict[str, str]:
    """uv does not read pip's configuration."""
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listing.splitlines())
    return {
        variable: ast.literal_eval(settings[key])
        for name, variable in [("index-url", "UV_DEFAULT_INDEX"), ("cert", "SSL_CERT_FILE")]
        for section in ("global", "install", ":env:")
        if (key := f"{section}.{name}") in settings
    }


def environment(home: Path, version: str, lock: Path, *sources: str) -> str:
    """The path of a Python that has a lock's packages, and these folders of the checkout."""
    folder = home / f"python{version}-{hashlib.sha256(lock.read_bytes()).hexdigest()[:12]}"
    python, paths = str(folder / "bin/python"), folder / f"lib/python{version}/site-packages/sandlot.pth"
    if not paths.exists():
        subprocess.run([program(f"python{version}"), "-m", "venv", "--without-pip", folder], check=True)
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--require-hashes"]
        subprocess.run([*install, "--python", python, "-r", lock], env={**_pip_settings(), **os.environ}, check=True)
    paths.write_text("".join(f"{ROOT / source}\n" for source in sources))
    return python


@pytest.fixture(scope="session")
def other_python(sandlot_home: Path) -> str:
    return environment(sandlot_home, VERSION, ROOT / "requirements/clients.txt", "sdk", "guest")
