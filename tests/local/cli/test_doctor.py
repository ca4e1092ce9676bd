import asyncio
import os
import shutil
import socket
import subprocess
from types import SimpleNamespace

import pytest

from sandlot import Result
from sandlot.models.tenants import GvisorInfo, QuotaInfo, TenantInfo
from sandlot_cli.commands import doctor
from sandlot_guest.network.egress import Egress
from sandlot_protocol import egress
from support.fixtures.gateway import SANDLOT
from support.tools import program

pytestmark = pytest.mark.thorough_on_cluster


class NoSandbox:
    """Runs the doctor's probes on the host, where nothing is isolated."""

    def python(self, code, variables):
        exec(code, variables)
        return Result(id="host", status="ok", finished=True, result=variables["result"])


def test_doctor_tries_everything_and_finds_no_fault(gateway):
    done = subprocess.run([SANDLOT, "doctor"], env=gateway.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = {line.split()[1]: line.split()[0] for line in done.stdout.splitlines() if not line.startswith(" ")}
    assert " ".join(verdicts) == "kernel gvisor network node proxy files cpu processes disk shm memory quota host"
    assert {verdicts[name] for name in verdicts.keys() - {"cpu", "host"}} == {"ok"}
    if gateway.fleet == "local":
        version = subprocess.check_output([program("runsc"), "--version"], text=True).split()[2]
        assert f"version {version}, on the systrap platform" in done.stdout


def test_doctor_says_what_an_old_gvisor_lacks():
    info = TenantInfo(namespace="local", gvisor=GvisorInfo(version="0.0~20240729.0", platform="ptrace"))
    finding = doctor.gvisor(NoSandbox(), info)
    assert finding[:2] == ("warn", "version 0.0~20240729.0, on the ptrace platform")
    assert all(
        words in finding.remedy for words in ("slower than systrap", "freeze", "/dev/tty", "current runsc on PATH")
    )


@pytest.mark.parametrize(("release", "verdict"), [("4.4.0", "warn"), ("4.19.0-gvisor", "ok")])
def test_on_a_cluster_doctor_judges_gvisor_by_its_kernel_release(monkeypatch, release, verdict):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "sandbox", release, "", "x86_64")))
    finding = doctor.gvisor(NoSandbox(), TenantInfo(namespace="team"))
    assert (finding.verdict, release in finding.seen) == (verdict, True)
    assert "runsc --version" in finding.seen + finding.remedy


def test_doctor_fails_with_the_reason_when_there_is_no_gateway(local_gateway):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        env = {**local_gateway.env, "SANDLOT_URL": url}
        done = subprocess.run([SANDLOT, "doctor"], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert url in done.stderr


def test_doctor_notices_the_hosts_own_kernel():
    assert doctor.kernel(NoSandbox()).verdict == "FAIL"


def test_doctor_notices_a_network_that_reaches_the_gateway():
    with socket.create_server(("127.0.0.1", 0)) as server:
        finding = doctor.reach(NoSandbox(), [list(server.getsockname())])
    assert finding.verdict == "FAIL"
    assert "NetworkPolicy" in finding.remedy


def test_doctor_names_ciliums_setting_when_the_guest_cannot_reach_the_proxy(monkeypatch):
    async def ask():
        async with await asyncio.start_server(Egress(print).pass_on, egress.HOST, 0) as guest:
            monkeypatch.setattr(egress, "PORT", guest.sockets[0].getsockname()[1])
            return await asyncio.to_thread(doctor.proxy, NoSandbox())

    finding = asyncio.run(ask())
    assert (finding.verdict, "socketLB.hostNamespaceOnly=true" in finding.remedy) == ("FAIL", True)


def test_doctor_warns_of_shared_memory_with_no_size(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=2**63))
    assert doctor.shared_memory(NoSandbox()).verdict == "warn"


@pytest.mark.parametrize(
    ("hard", "enforced", "verdict", "remedy"),
    [
        ({"pods": "2"}, False, "FAIL", "admission plugin"),
        ({"pods": "2"}, None, "warn", "CPU"),
        ({}, None, "warn", "Set"),
    ],
)
def test_doctor_notices_a_quota_that_does_not_hold(hard, enforced, verdict, remedy):
    quota = QuotaInfo(name="sandlot", hard=hard, enforced=enforced)
    finding = doctor.quota(TenantInfo(namespace="team", quota=quota, gateway_address="192.0.2.1:8080"))
    assert (finding.verdict, remedy in finding.remedy) == (verdict, True)
