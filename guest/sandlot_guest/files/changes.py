"""Turn inotify's events for a folder, or for a whole tree, into changes. The guest's temporary files do not show."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress

from sandlot_guest.files import inotify, paths
from sandlot_guest.files.transfers import REPLACEMENT
from sandlot_guest.processes.pipes import waiting_bytes
from sandlot_protocol.archives.staging import TEMPORARY_NAME
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.files import ChangeKind
from sandlot_protocol.time_slices import Steps

_MAX_FOLDERS = 20_000
# gVisor's own queue has no limit, and counts as the sandbox's memory.
_MAX_UNREAD_BYTES = 8 * 1024 * 1024
_TEMPORARY = re.compile(f"{TEMPORARY_NAME}({re.escape(REPLACEMENT)})?")
_KINDS: dict[int, ChangeKind] = {
    inotify.CREATE: "create",
    inotify.MODIFY: "write",
    inotify.ATTRIB: "chmod",
    inotify.DELETE: "remove",
    inotify.MOVED_FROM: "rename",
}


def overflow(root: str) -> Refusal:
    advice = "List the folder, and watch it again."
    return Refusal("watch_overflow", f"{root} changed faster than its changes were read, so some are lost. {advice}")


class ChangeReader:
    """Calls `report` with each change's kind and its path within the root. A `Refusal` is the end of the watch."""

    def __init__(self, root: str, report: Callable[[ChangeKind, str], None], *, recursive: bool) -> None:
        self._root, self._report, self._is_recursive = root, report, recursive
        self.source = inotify.Inotify()
        self._folders: dict[int, str] = {}
        self._unreadable: set[str] = set()
        self._previous = self._moved = inotify.Event(0, 0, 0, "")

    def start(self) -> Steps[None]:
        with paths.errors_as_refusals(self._root):
            self._top = self.source.add(self._root, follow=True)
            self._folders[self._top] = ""
            if self._is_recursive:
                yield from self._watch_trees(self._scan("", is_new=False), is_new=False)

    def read(self) -> Steps[None]:
        """All that has happened until now."""
        with paths.errors_as_refusals(self._root):
            is_gone = self._is_gone()
            if (waiting := waiting_bytes(self.source.fd)) > _MAX_UNREAD_BYTES:
                raise overflow(self._root)
            for event in self.source.read(waiting):
                if event.mask & inotify.OVERFLOW:
                    raise overflow(self._root)
                if event.mask & inotify.IGNORED:
                    self._folders.pop(event.folder, None)
                elif event.folder == self._top and event.mask & (inotify.DELETE_SELF | inotify.MOVE_SELF):
                    is_gone = True
                    break
                elif event.name and event.folder in self._folders:
                    yield from self._follow(event)
                    self._previous = event
                yield
        if is_gone:
            raise Refusal("file_not_found", f"{self._root} was deleted or moved, so its watch has ended.")

    def _is_gone(self) -> bool:
        """No event tells of a folder that is deleted while a process stands in it, or of a move of its parent."""
        try:
            return self.source.add(self._root, follow=True) != self._top
        except PermissionError:
            return False
        except (FileNotFoundError, NotADirectoryError):
            return True

    def _follow(self, event: inotify.Event) -> Steps[None]:
        action, name = event.mask & ~inotify.IS_FOLDER, os.path.join(self._folders[event.folder], event.name)
        if action == inotify.MOVED_FROM:
            self._moved = event
        if _TEMPORARY.fullmatch(event.name):
            return
        if action == inotify.MOVED_TO:
            self._report_move_in(event, name)
        elif action in _KINDS:
            self._report(_KINDS[action], name)
        elif self._was_emptied(event, name):
            self._report("write", name)
        if self._is_recursive and event.mask & inotify.IS_FOLDER:
            if action == inotify.MOVED_FROM:
                self._unwatch_tree(name)
            elif action in (inotify.CREATE, inotify.MOVED_TO) or name in self._unreadable:
                yield from self._watch_trees([name], is_new=True)

    def _report_move_in(self, event: inotify.Event, name: str) -> None:
        """An upload is a move from a temporary name, and is shown as if the file had been written in place."""
        source = self._moved.name if self._moved.cookie == event.cookie else None
        temporary = _TEMPORARY.fullmatch(source or "")
        if not (temporary and temporary[1]):
            self._report("create", name)
        if (temporary or not source) and not event.mask & inotify.IS_FOLDER:
            self._report("write", name)

    def _was_emptied(self, closing: inotify.Event, name: str) -> bool:
        """Debian's gVisor has no other event for `> FILE`."""
        before = self._previous
        if before.mask == inotify.CLOSE_WRITE or (before.folder, before.name) != (closing.folder, closing.name):
            with suppress(OSError):
                return not os.lstat(os.path.join(self._root, name)).st_size
        return False

    def _watch_trees(self, pending: list[str], *, is_new: bool) -> Steps[None]:
        """A folder is watched before it is read, so a file in it may be reported twice, but is never missed."""
        while pending:
            self._unreadable.discard(name := pending.pop())
            try:
                self._folders[self.source.add(os.path.join(self._root, name), follow=False)] = name
                pending += self._scan(name, is_new=is_new)
            except PermissionError:
                self._unreadable.add(name)
            except (FileNotFoundError, NotADirectoryError):
                pass
            if len(self._folders) + len(self._unreadable) + len(pending) > _MAX_FOLDERS:
                limit = f"more than {_MAX_FOLDERS:,} folders"
                raise Refusal("too_large", f"{self._root} holds {limit}. Watch a part of it, or not recursively.")
            yield

    def _scan(self, folder: str, *, is_new: bool) -> list[str]:
        """Returns the folders in it. What a new one holds was made before the watch got there."""
        folders = []
        with os.scandir(os.path.join(self._root, folder)) as scan:
            for entry in scan:
                if _TEMPORARY.fullmatch(entry.name):
                    continue
                name = os.path.join(folder, entry.name)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(name)
                if is_new:
                    self._report("create", name)
                    if entry.is_file(follow_symlinks=False):
                        self._report("write", name)
        return folders

    def _unwatch_tree(self, moved: str) -> None:
        for number in [number for number, name in self._folders.items() if f"{name}/".startswith(f"{moved}/")]:
            self.source.remove(number)
            del self._folders[number]
