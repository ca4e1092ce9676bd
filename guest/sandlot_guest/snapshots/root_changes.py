"""Version 2 of the format: what was changed anywhere under the root, to be applied to the same image.

Its members have owners and extended attributes. A folder is there if anything in it has changed, and its header lists
all of its entries, so an entry of the image that is not listed was deleted.

The root is an overlay, which copies a file and every folder above it to its upper layer when that file changes. The
copies have a new ctime, which no program can set back. So a walk can pass over each folder with an old one.
"""

from __future__ import annotations

import os
import stat
import tarfile
from collections.abc import Generator
from contextlib import suppress
from functools import partial

from sandlot_guest.files import tree_edits
from sandlot_guest.files.tree_walk import Cursor, TreeWalk
from sandlot_guest.image.mounts import Mounts
from sandlot_guest.snapshots import packing, unpacking
from sandlot_protocol.time_slices import run_blocking

_NAMES_HEADER = "SANDLOT.names"
_ATTRIBUTE_HEADER = "SANDLOT.xattr."  # Then its name. Both that and the value are in hex.


def pieces(mounts: Mounts) -> Generator[bytes, None, None]:
    linked: packing.Linked = {}
    with TreeWalk("/") as walk:
        yield _folder(walk, ".", packing.member_at(walk, ".", os.stat("/"), linked))
        for name, _, _ in walk:
            with suppress(FileNotFoundError, NotADirectoryError):
                if (path := walk.path(name)) in mounts.others:
                    continue
                info = os.lstat(name, dir_fd=walk.fd)
                is_changed = info.st_ctime_ns >= mounts.since or _touches_volume(path, mounts)
                if not (is_changed and (member := packing.member_at(walk, name, info, linked))):
                    yield b""
                    continue
                member.uid, member.gid = info.st_uid, info.st_gid
                if member.isreg() or member.isdir():
                    member.pax_headers = {**member.pax_headers, **_attributes(walk.short_path(name))}
                if member.isdir():
                    yield _folder(walk, name, member)
                    walk.enter(name)
                else:
                    yield from packing.leaf_pieces(walk, name, member, info, linked)


def _attributes(path: str) -> dict[str, str]:
    """They include its ACL, without which its mode would give its group what the ACL gives to anyone."""
    with suppress(OSError):
        return {
            _ATTRIBUTE_HEADER + os.fsencode(name).hex(): os.getxattr(path, name, follow_symlinks=False).hex()
            for name in os.listxattr(path, follow_symlinks=False)
        }
    return {}


def _touches_volume(path: str, mounts: Mounts) -> bool:
    """A volume is no overlay, so all of it is saved."""
    return any(f"{path}/".startswith(f"{volume}/") or volume.startswith(f"{path}/") for volume in mounts.volumes)


def _folder(walk: Cursor, name: str, member: tarfile.TarInfo | None) -> bytes:
    assert member
    member.pax_headers = {**member.pax_headers, _NAMES_HEADER: "/".join(_names(walk, name))}
    return member.tobuf()


def _names(cursor: Cursor, folder: str) -> list[str]:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=cursor.fd)
    try:
        return os.listdir(handle)
    finally:
        os.close(handle)


def apply(archive: tarfile.TarFile, mounts: Mounts, *, deletes: bool) -> None:
    """It blocks. An attempt that was cut short can be made again."""
    # Filling a folder changes its time, so each waits here until the archive has left it.
    open_folders: list[tarfile.TarInfo] = []
    with Cursor("/") as originals, Cursor("/") as here:
        finish = partial(_finish, here)
        for member in unpacking.members(archive):
            while open_folders[1:] and not member.name.startswith(f"{open_folders[-1].name}/"):
                finish(open_folders.pop())
            name = unpacking.go_to(here, member.name)
            if not (member.isdir() and _is_folder(here, name)):
                _remove(here, name)
                unpacking.make(here, name, member, archive, originals)
            if member.isdir():
                if deletes:
                    _delete_unlisted(here, name, set(member.pax_headers[_NAMES_HEADER].split("/")), mounts)
                open_folders.append(member)
            else:
                finish(member)
        while open_folders:
            finish(open_folders.pop())


def _delete_unlisted(here: Cursor, folder: str, listed: set[str], mounts: Mounts) -> None:
    for name in set(_names(here, folder)) - listed:
        path = os.path.normpath(here.path(f"{folder}/{name}"))
        if not any(f"{mount}/".startswith(f"{path}/") for mount in (*mounts.others, *mounts.volumes)):
            _remove(here, f"{folder}/{name}")


def _is_folder(here: Cursor, name: str) -> bool:
    with suppress(FileNotFoundError):
        return stat.S_ISDIR(os.lstat(name, dir_fd=here.fd).st_mode)
    return False


def _remove(here: Cursor, name: str) -> None:
    try:
        os.unlink(name, dir_fd=here.fd)
    except FileNotFoundError:
        return
    except (IsADirectoryError, PermissionError):
        run_blocking(tree_edits.remove(here.short_path(name)))


def _finish(here: Cursor, member: tarfile.TarInfo) -> None:
    name = unpacking.go_to(here, member.name)
    # Before the mode, since this clears the setuid bit.
    os.chown(name, member.uid, member.gid, dir_fd=here.fd, follow_symlinks=False)
    unpacking.finish(here, name, None if member.issym() else member.mode, unpacking.modified(member))
    for header, value in member.pax_headers.items():
        if header.startswith(_ATTRIBUTE_HEADER):
            attribute = bytes.fromhex(header.removeprefix(_ATTRIBUTE_HEADER))
            with suppress(OSError):  # This node's runsc may not have that kind.
                os.setxattr(here.short_path(name), attribute, bytes.fromhex(value), follow_symlinks=False)
