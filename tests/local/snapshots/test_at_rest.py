"""A real gateway and sandbox, with a share that fills up, and a store and a ring that change under them."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from sandlot import PauseError, Sandbox, SandboxStartError, SnapshotError
from support.decrypting import decrypted, refusal_to_decrypt
from support.fixtures.gateway import serve
from support.metrics import Scrape
from support.waiting import wait_until

FULL = r'tenant "local" has 5\.0Mi, and \d\.0Mi is in use\. Delete named snapshots'


def test_a_full_share_fails_saves_but_costs_no_files(sandlot_home, tmp_path, monkeypatch):
    monkeypatch.setenv("SANDLOT_LIMITS", "snapshotStorage=5MB")
    with serve(tmp_path) as gateway:
        box = gateway.create(name="kept")
        box.exec("head -c 3M /dev/urandom > data; md5sum data > sum; sleep 600 &> /dev/null & echo $! > pid")
        box.snapshot("first")
        with pytest.raises(PauseError, match=FULL):
            box.pause()
        with pytest.raises(SnapshotError, match=FULL):
            box.snapshot("second")
        with pytest.raises(SandboxStartError, match=FULL):
            box.fork()
        assert box.exec("md5sum -c sum && kill $(cat pid)").ok
        metrics = Scrape(gateway.http.get(f"{gateway.url}/metrics").text)
        assert metrics.total("sandlot_snapshot_share_bytes", tenant="local") == 5 * 2**20
        assert metrics.total("sandlot_snapshot_bytes", tenant="local") // 2**20 == 3

    # The stop has saved it, past the limit.
    with serve(tmp_path) as gateway:
        box = Sandbox.connect("kept", **gateway.access)
        assert box.exec("md5sum -c sum").ok
        with pytest.raises(PauseError, match=FULL):
            box.pause()
        Sandbox.delete_snapshot("first", **gateway.access)
        assert box.pause().phase == "Paused"


def test_a_tenant_decrypts_only_a_few_at_once(local_gateway):
    with local_gateway.create() as box, ExitStack() as downloads:
        # More than the sockets hold, so that a download waits for its reader.
        box.exec("head -c 20M /dev/urandom > data")
        box.pause()

        def download():
            return downloads.enter_context(local_gateway.http.stream("GET", f"/sandboxes/{box.name}/archive"))

        assert [download().status_code for _ in range(5)] == [200] * 4 + [429]
        downloads.close()
        wait_until(lambda: download().status_code == 200, "the abandoned downloads to end")


@pytest.mark.thorough
def test_a_lost_ring_and_a_damaged_object_are_told_apart_and_lose_nothing(sandlot_home, tmp_path):
    def execute(*statement):
        with closing(sqlite3.connect(tmp_path / "state/state.sqlite")) as database, database:
            return database.execute(*statement).fetchall()

    (output := tmp_path / "output").mkdir()
    with serve(tmp_path) as gateway:
        gateway.create(name="kept").exec("head -c 4M /dev/urandom > data; md5sum data > sum")
    (ring,) = execute("DELETE FROM objects WHERE name = 'sandlot-key-ring' RETURNING *")
    with serve(tmp_path) as gateway:
        with pytest.raises(SandboxStartError, match=r"SnapshotKeyMissing.*from a backup"):
            Sandbox.connect("kept", **gateway.access).resume()
        assert "key ring does not have" in refusal_to_decrypt(gateway, output, "--sandbox", "kept")

    execute("REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?)", ring)
    with serve(tmp_path) as gateway:
        assert decrypted(gateway, output, "--sandbox", "kept").keys() == {"data", "sum"}
        (file,) = (gateway.state / "snapshots/local").iterdir()
        whole = file.read_bytes()
        for damaged, said in ((whole[1:], "has been changed"), (whole[:-1], "nothing was written")):
            file.write_bytes(damaged)
            assert said in refusal_to_decrypt(gateway, output, "--sandbox", "kept")
        assert (tmp_path / "serve.log").read_text().count("cut short") == 1
        file.write_bytes(whole)
        assert Sandbox.connect("kept", **gateway.access).exec("md5sum -c sum").ok
