"""Cua's commands, as our operations."""

import base64
import posixpath
import uuid
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Base64Bytes, BaseModel, Field, TypeAdapter

import sandlot
from sandlot.cua import CommandResult
from sandlot.errors import FileError, FileKindError, InvalidRequestError, SandlotError
from sandlot.models import fields
from sandlot.models.browser import Action
from sandlot.models.files import FileInfo, ListRequest
from sandlot.models.work import Work
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_gateway.services import files
from sandlot_gateway.services.browser import screen

Fields = dict[str, Any]

# The client does not start until it has been told a size.
_NO_SCREEN = {"width": 1024, "height": 768}
_MAX_LINKS = 16
_ACTIONS: TypeAdapter[list[Action]] = TypeAdapter(Annotated[list[Action], Field(max_length=1000)])
_INPUTS: dict[str, Fields] = {
    "move_cursor": {"type": "move"},
    "left_click": {"type": "click"},
    "right_click": {"type": "click", "button": "right"},
    "double_click": {"type": "click", "count": 2},
    "mouse_down": {"type": "mouseDown"},
    "mouse_up": {"type": "mouseUp"},
    "drag_to": {"type": "drag"},
    "type_text": {"type": "type"},
    "press_key": {"type": "press"},
    "key_down": {"type": "keyDown"},
    "key_up": {"type": "keyUp"},
    "hotkey": {"type": "hotkey"},
}
_FILE_COMMANDS = {
    *("file_exists", "directory_exists", "list_dir", "get_file_size", "read_bytes", "write_bytes"),
    *("create_dir", "delete_file", "delete_dir"),
}


class _File(BaseModel):
    path: fields.Path
    offset: Annotated[int, Field(ge=0, lt=2**63)] = 0
    length: Annotated[int, Field(ge=0, le=files.DEFAULT_READ_BYTES)] | None = None
    content_b64: Base64Bytes = b""
    append: bool = False


class _Wheel(BaseModel):
    x: int = 0
    y: int = 0
    clicks: int = 1


class _Drag(BaseModel):
    path: Annotated[list[tuple[int, int]], Field(min_length=1, fail_fast=True)]
    button: str = "left"


async def perform(link: Link, command: str, params: Fields) -> Fields:
    """The fields of the reply."""
    if command in _FILE_COMMANDS:
        return await _on_file(link, command, _File.model_validate(params))
    match command:
        case "version":
            return {"protocol": 1, "package": sandlot.__version__}
        case "run_command":
            work = Work(shell=params.get("command"), timeout_seconds=fields.MAX_TIMEOUT_SECONDS)
            done = CommandResult.of(await RemoteRun(link, uuid.uuid4().hex, work).result())
            return {"stdout": done.stdout, "stderr": done.stderr, "return_code": done.returncode}
        case "screenshot":
            return {"image_data": base64.b64encode(await screen.screenshot(link)).decode()}
        case "get_screen_size":
            return {"size": await _screen_size(link)}
        case "get_cursor_position":
            return {"position": (await screen.cursor(link)).to_json()}
    await screen.act(link, *_ACTIONS.validate_python(_actions(command, params)))
    return {}


async def _screen_size(link: Link) -> Fields:
    try:
        return (await screen.info(link)).screen.to_json()
    except SandlotError as error:
        if error.code != "no_browser":
            raise
        return _NO_SCREEN


def _actions(command: str, params: Fields) -> list[Fields]:
    if command in _INPUTS:
        return [{name: value for name, value in params.items() if name != "duration"} | _INPUTS[command]]
    if command == "drag":
        drag = _Drag.model_validate(params)
        first, *rest = [{"type": "move", "x": x, "y": y} for x, y in drag.path]
        return [first, {"type": "mouseDown", "button": drag.button}, *rest, {"type": "mouseUp", "button": drag.button}]
    if command in ("scroll", "scroll_up", "scroll_down"):
        wheel = _Wheel.model_validate(params)
        down = {"scroll": -wheel.y, "scroll_up": -wheel.clicks, "scroll_down": wheel.clicks}[command]
        return [{"type": "scroll", "dx": wheel.x, "dy": down}]
    raise InvalidRequestError(f'The command "{command[:80]}" is not supported by Sandlot.')


async def _on_file(link: Link, command: str, file: _File) -> Fields:
    match command:
        case "file_exists" | "directory_exists":
            with suppress(FileError):
                kind = (await _target(link, file.path)).kind
                return {"exists": kind == ("file" if command == "file_exists" else "folder")}
            return {"exists": False}
        case "get_file_size":
            return {"size": (await _target(link, file.path)).size}
        case "list_dir":
            found = await files.list_folder(link, ListRequest(path=file.path, limit=50_000))
            return {"files": [entry.name for entry in found.entries]}
        case "read_bytes":
            limit = files.DEFAULT_READ_BYTES if file.length is None else file.length
            data, goes_on = await files.read_part(link, file.path, limit, file.offset)
            if goes_on and file.length is None:
                raise InvalidRequestError(f"{file.path} is too large for one reply. Give a length.")
            return {"content_b64": base64.b64encode(data).decode()}
        case "write_bytes":
            await files.write_bytes(link, file.path, file.content_b64, append=file.append)
        case "create_dir":
            await files.mkdir(link, file.path)
        case _:
            if ((await files.stat(link, file.path)).kind == "folder") != (command == "delete_dir"):
                raise FileKindError(f"{file.path} is the wrong kind of file for {command}.")
            await files.delete(link, file.path)
    return {}


async def _target(link: Link, path: str) -> FileInfo:
    """What is at a path, once links have been followed."""
    for _ in range(_MAX_LINKS):
        found = await files.stat(link, path)
        if not found.target:
            return found
        path = posixpath.join(posixpath.dirname(found.path), found.target)
    raise FileKindError(f"{path} is a loop of links.")
