"""Uploads and downloads. Their bytes pass straight through."""

import asyncio
import posixpath
import re
import zlib
from collections.abc import AsyncIterator
from urllib.parse import quote

from fastapi import Request, Response
from pydantic import TypeAdapter
from starlette.types import Receive, Scope, Send

from sandlot.errors import InvalidRequestError, TooLargeError
from sandlot.models.fields import Path
from sandlot_gateway.api.files import Download
from sandlot_gateway.api.parameters import BYTES
from sandlot_gateway.compat.e2b.entries import envd_words
from sandlot_gateway.compat.e2b.errors import NotSupportedError
from sandlot_gateway.compat.e2b.target import Opened
from sandlot_gateway.compat.forms import Parts
from sandlot_gateway.server import routing
from sandlot_gateway.services import files
from sandlot_protocol.framing import CHUNK_BYTES
from sandlot_protocol.messages.files import ReadFile

router = routing.router("/e2b", "E2B")
_MAX_PARTS = 10_000
_MAX_FOLDER_LENGTH = 1024
_GZIP = 16 + zlib.MAX_WBITS
# Clients escape these in a form's file name, and leave a % as it is.
_ESCAPED = re.compile("%(22|09|0A|0D)")
_PATH = TypeAdapter(Path)


class _Attachment(Download):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with envd_words():
            await super().__call__(scope, receive, send)


@router.get("/files", response_class=Response, responses={200: BYTES})
async def e2b_download(target: Opened, path: Path, username: str = "") -> Response:
    """A browser can open a signed URL, and the console keeps a key on this origin. So this is never a page."""
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(posixpath.basename(path)[:255], safe='')}",
        "content-security-policy": "sandbox; default-src 'none'",
        "cache-control": "no-store",
    }
    return _Attachment(target.link, ReadFile(path=path, user=target.account(username)), headers=headers)


@router.post("/files", openapi_extra={"requestBody": BYTES})
async def e2b_upload(
    request: Request, target: Opened, path: Path | None = None, username: str = ""
) -> list[dict[str, str]]:
    if any(name.startswith("x-metadata-") for name in request.headers):
        raise NotSupportedError("A file's metadata", "Write it to a file of its own.")
    user, written = target.account(username), []
    starts: dict[str, str] = {}
    with envd_words():
        async for given, content in _uploads(request, path):
            await files.write_bytes(target.link, given, content, user=user)
            if not given.startswith("/"):
                start, given = ("~", given[2:].lstrip("/")) if given.startswith("~/") else (".", given)
                starts[start] = starts.get(start) or (await files.stat(target.link, start, user=user)).path
                if len(starts[start]) > _MAX_FOLDER_LENGTH:  # The reply repeats it for each file.
                    raise target.link.malformed()
                given = posixpath.join(starts[start], given)
            written.append({"name": posixpath.basename(given), "type": "file", "path": posixpath.normpath(given)})
    return written


async def _uploads(request: Request, path: str | None) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
    """Each file's path and its content, which must be read before the next."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/")
    if encoding != "identity" and (is_form or encoding != "gzip"):
        raise NotSupportedError(f"This upload in {encoding[:40]}", "Only application/octet-stream may be in gzip.")
    if not is_form:
        if not path:
            raise InvalidRequestError("Give the file's `path` in the query.")
        yield path, _gunzipped(request.stream()) if encoding == "gzip" else request.stream()
    elif path:
        yield path, _only_file(request)
    else:
        async for name, content in _files_in(request):
            yield _PATH.validate_python(name), content


async def _files_in(request: Request) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
    parts = Parts(request, "Send a whole multipart form, with a part named `file` for each file.")
    has_file, count = False, 0
    while part := await parts.next():
        if (count := count + 1) > _MAX_PARTS:
            raise TooLargeError(f"A form has at most {_MAX_PARTS:,} parts. Send the rest in another.")
        if part.name == b"file":
            has_file = True
            name = part.filename.decode(errors="replace")
            yield _ESCAPED.sub(lambda found: chr(int(found[1], 16)), name), parts.content()
    if not has_file:
        raise parts.refusal


async def _only_file(request: Request) -> AsyncIterator[bytes]:
    """It ends with the form, so a form that is refused writes nothing."""
    is_first = True
    async for _, content in _files_in(request):
        if not is_first:
            raise InvalidRequestError("A form with a `path` in its query must hold just one file.")
        is_first = False
        async for data in content:
            yield data


async def _gunzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A piece at a time, since a few bytes can stand for a great many."""
    member = zlib.decompressobj(_GZIP)
    try:
        async for rest in chunks:
            is_full = False
            while rest or (is_full and not member.eof):
                member = zlib.decompressobj(_GZIP) if member.eof else member
                data = member.decompress(rest, CHUNK_BYTES)
                rest, is_full = member.unused_data if member.eof else member.unconsumed_tail, len(data) == CHUNK_BYTES
                yield data
                await asyncio.sleep(0)
    except zlib.error as error:
        raise InvalidRequestError(f"The body is not gzip: {error}.") from None
    if not member.eof:
        raise InvalidRequestError("The body's gzip is cut short.")
