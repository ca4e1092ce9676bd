"""AIO's `nodejs` group: a script in a new Node process."""

import secrets
from contextlib import suppress

from pydantic import Field

from sandlot.errors import SandlotError
from sandlot.models import fields
from sandlot.models.results import Result
from sandlot.models.work import Work
from sandlot_core.guests.link import Link
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio import cells
from sandlot_gateway.compat.aio.envelope import Body, NotSupportedError, Path, Reply, group, reply
from sandlot_gateway.services import files

router = group("nodejs")
_SCRIPT = "__main__.js"


class Execute(Body):
    code: str
    timeout: fields.Timeout = cells.DEFAULT_SECONDS
    stdin: str | None = None
    files: dict[fields.Path, str] = Field(default_factory=dict, max_length=256)
    cwd: Path | None = None


async def run_script(link: Link, script: Execute) -> Result:
    """It runs in a folder of its own, with its files, unless it has a `cwd`."""
    folder = f"/tmp/node-{secrets.token_hex(8)}"
    work = Work(
        command=["node", f"{folder}/{_SCRIPT}"],
        cwd=script.cwd or folder,
        stdin=script.stdin,
        # So that it finds what npm installed where it runs, or in the home folder.
        env={"NODE_PATH": "node_modules:/workspace/node_modules"},
        timeout_seconds=script.timeout,
    )
    try:
        for name, text in {**script.files, _SCRIPT: script.code}.items():
            await files.write_bytes(link, f"{folder}/{name}", text.encode())
        return await cells.run(link, work)
    finally:
        with suppress(SandlotError):
            await files.delete(link, folder, recursive=True)


@router.post("/execute")
async def execute(body: Execute, link: Linked) -> Reply:
    result = await run_script(link, body)
    return reply(cells.describe(result, "javascript", body.code), success=result.ok)


@router.get("/info")
async def info(link: Linked) -> Reply:
    if not (version := await cells.ask(link, "node", "--version")):
        raise NotSupportedError("Node, in a sandbox whose image lacks it,")
    return reply(
        {
            "node_version": version,
            "npm_version": await cells.ask(link, "npm", "--version") or "",
            "supported_languages": ["javascript"],
            "description": "The Node of the sandbox's image.",
        }
    )
