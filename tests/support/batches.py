"""Batches with `isolation: namespace` over plain HTTP, and the sandboxes that they share."""

import json
from collections.abc import Iterator

from sandlot import Result


def lines(gateway, runs, key=None, **fields) -> Iterator[dict]:
    """As they come. A run is Python's source, or a body."""
    body = {"runs": [{"python": run} if isinstance(run, str) else run for run in runs], "isolation": "namespace"}
    headers = {"Idempotency-Key": key} if key else {}
    with gateway.http.stream("POST", "/batch", json=body | fields, headers=headers) as reply:
        assert reply.status_code == 200, reply.read()
        yield from (json.loads(line) for line in reply.iter_lines() if line)


def batch(gateway, runs, key=None, **fields) -> list[Result]:
    """In the order of the runs."""
    found = list(lines(gateway, runs, key, **fields))
    assert all("index" in line for line in found), found[-1]
    return [Result.model_validate(line["result"]) for line in sorted(found, key=lambda line: line["index"])]


def in_one_sandbox(gateway, *runs, **fields) -> list[Result]:
    """One after another, so that no second sandbox is needed."""
    return batch(gateway, runs, concurrency=1, **fields)


def shared_sandboxes(gateway) -> list[dict]:
    found = gateway.http.get("/sandboxes", params={"search": "shared-"}).raise_for_status().json()["items"]
    return [each for each in found if each["name"].startswith("shared-")]


def delete_shared_sandboxes(gateway) -> None:
    for each in shared_sandboxes(gateway):
        gateway.http.delete(f"/sandboxes/{each['name']}")
