"""AIO's `sandbox` group: what the sandbox is and has."""

from pydantic import BaseModel, ValidationError

import sandlot
from sandlot.models.work import Work
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio import cells
from sandlot_gateway.compat.aio.envelope import HOME, Reply, group, reply

router = group("sandbox")
_PROBE = """
import os, platform, shutil, subprocess, sys, time
node = shutil.which("node")
result = {
    "system": {
        "os": platform.system(),
        "os_version": platform.release(),
        "arch": platform.machine(),
        "user": os.environ.get("USER") or str(os.getuid()),
        "timezone": time.tzname[0],
    },
    "runtime": {
        "python": [{"ver": platform.python_version(), "bin": sys.executable}],
        "nodejs": [{"ver": subprocess.getoutput("node --version"), "bin": node}] if node else [],
    },
    "tools": [name for name in "bash curl git jq npm pip uv wget".split() if shutil.which(name)],
}
"""
_PYTHON_PACKAGES = """
from importlib.metadata import distributions
print(*sorted({f"{each.name}=={each.version}" for each in distributions()}, key=str.lower), sep="\\n")
"""


class _Findings(BaseModel):
    system: dict[str, str]
    runtime: dict[str, list[dict[str, str]]]
    tools: list[str]


@router.get("")
async def context(link: Linked) -> Reply:
    try:
        found = _Findings.model_validate((await cells.run(link, Work(python=_PROBE, cwd="/"))).result)
    except ValidationError:
        raise link.malformed() from None
    folders = {"home_dir": HOME, "workspace": HOME}
    detail = {
        "system": {**found.system, **folders, "occupied_ports": []},
        "runtime": found.runtime,
        "utils": [{"category": "commands", "tools": [{"name": name} for name in found.tools]}],
    }
    summary = f"A Linux sandbox. Its home folder is {HOME}, and /tmp is writable too."
    return reply(summary, **folders, version=sandlot.__version__, detail=detail, success=True)


@router.get("/packages/python")
async def python_packages(link: Linked) -> Reply:
    return reply(await cells.ask(link, "python3", "-c", _PYTHON_PACKAGES) or "")


@router.get("/packages/nodejs")
async def node_packages(link: Linked) -> Reply:
    return reply(await cells.ask(link, "npm", "list", "--depth=0") or "")
