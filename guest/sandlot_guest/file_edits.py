"""Change files in place: make a folder, move, replace a string."""

from __future__ import annotations

import errno
import os
import shutil

from sandlot_guest import file_tree, files
from sandlot_guest.disk_meter import DiskMeter
from sandlot_guest.tasks import off_loop
from sandlot_guest.wire import Message, Refusal

_MAX_EDITED_BYTES = 16 * 1024 * 1024


def make_folder(path: str) -> Message:
    path = files.tidy(path)
    with files.naming(path):
        os.makedirs(path, exist_ok=True)
        return file_tree.describe(path)


async def move(request: Message) -> Message:
    source, destination = files.tidy(request["source"]), files.tidy(request["destination"])
    with files.naming(source):
        os.lstat(source)
        if source in files.ROOTS or not os.access(os.path.dirname(source), os.W_OK):
            raise files.failure(errno.EACCES)
    if destination.startswith(f"{source}/"):
        raise Refusal("invalid_request", f"{source} cannot be moved into itself.")
    with files.naming(destination):
        if os.path.lexists(destination) and not request["overwrite"]:
            raise files.failure(errno.EEXIST)
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        try:
            os.replace(source, destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            await off_loop(lambda: _move_across_disks(source, destination))
        return file_tree.describe(destination)


def _move_across_disks(source: str, destination: str) -> None:
    """The source goes only once the whole copy is in place."""
    is_folder = os.path.isdir(source) and not os.path.islink(source)
    partial = files.beside(destination)
    try:
        if is_folder:
            shutil.copytree(source, partial, symlinks=True)
        else:
            shutil.copy2(source, partial, follow_symlinks=False)
        os.replace(partial, destination)
    finally:
        if os.path.lexists(partial):
            (shutil.rmtree if is_folder else os.unlink)(partial)
    (shutil.rmtree if is_folder else os.unlink)(source)


async def replace(request: Message, disk: DiskMeter) -> Message:
    path, old, new = files.resolve(request["path"]), request["old"].encode(), request["new"].encode()
    room = disk.limit - await disk.used()
    # Nothing is awaited from here on, so edits that arrive together cannot undo each other.
    with files.naming(path):
        with files.open_regular(path) as file:
            before = file.read(_MAX_EDITED_BYTES + 1)
        count = before.count(old)
        growth = count * (len(new) - len(old))
        if len(before) + max(growth, 0) > _MAX_EDITED_BYTES:
            raise Refusal("too_large", f"{path}: a replacement works on files of up to 16 MiB. Use sed.")
        if not count:
            raise Refusal("text_not_found", f"{path} does not hold that text. It must match exactly, blanks included.")
        if not request["all"] and before.find(old) != before.rfind(old):
            advice = "Give more of the text around it, or replace all."
            raise Refusal("text_not_unique", f"{path} holds that text {max(count, 2)} times. {advice}")
        if growth > 0 > room:
            raise files.failure(errno.ENOSPC)
        with files.replacing(path) as file:
            file.write(before.replace(old, new))
    return {"count": count, "line": before.count(b"\n", 0, before.find(old)) + 1}
