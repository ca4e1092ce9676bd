"""What test_vm.py runs in the VM, in a login session."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from sandlot import Sandbox
from sandlot.home import home

MOUNT = Path("/sys/fs/cgroup")
FIND_PARENTS = """
from sandlot_operator.machines.local.limits.cgroups import find_parents
assert (parents := find_parents()) == find_parents()
print(*(f"{limit}={folder}" for limit, folder in parents.folders.items()))
"""
# In a container the top of the cgroup namespace is the container's own, and an init shares it.
CONTAINER = """
own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
mkdir "$own/container" && echo 0 >"$own/container/cgroup.procs" && echo +cpu +memory >"$own/cgroup.subtree_control"
exec unshare --map-root-user --mount --cgroup sh -c 'mount -t tmpfs none /sys/fs && mkdir /sys/fs/cgroup &&
  mount -t cgroup2 none /sys/fs/cgroup && "$@"; exit' sh "$@"
"""


def run(*command: str) -> str:
    print("$", *command[:4], flush=True)
    done = subprocess.run(command, input="", stdout=subprocess.PIPE, text=True)
    print(done.stdout, end="", flush=True)
    assert done.returncode == 0
    return done.stdout


def cgroup_of(pid: str) -> Path:
    return MOUNT / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def quick_start() -> None:
    readme = Path("README.md").read_text()
    (command,) = re.findall(r"^scripts/sandlot run .*", readme, re.MULTILINE)
    assert run("sh", "-c", command) == "42\n"
    Path("quick_start.py").write_text(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0])
    run(sys.executable, "quick_start.py")


def doctor() -> None:
    verdicts = {name: verdict for verdict, name in re.findall(r"^(\w+) +(\w+)", run("scripts/sandlot", "doctor"), re.M)}
    assert [verdicts[name] for name in ("kernel", "cpu", "memory", "host")] == ["ok"] * 4


def the_kernel_enforces_the_limits() -> None:
    scope = cgroup_of((home() / "gateway.pid").read_text().strip()).parent
    assert scope.match("user@1000.service/*/sandlot-gateway-*.scope"), scope
    with Sandbox.create(resources={"cpu": "300m", "memory": "64Mi"}) as box:
        assert box.info.unenforced_limits == []
        (own,) = [file.parent for file in scope.glob("*/cpu.max") if file.read_text() == "30000 100000\n"]
        assert "nr_throttled 0\n" not in (own / "cpu.stat").read_text()
        # One mapping that is filled at once leaves the guest no time to step in.
        hog = "import mmap; mmap.mmap(-1, 2**30, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).write(bytes(2**30))"
        assert box.python(hog).status == "out_of_memory"
        assert "oom_kill 0\n" not in (scope / "memory.events").read_text()
    assert cgroup_of((home() / "gateway.pid").read_text().strip()).parent == scope


def other_ways_to_be_started() -> None:
    def parent(*launcher: str) -> str:
        found = dict(word.split("=") for word in run(*launcher, sys.executable, "-c", FIND_PARENTS).split())
        assert found.get("cpu") == found.get("memory")
        return found.get("cpu", "")

    service = ["systemd-run", "--user", "--quiet", "--pipe", "--expand-environment=no"]
    assert parent(*service, "--unit=own", "-p", "Delegate=yes").endswith("/own.service")
    assert parent(*service, "--unit=plain").endswith(".scope")
    assert parent(*service, "-p", "Delegate=yes", "sh", "-c", CONTAINER, "sh") == str(MOUNT)
    assert parent("env", "-i").endswith(".scope")
    as_root = ["su", "-c", 'exec "$@"', "--", "root", "sh"]
    assert parent(*as_root).startswith(f"{MOUNT}/system.slice/sandlot-gateway-")
    # Root could write anywhere, but with no systemd to ask, nothing is delegated to it.
    assert parent(*as_root, "env", "PATH=/nowhere") == ""


assert os.geteuid() != 0
assert cgroup_of("self").match("user-1000.slice/session-*.scope"), cgroup_of("self")
checks = map(unittest.FunctionTestCase, [quick_start, doctor, the_kernel_enforces_the_limits, other_ways_to_be_started])
sys.exit(not unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite(checks)).wasSuccessful())
