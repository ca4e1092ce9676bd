"""The folder that describes one sandbox to runsc: an OCI bundle, and the places that its mounts come from."""

import ctypes
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sandlot_operator.machines.capabilities import ROOT_CAPABILITIES
from sandlot_protocol.constants import GUEST_FOLDER, TOOLKIT, WORKSPACE
from sandlot_protocol.messages.control import Layout

USER_ID = 1000
_SOCKET_FOLDER = f"{TOOLKIT}/socket"
GUEST_SOCKET = f"{_SOCKET_FOLDER}/guest"
_PROXY_FOLDER = f"{TOOLKIT}/egress"
PROXY_SOCKET = f"{_PROXY_FOLDER}/proxy"
_WRITABLE = {"workspace": ("mode=755", f"uid={USER_ID}", f"gid={USER_ID}"), "tmp": ("mode=1777",)}
MOUNT_POINTS = (
    "/proc",
    "/sys",
    "/dev",
    GUEST_FOLDER,
    _SOCKET_FOLDER,
    _PROXY_FOLDER,
    *(f"/{name}" for name in _WRITABLE),
)

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_OPEN_FILES = 65_536
_MNT_DETACH, _UMOUNT_NOFOLLOW = 2, 8


@dataclass(frozen=True)
class Custom:
    """What a sandbox with `image` or `root` has."""

    toolkit: Path
    root: bool
    image: Path | None = None
    """An EROFS file, in place of the runtime."""
    env: Sequence[str] = ()
    workdir: str = WORKSPACE

    @property
    def layout(self) -> Layout:
        volumes = {"/" if name == "root" else f"/{name}": path for name, path in _volumes(self).items()}
        return Layout(root=self.root, is_prepared=not self.image, volumes=volumes)


@dataclass(frozen=True)
class Bundle:
    folder: Path

    @property
    def state(self) -> Path:
        return self.folder / "state"

    @property
    def pid_file(self) -> Path:
        return self.folder / "pid"

    @property
    def socket(self) -> Path:
        """Where GUEST_SOCKET appears on the host."""
        return self.folder / "socket" / Path(GUEST_SOCKET).name

    def write(
        self,
        runtime: Path,
        guest: Path,
        command: Sequence[str],
        env: Mapping[str, str],
        disk: int,
        proxy: Path | None = None,
        custom: Custom | None = None,
    ) -> None:
        """`disk` is the size of each writable folder. `proxy` is a folder with only the egress proxy's socket in it."""
        self.folder.mkdir(mode=0o700, parents=True)
        for name in (*_volumes(custom), self.socket.parent.name, "empty"):
            (self.folder / name).mkdir(mode=0o700)
        root, annotations = runtime, self._disk_annotations(disk, custom)
        if custom and custom.image:
            root = self.folder / "empty"
            annotations |= {"dev.gvisor.spec.rootfs.source": str(custom.image), "dev.gvisor.spec.rootfs.type": "erofs"}
        config = {
            "ociVersion": "1.0.2",
            "hostname": "sandbox",
            "root": {"path": str(root), "readonly": True},
            "process": _process(command, env, custom),
            "mounts": self._mounts(None if custom and custom.image else guest, disk, proxy, custom),
            "annotations": annotations,
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]},
        }
        (self.folder / "config.json").write_text(json.dumps(config))

    def remove(self) -> None:
        # A bundle from another release may have a network namespace mounted here, perhaps more than once.
        while (mount := self.state / "null-netns").exists():
            if ctypes.CDLL(None).umount2(bytes(mount), _MNT_DETACH | _UMOUNT_NOFOLLOW):
                break
        shutil.rmtree(self.folder, ignore_errors=True)

    def _mounts(self, guest: Path | None, disk: int, proxy: Path | None, custom: Custom | None) -> list[dict[str, Any]]:
        return [
            _mount("/proc", "proc", "proc"),
            _mount("/dev/shm", "tmpfs", "shm", "nosuid", "nodev", "mode=1777", "size=64m"),
            *([_mount(GUEST_FOLDER, "bind", guest, "bind", "ro")] if guest else []),
            *([_mount(TOOLKIT, "bind", custom.toolkit, "bind", "ro")] if custom else []),
            _mount(_SOCKET_FOLDER, "bind", self.socket.parent, "bind", "rw"),
            *([_mount(_PROXY_FOLDER, "bind", proxy, "bind", "ro")] if proxy else []),
            *(
                _mount(path, "bind", self.folder / name, "bind", *_disk_options(name, disk))
                for name, path in _volumes(custom).items()
            ),
        ]

    def _disk_annotations(self, disk: int, custom: Custom | None) -> dict[str, str]:
        """These turn a bind mount into a tmpfs that is kept in one file on disk, so files take no memory."""
        return {
            f"dev.gvisor.spec.mount.{name}.{field}": value
            for name in _volumes(custom)
            for field, value in {
                "source": str(self.folder / name),
                "type": "tmpfs",
                "share": "container",
                "options": ",".join(_disk_options(name, disk)),
            }.items()
        }


def _volumes(custom: Custom | None) -> dict[str, str]:
    """Where each is mounted. With `custom`, the guest puts them in their places."""
    if not custom:
        return {name: f"/{name}" for name in _WRITABLE}
    return {name: f"{TOOLKIT}/volumes/{name}" for name in (["root"] if custom.root else _WRITABLE)}


def _process(command: Sequence[str], env: Mapping[str, str], custom: Custom | None) -> dict[str, Any]:
    # Rootless, only user 0 can bind a socket on the host. The guest does that, and sets up its mounts and its
    # addresses. Then it becomes USER_ID for good, or with `root` gives up the first two.
    names = ["NET_ADMIN", "SYS_ADMIN", *(ROOT_CAPABILITIES if custom and custom.root else ("SETUID", "SETGID"))]
    capabilities = [f"CAP_{name}" for name in names]
    image_env = dict(entry.partition("=")[::2] for entry in custom.env) if custom else {}
    return {
        "args": list(command),
        "env": [f"{name}={value}" for name, value in {"PATH": _PATH, **image_env, **env}.items()],
        "cwd": custom.workdir if custom else WORKSPACE,
        "user": {"uid": 0, "gid": 0, "umask": 0o022},
        "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        "noNewPrivileges": True,
        "rlimits": [{"type": "RLIMIT_NOFILE", "soft": _OPEN_FILES, "hard": _OPEN_FILES}],
    }


def _mount(destination: str, kind: str, source: str | Path, *options: str) -> dict[str, Any]:
    return {"destination": destination, "type": kind, "source": str(source), "options": list(options)}


def _disk_options(name: str, size: int) -> list[str]:
    return ["rw", f"size={size}", *_WRITABLE.get(name, ())]
