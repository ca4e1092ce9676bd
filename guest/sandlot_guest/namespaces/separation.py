"""What a fork server of a shared sandbox does so that each worker, and all that it starts, is alone.

The server owns a user namespace, and there makes every mount read-only. A worker is process 1 of a new PID namespace,
so its end is the end of all that it started.
"""

from __future__ import annotations

import os
import signal
from contextlib import suppress

from sandlot_guest.image import system_calls
from sandlot_guest.image.system_calls import BIND, READ_ONLY, RECURSIVE, mount
from sandlot_guest.namespaces import loopback
from sandlot_protocol.constants import TOOLKIT

_MOUNT, _IPC, _USER, _PID, _NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_REMOUNT = 32
# A mount that came from another user namespace must keep these.
_LOCKED = {"nosuid": 2, "nodev": 4, "noexec": 8, "noatime": 1024}
_SHM = "/dev/shm"
# The guest's sockets, and tmpfs mounts: gVisor lets an owner change a file's mode and size on one that is read-only.
_HIDDEN = (f"{TOOLKIT}/socket", f"{TOOLKIT}/egress", f"{TOOLKIT}/volumes", "/sys/fs/cgroup")
# A worker gets its own /proc. Older gVisors open no device for writing on a read-only mount.
_LEFT_WRITABLE = ("/proc", "/dev", "/dev/pts")
_NOBODY = 65534


class Separation:
    def __init__(self, folders: list[str], size: int) -> None:
        """A worker can add `size` bytes to those folders, /tmp and /dev/shm. Make this before any thread starts."""
        self._folders = folders
        self._size = size
        self._filled: list[str] = []
        self._hidden = list(filter(os.path.isdir, _HIDDEN))
        _new_user_namespace(_MOUNT)
        self._is_pid_1_unkillable = self._survives_own_signal()

    def close_files(self) -> None:
        """In the server, once its modules are imported, since some write a cache."""
        self._filled = [folder for folder in self._folders if os.listdir(folder)]
        for path, (_, options) in system_calls.mounted().items():
            if "rw" in options and path not in _LEFT_WRITABLE:
                locked = sum(_LOCKED.get(option, 0) for option in options)
                with suppress(FileNotFoundError):  # Another mount hides it.
                    mount("", path, _REMOUNT | BIND | READ_ONLY | locked)

    def fork(self) -> int:
        system_calls.unshare(_PID)
        return os.fork()

    def enter(self) -> int:
        """In a new worker. Return the pid by which the guest knows it."""
        pid = int(os.readlink("/proc/self"))
        system_calls.unshare(_MOUNT | _NETWORK | _IPC)
        loopback.bring_up()
        root = self._build_root()
        _new_user_namespace()
        # After a chroot, it cannot make another user namespace, in which it would have capabilities again.
        os.chroot(root)
        os.chdir("/")
        system_calls.drop_all_capabilities()
        return pid

    def fork_if_unkillable(self) -> None:
        """Go on as process 2 where `abort` or `alarm` would not end process 1. That costs a second fork."""
        if self._is_pid_1_unkillable and (second := os.fork()):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.closerange(0, 64)
            while (ended := os.wait())[0] != second:
                pass
            code = os.waitstatus_to_exitcode(ended[1])
            os._exit(code if code >= 0 else 128 - code)

    def _survives_own_signal(self) -> bool:
        """As on Linux. By default, gVisor lets a signal end process 1 as any other."""
        if not (pid := self.fork()):
            os.kill(1, signal.SIGKILL)
            os._exit(0)
        return os.waitpid(pid, 0)[1] == 0

    def _build_root(self) -> str:
        mount("none", _SHM, 0, "tmpfs", f"size={self._size}")
        root = _new_folder("root")
        mount("/", root, BIND | RECURSIVE)
        mount("none", f"{root}/proc", READ_ONLY, "proc")
        empty = _new_folder("empty")
        for folder in self._hidden:
            mount(empty, root + folder, BIND)
        for number, folder in enumerate(["/tmp", _SHM, *self._folders]):
            changes = _new_folder(f"changes-{number}")
            os.makedirs(root + folder, exist_ok=True)  # It may lie in /tmp.
            if folder in self._filled:
                lower, work = _new_folder(f"lower-{number}"), _new_folder(f"work-{number}")
                mount(folder, lower, BIND | RECURSIVE)  # Its own name may have a comma.
                mount("none", root + folder, 0, "overlay", f"lowerdir={lower},upperdir={changes},workdir={work}")
            else:
                mount(changes, root + folder, BIND)
        return root


def disown_devices() -> None:
    """In a guest that is user 0, as its runs will be. They could otherwise change /dev for later runs."""
    for folder, _, names in os.walk("/dev"):
        for path in (folder, *(f"{folder}/{name}" for name in names)):
            os.lchown(path, _NOBODY, _NOBODY)


def is_allowed() -> bool:
    """A container runtime's usual seccomp profile refuses the call, whatever it asks for."""
    try:
        system_calls.unshare(0)
    except PermissionError:
        return False
    return True


def _new_folder(name: str) -> str:
    os.mkdir(path := f"{_SHM}/{name}")
    return path


def _new_user_namespace(others: int = 0) -> None:
    """The process keeps its ids, and no other is mapped."""
    user, group = os.geteuid(), os.getegid()
    system_calls.unshare(_USER | others)
    with suppress(FileNotFoundError):  # Older gVisors do not ask for it.
        _write("setgroups", "deny")
    _write("uid_map", f"{user} {user} 1")
    _write("gid_map", f"{group} {group} 1")


def _write(name: str, text: str) -> None:
    file = os.open(f"/proc/self/{name}", os.O_WRONLY)
    os.write(file, text.encode())
    os.close(file)
