"""Which runsc the local fleet takes, how it fetches one, and what it says when none works."""

import hashlib
import io
import os
import platform
import shutil
import socket
import subprocess
import tarfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from sandlot.errors import SetupError
from sandlot_cli.output import display
from sandlot_operator.machines.local.gvisor import upstream, user_namespaces
from sandlot_operator.machines.local.host import Host, prepare_host
from support.host_processes import mounts_in

ARCHIVE = f"/{upstream.RELEASE}/{platform.machine()}/gvisor.tar.bz2"
REFUSED = 'case $1 in --version | flags) exit 0 ;; esac; echo "re-executing self: permission denied" >&2; exit 128'


class Mirror(ThreadingHTTPServer):
    """The layout of gVisor's server."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.files: dict[str, bytes] = {}
        self.asked: list[str] = []
        self.hangs_up_early = False

    def publish(self, archive: bytes) -> None:
        checksum = f"{hashlib.sha512(archive).hexdigest()}  gvisor.tar.bz2\n"
        self.files = {ARCHIVE: archive, f"{ARCHIVE}.sha512": checksum.encode()}


class MirrorHandler(BaseHTTPRequestHandler):
    server: Mirror

    def do_GET(self) -> None:
        self.server.asked.append(self.path)
        if (body := self.server.files.get(self.path)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-10] if self.server.hangs_up_early and self.path == ARCHIVE else body)


@pytest.fixture(scope="module")
def host(sandlot_home: Path) -> Host:
    return prepare_host()


@pytest.fixture
def home(host: Host, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A SANDLOT_HOME with a runtime, on a machine with no runsc and no apt. PATH is `tmp_path`."""
    home = tmp_path / "home"
    home.mkdir(mode=0o700)
    for kind in ("runtimes", "guests"):
        (home / kind).symlink_to(host.runtime.parent.with_name(kind))
    monkeypatch.setenv("SANDLOT_HOME", str(home))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    return home


@pytest.fixture
def mirror(monkeypatch: pytest.MonkeyPatch) -> Iterator[Mirror]:
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv(upstream.MIRROR, f"http://me:secret@127.0.0.1:{server.server_port}/")
        yield server
        server.shutdown()


@pytest.fixture
def working(host: Host) -> str:
    """The body of a script that is a working runsc."""
    return f'exec "{host.runsc.path}" "$@"'


