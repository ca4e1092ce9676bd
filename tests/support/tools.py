"""The programs that scripts/setup/program fetches."""

import subprocess
from functools import cache

from support.paths import ROOT


@cache
def program(name: str) -> str:
    script = ROOT / "scripts/setup/program"
    return subprocess.check_output([script, name], text=True).strip()
