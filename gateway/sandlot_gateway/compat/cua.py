"""The one route of Cua's computer server.

Its client takes any reply but `data: {...}` for a lost command, and sends that again, so errors have this shape too.
The second try goes to /ws unless the reply was empty. We do not serve /ws, so nothing runs twice.
"""

import asyncio
import json
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel, ValidationError
from starlette.types import Receive, Scope, Send

from sandlot.errors import InvalidRequestError, SandlotError, describe_invalid
from sandlot_core import audit, large_json
from sandlot_gateway.auth.context import Caller, Tenant
from sandlot_gateway.limits import bodies
from sandlot_gateway.server import routing
from sandlot_gateway.server.keep_alive import with_keep_alive

router = routing.router("/s/{name}", "Other products' clients")
# The client gives up at 300 s, whatever it has been sent.
_ANSWER_SECONDS = 285


class Command(BaseModel, defer_build=True):
    command: str
    params: dict[str, Any] | None = None


def failure(error: SandlotError) -> Response:
    audit.note(problem=error.code)
    return _answer(json.dumps({"success": False, "error": str(error)}).encode())


def _answer(fields: bytes) -> Response:
    return Response(b"".join((b"data: ", fields, b"\n\n")), media_type="text/plain")


class _Reply(Response):
    def __init__(self, caller: Tenant, name: str) -> None:
        super().__init__()
        self._caller = caller
        self._name = name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await with_keep_alive(self._serve, scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        from sandlot_gateway.compat.cua_commands import perform

        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                order = Command.model_validate_json(await bodies.read_json(Request(scope, receive)))
                audit.note(tool=order.command[:64] if order.command.isidentifier() else "?")
                link = await self._caller.sandboxes.link(self._name)
                fields = {"success": True, **await perform(link, order.command, order.params or {})}
                reply = _answer(await large_json.encode_off_loop(fields))
        except SandlotError as error:
            reply = failure(error)
        except ValidationError as error:
            reply = failure(InvalidRequestError(describe_invalid(error.errors())))
        except TimeoutError:
            reply = failure(SandlotError("The command is still running, but Cua's client will wait no longer."))
        await reply(scope, receive, send)


@router.post("/cmd")
async def call_as_cua(name: str, caller: Caller) -> Response:
    """For the `cua-computer` package. It takes `{command, params}`, and answers `data: ` and a JSON object."""
    return _Reply(caller, name)
