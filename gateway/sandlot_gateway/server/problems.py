"""Every error leaves as an RFC 9457 problem document with a stable `code`."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from sandlot.errors import InvalidRequestError, RateLimitError, SandlotError, describe_invalid
from sandlot.models.fields import Model
from sandlot_core import audit

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}, 503: {"Retry-After": "1"}}


class Problem(Model):
    """An error of Sandlot's own. Code that fails in a sandbox is a Result instead."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    """A stable name for the problem."""
    detail: str
    """What happened, and what to do."""


def problem(error: SandlotError, status: int | None = None) -> Response:
    status = status or error.status
    detail = str(error).encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, code=error.code, detail=detail)
    audit.note(problem=error.code)
    return Response(body.model_dump_json(), status, headers_for(error, status), MEDIA_TYPE)


def headers_for(error: SandlotError, status: int) -> dict[str, str] | None:
    return {"Retry-After": str(error.retry_after)} if isinstance(error, RateLimitError) else _HEADERS.get(status)


def install(app: FastAPI) -> None:
    @app.exception_handler(SandlotError)
    async def ours(_: HTTPConnection, error: SandlotError) -> Response:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        findings = [{**found, "loc": found["loc"][1:] or found["loc"]} for found in error.errors()]
        return problem(InvalidRequestError(describe_invalid(findings)))

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}: {request.method} {request.url.path[:200]}. The routes are listed at /docs."
        response = problem(SandlotError(detail, code=code), error.status_code)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(ClientDisconnect)
    async def hung_up(_: Request, __: ClientDisconnect) -> Response:
        return problem(InvalidRequestError("The request's body was cut short."))

    @app.exception_handler(Exception)
    async def unforeseen(_: Request, __: Exception) -> Response:
        return problem(SandlotError("The gateway failed. Its log has the details.", code="internal"))
