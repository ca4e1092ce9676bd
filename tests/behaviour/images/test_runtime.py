import io
import zipfile

import pytest

from sandlot import SandlotError


def wheel():
    """A package with a program and a .pth file."""
    files = {
        "tiny.py": "def main(): print('tiny')",
        "tiny.pth": "import sys; sys.tiny = 'started'",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
        "tiny-1.dist-info/RECORD": "",
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def test_the_usual_tools_and_libraries_are_there(box):
    tools = box.exec("curl --version && git --version && uv --version")
    assert tools.ok, tools
    libraries = box.python("import httpx, os, requests; result = os.path.exists(httpx.__cached__)")
    assert libraries.result is True, libraries


def test_numpy_starts_no_more_threads_than_the_cpu_limit(box):
    assert box.python("import numpy, os; result = len(os.listdir('/proc/self/task'))").result == 1


def test_pip_installs_for_the_user_with_no_settings(fresh_box):
    fresh_box.files.write("tiny-1-py3-none-any.whl", wheel())
    installed = fresh_box.exec("pip install -q tiny-1-py3-none-any.whl && tiny", timeout=200)
    assert installed.stdout == "tiny\n", installed
    assert fresh_box.python("import sys, tiny; result = sys.tiny").result == "started"


def test_venv_activates_an_environment(box):
    with pytest.raises(SandlotError, match="venv_install") as refusal:
        box.exec("true", venv="absent")
    assert refusal.value.code == "venv_not_found"
    box.venv_install("active", quiet=True)
    folder = "/workspace/.venvs/active"
    assert box.exec("echo $VIRTUAL_ENV; type -p python", venv="active").stdout == f"{folder}\n{folder}/bin/python\n"
    prefixes = [box.python("import sys; result = sys.prefix", venv=venv).result for venv in ("active", "active", None)]
    assert prefixes == [folder, folder, "/usr"]
