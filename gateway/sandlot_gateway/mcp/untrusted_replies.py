"""Rebuild what a server inside a sandbox says. It is hostile, and one malformed tool would cost a client them all."""

import hashlib
import json
import re
from typing import Any

import pydantic_core
from mcp.types import AudioContent, CallToolResult, ContentBlock, Tool, ToolAnnotations

from sandlot_core.guests.link import Link
from sandlot_gateway.mcp import content
from sandlot_protocol.json_limits import check_complexity

MAX_NAME_LENGTH = 64
_MAX_DESCRIPTION = 4096
_MAX_SCHEMA_BYTES = 32 * 1024
_MAX_BLOCKS = 1000
_MAX_PARTS = 500_000
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_UNIONS = ("anyOf", "oneOf", "allOf")


def read_json(data: bytes) -> dict[str, Any]:
    """Raises `ValueError`."""
    check_complexity(data, _MAX_PARTS)
    try:
        value = pydantic_core.from_json(data, allow_inf_nan=False)
    except ValueError:
        # JavaScript leaves half a surrogate pair where it cuts a string, and Python writes NaN.
        loose = json.loads(data.decode(errors="replace"), parse_constant=lambda _: None)
        value = pydantic_core.from_json(json.dumps(loose, ensure_ascii=False).encode(errors="replace"))
    return as_dict(value)


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def function_name(name: str) -> str:
    """A name that models' APIs take for a function."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name[: MAX_NAME_LENGTH + 1])
    return plain if len(plain) <= MAX_NAME_LENGTH else marked(plain, name)


def marked(plain: str, original: str) -> str:
    return f"{plain[: MAX_NAME_LENGTH - 9]}_{hashlib.sha256(original.encode()).hexdigest()[:8]}"


def read_tool(name: str, claimed: dict[str, Any]) -> Tool:
    """It has no output schema, which a result that was cut could not meet."""
    annotations = as_dict(claimed.get("annotations"))
    hints = {hint: annotations[hint] for hint in _HINTS if isinstance(annotations.get(hint), bool)}
    return Tool(
        name=name,
        title=as_text(claimed.get("title") or annotations.get("title"))[:200] or None,
        description=as_text(claimed.get("description"))[:_MAX_DESCRIPTION] or name,
        input_schema=_object_schema(as_dict(claimed.get("inputSchema"))),
        annotations=ToolAnnotations.model_validate(hints) if hints else None,
    )


def _object_schema(claimed: dict[str, Any]) -> dict[str, Any]:
    """Models' APIs want a plain object at the top, so the fields of a union's branches become optional ones."""
    if len(json.dumps(claimed)) > _MAX_SCHEMA_BYTES:
        return {"type": "object", "properties": {}, "additionalProperties": True}
    parts = [*(as_dict(branch) for union in _UNIONS for branch in as_list(claimed.get(union))), claimed]
    fields = {name: as_dict(field) for part in parts for name, field in as_dict(part.get("properties")).items()}
    schema: dict[str, Any] = {"type": "object", "properties": fields}
    if required := [name for name in as_list(claimed.get("required")) if isinstance(name, str)]:
        schema["required"] = required
    kept = ("additionalProperties", "patternProperties", "$defs", "definitions")
    return schema | {key: claimed[key] for key in kept if isinstance(claimed.get(key), dict | bool)}


async def read_result(link: Link, claimed: dict[str, Any]) -> CallToolResult:
    blocks = as_list(claimed.get("content"))
    texts: list[str] = []
    pictures: list[str] = []
    sounds: list[ContentBlock] = []
    for block in map(as_dict, blocks[:_MAX_BLOCKS]):
        kind, resource = block.get("type"), as_dict(block.get("resource"))
        if kind == "image" or (as_text(resource.get("mimeType")).startswith("image/") and "blob" in resource):
            pictures.append(as_text(block.get("data") or resource.get("blob")))
        elif kind == "audio" and (sound := _sound(block)):
            sounds.append(sound)
        else:
            texts.append(_block_text(block, resource))
    if more := len(blocks[_MAX_BLOCKS:]):
        texts.append(f"[{more} more parts were left out.]")
    structured = as_dict(claimed.get("structuredContent"))
    structured_text = json.dumps(structured, ensure_ascii=False)
    if structured and not texts:
        texts.append(structured_text)
    if len((whole := "\n".join(texts)).encode()) > content.MAX_TEXT_BYTES:
        texts = [await content.shortened(link, whole)]
    result = content.reply(*texts, *content.images(pictures), *sounds, is_error=claimed.get("isError") is True)
    if structured and len(structured_text) <= content.MAX_TEXT_BYTES:
        result.structured_content = structured
    return result


def _sound(block: dict[str, Any]) -> AudioContent | None:
    data, kind = as_text(block.get("data")), as_text(block.get("mimeType"))
    is_sound = re.fullmatch(r"audio/[\w.+-]{1,64}", kind) and re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", data)
    return AudioContent(data=data, mime_type=kind) if is_sound and len(data) % 4 == 0 else None


def _block_text(block: dict[str, Any], resource: dict[str, Any]) -> str:
    """We serve no resources, so a client could not follow a link to one."""
    if isinstance(text := block.get("text", resource.get("text")), str):
        return text
    if uri := as_text(block.get("uri") or resource.get("uri")):
        return f"[A resource: {uri}]"
    return "[A part that cannot be shown was left out.]"
