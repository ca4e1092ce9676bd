"""The programs that scripts/setup/program fetches."""

import subprocess
from functools import cache
from pathlib import Path


@cache
def program(name: str) -> str:
    script = Path(__file__).resolve().parents[2] / "scripts/setup/program"
    return subprocess.check_output([script, name], text=True).strip()
