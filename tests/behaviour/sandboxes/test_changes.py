"""Labels, and changes to a sandbox's lifetime and network."""

import time
import uuid
from datetime import datetime, timedelta

import pytest

from sandlot import InvalidRequestError, Sandbox
from sandlot.models.labels import MAX_LABELS
from support.replies import problem, success
from support.waiting import wait_until


def age(box):
    return time.time() - datetime.fromisoformat(box.info.created_at).timestamp()


def test_labels_are_shown_filtered_by_inherited_and_merged(gateway):
    def having(**labels):
        return {box.name for box in Sandbox.list(labels={"job": job, **labels}, **gateway.access)}

    job = uuid.uuid4().hex
    labels = {"job": job, "example.com/Step_1": "7", "empty": ""}
    with gateway.create(labels={**labels, "example.com/Step_1": 7}) as box:
        assert box.info.labels == labels
        with box.fork(paused=True) as heir, box.fork(paused=True, labels={"job": job, "own": "yes"}) as other:
            assert (heir.info.labels, other.info.labels) == (labels, {"job": job, "own": "yes"})
            wait_until(lambda: having() == {box.name, heir.name, other.name})
            wait_until(lambda: having(empty="") == {box.name, heir.name})
            assert having(own="Yes") == having(empty="", own="yes") == set()
            assert other.update(labels={"own": None, "new": "1", "absent": None}).labels == {"job": job, "new": "1"}
            assert heir.update(labels=None).labels == {}
        full = {f"key{number}": "" for number in range(MAX_LABELS - len(labels))}
        box.update(labels=full)
        with pytest.raises(InvalidRequestError, match="65 labels, and the limit is 64"):
            box.update(labels={"more": ""})
        assert len(box.update(labels={"more": "", "empty": None}).labels) == MAX_LABELS


def test_a_repeated_create_must_have_the_same_labels(gateway):
    headers, body = {"Idempotency-Key": uuid.uuid4().hex}, {"paused": True, "labels": {"a": "1"}}
    name = success(gateway.http.post("/sandboxes", json=body, headers=headers), 201)["name"]
    # Sandlot's own label, which holds the key, outlasts the user's.
    assert success(gateway.http.patch(f"/sandboxes/{name}", json={"labels": None}))["labels"] == {}
    assert success(gateway.http.post("/sandboxes", json=body, headers=headers), 201)["name"] == name
    problem(gateway.http.post("/sandboxes", json={**body, "labels": {"a": "2"}}, headers=headers), 409)
    gateway.http.delete(f"/sandboxes/{name}")


def test_a_bad_label_is_refused_with_the_rule(gateway, box):
    for key, value, said in [
        ("my key", "a", "cannot be a label's key"),
        ("Example.com/a", "a", "lowercase domain"),
        ("a/b/c", "a", "cannot be a label's key"),
        ("", "a", "cannot be a label's key"),
        ("a", "b\n", "cannot be the value of a"),
        ("a", "é", "ASCII"),
        ("a", "b" * 64, "up to 63"),
        ("sandlot.dev/execution", "a", "Sandlot's own"),
    ]:
        assert said in problem(gateway.http.post("/sandboxes", json={"labels": {key: value}}), 422)
        assert said in problem(gateway.http.patch(f"/sandboxes/{box.name}", json={"labels": {key: value}}), 422)
        assert said in problem(gateway.http.get("/sandboxes", params={"label": f"{key}={value}"}), 422)
    assert "KEY=VALUE" in problem(gateway.http.get("/sandboxes?label=team"), 422)
    many = {f"key{number}": "" for number in range(MAX_LABELS + 1)}
    assert "at most 64" in problem(gateway.http.post("/sandboxes", json={"labels": many}), 422)


def test_a_network_changes_at_once_and_a_paused_sandbox_is_not_woken(gateway, world):
    fetch = ["curl", "-fsS", f"{world.allowed_url}/data.json"]
    host, _, port = world.allow[0].partition(":")
    hold = f"""
import http.client, os
tunnel = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
tunnel.set_tunnel({host!r}, {port or 80})
tunnel.connect()
print("open", flush=True)
tunnel.sock.recv(1)
"""
    with gateway.create() as box:
        assert box.update(network={"allow": world.allow}).network.allow == world.allow
        assert box.exec(fetch).ok
        holder = box.start(["python3", "-c", hold])
        assert holder.read(wait=30).stdout.startswith("open")
        assert box.update(network={"packages": True}).network.allow == []
        assert box.exec(fetch).error.type == "NetworkRefused"
        holder.wait(timeout=30)

        box.pause()
        info = box.update(network={"allow": world.allow}, idle_seconds="10m", ttl_seconds=None)
        assert (info.idle_seconds, info.expires_at, box.refresh().phase) == (600, None, "Paused")
        assert box.exec(fetch).ok
        assert (box.update(network=None).network, box.info.idle_seconds) == (None, 600)
        assert box.exec(fetch).error.type == "NetworkRefused"


def test_a_lifetime_is_extended_and_its_end_can_pause(gateway):
    with gateway.create(on_expiry="pause") as box:
        box.files.write("kept", "yes")
        info = box.extend("2h")
        assert (info.ttl_seconds, info.on_expiry) == (3 * 3600, "pause")
        assert datetime.fromisoformat(info.expires_at) - datetime.fromisoformat(info.created_at) == timedelta(hours=3)
        wait_until(lambda: age(box) > 1)
        with pytest.raises(InvalidRequestError, match=r"counts from its creation.*has passed already"):
            box.update(ttl_seconds=1, labels={"a": "b"})
        assert (box.refresh().ttl_seconds, box.info.labels) == (3 * 3600, {})

        box.update(ttl_seconds=int(age(box)) + 3)
        wait_until(lambda: box.refresh().phase == "Paused", "it to expire")
        assert box.extend(60).expires_at is None
        assert box.exec("cat kept").stdout == "yes"
