"""The account that a request acts as: where its paths start, and that what it makes is its own.

The guest works with its own rights. With `root`, an account is therefore never refused a file.
"""

from __future__ import annotations

import os

from sandlot_guest.files import paths
from sandlot_guest.image import accounts
from sandlot_protocol.archives import staging


def locate(path: str, user: str | None) -> str:
    """The paths of a user that a request names start at that user's home."""
    account = accounts.acting_as(user) if user else None
    return paths.resolve(path, account.variables["HOME"] if account else None)


class Owner:
    def __init__(self, user: str | None = None) -> None:
        self._account = accounts.acting_as(user) if os.getuid() == 0 else None

    def claim(self, path: str) -> None:
        if self._account:
            os.lchown(path, self._account.uid, self._account.gid)

    def make_folders(self, path: str) -> None:
        for folder in staging.make_folders(path):
            self.claim(folder)


def copy_owner(original: os.stat_result, path: str) -> None:
    """This clears the set-id bits, so it comes before the mode."""
    if os.getuid() == 0:
        os.lchown(path, original.st_uid, original.st_gid)
