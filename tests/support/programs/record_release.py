"""Record this checkout's SDK, guest and stored data, for later releases to be tested with: `record_release.py FILE`."""

import asyncio
import os
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import httpx

from sandlot import Sandbox
from sandlot_core.resources.objects import EXECUTION, RECEIPT, SANDBOX, SECRET, TEMPLATE
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.auth.api_keys import ApiKeys

FILES = """
mkdir -p project/empty; echo 'print("héllo")' > project/run.py; chmod 755 project/run.py
ln -s project/run.py link; ln project/run.py twin; touch -d @1700000000 project/run.py
"""


async def store_key(database):
    with closing(SqliteStore(database, [TEMPLATE, SANDBOX, EXECUTION, RECEIPT, SECRET])) as store:
        return await ApiKeys(store, "local").create("local", "recorded")


def store_sandboxes(url, key):
    box = Sandbox.create(name="kept", env={"A": "1"}, ttl_seconds=None, detach=True, url=url, api_key=key)
    assert box.exec(FILES).ok
    with httpx.Client(base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {key}"}, timeout=60) as http:
        http.post("/sandboxes/kept/exec", json={"shell": "true"}, headers={"Idempotency-Key": "once"})
        http.post("/executions", json={"name": "done", "sandbox": "kept", "shell": "echo stored"}).raise_for_status()
        assert http.get("/executions/done?wait=30").json()["phase"] == "Succeeded"
    box.pause()


def record_state(state):
    state.mkdir()
    key = asyncio.run(store_key(state / "state.sqlite"))
    (state / "api-key").write_text(key)
    command = [
        sys.executable,
        "-c",
        "from sandlot_cli.main import main; main()",
        "serve",
        "--port=0",
        f"--state={state}",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[1] for line in server.stderr if (found := re.search(r"listening on (\S+)", line)))
            store_sandboxes(url, key)
        finally:
            server.terminate()
    with closing(sqlite3.connect(state / "state.sqlite", isolation_level=None)) as database:
        database.execute("DELETE FROM objects WHERE kind = 'Machine'")  # These name this machine's paths.
        database.execute("VACUUM")


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main():
    with tempfile.TemporaryDirectory() as folder, tarfile.open(sys.argv[1], "w:xz") as archive:
        record_state(state := Path(folder, "state"))
        for name in ("state.sqlite", "snapshots", "api-key"):
            archive.add(state / name, f"state/{name}", filter=anonymous)
        for source in sorted(path for top in ("sdk", "guest", "protocol") for path in Path(top).rglob("*.py")):
            archive.add(source, os.path.join("packages", *source.parts[1:]), filter=anonymous)


if __name__ == "__main__":
    main()
