"""AIO's `code` group: one route for both languages."""

from typing import Literal

from sandlot.models.fields import MAX_TIMEOUT_SECONDS, Label, Timeout
from sandlot.models.work import Work
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio import cells, jupyter, nodejs
from sandlot_gateway.compat.aio.envelope import Body, NotSupportedError, Path, Reply, group, reply

router = group("code")


class Execute(Body):
    language: Literal["python", "javascript"]
    code: str
    timeout: Timeout = cells.DEFAULT_SECONDS
    cwd: Path | None = None
    stateful: bool = False
    session_id: Label | None = None


@router.post("/execute")
async def execute(body: Execute, link: Linked) -> Reply:
    session = None
    if body.language == "javascript":
        if body.stateful:
            raise NotSupportedError("Stateful JavaScript")
        result = await nodejs.run_script(link, nodejs.Execute(code=body.code, timeout=body.timeout, cwd=body.cwd))
    elif body.stateful:
        session, result = await jupyter.run_cell(link, body.code, body.session_id, body.cwd, body.timeout)
    else:
        work = Work(python=body.code, cwd=body.cwd, timeout_seconds=body.timeout, want_result=False)
        result = await cells.run(link, work)
    return reply({**cells.describe(result, body.language, body.code), "session_id": session}, success=result.ok)


@router.get("/info")
async def info(link: Linked) -> Reply:
    limits = {"default_timeout": int(cells.DEFAULT_SECONDS), "max_timeout": MAX_TIMEOUT_SECONDS}
    languages = [
        {"language": language, "description": f"The image's {program}.", "runtime_version": version, **limits}
        for language, program in [("python", "python3"), ("javascript", "node")]
        if (version := await cells.ask(link, program, "--version"))
    ]
    return reply({"languages": languages})