def script(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def packed(*members: tuple[str, str] | tuple[str, str, bytes]) -> bytes:
    """Each is a name and a script's body, or a name, a link's target and a type."""
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:bz2") as tar:
        for name, text, *kind in members:
            member, content = tarfile.TarInfo(name), b"" if kind else f"#!/bin/sh\n{text}\n".encode()
            member.size, member.mode = len(content), 0o6777
            if kind:
                member.type, member.linkname = kind[0], text
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def refusal(home: Path) -> str:
    with pytest.raises(SetupError, match="No runsc works here") as caught:
        prepare_host()
    assert [path for path in home.glob("gvisor/*") if path.is_dir()] == []
    assert "secret" not in str(caught.value)
    return str(caught.value)


def test_a_working_runsc_on_path_is_tried_once_and_nothing_is_fetched(
    home: Path, mirror: Mirror, tmp_path: Path, working: str
) -> None:
    calls = tmp_path / "calls"
    on_path = script(tmp_path / "runsc", f'echo >>"{calls}"; {working}')
    assert prepare_host().runsc.path == on_path
    calls.unlink()
    assert prepare_host().runsc.path == on_path
    assert not calls.exists()
    assert mirror.asked == []


@pytest.mark.parametrize("body", ["echo no such flag >&2; exit 2", "exit 0"])
def test_a_broken_runsc_on_path_is_passed_over(home: Path, tmp_path: Path, working: str, body: str) -> None:
    script(tmp_path / "runsc", body)
    debians = script(home / "bin/runsc", working)
    assert prepare_host().runsc.path == debians


@pytest.mark.parametrize(
    ("version", "chosen"),
    [("release-20261116.0", "systrap"), ("release-20260525.0", "ptrace"), ("VERSION_MISSING", "systrap")],
)
def test_systrap_is_chosen_unless_it_is_busy_when_idle(
    home: Path, tmp_path: Path, working: str, version: str, chosen: str
) -> None:
    script(tmp_path / "runsc", f'[ "$1" = --version ] && echo runsc version {version} && exit; {working}')
    runsc = prepare_host().runsc
    assert (runsc.version, runsc.platform) == (version, chosen)


def test_ptrace_is_chosen_where_systrap_fails(home: Path, tmp_path: Path, working: str) -> None:
    script(tmp_path / "runsc", f'case "$*" in *=systrap*) exit 128 ;; esac; {working}')
    assert prepare_host().runsc.platform == "ptrace"


def test_a_trial_passes_over_what_a_crash_left(home: Path, tmp_path: Path, working: str) -> None:
    script(tmp_path / "runsc", working)
    left = script(home / "trials/bundle/state/null-netns", "")
    if not os.geteuid():  # Only root's runsc makes this mount.
        subprocess.run(["mount", "--bind", "/proc/self/ns/net", left], env={"PATH": os.defpath}, check=True)
    prepare_host()
    assert mounts_in(home) == []
    assert not (home / "trials/bundle").exists()


def test_a_whole_release_is_fetched_once_and_replaces_debians(host: Host, home: Path, mirror: Mirror) -> None:
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:bz2", compresslevel=1) as tar:
        for name in ("runsc", "gvisor-bin"):
            tar.add(host.runsc.path.with_name(name), name)
    mirror.publish(archive.getvalue())
    (home / "bin").mkdir()
    (home / "bin/runsc").symlink_to(host.runsc.path)

    for _ in range(2):
        runsc = prepare_host().runsc
        assert (runsc.path, runsc.platform) == (home / "gvisor" / upstream.RELEASE / "runsc", "systrap")
    assert mirror.asked == [f"{ARCHIVE}.sha512", ARCHIVE]
    assert os.listdir(home / "gvisor") == [upstream.RELEASE]


def test_a_failed_download_is_tried_again_a_day_later(home: Path, mirror: Mirror, working: str) -> None:
    debians = script(home / "bin/runsc", working)
    assert prepare_host().runsc.path == debians
    mirror.publish(packed(("runsc", working)))
    assert prepare_host().runsc.path == debians
    assert len(mirror.asked) == 1

    os.utime(home / "gvisor/failed", (0, 0))
    assert prepare_host().runsc.path.parent.name == upstream.RELEASE


def test_a_failed_download_is_tried_again_at_once_at_another_address(
    home: Path, request: pytest.FixtureRequest, working: str
) -> None:
    debians = script(home / "bin/runsc", working)
    assert prepare_host().runsc.path == debians
    request.getfixturevalue("mirror").publish(packed(("runsc", working)))
    assert prepare_host().runsc.path.parent.name == upstream.RELEASE


def test_a_failed_download_is_tried_again_at_once_if_nothing_else_works(
    home: Path, mirror: Mirror, working: str
) -> None:
    script(home / "bin/runsc", "echo runsc version 0.0~20230807.0")  # Ubuntu 24.04's.
    said = refusal(home)
    assert "answered 404 for gvisor.tar.bz2.sha512" in said
    assert "version 0.0~20230807.0 is too old" in said
    mirror.publish(packed(("./runsc", working)))
    assert prepare_host().runsc.path.parent.name == upstream.RELEASE


def test_an_earlier_download_serves_while_the_pinned_one_cannot_be_had(home: Path, working: str) -> None:
    earlier = script(home / "gvisor/20260914.0/runsc", working)
    script(home / "bin/runsc", working)
    os.utime(earlier.parent, (0, 0))
    assert prepare_host().runsc.path == earlier
    assert earlier.exists()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("another archive", "does not match its published SHA-512"),
        ("a login page", "holds no checksum"),
        ("no archive", "answered 404 for gvisor.tar.bz2."),
        ("cut on the way", "without sending complete message body"),
        ("cut before it was published", "cannot be unpacked"),
        ("no runsc", "holds no runsc"),
        ("a bomb", "far larger"),
    ],
)
def test_a_faulty_release_is_never_installed(
    home: Path, mirror: Mirror, working: str, monkeypatch: pytest.MonkeyPatch, fault: str, said: str
) -> None:
    mirror.publish(good := packed(("runsc", working)))
    match fault:
        case "another archive":
            mirror.files[ARCHIVE] = packed(("runsc", f"{working} # changed"))
        case "a login page":
            mirror.files[f"{ARCHIVE}.sha512"] = b"<html>"
        case "no archive":
            del mirror.files[ARCHIVE]
        case "cut on the way":
            mirror.hangs_up_early = True
        case "cut before it was published":
            mirror.publish(good[: len(good) // 2])
        case "no runsc":
            mirror.publish(packed(("gvisor-bin/gvisor_sentry", "")))
        case "a bomb":
            monkeypatch.setattr(upstream, "_MAX_BYTES", 10_000)
            mirror.publish(packed(("runsc", working), ("padding", " " * 20_000)))
    assert said in refusal(home)


@pytest.mark.parametrize("name", ["../../../../outside", "{tmp_path}/outside"])
def test_an_archive_that_names_a_path_outside_is_refused(
    home: Path, mirror: Mirror, tmp_path: Path, working: str, name: str
) -> None:
    mirror.publish(packed(("runsc", working), (name.format(tmp_path=tmp_path), "")))
    assert "outside its folder" in refusal(home)
    assert not (tmp_path / "outside").exists()


def test_an_archive_makes_no_links_devices_or_setuid_programs(
    home: Path, mirror: Mirror, tmp_path: Path, working: str
) -> None:
    victim = script(tmp_path / "victim", "mine")
    odd = [
        ("soft", str(tmp_path), tarfile.SYMTYPE),
        ("hard", str(victim), tarfile.LNKTYPE),
        ("p", "", tarfile.FIFOTYPE),
    ]
    mirror.publish(packed(("runsc", working), *odd, ("soft/victim", "theirs"), ("hard", "theirs")))
    folder = prepare_host().runsc.path.parent
    assert "mine" in victim.read_text()
    assert {path.lstat().st_mode for path in folder.rglob("*")} == {0o100755, 0o040755}


def test_a_server_that_refuses_gives_advice(home: Path) -> None:
    said = refusal(home)
    assert all(
        words in said for words in ("put runsc on PATH", "connection attempts failed", upstream.MIRROR, "apt-get")
    )


def test_a_silent_server_is_given_up(home: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(upstream, "_TIMEOUT", httpx.Timeout(0.1))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv(upstream.MIRROR, f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "did not answer in time" in refusal(home)


@pytest.mark.parametrize("address", ["a folder", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_mirror_that_is_no_url_is_named(home: Path, monkeypatch: pytest.MonkeyPatch, address: str) -> None:
    monkeypatch.setenv(upstream.MIRROR, address)
    assert f"Cannot fetch {address}/" in refusal(home)


def as_a_user_with(sysctl: str, value: int, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (file := folder / "sysctls" / sysctl.replace(".", "/")).parent.mkdir(parents=True)
    file.write_text(f"{value}\n")
    monkeypatch.setattr(user_namespaces, "_SYSCTLS", folder / "sysctls")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)


def test_apparmor_is_named_with_commands_that_can_be_pasted(
    home: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    as_a_user_with("kernel.apparmor_restrict_unprivileged_userns", 1, tmp_path, monkeypatch)
    (tmp_path / "runsc").symlink_to(script(tmp_path / "Ann's [own]/runsc", REFUSED))

    shown = display.one_entry(refusal(home))

    assert "AppArmor restricts user namespaces" in shown
    script(tmp_path / "sudo", f'echo "$@"; [ "$1" != tee ] || {shutil.which("cat", path=os.defpath)}')
    commands = "\n".join(line for line in shown.splitlines() if "sudo " in line)
    write, *profile, load = subprocess.check_output(["/bin/sh", "-c", commands], text=True).splitlines()
    name = write.removeprefix("tee /etc/apparmor.d/")
    attached = rf'''profile {name} "{tmp_path}/Ann's \[own\]/runsc" flags=(unconfined) {{'''
    assert profile == ["abi <abi/4.0>,", attached, "  userns,", "}"]
    assert load == f"apparmor_parser --replace /etc/apparmor.d/{name}"


def test_apparmor_is_not_blamed_for_a_runsc_that_is_too_old(
    home: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    as_a_user_with("kernel.apparmor_restrict_unprivileged_userns", 1, tmp_path, monkeypatch)
    script(tmp_path / "runsc", f"echo runsc version 0.0~20230807.0; {REFUSED}")
    assert "AppArmor" not in refusal(home)


@pytest.mark.parametrize("sysctl", ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"])
def test_a_sysctl_that_turns_user_namespaces_off_is_named(
    home: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, sysctl: str
) -> None:
    as_a_user_with(sysctl, 0, tmp_path, monkeypatch)
    script(tmp_path / "runsc", REFUSED)
    assert f"sudo sysctl -w {sysctl}=" in refusal(home)
