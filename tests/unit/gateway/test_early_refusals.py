"""E2B's clients are refused only once they have sent their request."""

import asyncio

import pytest

from sandlot_gateway.compat.e2b.early_refusals import after_the_body


@pytest.mark.parametrize(("status", "read_by_route", "unread"), [(400, 0, 0), (400, 1, 0), (400, 3, 0), (200, 1, 2)])
def test_the_rest_of_a_body_is_read_before_an_error_and_not_before_a_stream(status, read_by_route, unread):
    parts, left_at_reply = [{"type": "http.request", "more_body": more} for more in (True, True, False)], []

    async def from_client():
        return parts.pop(0)

    async def to_client(_):
        left_at_reply.append(len(parts))

    async def route(receive, send):
        for _ in range(read_by_route):
            await receive()
        await send({"type": "http.response.start", "status": status})

    asyncio.run(route(*after_the_body(from_client, to_client)))

    assert left_at_reply == [unread]
