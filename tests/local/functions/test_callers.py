"""Where a sandboxed function can be written: a script, a package, a notebook's cell, another Python."""

import signal
import subprocess
import sys

import pytest

from support.processes import is_running
from support.waiting import wait_until

PROGRAM = """
import dataclasses, pathlib, sys
from sandlot import sandboxed

@dataclasses.dataclass
class Report:
    path: pathlib.Path
    total: int

def add(numbers):
    return sum(n * FACTOR for n in numbers)

FACTOR = 2

@sandboxed
def work(path: pathlib.Path, *numbers) -> Report:
    return Report(path / "b", add(numbers))
"""
USE = "print(work(pathlib.Path('a'), 1, 2))"
PRINTED = "Report(path=PosixPath('a/b'), total=6)\n"


def run(gateway, *argv, cwd, **env):
    done = subprocess.run(argv, cwd=cwd, env={**gateway.env, **env}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("start", ["", "from __future__ import annotations"])
def test_a_script_with_a_bom_and_crlf(local_gateway, tmp_path, start):
    (tmp_path / "main.py").write_text(start + PROGRAM + USE, "utf-8-sig", newline="\r\n")
    assert run(local_gateway, sys.executable, "main.py", cwd=tmp_path) == PRINTED


def test_an_installed_package_with_relative_imports(local_gateway, tmp_path):
    package = tmp_path / "site-packages/mine"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "rates.py").write_text("FACTOR = 2\nOFFSET = 0")
    source = PROGRAM.replace("FACTOR = 2", "from .rates import FACTOR")
    (package / "jobs.py").write_text(
        source.replace("    return sum(", "    from . import rates\n    return rates.OFFSET + sum(")
    )
    code = f"from mine.jobs import *; {USE}"
    assert run(local_gateway, sys.executable, "-c", code, cwd=tmp_path, PYTHONPATH=str(package.parent)) == PRINTED


def test_a_notebook_whose_cells_are_run_again(local_gateway, tmp_path):
    cells = [
        PROGRAM.replace("total: int", "stale: int"),
        *PROGRAM.split("\n\n"),
        f"await __import__('asyncio').sleep(0)\n{USE}",
    ]
    notebook = (
        "from IPython.core.interactiveshell import InteractiveShell\nshell = InteractiveShell.instance()\n"
        f"for cell in {cells!r}: shell.run_cell(cell, store_history=True).raise_error()"
    )
    assert run(local_gateway, sys.executable, "-c", notebook, cwd=tmp_path, IPYTHONDIR=str(tmp_path)) == PRINTED


def test_a_caller_on_another_minor_version(local_gateway, other_python, tmp_path):
    versions = "\nprint(sandboxed(lambda: sys.version_info[1])() != sys.version_info[1])"
    (tmp_path / "main.py").write_text(PROGRAM + USE + versions)
    assert run(local_gateway, other_python, "main.py", cwd=tmp_path) == PRINTED + "True\n"


def test_ctrl_c_stops_the_remote_work(local_gateway, tmp_path):
    with local_gateway.create() as box:
        (tmp_path / "main.py").write_text(
            f"import os, sandlot\nsandlot.Sandbox.connect({box.name!r}).venv_exec(None, lambda: os.system('sleep 703'))"
        )
        with subprocess.Popen([sys.executable, "main.py"], cwd=tmp_path, env=local_gateway.env) as caller:
            wait_until(lambda: is_running(box, "sleep 703"), "it to start")
            caller.send_signal(signal.SIGINT)
        assert caller.returncode == -signal.SIGINT
        wait_until(lambda: not is_running(box, "sleep 703"), "it to stop")
