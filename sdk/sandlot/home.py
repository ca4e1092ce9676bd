"""SANDLOT_HOME: where the local fleet keeps its runtime, its state and its key."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandlot.errors import SetupError


def home() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    path = Path(os.environ.get("SANDLOT_HOME") or Path(state, "sandlot")).expanduser().absolute()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make {path}: {error.strerror}. Set SANDLOT_HOME to a folder of yours.") from None
    return path


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Take turns with other processes that use the same SANDLOT_HOME."""
    import fcntl  # Windows imports this module too, and has none.

    with open(home() / f"{name}.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def local_key() -> str:
    """The API key of this user's local gateways, made at first use."""
    path = home() / "api-key"
    with locked("api-key"):
        if not path.exists():
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                print(f"sandlot_local_{secrets.token_hex(24)}", file=file)
        return path.read_text().strip()


def socket_path(folder: Path, name: str) -> str:
    """A path to a socket that fits a socket address's 108 bytes, for as long as this process lives."""
    path = str(folder / name)
    if len(os.fsencode(path)) < 100:
        return path
    if folder not in _open_folders:
        _open_folders[folder] = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    return f"/proc/self/fd/{_open_folders[folder]}/{name}"


_open_folders: dict[Path, int] = {}
