"""Whose the sandbox is, and where their commands start: the account of its `user`, the home and the working folder."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext, suppress

from sandlot_guest.files import paths, tree_edits
from sandlot_guest.files.tree_walk import TreeWalk
from sandlot_guest.image import accounts, programs
from sandlot_guest.image.accounts import Account
from sandlot_guest.image.mounts import Mounts
from sandlot_guest.server import variables
from sandlot_guest.sudo import service as sudo
from sandlot_protocol.constants import HOMES, LOGIN_PATH_VARIABLE, ROOT_SNAPSHOT_VERSION, SNAPSHOT_VERSION
from sandlot_protocol.messages.control import Restore

# Most images' /etc/profile resets PATH.
_FOR_LOGINS = f"""\
PATH=${{{LOGIN_PATH_VARIABLE}:-$PATH}}
unset {LOGIN_PATH_VARIABLE}
case ":$PATH:" in *":$HOME/.local/bin:"*) ;; *) PATH="$PATH:$HOME/.local/bin" ;; esac
"""


class Home:
    def __init__(self, user: str | None, root: Mounts | None, *, is_prepared: bool) -> None:
        """`root` is given if the whole file system can change. Exits with the reason if `user` cannot be made."""
        self.user = user
        self._root = root
        self._folder = f"{HOMES}/{user}" if user else paths.HOME
        # An image with no WORKDIR starts in the root.
        has_workdir = not is_prepared and os.getcwd() != "/" and os.access(".", os.X_OK)
        self._image_workdir = os.getcwd() if has_workdir else self._folder
        self._snapshot_workdir: str | None = None
        if user and root:
            try:
                self._hand_over(self._make_account(user))
            except OSError as error:
                sys.exit(f'The account "{user}" cannot be made in this image: {error}')
        elif user:
            accounts.use_default(user, None)
            os.makedirs(self._folder, exist_ok=True)

    def use_workdir(self, of_snapshot: str | None) -> None:
        self._snapshot_workdir = of_snapshot
        workdir = self._wanted_workdir()
        if accounts.default() and os.path.isdir(workdir):
            with accounts.real_ids_of_default():
                workdir = workdir if os.access(workdir, os.X_OK) else self._folder
        paths.use_folders(workdir, self._folder if self.user else os.environ["HOME"])

    def after_restore(self, request: Restore) -> None:
        """It blocks. The snapshot may be of a sandbox with no `user`, or with no `root`."""
        if self.user and self._root:
            # Whatever its code did to /home or /etc, a paused sandbox must give its files back.
            with suppress(OSError) if request.is_own else nullcontext():
                self._take_over(request, self.user, self._root)
        elif self.user and request.version == SNAPSHOT_VERSION and os.listdir(paths.HOME):
            # They were their source's home, so they become this one's. A mount cannot be moved there.
            for _ in tree_edits.remove(self._folder, force=True):
                pass
            os.symlink(paths.HOME, self._folder)

    def _take_over(self, request: Restore, user: str, root: Mounts) -> None:
        had_root, was_home = request.version == ROOT_SNAPSHOT_VERSION, request.version == SNAPSHOT_VERSION
        if not had_root and os.path.islink(self._folder) and os.readlink(self._folder) == paths.HOME:
            os.unlink(self._folder)
            was_home = True
        account = self._make_account(user)  # The snapshot may have replaced the list of users.
        # Both belong to the user in every sandbox that has one.
        folders = [folder for folder in (paths.HOME, self._folder) if os.path.isdir(folder)]
        is_anothers = not request.is_own and any(os.stat(folder).st_uid != account.uid for folder in folders)
        if is_anothers or not had_root:
            for folder in folders:
                _give_restored_files(folder, account, root.since)
            if was_home or (had_root and f"{self._wanted_workdir()}/".startswith(f"{self._folder}/")):
                self._move_workspace_home()
        if not request.is_own:
            self._hand_over(account)
        self.use_workdir(self._snapshot_workdir)

    def _wanted_workdir(self) -> str:
        own = self._snapshot_workdir
        return os.path.join(self._image_workdir, own) if own else self._image_workdir

    def _make_account(self, name: str) -> Account:
        shell = programs.shell()
        account = accounts.make(name, self._folder, shell[0] if len(shell) == 1 else "/bin/sh")
        accounts.use_default(name, account := account._replace(variables=variables.of_user(name)))
        if not os.path.lexists(self._folder):
            os.makedirs(self._folder)
            os.chown(self._folder, account.uid, account.gid)
        sudo.install(account)
        with suppress(OSError), open("/etc/profile.d/00-sandlot-user.sh", "x") as file:
            file.write(_FOR_LOGINS)
        return account

    def _hand_over(self, account: Account) -> None:
        for folder in (self._folder, paths.HOME):
            with suppress(FileNotFoundError):
                os.chown(folder, account.uid, account.gid)

    def _move_workspace_home(self) -> None:
        """They were their source's home or working folder, so they become this one's. Their old paths still work."""
        with suppress(OSError):  # The home has files of its own, or either is a volume. Then they stay where they are.
            if not os.path.islink(paths.HOME) and os.listdir(paths.HOME):
                os.rename(paths.HOME, self._folder)
                os.symlink(self._folder, paths.HOME)


def _give_restored_files(folder: str, account: Account, since: int) -> None:
    """Only user 0's. Those of the image stay, since a new owner would copy each to the sandbox's disk."""
    with TreeWalk(folder) as walk:
        for name, is_folder, _ in walk:
            info = os.lstat(name, dir_fd=walk.fd)
            if info.st_ctime_ns < since:
                continue
            if info.st_uid == 0:
                os.chown(name, account.uid, account.gid, dir_fd=walk.fd, follow_symlinks=False)
            if is_folder:
                walk.enter(name)
