"""A slow reply to another product's client begins with blanks. The real wait is too long for a real server's test."""

import asyncio

from fastapi import Response

from sandlot_gateway.server import keep_alive


def test_a_slow_failure_comes_after_blanks_with_one_status(monkeypatch):
    monkeypatch.setattr(keep_alive, "_INTERVAL_SECONDS", 0)
    sent = []

    async def send(message):
        sent.append(message)

    async def slow(scope, receive, send):
        while len(sent) < 3:
            await asyncio.sleep(0)
        await Response(b'{"success": false}', 404)(scope, receive, send)

    asyncio.run(keep_alive.with_keep_alive(slow, {"type": "http"}, None, send))

    assert [message["status"] for message in sent if "status" in message] == [200]
    assert b"".join(message.get("body", b"") for message in sent).startswith(b"\n\n")
    assert sent[-1]["body"] == b'{"success": false}'
