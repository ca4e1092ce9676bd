"""Change files in place: make a folder, delete, move, replace a string."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress

from sandlot_guest.files import paths, patterns, transfers, tree_edits
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_protocol.archives.staging import make_folders
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.files import DeletePath, FileEntry, MovePath, Replaced, ReplaceText
from sandlot_protocol.time_slices import in_turns, to_the_end

_MAX_EDITED_BYTES = 16 * 1024 * 1024


def make_folder(path: str) -> FileEntry:
    path = paths.tidy(path)
    with paths.naming(path):
        make_folders(path)
        return patterns.describe(path)


async def delete(channel: Channel, request: DeletePath) -> None:
    path = paths.resolve(request.path)
    with paths.naming(path, inner=True):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
        elif os.path.realpath(path) in paths.ROOTS:
            raise paths.failure(errno.EPERM)
        elif request.recursive:
            await in_turns(tree_edits.remove(path), channel)
        else:
            os.rmdir(path)


async def move(channel: Channel, request: MovePath) -> FileEntry:
    source, destination = paths.tidy(request.source), paths.tidy(request.destination)
    with paths.naming(source):
        os.lstat(source)
        if source in paths.ROOTS or not os.access(os.path.dirname(source), os.W_OK):
            raise paths.failure(errno.EACCES)
    if destination.startswith(f"{source}/"):
        raise Refusal("invalid_request", f"{source} cannot be moved into itself.")
    with paths.naming(destination):
        if os.path.lexists(destination) and not request.overwrite:
            raise paths.failure(errno.EEXIST)
        make_folders(os.path.dirname(destination))
        try:
            os.replace(source, destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            await _move_across_disks(channel, source, destination)
        return patterns.describe(destination)


async def _move_across_disks(channel: Channel, source: str, destination: str) -> None:
    """The source goes only once the whole copy is in place."""
    partial = paths.beside(destination)
    try:
        await in_turns(tree_edits.copy(source, partial), channel)
        os.replace(partial, destination)
    except BaseException:
        with suppress(OSError):
            await to_the_end(tree_edits.remove(partial, force=True))
        raise
    await to_the_end(tree_edits.remove(source, force=True))


async def replace(request: ReplaceText, disk: DiskMeter) -> Replaced:
    path, old, new = paths.resolve(request.path), request.old.encode(), request.new.encode()
    room = disk.limit - await disk.used()
    # Nothing is awaited from here on, so edits that arrive together cannot undo each other.
    with paths.naming(path):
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
            raise paths.failure(errno.ENOSPC)
        with transfers.replacing(path) as file:
            file.write(before.replace(old, new))
    return Replaced(count=count, line=before.count(b"\n", 0, before.find(old)) + 1)
