"""`sandlot doctor`: find out which isolation and limits are enforced, by trying each in a small sandbox."""

import sys
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

import click

from sandlot import Sandbox, SandboxStartError, SandlotError
from sandlot.blocking import wait
from sandlot.connection import Connection, parse
from sandlot.endpoint import Endpoint
from sandlot.models.sandboxes import DEFAULT_TEMPLATE
from sandlot.models.tenants import TenantInfo
from sandlot_cli.output import display
from sandlot_protocol import egress

_PROCESSES = 24
_SHARED_MEMORY_BYTES = 64 * 2**20
_LIMITS: dict[str, str | float] = {"cpu": "500m", "memory": "64Mi", "disk": "8Mi", "processes": _PROCESSES}
_GET_CGROUPS = """\
Without root, the gateway needs cgroup v2 and a systemd user session (`loginctl enable-linger` keeps one),
or Delegate=yes if it runs as a service. systemd delegates cpu to users from version 252; before that,
add a drop-in for user@.service with `Delegate=cpu memory pids`. Otherwise run the gateway as root."""
_UPGRADE_GVISOR = "Put a current runsc on PATH (https://gvisor.dev/docs/user_guide/install/), and restart the gateway."
_REBUILD = "Rebuild the template's image from this release of Sandlot, and check that it runs under gVisor."


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "FAIL"]
    seen: str
    remedy: str = ""


def _ask(box: Sandbox, code: str, **variables: Any) -> Any:
    result = box.python(code, variables)
    if not (result.ok and result.finished):
        raise SandlotError(f"its probe failed: {result.error.message if result.error else result.status}")
    return result.result


def kernel(box: Sandbox) -> Finding:
    code = """
import ctypes, os
log = ctypes.create_string_buffer(1 << 16)
ctypes.CDLL(None).klogctl(3, log, len(log))
result = b"Starting gVisor" in log.value or "gvisor" in os.uname().release
"""
    if _ask(box, code):
        return Finding("ok", "code runs on gVisor's kernel")
    return Finding("FAIL", "code does not run on gVisor's kernel", "Set the RuntimeClass's handler to runsc.")


def gvisor(box: Sandbox, info: TenantInfo) -> Finding:
    if not info.gvisor:
        release = _ask(box, "import os\nresult = os.uname().release")
        seen = f"a sandbox cannot see its version or platform, only the kernel release {release}"
        if release == "4.4.0":
            remedy = "It may lack /dev/tty. Run `runsc --version` on the node, and upgrade gVisor there."
            return Finding("warn", f"{seen}, which current gVisor no longer gives", remedy)
        return Finding("ok", f"{seen}; `runsc --version` on the node gives the version")
    faults = []
    if info.gvisor.platform == "ptrace":
        faults.append("ptrace is slower than systrap, and gVisor no longer supports it.")
    if "20240729" in info.gvisor.version:
        faults.append("This release is not run on systrap, where each idle sandbox would use about 5% of a core.")
        faults.append("It can also freeze a sandbox when a process on a terminal exits.")
        faults.append("A program cannot open /dev/tty, as password prompts do, and `kill -9 1` ends the sandbox.")
    seen = f"version {info.gvisor.version}, on the {info.gvisor.platform} platform"
    return Finding("warn", seen, "\n".join([*faults, _UPGRADE_GVISOR])) if faults else Finding("ok", seen)


def _network(box: Sandbox) -> Finding:
    code = "result = [line.split(':')[0].strip() for line in open('/proc/net/dev') if ':' in line]"
    if set(_ask(box, code)) <= {"lo"}:
        return Finding("ok", "loopback is the only interface")
    host, _, port = (_tenant().gateway_address or "").rpartition(":")
    if not host:
        return Finding("FAIL", "a local sandbox has a network interface", "Upgrade runsc.")
    return reach(box, [[host, int(port)]])


