"""The commands that start a shell, and the guest's own Python.

With `image` or `root` the guest runs from the toolkit, whose programs are started through its own loader, so that they
use no library of the image's. `runtime/toolkit.py` makes it.
"""

from __future__ import annotations

import os
import shutil
import sys

import sandlot_guest
from sandlot_protocol.constants import GUEST_FOLDER, TOOLKIT

PACKAGE_PARENT = os.path.dirname(sandlot_guest.__path__[0])
IN_TOOLKIT = PACKAGE_PARENT.startswith(f"{TOOLKIT}/")
BUSYBOX = f"{TOOLKIT}/bin/busybox"
OWN_VARIABLES = {"LC_ALL": "C"} if IN_TOOLKIT else os.environ
_LOADER = [f"{TOOLKIT}/lib/ld.so", "--inhibit-cache", "--library-path", f"{TOOLKIT}/lib"]
_SHELL_FOLDERS = "/bin:/usr/bin:/usr/local/bin"
_SCRIPTS_FOLDER = f"{GUEST_FOLDER}/sandlot_guest"


def bash() -> list[str]:
    """For the guest's own scripts."""
    return _shell("bash")


def shell() -> list[str]:
    """For a user's."""
    return _shell("bash", "sh")


def _shell(*names: str) -> list[str]:
    if not IN_TOOLKIT:
        return ["/bin/bash"]
    found = next(filter(None, (shutil.which(name, path=_SHELL_FOLDERS) for name in names)), None)
    return [found] if found else [*_LOADER, f"{TOOLKIT}/bin/bash"]


def own_python(module: str) -> list[str]:
    """Runs the `main` of one of the guest's modules in the guest's own interpreter."""
    code = f"import sys; sys.path.append({PACKAGE_PARENT!r}); from sandlot_guest.{module} import main; main()"
    return [*(_LOADER if IN_TOOLKIT else ()), sys.executable, "-Xutf8", "-ISc", code]


def image_python(python: str, module: str) -> list[str]:
    """The same in an interpreter of the user's, with its packages and its variables."""
    code = f"import sys; sys.path[0] = {PACKAGE_PARENT!r}; from sandlot_guest.{module} import main; main()"
    return [python, "-u", "-c", code]


def with_own_scripts(command: list[str]) -> list[str]:
    """SDKs name the script that makes environments by its path in Sandlot's images."""
    if IN_TOOLKIT and command[1:3] == ["-I", f"{_SCRIPTS_FOLDER}/environments.py"]:
        return [*command[:2], f"{TOOLKIT}/environments.py", *command[3:]]
    return command
