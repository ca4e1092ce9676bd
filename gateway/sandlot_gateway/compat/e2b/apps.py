"""E2B's two groups of routes, each as an application whose errors have E2B's shape."""

from functools import cache

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sandlot.errors import InvalidRequestError, SandlotError, describe_invalid
from sandlot_gateway.compat.e2b import (
    creation,
    filesystem,
    health,
    interpreter,
    processes,
    sandboxes,
    templates,
    transfers,
)
from sandlot_gateway.compat.e2b.errors import NotSupportedError, failure

_BUILD_ADVICE = "To build a template, run `sandlot build --name NAME FOLDER`, and give NAME as the template's id."


@cache
def control_plane(gateway: FastAPI) -> FastAPI:
    return _application(gateway, creation.router, sandboxes.router, templates.router)


@cache
def in_sandbox(gateway: FastAPI) -> FastAPI:
    modules = (processes, interpreter, filesystem, transfers, health)
    return _application(gateway, *(module.router for module in modules))


def _application(gateway: FastAPI, *routers: APIRouter) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state = gateway.state
    for router in routers:
        app.include_router(router)

    @app.exception_handler(SandlotError)
    async def ours(request: Request, error: SandlotError) -> Response:
        return failure(request.scope, error)

    @app.exception_handler(RequestValidationError)
    async def invalid_request(request: Request, error: RequestValidationError) -> Response:
        findings = [{**found, "loc": found["loc"][1:] or found["loc"]} for found in error.errors()]
        return failure(request.scope, InvalidRequestError(describe_invalid(findings)))

    @app.exception_handler(ValidationError)
    async def invalid(request: Request, error: ValidationError) -> Response:
        return failure(request.scope, InvalidRequestError(describe_invalid(error.errors())))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, _: HTTPException) -> Response:
        path = request.scope["path"]
        advice = [_BUILD_ADVICE] if "/templates" in path else []
        return failure(request.scope, NotSupportedError(f"{request.method} {path[:200]}", *advice))

    @app.exception_handler(ClientDisconnect)
    async def hung_up(request: Request, _: ClientDisconnect) -> Response:
        return failure(request.scope, InvalidRequestError("The request was cut short."))

    @app.exception_handler(Exception)
    async def unforeseen(request: Request, _: Exception) -> Response:
        return failure(request.scope, SandlotError("The gateway failed. Its log has the details.", code="internal"))

    return app
