"""Read the gateway's replies, checking their form on the way."""

import httpx


def problem(reply: httpx.Response, status: int, code: str | None = None) -> str:
    """The `detail` of a problem document."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"].startswith("application/problem+json")
    body = reply.json()
    assert body["code"] == code if code else body["code"]
    return body["detail"]


def success(reply: httpx.Response, status: int = 200) -> dict:
    assert reply.status_code == status, reply.text
    return reply.json()
