"""Find the process that is a sandbox's gVisor kernel, on the local fleet or on the test cluster's node."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path


def kernel_of(mark: str) -> int:
    """`mark` is its pod's UID, which its cgroup has, or its container's id, which its command line has."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (process / "cmdline").read_text(errors="replace")
            # systemd's cgroups spell a UID with underscores.
            facts = command + (process / "cgroup").read_text().replace("_", "-")
            if command.startswith("runsc-sandbox\0") and mark in facts:
                return int(process.name)
    raise AssertionError(f"No kernel has {mark}.")


def local_kernel_of(state_folder: Path, name: str) -> int:
    with closing(sqlite3.connect(state_folder / "state.sqlite")) as state:
        (body,) = state.execute("SELECT body FROM objects WHERE kind = 'Sandbox' AND name = ?", [name]).fetchone()
    return kernel_of(Path(json.loads(body)["status"]["pod"]["address"]).stem)
