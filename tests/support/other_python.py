"""The `other_python` fixture: Python 3.12, which is not the sandbox's, with the SDK and whatever a test adds."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERSION = "3.12"


def install(python: str, *arguments: str) -> None:
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *arguments], check=True)


def _interpreter(folder: Path) -> str:
    """One on this machine, or else conda-forge's."""
    name = f"python{VERSION}"
    for found in filter(None, [shutil.which(name), *Path.home().glob(f".pyenv/versions/{VERSION}.*/bin/{name}")]):
        if subprocess.run([found, "-c", ""], capture_output=True).returncode == 0:
            return str(found)
    conda = ["micromamba", "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge"]
    subprocess.run([*conda, f"python={VERSION}"], check=True)
    return str(folder / "bin/python")


@pytest.fixture(scope="session")
def other_python(tmp_path_factory: pytest.TempPathFactory) -> str:
    folder = tmp_path_factory.mktemp("other-python")
    subprocess.run([_interpreter(folder / "conda"), "-m", "venv", "--without-pip", folder / "venv"], check=True)
    python = str(folder / "venv/bin/python")
    install(python, "httpx", "pydantic")
    (folder / f"venv/lib/python{VERSION}/site-packages/sandlot.pth").write_text(f"{ROOT}/sdk\n{ROOT}/guest\n")
    return python
