"""Change files in place: make a folder, delete, move, replace a string."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress

from sandlot_guest.files import entries, owners, paths, transfers, tree_edits
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.files import DeletePath, FileEntry, MakeFolder, MovePath, Replaced, ReplaceText
from sandlot_protocol.time_slices import run_in_slices, run_to_completion

_MAX_EDITED_BYTES = 16 * 1024 * 1024


def make_folder(request: MakeFolder) -> FileEntry:
    path = paths.normalize(owners.locate(request.path, request.user))
    with paths.errors_as_refusals(path):
        owners.Owner(request.user).make_folders(path)
        return entries.describe(path)


async def delete(channel: Channel, request: DeletePath) -> None:
    path = owners.locate(request.path, request.user)
    with paths.errors_as_refusals(path, inner=True):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
        elif paths.is_root(os.path.realpath(path)):
            raise paths.os_error(errno.EPERM)
        elif request.recursive:
            await run_in_slices(tree_edits.remove(path), channel)
        else:
            os.rmdir(path)


async def move(channel: Channel, request: MovePath) -> FileEntry:
    destination = paths.normalize(owners.locate(request.destination, request.user))
    source = paths.normalize(owners.locate(request.source, request.user))
    with paths.errors_as_refusals(source):
        os.lstat(source)
        if paths.is_root(source) or not os.access(os.path.dirname(source), os.W_OK):
            raise paths.os_error(errno.EACCES)
    if destination.startswith(f"{source}/"):
        raise Refusal("invalid_request", f"{source} cannot be moved into itself.")
    with paths.errors_as_refusals(destination):
        if os.path.lexists(destination) and not request.overwrite:
            raise paths.os_error(errno.EEXIST)
        owners.Owner(request.user).make_folders(os.path.dirname(destination))
        try:
            os.replace(source, destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            await _move_across_disks(channel, source, destination)
        return entries.describe(destination)


async def _move_across_disks(channel: Channel, source: str, destination: str) -> None:
    """The source goes only once the whole copy is in place."""
    partial = paths.temporary_sibling(destination)
    try:
        await run_in_slices(tree_edits.copy(source, partial), channel)
        os.replace(partial, destination)
    except BaseException:
        with suppress(OSError):
            await run_to_completion(tree_edits.remove(partial, force=True))
        raise
    await run_to_completion(tree_edits.remove(source, force=True))


async def replace(request: ReplaceText, disk: DiskMeter) -> Replaced:
    path, old, new = paths.resolve(request.path), request.old.encode(), request.new.encode()
    room = disk.limit - await disk.used()
    # Nothing is awaited from here on, so edits that arrive together cannot undo each other.
    with paths.errors_as_refusals(path):
        with paths.open_regular(path) as file:
            before = file.read(_MAX_EDITED_BYTES + 1)
        count = before.count(old)
        growth = count * (len(new) - len(old))
        if len(before) + max(growth, 0) > _MAX_EDITED_BYTES:
            raise Refusal("too_large", f"{path}: a replacement works on files of up to 16 MiB. Use sed.")
        if not count:
            raise Refusal("text_not_found", f"{path} does not hold that text. It must match exactly, blanks included.")
        if not request.all and before.find(old) != before.rfind(old):
            advice = "Give more of the text around it, or replace all."
            raise Refusal("text_not_unique", f"{path} holds that text {max(count, 2)} times. {advice}")
        if growth > 0 > room:
            raise paths.os_error(errno.ENOSPC)
        with transfers.replacing(path, owners.Owner()) as file:
            file.write(before.replace(old, new))
    return Replaced(count=count, line=before.count(b"\n", 0, before.find(old)) + 1)
