"""Serve the console's files and the API's reference. They hold nothing of a tenant's, so they need no key."""

import hashlib
import secrets
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html

from sandlot.errors import NotFoundError
from sandlot_gateway.forwarding import vnc

_STATIC = Path(__file__).with_name("static")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}
_FILES = {
    **{file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*") if file.suffix in _TYPES},
    **{f"viewer/{name}": vnc.VIEWER / name for name in ("remote-screen.js", "novnc.js", "novnc-licence.txt")},
}
PATHS = frozenset({"/", "/docs", *(f"/console/{name}" for name in _FILES)})
# The nonce is for the <style> elements that xterm.js makes. No Trusted Types policy exists, so no text becomes markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; connect-src 'self'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Permissions-Policy": vnc.NO_CLIPBOARD,
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def read_console() -> Response:
    nonce = secrets.token_urlsafe(16)
    page = _load(_STATIC / "index.html")[0].replace(b"{nonce}", nonce.encode())
    headers = {**_HEADERS, "Content-Security-Policy": _POLICY.format(nonce=nonce), "Cache-Control": "no-store"}
    return Response(page, headers=headers, media_type="text/html")


@router.get("/docs")
async def read_reference() -> Response:
    """FastAPI's own page would run a CDN's code in the origin where the console keeps its key."""
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Sandlot's API",
        swagger_js_url="console/vendor/swagger-ui-bundle.js",
        swagger_css_url="console/vendor/swagger-ui.css",
        swagger_favicon_url="console/icon.svg",
    )


@router.get("/console/{file:path}")
async def read_console_file(file: str, request: Request) -> Response:
    if file not in _FILES:
        raise NotFoundError("The console has no such file.")
    content, tag = _load(_FILES[file])
    headers = {**_HEADERS, "Cache-Control": "no-cache", "ETag": tag}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES[_FILES[file].suffix])


@cache
def _load(file: Path) -> tuple[bytes, str]:
    content = file.read_bytes()
    return content, f'"{hashlib.sha256(content).hexdigest()[:32]}"'
