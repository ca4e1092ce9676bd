"""What a tool's result holds, in sizes and kinds that a model takes."""

import base64
import re
import secrets
import time
from collections.abc import Awaitable
from contextlib import suppress

from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent

from sandlot.errors import FileError, SandlotError
from sandlot.models.files import ListRequest
from sandlot_core.guests.link import Link
from sandlot_gateway.services import files

MAX_TEXT_BYTES = 24_000
# Models' APIs refuse an image of more than 5 MB in base64.
MAX_IMAGE_BYTES = 3_750_000
MAX_IMAGES = 10
_OUTPUT_FOLDER = "/tmp/mcp-output"
_KEPT_BYTES = 32 * 1024 * 1024
_KEPT_FILES = 100
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def reply(*parts: str | ContentBlock, is_error: bool = False) -> CallToolResult:
    blocks = [
        TextContent(text=part.encode(errors="replace").decode()) if isinstance(part, str) else part for part in parts
    ]
    return CallToolResult(content=blocks, is_error=is_error)


def joined(*parts: str) -> str:
    return "\n".join(part.removesuffix("\n") for part in parts if part)


async def or_failure(call: Awaitable[CallToolResult]) -> CallToolResult:
    """A model sees a failed result, and can act on it. A protocol error may never reach it."""
    try:
        return await call
    except SandlotError as error:
        return reply(str(error), is_error=True)


def image_type(data: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)


def image(data: bytes) -> ImageContent | str:
    """A note takes the place of an image that would make a model's API refuse the whole conversation."""
    if not (kind := image_type(data)):
        return "[An image was left out: it is not PNG, JPEG, GIF or WebP.]"
    if len(data) > MAX_IMAGE_BYTES:
        return f"[An image was left out: it is over {MAX_IMAGE_BYTES:,} bytes. Make it smaller, or use JPEG.]"
    return ImageContent(data=base64.b64encode(data).decode(), mime_type=kind)


def images(encoded: list[str]) -> list[ImageContent | str]:
    shown = [image(_decoded(text)) for text in encoded[:MAX_IMAGES]]
    if more := len(encoded[MAX_IMAGES:]):
        shown.append(f"[{more} more images were left out. Ask for at most {MAX_IMAGES} at a time.]")
    return shown


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""


def whole_characters(data: bytes, limit: int) -> bytes:
    """The start of UTF-8 text, ending where a character does."""
    end = limit
    while end < len(data) and end > limit - 3 and data[end] & 0xC0 == 0x80:
        end -= 1
    return data[:end]


async def shortened(link: Link, text: str) -> str:
    """Long text loses its middle, and is kept whole in a file in the sandbox."""
    data = text.encode(errors="replace")
    if len(data) <= MAX_TEXT_BYTES:
        return text
    head, tail = whole_characters(data, MAX_TEXT_BYTES * 2 // 3), data[-MAX_TEXT_BYTES // 3 :]
    try:
        path = await _keep(link, data)
        rest = f'The whole is in a file: call read_file with path="{path}" and offset={len(head)}, or search it.'
    except SandlotError as error:
        rest = f"They could not be saved ({str(error)[:300]}), so ask for less."
    cut = len(data) - len(head) - len(tail)
    return f"{head.decode()}\n\n[{cut:,} bytes were cut here. {rest}]\n\n{tail.decode(errors='ignore')}"


async def _keep(link: Link, data: bytes) -> str:
    """Old files make way, so that a long conversation does not fill the disk."""
    room = _KEPT_BYTES - len(data)
    with suppress(FileError):
        earlier = await files.list_folder(link, ListRequest(path=_OUTPUT_FOLDER))
        for entry in reversed(earlier.entries[: _KEPT_FILES * 2]):
            room -= max(entry.size, _KEPT_BYTES // _KEPT_FILES)
            if room < 0:
                await files.delete(link, f"{_OUTPUT_FOLDER}/{entry.name}")
    path = f"{_OUTPUT_FOLDER}/{int(time.time())}-{secrets.token_hex(3)}.txt"
    await files.write_bytes(link, path, data)
    return path
