"""AIO's groups of routes as one application, whose errors have AIO's shape."""

from functools import cache

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sandlot.errors import InvalidRequestError, SandlotError, describe_invalid
from sandlot_gateway.compat.aio import bash, browser, code, editor, failure, file, jupyter, mcp, nodejs, sandbox, shell
from sandlot_gateway.compat.aio.envelope import NotSupportedError


@cache
def app_for(gateway: FastAPI) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state = gateway.state
    for group in (sandbox, shell, bash, file, editor, jupyter, code, nodejs, browser, mcp):
        app.include_router(group.router)

    @app.exception_handler(SandlotError)
    async def ours(_: Request, error: SandlotError) -> Response:
        return failure(error)

    @app.exception_handler(RequestValidationError)
    @app.exception_handler(ValidationError)
    async def invalid(_: Request, error: RequestValidationError | ValidationError) -> Response:
        return failure(InvalidRequestError(describe_invalid(error.errors())))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, _: HTTPException) -> Response:
        return failure(NotSupportedError(f"{request.method} /v1/{request.path_params['route'][:200]}"))

    @app.exception_handler(ClientDisconnect)
    async def hung_up(_: Request, __: ClientDisconnect) -> Response:
        return failure(InvalidRequestError("The request was cut short."))

    return app
