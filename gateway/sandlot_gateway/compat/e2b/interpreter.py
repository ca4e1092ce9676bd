"""E2B's code interpreter: its routes for running code, and for contexts."""

import uuid
from typing import Annotated

from pydantic import ConfigDict, Field

from sandlot.errors import InvalidRequestError
from sandlot.models.fields import Env, Path
from sandlot_gateway.compat.e2b.bodies import Body
from sandlot_gateway.compat.e2b.cwd import refusing_bad_cwd
from sandlot_gateway.compat.e2b.errors import NotSupportedError
from sandlot_gateway.compat.e2b.execution import Execution
from sandlot_gateway.compat.e2b.target import Opened
from sandlot_gateway.server import routing
from sandlot_gateway.services import contexts
from sandlot_protocol.messages.contexts import Context
from sandlot_protocol.messages.runs import SessionKind

router = routing.router("/e2b", "E2B")

_KINDS: dict[str, SessionKind] = {"python": "python", "python3": "python", "bash": "shell", "sh": "shell"}
_LANGUAGES: dict[SessionKind, str] = {"python": "python", "shell": "bash"}
# Each language's default context is made when it is first used, so again after a pause.
_DEFAULTS: dict[SessionKind, str] = {"python": "default", "shell": "default-bash"}
_DEFAULT_KINDS = {name: kind for kind, name in _DEFAULTS.items()}


class Execute(Body):
    model_config = ConfigDict(alias_generator=str)

    code: str
    context_id: Annotated[str, Field(max_length=64)] = ""
    language: str = ""
    env_vars: Env = Field(default_factory=dict)


class CreateContext(Body):
    language: str = ""
    cwd: Path | None = None


@router.post("/execute")
async def e2b_execute(body: Execute, target: Opened) -> Execution:
    if body.context_id and body.language:
        raise InvalidRequestError("Give a context or a language, not both.")
    name = body.context_id or _DEFAULTS[_kind(body.language)]
    run, count = await contexts.next_cell(target.link, name, body.code, body.env_vars, make_as=_DEFAULT_KINDS.get(name))
    return Execution(target.link, run, count)


@router.post("/contexts")
async def e2b_create_context(body: CreateContext, target: Opened) -> dict[str, str]:
    with refusing_bad_cwd():
        return _described(await contexts.create(target.link, str(uuid.uuid4()), _kind(body.language), body.cwd))


@router.get("/contexts")
async def e2b_list_contexts(target: Opened) -> list[dict[str, str]]:
    await contexts.declare(target.link, _DEFAULTS["python"], "python")
    return [_described(context) for context in await contexts.list_contexts(target.link)]


@router.delete("/contexts/{name}")
async def e2b_remove_context(name: str, target: Opened) -> None:
    await contexts.remove(target.link, name)


@router.post("/contexts/{name}/restart")
async def e2b_restart_context(name: str, target: Opened) -> None:
    if kind := _DEFAULT_KINDS.get(name):
        await contexts.declare(target.link, name, kind)
    with refusing_bad_cwd():
        await contexts.restart(target.link, name)


def _kind(language: str) -> SessionKind:
    if not (kind := _KINDS.get(language.strip().lower() or "python")):
        raise NotSupportedError(f'The language "{language[:40]}"', "Use python or bash, or start it with commands.run.")
    return kind


def _described(context: Context) -> dict[str, str]:
    return {"id": context.name, "language": _LANGUAGES[context.kind], "cwd": context.cwd}
