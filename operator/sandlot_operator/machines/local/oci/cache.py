"""The pulled images in SANDLOT_HOME/images: a file for each build, and a record for each name that leads to one."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec

from sandlot.home import home
from sandlot.models.images import ImageName

FORMAT = "v2"


@dataclass(frozen=True)
class PulledImage:
    digest: str
    """NAME@digest pulls it again. For an image with several builds, it is their index's."""
    file: Path
    """Its root, as EROFS. A prune unlinks it, which does no harm once it is open."""
    env: list[str]
    workdir: str
    """An absolute path, or empty if the image sets none."""


@dataclass(frozen=True)
class Listed:
    name: ImageName
    image: PulledImage
    size: int
    used_at: float


class _Record(msgspec.Struct):
    name: str
    digest: str
    file: str
    env: list[str]
    workdir: str


def cached(name: ImageName) -> PulledImage | None:
    """It does not use the network. A digest is found only in a repository that it was pulled from."""
    if not (found := _read(path := _record_path(name))):
        return None
    with suppress(OSError):
        os.utime(path)
    return found.image


def remember(name: ImageName, image: PulledImage) -> None:
    for each in {name.pinned(image.digest), _key(name)}:
        record = _Record(str(each), image.digest, image.file.name, image.env, image.workdir)
        with _draft(path := _record_path(each)) as file:
            file.write(msgspec.json.encode(record))
            _publish(file, path)


def stored_once(build_digest: str, write: Callable[[IO[bytes]], None]) -> Path:
    """The file for this build. Of those who need it at once, one writes it and the others wait."""
    path = folder() / f"{build_digest.removeprefix('sha256:')}.erofs"
    _remove_abandoned_drafts()
    with _draft(path) as file:
        if not path.exists():
            write(file)
            _publish(file, path)
    return path


def listed() -> list[Listed]:
    """The last used come first. A digest is listed by itself only if no tag leads to it."""
    found = [each for path in folder().glob("*.json") if (each := _read(path))]
    tagged = {each.name.pinned(each.image.digest) for each in found if each.name.tag}
    return sorted((each for each in found if each.name not in tagged), key=lambda each: -each.used_at)


def prune(unused_since: float, spared: Container[str] = ()) -> tuple[int, int]:
    """Remove the images, of any format, last used before that time. Returns their number and their size.

    `spared` holds the digests of those that stay.
    """
    _remove_abandoned_drafts()
    known = filter(None, map(_read, folder().glob("*.json")))
    kept = {each.image.file for each in known if each.used_at > unused_since or each.image.digest in spared}
    sizes = []
    for path in folder().parent.glob("*/*.erofs"):
        with suppress(FileNotFoundError):
            if path not in kept and (status := path.stat()).st_mtime <= unused_since:
                path.unlink()
                sizes.append(status.st_size)
    for path in folder().glob("*.json"):
        if not _read(path):
            path.unlink(missing_ok=True)
    return len(sizes), sum(sizes)


def folder() -> Path:
    return home() / "images" / FORMAT


def _key(name: ImageName) -> ImageName:
    return name.pinned(name.digest) if name.digest else name


def _record_path(name: ImageName) -> Path:
    return folder() / f"{hashlib.sha256(str(_key(name)).encode()).hexdigest()}.json"


def _read(path: Path) -> Listed | None:
    try:
        record = msgspec.json.decode(path.read_bytes(), type=_Record)
        image = PulledImage(record.digest, path.with_name(record.file), record.env, record.workdir)
        return Listed(ImageName.parse(record.name), image, image.file.stat().st_size, path.stat().st_mtime)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


@contextmanager
def _draft(final: Path) -> Iterator[IO[bytes]]:
    """An empty file beside `final`, which is also the lock on it. It is removed at the end, unless it is published."""
    path = final.with_suffix(".partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with open(path, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o644)) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not _is_at(file, path):
                continue  # The last holder has published or removed it.
            try:
                file.truncate()
                yield file
                return
            finally:
                if _is_at(file, path):
                    path.unlink()


def _publish(draft: IO[bytes], final: Path) -> None:
    draft.flush()
    os.fsync(draft)
    os.replace(draft.name, final)


def _remove_abandoned_drafts() -> None:
    """Those of processes that were killed."""
    for path in folder().glob("*.partial"):
        with suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_at(file, path):
                path.unlink()


def _is_at(file: IO[bytes], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
