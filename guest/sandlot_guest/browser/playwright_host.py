"""Stand in for Playwright's download site, with a tiny archive whose "browser" starts the image's Chromium."""

from __future__ import annotations

import asyncio
import io
from contextlib import suppress

_HOST, _PORT = "127.0.0.1", 3129
ENVIRONMENT = {
    "PLAYWRIGHT_DOWNLOAD_HOST": f"http://{_HOST}:{_PORT}",
    "PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS": "1",
}
# Where the releases of Playwright look, on either processor.
_FOLDERS = [
    f"{product}-{platform}"
    for product in ("chrome", "chrome-headless-shell")
    for platform in ("linux", "linux64", "linux-arm64")
]
_PROGRAMS = ("chrome", "headless_shell", "chrome-headless-shell")
_CHROMIUM = {f"{folder}/{name}": 'exec /usr/local/bin/chromium "$@"' for folder in _FOLDERS for name in _PROGRAMS}
# Playwright installs this with every browser, and needs it only to record video.
_FFMPEG = {
    "ffmpeg-linux": 'command -v ffmpeg >/dev/null && exec ffmpeg "$@"\necho "This image has no ffmpeg." >&2; exit 1'
}


async def listen() -> asyncio.Server:
    return await asyncio.start_server(_answer, _HOST, _PORT)


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        line = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0]
        scripts = _CHROMIUM if b"/chrom" in line else _FFMPEG if b"/ffmpeg" in line else None
        status, body = (b"200 OK", _archive(scripts)) if scripts else (b"404 Not Found", b"Only Chromium is here.")
        writer.write(b"HTTP/1.1 %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s" % (status, len(body), body))
    writer.close()


def _archive(scripts: dict[str, str]) -> bytes:
    import zipfile  # Slow to import, and most sandboxes never get here.

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, script in scripts.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, f"#!/bin/sh\n{script}\n")
    return data.getvalue()