def reach(box: Sandbox, addresses: list[list[str | int]]) -> Finding:
    code = """
import socket
result = None
for host, port in addresses:
    try:
        socket.create_connection((host, port), 1.5).close()
        result = f"{host}:{port}"
    except OSError:
        pass
"""
    if reached := _ask(box, code, addresses=addresses):
        remedy = "Use a network plugin that enforces NetworkPolicy, and remove any policy that lets sandboxes out."
        return Finding("FAIL", f"code connected to the gateway at {reached}", remedy)
    return Finding("ok", "code cannot connect to the gateway's address")


def proxy(box: Sandbox) -> Finding:
    """The guest passes the request on, or says that it cannot. The request names no host, so it goes no further."""
    code = """
import http.client
connection = http.client.HTTPConnection(host, port)
connection.request("GET", "/")
result = connection.getresponse().status
"""
    if _ask(box, code, host=egress.HOST, port=egress.PORT) == HTTPStatus.BAD_GATEWAY:
        remedy = "Check that the proxy's pods are ready. With Cilium, set socketLB.hostNamespaceOnly=true."
        return Finding("FAIL", "the egress proxy does not answer, so no host or package can be reached", remedy)
    return Finding("ok", "the egress proxy answers")


def _node(box: Sandbox) -> Finding:
    if box.info.node_reachable:
        remedy = "Some network plugins always allow that. Have the node's firewall refuse new connections from pods."
        return Finding("warn", "its pod connected to the kubelet on its own node", remedy)
    return Finding("ok", "the fleet reports no way to its node")


def _tenant() -> TenantInfo:
    return parse(TenantInfo, wait(Connection(Endpoint.find()).request("GET", "/tenant")))


def quota(info: TenantInfo) -> Finding:
    """The operator does the trying, since it may offer a pod in a dry run, which takes nothing from the tenant."""
    if not info.gateway_address:
        return Finding("ok", "the local fleet has none")
    if not (info.quota and info.quota.hard):
        return Finding("warn", "the tenant has no quota", "Set the chart's defaultQuota.")
    use = ", ".join(f"{name} {info.quota.used.get(name, '?')} of {most}" for name, most in info.quota.hard.items())
    if info.quota.enforced is None:
        return Finding("warn", f"not tried: {use}", "Bound CPU or memory in the quota, and read the operator's log.")
    if info.quota.enforced:
        return Finding("ok", f"the API server refused a pod past it: {use}")
    remedy = "Turn on the API server's ResourceQuota admission plugin, then restart the operator."
    return Finding("FAIL", "the API server would take a pod past it", remedy)


def _files(box: Sandbox) -> Finding:
    code = """
import os, tempfile
def writable(folder):
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
result = {
    "wrong": [path for path in ("/", "/etc", "/usr", "/var/tmp") if writable(path)],
    "mounted": not os.statvfs("/").f_flag & os.ST_RDONLY and "ro" not in
        [line.split()[3].split(",")[0] for line in open("/proc/mounts") if line.split()[1] == "/"],
    "home": writable("/workspace"),
}
"""
    seen = _ask(box, code)
    if seen["wrong"] or seen["mounted"]:
        remedy = "Check that no admission webhook changes the pods' readOnlyRootFilesystem."
        return Finding("FAIL", f"not read-only: {', '.join(seen['wrong'] or ['/'])}", remedy)
    if not seen["home"]:
        return Finding("FAIL", "code cannot write in /workspace", _REBUILD)
    return Finding("ok", "the root is read-only, and /workspace is writable")


def _cpu(box: Sandbox) -> Finding:
    # gVisor's own CPU clock cannot see the host's throttling, so compare the work that a loop gets done
    # with the pace of its quick steps. A busy machine can only lower that.
    # The loop computes, because one that only reads the clock may wait on system calls, which no quota counts.
    code = """
import time
times = [time.monotonic()]
while times[-1] - times[0] < 1:
    sum(range(50_000))
    times.append(time.monotonic())
steps = [after - before for before, after in zip(times, times[1:])]
result = sorted(steps)[len(steps) // 10] * len(steps) / sum(steps)
"""
    if "cpu" in box.info.unenforced_limits:
        return Finding("warn", "nothing limits it", _GET_CGROUPS)
    share = _ask(box, code)
    seen = f"a busy loop got {share:.2f} cores under a limit of 0.5"
    if share < 0.7:
        return Finding("ok", seen)
    return Finding("FAIL", seen, "Check that the kubelet's cpuCFSQuota is on, and that runsc does not ignore cgroups.")


