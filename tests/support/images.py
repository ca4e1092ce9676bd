"""OCI images for tests: layers, manifests and indexes made in memory, and the standard images."""

import gzip
import hashlib
import io
import json
import platform
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from support.paths import ROOT

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
Compression = Literal["", "gzip", "zstd"]
Entry = tuple[tarfile.TarInfo, bytes]


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@dataclass(frozen=True)
class Blob:
    """A layer, a config, a manifest or an index. `parts` are the blobs that it names."""

    media_type: str
    content: bytes
    parts: Sequence["Blob"] = ()

    @cached_property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def descriptor(self) -> dict[str, Any]:
        return {"mediaType": self.media_type, "digest": self.digest, "size": len(self.content)}


def entry(name: str, content: bytes | str = b"", **fields: Any) -> Entry:
    """A file, unless `fields`, which are TarInfo's, say otherwise."""
    content = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(content), **fields}.items():
        setattr(info, field, value)
    return info, content


def folder(name: str, **fields: Any) -> Entry:
    return entry(name, **{"type": tarfile.DIRTYPE, "mode": 0o755, **fields})


def symlink(name: str, target: str) -> Entry:
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name: str, target: str, **fields: Any) -> Entry:
    """containerd gives the file this entry's owner and mode, which `tar` repeats from the first."""
    return entry(name, type=tarfile.LNKTYPE, linkname=target, **fields)


def layer(*entries: Entry) -> bytes:
    with io.BytesIO() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for info, content in entries:
                tar.addfile(info, io.BytesIO(content))
        return archive.getvalue()


def image(
    *layers: bytes,
    env: Sequence[str] = (PATH,),
    workdir: str = "",
    user: str = "",
    arch: str = ARCH,
    system: str = "linux",
    compression: Compression = "",
    volumes: Sequence[str] = (),
) -> Blob:
    """The manifest of an image with these tar archives as its layers."""
    config = {
        "architecture": arch,
        "os": system,
        "config": {
            "Env": list(env),
            "WorkingDir": workdir,
            "User": user,
            "Cmd": ["sh"],
            "Volumes": {path: {} for path in volumes},
        },
        "rootfs": {"type": "layers", "diff_ids": [digest_of(archive) for archive in layers]},
    }
    parts = [Blob("application/vnd.oci.image.config.v1+json", json.dumps(config).encode())]
    parts += [_compressed(archive, compression) for archive in layers]
    return document(MANIFEST, parts, config=parts[0].descriptor, layers=[part.descriptor for part in parts[1:]])


def index(*images: Blob) -> Blob:
    configs = [json.loads(each.parts[0].content) for each in images]
    platforms = [{"os": config["os"], "architecture": config["architecture"]} for config in configs]
    listed = [{**each.descriptor, "platform": built_for} for each, built_for in zip(images, platforms, strict=True)]
    return document(INDEX, images, manifests=listed)


def document(media_type: str, parts: Sequence[Blob], **fields: Any) -> Blob:
    return Blob(media_type, json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode(), parts)


def _compressed(archive: bytes, compression: Compression) -> Blob:
    if compression:
        archive = gzip.compress(archive, 1, mtime=0) if compression == "gzip" else zstd.compress(archive)
    return Blob(f"application/vnd.oci.image.layer.v1.tar+{compression}".rstrip("+"), archive)


def standard_layer(name: str) -> bytes:
    """One that scripts/setup/layer makes."""
    return Path(subprocess.check_output([ROOT / "scripts/setup/layer", name], text=True).strip()).read_bytes()


def standard_image(name: str) -> Blob:
    match name:
        case "busybox":  # No libc. /app/hello.txt holds "from the image\n".
            env = (PATH, "GREETING=hello")
            return image(standard_layer("busybox"), env=env, workdir="/app", compression="gzip")
        case "debian":  # With apt and Debian's default sources, and no Python.
            return image(standard_layer("debian"))
        case "old-python" | "new-python":  # BusyBox, glibc, and Python in /usr/local.
            python = "python3.9" if name == "old-python" else "python3.13"
            return image(*map(standard_layer, ("busybox", "libc", python)))
    raise KeyError(name)
