"""Get a cgroup of version 2 that is this process's to manage, as https://systemd.io/CGROUP_DELEGATION describes."""

import errno
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sandlot_operator.machines.local.limits import systemd

# A cgroup that has processes cannot give controllers to its children, so they move into this one.
_LEAF = "sandlot-gateway"
_ATTEMPTS = 10


def delegated_controllers(mount: Path, wanted: Sequence[str]) -> dict[str, Path]:
    """For each controller that can be had, the cgroup whose children get it. This process may move to get one."""
    folder = _own(mount)
    if folder.name == _LEAF:
        folder = folder.parent  # This process, or one before it, has been here.
    elif not _is_delegated(folder, mount):
        scope = systemd.enter_scope()
        if (folder := _own(mount)).name != scope:
            return {}
    try:
        offered = [name for name in wanted if name in (folder / "cgroup.controllers").read_text().split()]
        if offered:
            _enable(folder, offered)
    except OSError:  # It is another user's, or a container has it read-only.
        return {}
    return dict.fromkeys(offered, folder)


def _own(mount: Path) -> Path:
    return mount / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()


def _is_delegated(folder: Path, mount: Path) -> bool:
    if folder == mount:
        # The top of a container's cgroup namespace has a type. The machine's own top has none.
        return (folder / "cgroup.type").exists()
    return systemd.delegates(Path("/", folder.relative_to(mount)))


def _enable(folder: Path, controllers: Sequence[str]) -> None:
    (folder / _LEAF).mkdir(exist_ok=True)
    for attempts_left in reversed(range(_ATTEMPTS)):
        # A container's init or a service's wrapper script is here too, and may fork meanwhile.
        for pid in (folder / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (folder / _LEAF / "cgroup.procs").write_text(pid)
        try:
            (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
        except OSError as error:
            if error.errno != errno.EBUSY or not attempts_left:
                raise
        else:
            return