def _processes(box: Sandbox) -> Finding:
    code = """
import subprocess
children = []
try:
    while len(children) < 2 * limit:
        children.append(subprocess.Popen(["sleep", "60"]))
except BlockingIOError:
    pass
for child in children:
    child.kill()
    child.wait()
result = len(children)
"""
    started = _ask(box, code, limit=_PROCESSES)
    seen = f"{started} of {2 * _PROCESSES} started under a limit of {_PROCESSES}"
    if started <= _PROCESSES:
        return Finding("ok", seen)
    return Finding("FAIL", seen, "Upgrade runsc to a release that enforces RLIMIT_NPROC.")


def _disk(box: Sandbox) -> Finding:
    result = box.exec("head -c 32M /dev/zero >filler && sleep 5")
    box.exec("rm -f filler")
    if result.error and result.error.type == "DiskFull":
        return Finding("ok", "writing 32Mi under a limit of 8Mi was stopped")
    return Finding("FAIL", f"writing 32Mi under a limit of 8Mi ended as {result.status}, not as a full disk", _REBUILD)


def shared_memory(box: Sandbox) -> Finding:
    size = _ask(box, "import shutil\nresult = shutil.disk_usage('/dev/shm').total")
    if size <= _SHARED_MEMORY_BYTES:
        return Finding("ok", f"/dev/shm holds {size // 2**20}Mi")
    remedy = "Upgrade gVisor and its containerd shim on the node."
    return Finding("warn", "/dev/shm is larger than 64Mi, so filling it can end the sandbox", remedy)


def _memory(box: Sandbox) -> Finding:
    result = box.python("import time\nheld = [b'x' * 2**20 for _ in range(256)]\ntime.sleep(5)")
    if result.status == "out_of_memory":
        return Finding("ok", "taking 256Mi under a limit of 64Mi was stopped")
    return Finding("FAIL", f"taking 256Mi under a limit of 64Mi ended as {result.status}", _REBUILD)


def _host_limits(box: Sandbox) -> Finding:
    if unenforced := ", ".join(box.info.unenforced_limits):
        return Finding(
            "warn", f"nothing outside the sandbox holds {unenforced}, so hostile code can pass", _GET_CGROUPS
        )
    return Finding("ok", "the fleet reports no limit as unenforced")


# Memory is the last thing tried in the sandbox, because passing that limit may end the sandbox.
_CHECKS: dict[str, Callable[[Sandbox], Finding]] = {
    "kernel": kernel,
    "gvisor": lambda box: gvisor(box, _tenant()),
    "network": _network,
    "node": _node,
    "proxy": proxy,
    "files": _files,
    "cpu": _cpu,
    "processes": _processes,
    "disk": _disk,
    "shm": shared_memory,
    "memory": _memory,
    "quota": lambda _: quota(_tenant()),
    "host": _host_limits,
}


def _show(name: str, finding: Finding) -> None:
    click.echo(f"{finding.verdict:<5} {name:<10} {display.plain(finding.seen)}")
    for line in finding.remedy.splitlines():
        click.echo(f"{'':<16} {line}")


@click.command("doctor")
@click.option("-t", "--template", default=DEFAULT_TEMPLATE, show_default=True, help="The template to try.")
def command(template: str) -> None:
    """Try which isolation and limits really hold, on this machine or at SANDLOT_URL.

    The exit status is 1 if any check fails. A warning does not change it.
    """
    failed = False
    try:
        box = Sandbox.create(template, resources=_LIMITS, ttl_seconds=600, wait=180)
    except SandboxStartError as error:
        _show("start", Finding("FAIL", str(error)))  # The operator's message has the remedy.
        sys.exit(1)
    with box:
        for name, check in _CHECKS.items():
            try:
                finding = check(box)
            except SandlotError as error:
                finding = Finding("FAIL", str(error), _REBUILD)
            _show(name, finding)
            failed |= finding.verdict == "FAIL"
    sys.exit(int(failed))
