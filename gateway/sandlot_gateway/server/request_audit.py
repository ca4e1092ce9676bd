"""Give each request its line in the audit log. The code that serves it adds the key, the sandbox and the outcome."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandlot_core import audit
from sandlot_gateway.server import metrics

_PROBES = ("/healthz", "/readyz", "/metrics")
_SWITCHING_PROTOCOLS, _FAILED = 101, 500


class RequestAudit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] in _PROBES:
            await self._app(scope, receive, send)
            return

        async def send_noting_status(message: Message) -> None:
            if status := _SWITCHING_PROTOCOLS if message["type"] == "websocket.accept" else message.get("status"):
                line["status"] = status
            await send(message)

        began, source = time.monotonic(), (scope.get("client") or [""])[0].removeprefix("::ffff:") or None
        method = scope.get("method", "WEBSOCKET")
        with audit.recording("request", requestId=audit.request_id.get(), source=source, method=method) as line:
            try:
                await self._app(scope, receive, send_noting_status)
            except Exception:
                line.update(status=line.get("status", _FAILED), problem="internal")
                raise
            finally:
                line.setdefault("action", getattr(scope.get("route"), "name", None))
                seconds = time.monotonic() - began
                line["seconds"] = round(seconds, 3)
                metrics.count_request(line, seconds)
