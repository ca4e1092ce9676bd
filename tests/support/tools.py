"""The programs that scripts/setup/program fetches, and those from npm."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from support.paths import ROOT


@cache
def program(name: str) -> str:
    script = ROOT / "scripts/setup/program"
    return subprocess.check_output([script, name], text=True).strip()


def npm_project(name: str, parent: Path) -> Path:
    """A copy of that folder of support/programs, with its locked packages."""
    folder = shutil.copytree(ROOT / "tests/support/programs" / name, parent / name)
    env = {**os.environ, "PATH": f"{Path(program('node')).parent}:{os.environ['PATH']}"}
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, env=env, check=True)
    return folder
