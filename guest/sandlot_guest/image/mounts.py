"""Give an image its writable folders, as the guest starts: the whole root for user 0, or else the home and /tmp."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass

from sandlot_guest.image import programs, system_calls
from sandlot_protocol.constants import GUEST_FOLDER, HOMES, TOOLKIT, WORKSPACE
from sandlot_protocol.messages.control import Layout

_SYSTEM = ("/proc", "/sys", "/dev")
_ARCHITECTURES = {3: "386", 21: "ppc64le", 22: "s390x", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv64"}


@dataclass(frozen=True)
class Mounts:
    volumes: frozenset[str]
    """The folders that the container runtime made into volumes, since the image declares them."""
    others: frozenset[str]
    """What is mounted and holds none of the user's files."""
    since: int
    """A file that was changed in the sandbox has no earlier ctime than this, in nanoseconds."""


def set_up(layout: Layout, user: int | None) -> Mounts:
    """Exits with the reason if the image cannot run here. `user` is the one that the guest is about to become."""
    _check_architecture()
    workdir, volumes = os.getcwd(), _image_volumes(layout)
    try:
        if layout.root:
            _use_changing_root(layout.volumes.get("/"))
            if layout.is_prepared:
                os.chown(WORKSPACE, 0, 0)  # It is root's home, and git and ssh refuse one of another user's.
        elif user:
            for folder, volume in layout.volumes.items():
                _use_volume(folder, volume, user)
    except OSError as error:
        sys.exit(f"The image's folders cannot be made writable: {error}")
    os.chdir("/")
    with suppress(OSError):
        os.chdir(workdir)
    return Mounts(volumes, frozenset(_mounted().keys() - volumes - {"/"}), os.stat("/").st_ctime_ns)


def split_workspace(user: int) -> None:
    """Make /workspace and /home two folders of the disk that was /workspace, as a pod has them."""
    os.setegid(user)
    os.seteuid(user)  # User 0 may not write there.
    for name in ("homes", "home"):
        os.mkdir(f"/workspace/{name}")
    os.seteuid(0)
    os.setegid(0)
    system_calls.mount("/workspace/homes", HOMES, system_calls.BIND)
    system_calls.mount(f"{WORKSPACE}/home", WORKSPACE, system_calls.BIND)
    os.chdir(WORKSPACE)


def _check_architecture() -> None:
    """A container runtime pulls an image that has one manifest, whatever it was built for."""
    ours = _architecture(programs.BUSYBOX)
    if (theirs := _architecture("/bin/sh") or ours) != ours:
        sys.exit(f"The image is built for the architecture {theirs}, and this machine is {ours}.")


def _architecture(program: str) -> str | None:
    with suppress(OSError), open(os.open(program, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if len(header := file.read(20) or b"") == 20 and header.startswith(b"\x7fELF"):
            number = int.from_bytes(header[18:], "little" if header[5] == 1 else "big")
            return _ARCHITECTURES.get(number, f"number {number}")
    return None


def _mounted() -> dict[str, str]:
    return {path: kind for path, (kind, _) in system_calls.mounted().items()}


def _image_volumes(layout: Layout) -> frozenset[str]:
    from_host = (path for path, kind in _mounted().items() if kind == "9p" and os.path.isdir(path))
    own = ("/", GUEST_FOLDER, *(() if layout.root else (WORKSPACE, "/tmp")))
    return frozenset(path for path in from_host if path not in own and TOOLKIT not in path)


def _use_changing_root(volume: str | None) -> None:
    if volume:
        _mount_overlay(volume)
        system_calls.drop_admin_capabilities()
    elif _mounted()["/"] != "overlay":
        sys.exit("`root` needs runsc's overlay on the root file system. Remove overlay2=none from the node's runsc.")
    os.setgroups([])
    # This also gives the root its ctime, from the same clock as every later change.
    os.chmod("/", 0o755)
    with suppress(FileExistsError):
        os.mkdir(WORKSPACE)
    if os.stat("/tmp").st_mode & 0o7777 != 0o1777:
        os.chmod("/tmp", 0o1777)


def _mount_overlay(volume: str) -> None:
    for name in ("upper", "work", "root"):
        os.mkdir(f"{volume}/{name}")
    root, mounted = f"{volume}/root", _mounted()
    system_calls.mount("overlay", root, 0, "overlay", f"lowerdir=/,upperdir={volume}/upper,workdir={volume}/work")
    for path in (*_SYSTEM, GUEST_FOLDER):
        if path in mounted:
            system_calls.mount(path, root + path, system_calls.BIND | system_calls.RECURSIVE)
    # The volume itself stays out of reach.
    for path in (TOOLKIT, f"{TOOLKIT}/socket", f"{TOOLKIT}/egress"):
        if path in mounted:
            system_calls.mount(path, root + path, system_calls.BIND)
    system_calls.make_root(root)


def _use_volume(folder: str, volume: str, user: int) -> None:
    """It starts with what the image has in that folder, as far as the user may read it."""
    paths: list[str] = []
    with suppress(PermissionError):
        paths = [f"{folder}/{name}" for name in os.listdir(folder)]
    if paths:
        command = [programs.BUSYBOX, "cp", "-a", *paths, volume]
        if b"No space left" in subprocess.run(command, env={}, user=user, group=user, capture_output=True).stderr:
            sys.exit(f"The image's {folder} does not fit within the sandbox's disk limit.")
    system_calls.mount(volume, folder, system_calls.BIND)
