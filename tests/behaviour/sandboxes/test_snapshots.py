"""Named snapshots."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from sandlot import (
    ConflictError,
    InvalidRequestError,
    NotFoundError,
    Sandbox,
    SandboxStartError,
    SnapshotError,
    sandboxed,
)
from support.decrypting import decrypted, refusal_to_decrypt
from support.replies import problem, success
from support.waiting import wait_until


@pytest.fixture
def name(gateway):
    chosen = f"snapshot-{secrets.token_hex(4)}"
    yield chosen
    gateway.http.delete(f"/snapshots/{chosen}")


@pytest.fixture
def without_files(gateway):
    """The name of a sandbox that has never run, and so cannot be saved."""
    made = success(gateway.http.post("/sandboxes", json={"paused": True}), 201)["name"]
    yield made
    gateway.http.delete(f"/sandboxes/{made}")


def notes_in(gateway, name):
    run = {"snapshot": name, "shell": "cat notes"}
    return success(gateway.http.post("/run", json=run))["stdout"]


def test_it_outlives_its_source_and_sandboxes_from_it_outlive_it(gateway, name):
    with gateway.create(env={"A": "source", "B": "source", "C": "source"}, network={"packages": True}) as source:
        source.files.write("notes", "set up")
        taken = source.snapshot(name, env={"B": "snapshot"}, revision="r1")
    assert (taken.phase, taken.sandbox, taken.revision, taken.root) == ("Ready", source.name, "r1", False)
    assert taken.size > 0
    assert Sandbox.get_snapshot(name, **gateway.access) == taken
    wait_until(lambda: taken in Sandbox.list_snapshots(**gateway.access), "any replica to list it")

    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        started = threads.map(lambda own: gateway.create(snapshot=name, env={"C": own}), ("first", "second"))
        first, second = map(stack.enter_context, started)
        assert (first.info.snapshot, first.info.network) == (name, None)
        assert first.exec("echo -n , changed >> notes").ok
        first.pause()

        Sandbox.delete_snapshot(name, **gateway.access)
        for call in (Sandbox.get_snapshot, Sandbox.delete_snapshot):
            with pytest.raises(NotFoundError, match=name):
                call(name, **gateway.access)
        with pytest.raises(NotFoundError, match=name):
            gateway.create(snapshot=name)

        show = "echo $(cat notes): $A $B $C"
        assert first.exec(show).stdout == "set up, changed: source snapshot first\n"
        assert stack.enter_context(second.fork()).exec(show).stdout == "set up: source snapshot second\n"


def test_its_owner_decrypts_a_snapshot_and_a_paused_sandbox(gateway, fresh_box, name, tmp_path):
    data = secrets.token_bytes(3_000_000)
    fresh_box.files.write("data", data)
    fresh_box.snapshot(name)
    fresh_box.files.write("later", "too")
    assert "Pause it first" in refusal_to_decrypt(gateway, tmp_path, "--sandbox", fresh_box.name)
    assert "add --sandbox" in refusal_to_decrypt(gateway, tmp_path, fresh_box.name)
    fresh_box.pause()

    assert decrypted(gateway, tmp_path, name) == {"data": data}
    assert decrypted(gateway, tmp_path / "box.tgz", "--sandbox", fresh_box.name) == {"data": data, "later": b"too"}
    assert {file.name for file in tmp_path.iterdir()} == {f"{name}.tar.gz", "box.tgz"}
    assert fresh_box.refresh().phase == "Paused"


@pytest.mark.thorough_on_cluster
def test_a_replacement_is_whole_or_changes_nothing(gateway, fresh_box, without_files, name):
    fresh_box.files.write("notes", "one")
    older = fresh_box.snapshot(name, revision="one")
    fresh_box.files.write("notes", "two")
    with pytest.raises(ConflictError, match="replace"):
        fresh_box.snapshot(name)
    with pytest.raises(SnapshotError, match="has never run"):
        Sandbox.connect(without_files, **gateway.access).snapshot(name, replace=True, revision="bad", ttl_seconds=1)
    wait_until(lambda: Sandbox.get_snapshot(name, **gateway.access) == older, "it to be as it was")
    assert notes_in(gateway, name) == "one"

    fresh_box.pause()
    assert fresh_box.snapshot(name, replace=True).revision is None
    assert fresh_box.refresh().phase == "Paused"
    fresh_box.delete()
    assert notes_in(gateway, name) == "two"


@pytest.mark.thorough_on_cluster
def test_a_failure_leaves_nothing_and_a_repeated_request_takes_it_once(gateway, box, without_files, name):
    def take(sandbox, key, **fields):
        body, headers = {"name": name, "replace": True, **fields}, {"Idempotency-Key": f"{name}-{key}"}
        return gateway.http.post(f"/sandboxes/{sandbox}/snapshots", json=body, headers=headers)

    problem(take(without_files, "failing"), 503, "snapshot_failed")
    assert gateway.http.get(f"/snapshots/{name}").status_code == 404

    first = success(take(box.name, "once"), 201)
    box.files.write(name, secrets.token_bytes(10_000))
    assert success(take(box.name, "once"), 201) == first
    problem(take(box.name, "once", revision="other"), 409, "idempotency_conflict")
    assert success(take(box.name, "again"), 201)["size"] > first["size"]
    box.exec(["rm", name])


@pytest.mark.thorough_on_cluster
def test_an_execution_and_maps_copies_start_from_it(gateway, fresh_box, name):
    fresh_box.snapshot(name, env={"SCALE": "10"})
    made = success(gateway.http.post("/executions", json={"snapshot": name, "shell": "echo $SCALE"}), 201)
    assert success(gateway.http.get(f"/executions/{made['name']}?wait=60"))["outcome"]["stdout"] == "10\n"

    with gateway.create(snapshot=name) as started:
        Sandbox.delete_snapshot(name, **gateway.access)

        @sandboxed(sandbox=started)
        def scaled(n):
            return n * int(os.environ["SCALE"])

        assert scaled.map([1, 2], concurrency=2, progress=False) == [10, 20]
        wait_until(
            lambda: started.name not in {each.sandbox for each in Sandbox.list_snapshots(**gateway.access)},
            "map's own snapshot to go",
        )


@pytest.mark.thorough_on_cluster
def test_it_expires(gateway, box, name):
    assert box.snapshot(name, ttl_seconds=2).ttl_seconds == 2
    wait_until(lambda: gateway.http.get(f"/snapshots/{name}").status_code == 404, "it to expire")


@pytest.mark.thorough_on_cluster
def test_it_starts_only_on_what_it_was_taken_on(gateway, box, name):
    box.snapshot(name)
    with pytest.raises(SandboxStartError, match='belong on template "python"'):
        gateway.create(snapshot=name, template="dev")
    with pytest.raises(SandboxStartError, match="Leave image out"):
        gateway.create(snapshot=name, image="registry.invalid/other")
    with pytest.raises(InvalidRequestError, match="snapshot or from"):
        box.fork(snapshot=name)
