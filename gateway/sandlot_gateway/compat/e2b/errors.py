"""Errors in the three shapes that E2B's SDKs read: plain JSON, a Connect reply, and the end of a Connect stream."""

import re

from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.types import Scope

from sandlot.errors import AuthenticationError, SandboxGoneError, SandboxNotFoundError, SandlotError
from sandlot_core import audit
from sandlot_gateway.compat.e2b import envelopes
from sandlot_gateway.server.problems import headers_for

_RPC = re.compile(r"/e2b/(process\.Process|filesystem\.Filesystem)/")
_GONE = 502
_CONNECT_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    408: "deadline_exceeded",
    409: "failed_precondition",
    413: "invalid_argument",
    429: "resource_exhausted",
    501: "unimplemented",
    502: "unavailable",
    503: "unavailable",
    504: "deadline_exceeded",
    507: "resource_exhausted",
}


class NotSupportedError(SandlotError):
    code, status = "not_supported", 501

    def __init__(self, what: str, advice: str = "See docs/e2b.md for what is.") -> None:
        super().__init__(f"{what} is not supported by Sandlot. {advice}")


class AlreadyExistsError(SandlotError):
    code, status = "already_exists", 409


class DeadlineError(SandlotError):
    code, status = "deadline_exceeded", 504


def failure(scope: Scope, error: SandlotError) -> Response:
    status, _ = _translated(scope, error)
    headers = headers_for(error, status)
    if not _RPC.match(scope["path"]):
        return JSONResponse(plain_error(scope, error), status, headers)
    if scope["state"].get("is_stream") and status != _GONE and not isinstance(error, AuthenticationError):
        return Response(envelopes.last({"error": connect_error(scope, error)}), media_type=envelopes.MEDIA_TYPE)
    return JSONResponse(connect_error(scope, error), status, headers)


def plain_error(scope: Scope, error: SandlotError) -> dict[str, object]:
    status, message = _translated(scope, error)
    return {"code": status, "message": message}


def connect_error(scope: Scope, error: SandlotError) -> dict[str, str]:
    status, message = _translated(scope, error)
    code = error.code if isinstance(error, AlreadyExistsError) else _CONNECT_CODES.get(status, "internal")
    return {"code": code, "message": message}


def _translated(scope: Scope, error: SandlotError) -> tuple[int, str]:
    audit.note(problem=error.code)
    message = str(error).encode(errors="replace").decode()
    if isinstance(error, SandboxNotFoundError | SandboxGoneError):
        # The SDKs look for these words.
        return (_GONE, f"The sandbox was not found. {message}") if "sandbox" in scope["state"] else (404, message)
    return 400 if error.status == 422 else error.status, message
