"""Searching, sorting and paging the lists."""

import uuid

import pytest

from support.replies import problem, success
from support.waiting import wait_until


@pytest.fixture
def prefix():
    return f"list-{uuid.uuid4().hex[:8]}"


def names(gateway, route, prefix, **query):
    """From pages of two."""
    found, after = [], ""
    while after is not None:
        page = success(gateway.http.get(route, params={"search": prefix, "limit": 2, "after": after, **query}))
        found += [item["name"].removeprefix(f"{prefix}-") for item in page["items"]]
        after = page.get("next")
    return "".join(found)


def test_sandboxes_are_searched_and_sorted_across_pages(gateway, prefix):
    lifetimes = {"a": 900, "b": None, "c": 10**8, "d": 600}
    try:
        for name, seconds in lifetimes.items():
            success(gateway.http.post("/sandboxes", json={"name": f"{prefix}-{name}", "ttlSeconds": seconds}), 201)
        wait_until(lambda: names(gateway, "/sandboxes", prefix, search=f"RUNNING python {prefix}") == "abcd")
        orders = [names(gateway, "/sandboxes", prefix, sort=sort) for sort in ("-name", "expiresAt", "-createdAt")]
        assert orders == ["dcba", "dacb", "dcba"]
        assert names(gateway, "/sandboxes", prefix, search=f"{prefix} paused") == ""
    finally:
        for name in lifetimes:
            gateway.http.delete(f"/sandboxes/{prefix}-{name}")


def test_executions_are_searched_and_sorted_across_pages(gateway, prefix):
    sandboxes = {"a": "absent-z", "b": "absent", "c": "absent-z"}
    try:
        for name, sandbox in sandboxes.items():
            spec = {"name": f"{prefix}-{name}", "sandbox": sandbox, "shell": "true"}
            success(gateway.http.post("/executions", json=spec), 201)
        wait_until(lambda: names(gateway, "/executions", prefix, sort="sandbox") == "bac")
        assert names(gateway, "/executions", prefix, search=f"{prefix} absent-z", sort="-sandbox") == "ca"
    finally:
        for name in sandboxes:
            gateway.http.delete(f"/executions/{prefix}-{name}")


def test_an_unknown_order_is_refused(gateway):
    assert "expiresAt" in problem(gateway.http.get("/sandboxes?sort=size"), 422, "invalid_request")
