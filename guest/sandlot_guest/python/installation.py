"""Find the image's Python. With `image` or `root` it is not the guest's own, and may be missing, old or replaced."""

from __future__ import annotations

import json
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from sandlot_guest.image import accounts, programs
from sandlot_protocol.errors import Refusal

_OLDEST = (3, 10)
_PROBE_SECONDS = 20
# Any release of Python can run it.
_PROBE = (
    "import site,sys; print('\\n%d %d' % sys.version_info[:2]); "
    "print('\\0'.join(getattr(site, 'getsitepackages', list)()))"
)


class Installation(NamedTuple):
    program: str
    version: tuple[int, ...]
    site_packages: list[str]


_OWN = Installation(sys.executable, sys.version_info[:2], site.getsitepackages())


def find(env: Mapping[str, str]) -> Installation:
    """The first of `python3` and `python` on that PATH that is new enough. Raises a `Refusal` if none is."""
    if not programs.IN_TOOLKIT:
        return _OWN
    problem = "This sandbox's image has no Python on its PATH"
    for name in ("python3", "python"):
        if not (program := shutil.which(name, path=env.get("PATH"))):
            continue
        try:
            found = _probe(program, last_change(program), json.dumps(dict(env)))
        except OSError as error:  # Not remembered, since the process table may only be full for now.
            found = str(error)
        if isinstance(found, str):
            problem = f"This sandbox's {program} does not start ({found[-300:]})"
        elif found.version >= _OLDEST:
            return found
        else:
            problem = f"This sandbox's {program} is Python {_shown(found.version)}, which is too old"
    advice = f"Python calls need {_shown(_OLDEST)} or later. Commands, files and terminals work without it."
    raise Refusal("no_python", f"{problem}. {advice}")


def last_change(folder: str) -> int | None:
    with suppress(OSError):
        return os.stat(folder).st_ctime_ns
    return None


@lru_cache(8)
def _probe(program: str, _changed: int | None, env: str) -> Installation | str:
    """Or else why it does not start. Waiting holds up the whole guest, once."""
    try:
        done = subprocess.run(
            [program, "-c", _PROBE],
            env=json.loads(env),
            cwd="/",
            input=b"",
            capture_output=True,
            timeout=_PROBE_SECONDS,
            **accounts.for_popen(accounts.default()),
        )
        if done.returncode:
            return done.stderr.decode(errors="replace").strip() or f"it exited with code {done.returncode}"
        *_, version, folders, _ = os.fsdecode(done.stdout).split("\n")
        return Installation(program, tuple(map(int, version.split())), folders.split("\0"))
    except subprocess.TimeoutExpired:
        return f"it gave no answer in {_PROBE_SECONDS} s"
    except ValueError:
        return "it did not print its version"


def _shown(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
