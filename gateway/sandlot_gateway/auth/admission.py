"""Serve a caller who is known: within its tenant's limits, and only for as long as its key or ticket is valid."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandlot.errors import AuthenticationError, SandlotError
from sandlot_core import audit
from sandlot_core.buffers import Holding
from sandlot_gateway.auth import queued_route
from sandlot_gateway.auth.api_keys import ApiKey
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.limits.metering import Meter, Stalled
from sandlot_gateway.limits.usage import Usage
from sandlot_gateway.server.problems import problem

_POLICY_VIOLATION = 1008
_FREEING = ("/cancel", "/signal", "/SendSignal")


async def serve(
    fleet: Fleet,
    key: ApiKey,
    app: ASGIApp,
    scope: Scope,
    receive: Receive,
    send: Send,
    *,
    until: float | None = None,
    failure: Callable[[SandlotError], ASGIApp] = problem,
) -> None:
    """`until` is when a ticket expires. `failure` gives an error the shape that the caller reads."""
    audit.note(tenant=key.namespace, key=key.name, keyId=key.id)
    is_websocket = scope["type"] == "websocket"
    is_queued = not is_websocket and scope["path"] == queued_route.PATH
    failure = queued_route.failure if is_queued else failure
    deadline = asyncio.timeout(None if until is None else until - time.time())
    has_answered = False

    async def send_unless_expired(message: Message) -> None:
        nonlocal has_answered
        if not deadline.expired():
            has_answered = True
            await send(message)

    def revoked() -> None:
        if not deadline.expired():
            deadline.reschedule(0)

    try:
        with fleet.queues[key.namespace].place() if is_queued else _now(fleet.usage[key.namespace], scope) as holding:
            scope.setdefault("state", {}).update(namespace=key.namespace, key_id=key.id, holding=holding)
            # The blank lines that keep a queued request alive must not wait for room.
            meter = Meter(holding, receive, send_unless_expired, may_stream=not is_queued)
            async with deadline:
                with fleet.keys.watching(key, revoked):
                    await app(scope, meter.receive, meter.send)
        if not deadline.expired():
            return
        error: SandlotError = _ended()
    except Stalled:
        audit.note(problem="stalled")
        return
    except Exception as raised:
        # Starlette wraps an error that comes once a reply has begun.
        found = _ended() if deadline.expired() else raised.__cause__ if type(raised) is RuntimeError else raised
        if not isinstance(found, SandlotError):
            raise
        error = found
    # A reply that has begun is left unfinished, so the server cuts the connection, and the caller knows.
    audit.note(problem=error.code)
    if not has_answered:
        await failure(error)(scope, receive, send)
    elif is_websocket:
        with suppress(OSError, RuntimeError):
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": str(error)[:100]})


@contextmanager
def _now(usage: Usage, scope: Scope) -> Iterator[Holding]:
    """Count a request against the limits, or refuse it."""
    is_websocket = scope["type"] == "websocket"
    frees = not is_websocket and (scope["method"] == "DELETE" or scope["path"].endswith(_FREEING))
    usage.count_request()
    with usage.connection() if is_websocket else usage.call(frees=frees), usage.budget.holding() as holding:
        yield holding


def _ended() -> AuthenticationError:
    return AuthenticationError("The ticket or the API key has expired, or has been revoked.")
