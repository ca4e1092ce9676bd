"""Copy and remove folders of any depth."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress
from functools import partial

from sandlot_guest.files import owners, sparse_files
from sandlot_guest.files.tree_walk import Cursor, TreeWalk
from sandlot_protocol.time_slices import Steps


def remove(path: str, *, force: bool = False) -> Steps[None]:
    if stat.S_ISDIR(os.lstat(path).st_mode):
        if force:
            os.chmod(path, 0o700)
        yield from empty(path, force=force)
        os.rmdir(path)
    else:
        os.unlink(path)


def empty(folder: str, *, force: bool = False) -> Steps[None]:
    """With `force`, folders that are closed to their owner are opened."""

    def remove_folder(name: str) -> None:
        with suppress(FileNotFoundError):
            os.rmdir(name, dir_fd=walk.fd)

    with TreeWalk(folder) as walk:
        for name, is_folder, _ in walk:
            with suppress(FileNotFoundError):
                if not is_folder:
                    os.unlink(name, dir_fd=walk.fd)
                else:
                    if force:
                        os.chmod(name, 0o700, dir_fd=walk.fd)
                    walk.enter(name, partial(remove_folder, name))
            yield


def copy(source: str, target: str) -> Steps[None]:
    """To a new path, with owners, modes and times. Links stay links."""
    if not (yield from _copy_one(source, target)):
        return

    def leave(name: str) -> None:
        twin.up()
        _copy_mode_and_times(os.lstat(name, dir_fd=walk.fd), twin.short_path(name))

    with Cursor(target) as twin, TreeWalk(source) as walk:
        for name, _, _ in walk:
            if (yield from _copy_one(walk.short_path(name), twin.short_path(name))):
                walk.enter(name, partial(leave, name))
                twin.down(name)
            yield
    _copy_mode_and_times(os.lstat(source), target)


def _copy_one(source: str, target: str) -> Steps[bool]:
    """Returns whether it is a folder, which is yet to be filled."""
    mode = (info := os.lstat(source)).st_mode
    if stat.S_ISDIR(mode):
        os.mkdir(target, 0o700)
        return True
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISFIFO(mode):
        os.mkfifo(target)
    elif stat.S_ISREG(mode):
        # Non-blocking, in case the file has just been swapped for a FIFO.
        with open(os.open(source, os.O_RDONLY | os.O_NONBLOCK), "rb") as content, open(target, "xb") as file:
            yield from sparse_files.copy(content, file)
    else:
        raise OSError(errno.EINVAL, "A socket or a device cannot be copied", source)
    _copy_mode_and_times(info, target)
    return False


def _copy_mode_and_times(info: os.stat_result, target: str) -> None:
    """`shutil.copystat` also lists extended attributes, which a pod's gVisor cannot do for a link with a long path."""
    owners.copy_owner(info, target)
    os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns), follow_symlinks=False)
    if not stat.S_ISLNK(info.st_mode):
        os.chmod(target, stat.S_IMODE(info.st_mode))
