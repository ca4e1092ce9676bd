"""The `str_replace_editor` of AIO's `file` group, for text files."""

import io
from typing import Literal

from sandlot.errors import ConflictError, FileMissingError, InvalidRequestError, TooLargeError
from sandlot.models.files import ListRequest
from sandlot_core.guests.link import Link
from sandlot_core.large_json import off_loop
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio.envelope import Body, Count, NotSupportedError, Path, Reply, group, reply
from sandlot_gateway.compat.aio.file import line_count, line_range
from sandlot_gateway.services import files

router = group("file")
_MAX_BYTES = 4 * 1024 * 1024


class Edit(Body):
    command: Literal["view", "create", "str_replace", "insert", "undo_edit"]
    path: Path
    file_text: str | None = None
    old_str: str = ""
    new_str: str = ""
    insert_line: Count | None = None
    view_range: tuple[int, int] = (1, -1)
    replace_mode: Literal["ALL", "FIRST", "LAST"] | None = None


@router.post("/str_replace_editor")
async def edit(body: Edit, link: Linked) -> Reply:
    if body.command == "undo_edit":
        raise NotSupportedError("undo_edit")
    if body.command == "view":
        return reply({"path": body.path, "prev_exist": True, "output": await _view(link, body)})
    try:
        before = await _text(link, body.path)
    except FileMissingError:
        if body.command != "create":
            raise
        before = None
    after = _edited(before or "", body)
    await files.write_bytes(link, body.path, after.encode())
    contents = {"prev_exist": before is not None, "old_content": before, "new_content": after}
    return reply({"path": body.path, "output": f"{body.path} has been written.", **contents})


async def _text(link: Link, path: str) -> str:
    try:
        return (await files.read_bytes(link, path, _MAX_BYTES)).decode()
    except UnicodeDecodeError:
        raise NotSupportedError(f"A file that is not UTF-8 text, such as {path},") from None


async def _view(link: Link, body: Edit) -> str:
    if (await files.stat(link, body.path)).kind == "folder":
        found = await files.list_folder(link, ListRequest(path=body.path, depth=2, hidden=False))
        return "\n".join(entry.path for entry in found.entries)
    first, last = max(1, body.view_range[0]), body.view_range[1]
    text = line_range(await _text(link, body.path), first - 1, None if last == -1 else last)
    return await off_loop(len(text), lambda: _numbered(text, first))


def _numbered(text: str, first: int) -> str:
    numbered = io.StringIO()
    numbered.writelines(f"{number:6}\t{line}" for number, line in enumerate(io.StringIO(text), first))
    return numbered.getvalue()


def _edited(text: str, body: Edit) -> str:
    if body.command == "str_replace":
        return _replaced(text, body)
    if body.command == "create":
        if body.file_text is None:
            raise InvalidRequestError("create needs file_text.")
        return body.file_text
    if body.insert_line is None or body.insert_line > line_count(text):
        raise InvalidRequestError(f"insert needs an insert_line from 0 to {line_count(text)}.")
    head = line_range(text, 0, body.insert_line)
    return (head and head.removesuffix("\n") + "\n") + body.new_str.removesuffix("\n") + "\n" + text[len(head) :]


def _replaced(text: str, body: Edit) -> str:
    if not body.old_str:
        raise InvalidRequestError("str_replace needs old_str.")
    count = text.count(body.old_str)
    if not count or (count > 1 and not body.replace_mode):
        raise ConflictError(f"{body.path} holds old_str {count} times. It must match exactly, and once.")
    if body.replace_mode == "LAST":
        return body.new_str.join(text.rsplit(body.old_str, 1))
    places = count if body.replace_mode == "ALL" else 1
    if places * len(body.new_str) > _MAX_BYTES:
        raise TooLargeError(f"{body.path} would grow by more than {_MAX_BYTES:,} bytes.")
    return text.replace(body.old_str, body.new_str, places)
