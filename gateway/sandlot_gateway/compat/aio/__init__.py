"""AIO Sandbox's HTTP API. Its many routes are an application of their own, built at the first call."""

import re

from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from sandlot.errors import SandlotError
from sandlot_core import audit
from sandlot_gateway.server import routing
from sandlot_gateway.server.keep_alive import with_keep_alive

router = routing.router("/s/{name}/v1", "Other products' clients")
_RAW_BYTES = re.compile(r"/v1/(browser/screenshot|file/(up|down)load)$")


def is_json(path: str) -> bool:
    return not _RAW_BYTES.search(path)


def failure(error: SandlotError) -> Response:
    """The client reads the body of a 422 as FastAPI's, with a list in `detail`."""
    audit.note(problem=error.code)
    message = str(error).encode(errors="replace").decode()
    detail = [{"loc": [], "msg": message, "type": error.code}]
    return JSONResponse({"success": False, "message": message, "data": None, "detail": detail}, error.status)


class _Handover(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from sandlot_gateway.compat.aio.app import app_for

        app = app_for(scope["app"])
        inner = dict(scope)
        try:
            await (with_keep_alive(app, inner, receive, send) if is_json(scope["path"]) else app(inner, receive, send))
        finally:
            audit.note(tool=inner["route"].path.partition("/v1/")[2])


@router.api_route("/{route:path}", methods=["GET", "PUT", "PATCH", "DELETE"], include_in_schema=False)
@router.post("/{route:path}")
async def call_as_aio(name: str, route: str) -> Response:
    """For the `agent-sandbox` package, which defines the routes, their methods and their bodies."""
    return _Handover()
