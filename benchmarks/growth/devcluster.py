"""The development cluster's script, and the names that it fixes."""

import asyncio
import os
import shlex
from pathlib import Path

from benchmarks.growth.checks import GrowthError

SCRIPT = str(Path(__file__).resolve().parents[2] / "scripts" / "cluster")
TENANT = "sandboxes"
RELEASE = "sandlot-system"


async def cluster(*arguments: str) -> str:
    # In a session of its own, so that a second Ctrl-C does not cut the clean-up short.
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(SCRIPT, *arguments, stdout=pipe, stderr=pipe, start_new_session=True)
    output, complaint = await process.communicate()
    if process.returncode:
        raise GrowthError(f"scripts/cluster {shlex.join(arguments)} failed: {complaint.decode().strip()}")
    return output.decode()


async def refuse_any_other_cluster() -> None:
    """The benchmark cordons nodes and stops the operator, which no cluster in real use should suffer."""
    exports = dict(shlex.split(line)[1].split("=", 1) for line in (await cluster("env")).splitlines())
    for name in ("KUBECONFIG", "SANDLOT_URL", "SANDLOT_API_KEY"):
        if os.environ.get(name) != exports[name]:
            raise GrowthError(f'{name} is not the development cluster\'s. Run: eval "$(scripts/cluster env)"')
