"""Download the pinned gVisor release from gVisor's own server, or from a mirror of it."""

import asyncio
import hashlib
import logging
import os
import platform
import re
import shutil
import tarfile
import time
from contextlib import suppress
from pathlib import Path, PurePosixPath

import httpx

from sandlot.errors import SetupError
from sandlot.home import home
from sandlot_operator.machines.local.builds import built_once, mark_in_use

RELEASE = "20261116.0"
MIRROR = "SANDLOT_GVISOR_MIRROR"
_SERVER = "https://storage.googleapis.com/gvisor/releases/release"
_TIMEOUT = httpx.Timeout(15, connect=5)
_RETRY_SECONDS = 86_400
# Packed or not, a release is a fraction of this.
_MAX_BYTES = 1024**3
_log = logging.getLogger(__name__)


def pinned_runsc() -> Path:
    """It is downloaded at first use, with the programs that must stay beside it."""
    return built_once(home() / "gvisor" / RELEASE, _install) / "runsc"


def earlier_runsc() -> Path | None:
    """The newest that another version of Sandlot has downloaded."""
    others = [path for path in home().glob("gvisor/[0-9]*/runsc") if path.parent.name != RELEASE]
    return max(others) if others and mark_in_use(max(others).parent) else None


def failed_lately() -> bool:
    """Whether the last download failed, less than a day ago and at the same address."""
    with suppress(FileNotFoundError):
        record = _failure_record()
        return record.read_text() == _shown(_url()) and 0 <= time.time() - record.stat().st_mtime < _RETRY_SECONDS
    return False


def _failure_record() -> Path:
    return home() / "gvisor/failed"


def _url() -> str:
    return f"{(os.environ.get(MIRROR) or _SERVER).rstrip('/')}/{RELEASE}/{platform.machine()}/gvisor.tar.bz2"


def _shown(url: str) -> str:
    """Without a mirror's password."""
    return re.sub(r"//[^/]*@", "//", url)


def _install(folder: Path, scratch: Path) -> None:
    url, archive = _url(), scratch / "gvisor.tar.bz2"
    _log.warning("sandlot: fetching gVisor %s into %s (first use only)", RELEASE, home())
    scratch.mkdir()
    try:
        # The async client tries a host's addresses side by side. The other would wait out each in turn.
        asyncio.run(_download_verified(url, archive))
        _unpack(archive, folder)
    except SetupError as error:
        _failure_record().write_text(_shown(url))
        raise SetupError(f"Cannot fetch {_shown(url)}: {error} {MIRROR} can name a mirror.") from None
    _failure_record().unlink(missing_ok=True)


async def _download_verified(url: str, archive: Path) -> None:
    checksum = archive.with_name("sha512")
    try:
        async with httpx.AsyncClient(timeout=_TIMEOUT, follow_redirects=True) as client:
            await _download(client, f"{url}.sha512", checksum)
            if not (published := re.match(rb"[0-9a-f]{128}\b", checksum.read_bytes())):
                raise SetupError("its .sha512 file holds no checksum.")
            await _download(client, url, archive)
    except httpx.TimeoutException:
        raise SetupError("the server did not answer in time.") from None
    # httpx raises the last two for a proxy variable that it cannot use.
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError) as error:
        raise SetupError(f"{str(error).rstrip('.') or type(error).__name__}.") from None
    with archive.open("rb") as file:
        if hashlib.file_digest(file, "sha512").hexdigest() != published[0].decode():
            raise SetupError("it does not match its published SHA-512.")


async def _download(client: httpx.AsyncClient, url: str, target: Path) -> None:
    async with client.stream("GET", url) as reply:
        if reply.status_code != httpx.codes.OK:
            raise SetupError(f"the server answered {reply.status_code} for {PurePosixPath(url).name}.")
        with target.open("wb") as file:
            async for chunk in reply.aiter_bytes():
                file.write(chunk)
                _require_small(file.tell())


def _unpack(archive: Path, folder: Path) -> None:
    """Only plain files are taken, with none of their owners or modes. Python has no filter for that before 3.11.4."""
    total = 0
    try:
        with tarfile.open(archive, "r:bz2") as members:
            for member in members:
                name = PurePosixPath(member.name)
                if name.is_absolute() or ".." in name.parts:
                    raise SetupError(f"it holds {member.name!r}, which is outside its folder.")
                if member.isfile() and (content := members.extractfile(member)):
                    _require_small(total := total + member.size)
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, OSError) as error:
        raise SetupError(f"it cannot be unpacked: {error}.") from None
    if not (folder / "runsc").is_file():
        raise SetupError("it holds no runsc.")
    for path in folder.rglob("*"):
        path.chmod(0o755)


def _require_small(size: int) -> None:
    if size > _MAX_BYTES:
        raise SetupError("it is far larger than a release of gVisor.")
