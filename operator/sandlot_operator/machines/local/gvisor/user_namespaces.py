"""Say which setting of this machine keeps runsc from the user namespaces that it needs without root."""

import hashlib
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

_SYSCTLS = Path("/proc/sys")
_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_OPEN_VALUES = {"user.max_user_namespaces": 28_633, "kernel.unprivileged_userns_clone": 1}


def namespace_advice(runsc: Path) -> str | None:
    """For a runsc that could not start a sandbox. None if no setting stands in its way."""
    if not os.geteuid():
        return None
    for name, value in _OPEN_VALUES.items():
        if _sysctl(name) == "0":
            return f"Without root, runsc needs user namespaces. Turn them on with `sudo sysctl -w {name}={value}`."
    # AppArmor looks at the file that a link leads to.
    return _apparmor_advice(runsc.resolve()) if _sysctl(_APPARMOR) == "1" else None


def _apparmor_advice(runsc: Path) -> str:
    """Each command is one line, since a here-document would not survive being indented in a message."""
    name = f"sandlot-runsc-{hashlib.sha256(bytes(runsc)).hexdigest()[:8]}"
    pattern = re.sub(r'[][*?{}^"\\]', r"\\\g<0>", str(runsc))
    profile = ["abi <abi/4.0>,", f'profile {name} "{pattern}" flags=(unconfined) {{', "  userns,", "}"]
    return (
        f"AppArmor restricts user namespaces here ({_APPARMOR} is 1), and runsc needs them without root. "
        "Allow them for this runsc with these two commands, and try again:\n"
        f"  printf '%s\\n' {shlex.join(profile)} | sudo tee /etc/apparmor.d/{name}\n"
        f"  sudo apparmor_parser --replace /etc/apparmor.d/{name}"
    )


def _sysctl(name: str) -> str | None:
    with suppress(OSError):
        return (_SYSCTLS / name.replace(".", "/")).read_text().strip()
    return None
