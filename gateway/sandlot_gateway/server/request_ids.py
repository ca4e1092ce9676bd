"""Give each request an id, which joins its reply to its lines in the logs."""

import re
import secrets

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandlot_core import audit

_HEADER = b"x-request-id"
_PLAIN = re.compile(rb"[\w.:-]{1,64}")
_REPLIES = ("http.response.start", "websocket.accept", "websocket.http.response.start")


def assign(scope: Scope) -> str:
    """It lasts as long as the request's task, since the server logs an unforeseen error after we have returned."""
    given = next((value for name, value in scope["headers"] if name == _HEADER), b"")
    request_id = given.decode() if _PLAIN.fullmatch(given) else secrets.token_hex(16)
    audit.request_id.set(request_id)
    return request_id


class RequestIds:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        header = _HEADER, assign(scope).encode()

        async def send_with_id(message: Message) -> None:
            if message["type"] in _REPLIES:
                message = {**message, "headers": [*(message.get("headers") or ()), header]}
            await send(message)

        await self._app(scope, receive, send_with_id)
